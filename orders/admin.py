"""Read-only lists."""

from typing import Any

from django.contrib import admin
from django.contrib.auth.models import Group
from django.http import HttpRequest
from unfold.admin import ModelAdmin

from guardrails_site.audit.models import Event
from orders.models import Incident, Order
from policies.models import Decision

admin.site.unregister(Group)


class ReadOnly(ModelAdmin):  # type: ignore[misc]
    ordering = ["-pk"]
    show_full_result_count = False

    def has_module_permission(self, request: HttpRequest) -> bool:
        return bool(request.user.is_staff)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return bool(request.user.is_staff)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


@admin.register(Order)
class Orders(ReadOnly):
    list_display = ["created_at", "account", "actor", "terms", "state", "filled_size", "note"]
    list_select_related = ["account"]


@admin.register(Decision)
class Decisions(ReadOnly):
    list_display = ["at", "account", "agent", "symbol", "outcome", "reason_codes", "message"]
    list_select_related = ["account", "agent", "event"]

    def message(self, decision: Decision) -> str:
        return decision.verdict.message


@admin.register(Incident)
class Incidents(ReadOnly):
    list_display = ["opened_at", "account", "severity", "title", "resolved_at"]
    list_select_related = ["account"]


@admin.register(Event)
class Events(ReadOnly):
    list_display = ["at", "chain", "seq", "kind", "actor", "subject"]
