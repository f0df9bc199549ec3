"""Every control on an account: whether it is on, and the evidence that it works."""

from dataclasses import dataclass
from datetime import datetime

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path

from brokers.models import Account
from orders.controls.catalog import FAMILIES
from orders.desk.navigation import Link, Section
from orders.desk.page import DeskRequest, page
from orders.desk.policy_words import value_words
from orders.models.drills import Drill, LastBlock
from policies.policy import FALLBACK
from policies.reasons import Reason
from policies.settings import SETTINGS
from policies.versions import version_in_force


@dataclass(frozen=True)
class Row:
    code: Reason
    title: str
    on: bool
    # Each setting's label and value.
    limits: list[tuple[str, str]]
    blocked_at: datetime | None


def _families(account: Account) -> list[tuple[str, list[Row]]]:
    version = version_in_force(account)
    policy = version.policy if version else FALLBACK
    document = policy.document()
    blocked = dict(LastBlock.objects.filter(account=account).values_list("code", "at"))
    families = []
    for family in FAMILIES:
        rows = []
        for code, control in family.controls.items():
            on = account.shadow if code is Reason.SHADOW_MODE else family.is_on(code, policy)
            values = [
                (SETTINGS[name], SETTINGS[name].value_in(document))
                for name in control.settings.split()
            ]
            limits = [
                (setting.label, value_words(setting, value, account.currency))
                for setting, value in values
                if on and (value or (value is not None and value != setting.default))
            ]
            rows.append(Row(code, control.title, on, limits, blocked.get(code)))
        families.append((family.title, sorted(rows, key=lambda row: not row.on)))
    return families


@page
def controls(request: DeskRequest) -> HttpResponse:
    accounts = []
    for account in Account.objects.order_by("name"):
        rows = [row for _, rows in _families(account) for row in rows]
        blocked = [row for row in rows if row.blocked_at]
        accounts.append(
            {
                "account": account,
                "on": sum(row.on for row in rows),
                "all": len(rows),
                "last": max(blocked, key=lambda row: row.blocked_at or 0, default=None),
            }
        )
    context = {"title": "Controls", "accounts": accounts, "drill": Drill.objects.last()}
    return render(request, "desk/controls.html", context)


@page
def account_controls(request: DeskRequest, account_id: int) -> HttpResponse:
    account = get_object_or_404(Account, pk=account_id)
    context = {
        "title": "Controls",
        "account": account,
        "version": version_in_force(account),
        "families": [(title, rows, sum(r.on for r in rows)) for title, rows in _families(account)],
        "drill": Drill.objects.last(),
    }
    return render(request, "desk/account_controls.html", context)


urlpatterns = [
    path("controls/", controls, name="controls"),
    path("accounts/<int:account_id>/controls/", account_controls, name="account_controls"),
]
sidebar = [Link("Controls", "desk:controls", "verified_user", Section.RISK, order=20)]
account_links = [Link("Controls", "desk:account_controls", order=20)]
