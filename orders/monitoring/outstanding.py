"""What is not yet settled, for the pages that list it and the jobs that watch it."""

from django.db.models import QuerySet

from brokers.models import Account
from guardrails_site import clock
from orders.book.states import State
from orders.models import Halt, Incident, IncidentKind, Order


def waiting_orders() -> QuerySet[Order]:
    """The one with least time left comes first."""
    held = Order.objects.filter(live=True, state=State.HELD, reviewed_by="")
    return held.filter(expires_at__gt=clock.now()).select_related("account").order_by("expires_at")


def unconfirmed_cancels() -> QuerySet[Order]:
    asked = Order.objects.filter(live=True, cancel_requested_at__isnull=False)
    return asked.select_related("account").order_by("cancel_requested_at")


def standing_halts() -> QuerySet[Halt]:
    return Halt.objects.filter(lifted_at=None).select_related("account", "agent")


def open_incidents() -> QuerySet[Incident]:
    """Critical before warning, and then the oldest."""
    unresolved = Incident.objects.filter(resolved_at=None).select_related("account", "owner")
    return unresolved.order_by("severity", "opened_at")


def open_subjects(account: Account | None, kind: IncidentKind) -> set[str]:
    """What the open incidents of this kind are about."""
    unresolved = Incident.objects.filter(account=account, kind=kind, resolved_at=None)
    return set(unresolved.values_list("subject", flat=True))
