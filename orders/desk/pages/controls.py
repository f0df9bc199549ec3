"""Every control on an account: whether it is on, and the evidence that it works."""

from dataclasses import dataclass
from datetime import datetime

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path

from brokers.models import Account
from guardrails_site.formats.amounts import money
from orders.administration.peaks import start_afresh, with_a_peak
from orders.desk.navigation import Link, Section
from orders.desk.page import DeskRequest, action, done, page
from orders.desk.policy_words import settings_words
from orders.desk.posted import posted_text
from orders.ledger import sql
from orders.ledger.ledger import Ledger
from orders.models.drills import Drill, LastBlock
from orders.models.groups import AccountGroup
from orders.monitoring.inputs import Input, inputs_of
from policies.changes.versions import version_in_force
from policies.controls import ABOUT
from policies.controls.control import Topic
from policies.document.in_use import is_on
from policies.document.settings import SETTINGS
from policies.policy import FALLBACK
from policies.vocabulary.reasons import Reason


@dataclass(frozen=True)
class Row:
    code: Reason
    title: str
    on: bool
    # Each setting's label and value.
    limits: list[tuple[str, str]]
    inputs: list[Input]
    blocked_at: datetime | None


def _families(account: Account, inputs: list[Input]) -> list[tuple[str, list[Row]]]:
    version = version_in_force(account)
    policy = version.policy if version else FALLBACK
    document = policy.document()
    blocked = dict(LastBlock.objects.filter(account=account).values_list("code", "at"))
    # These two are set on the account, not in its policy.
    group = _group_limits(account)
    switched = {Reason.SHADOW_MODE: account.shadow, Reason.GROUP_OVER_LIMIT: bool(group)}
    families: dict[str, list[Row]] = {topic: [] for topic in Topic}
    for about in ABOUT:
        code, settings = about.code, [SETTINGS[name] for name in about.settings.split()]
        on = switched.get(code, is_on(about, policy))
        limits = settings_words(settings, document, account.currency) if on else []
        limits = group if code is Reason.GROUP_OVER_LIMIT else limits
        read = [each for each in inputs if on and code in each.codes]
        families[about.topic].append(Row(code, about.title, on, limits, read, blocked.get(code)))
    return [(topic, sorted(rows, key=lambda row: not row.on)) for topic, rows in families.items()]


def _group_limits(account: Account) -> list[tuple[str, str]]:
    return [
        (f"{label} of {group}", money(limit, account.currency))
        for group in AccountGroup.objects.filter(members__account=account)
        for label, limit in (("Exposure", group.max_exposure), ("Daily loss", group.daily_loss))
        if limit is not None
    ]


@page
def controls(request: DeskRequest) -> HttpResponse:
    accounts = []
    for account in Account.objects.order_by("name"):
        inputs = inputs_of(account)
        rows = [row for _, rows in _families(account, inputs) for row in rows]
        blocked = [row for row in rows if row.blocked_at]
        accounts.append(
            {
                "account": account,
                "on": sum(row.on for row in rows),
                "all": len(rows),
                "missing": [each for each in inputs if each.missing],
                "last": max(blocked, key=lambda row: row.blocked_at or 0, default=None),
            }
        )
    context = {"title": "Controls", "accounts": accounts, "drill": Drill.objects.last()}
    return render(request, "desk/controls.html", context)


@page
def account_controls(request: DeskRequest, account_id: int) -> HttpResponse:
    account = get_object_or_404(Account, pk=account_id)
    inputs = inputs_of(account)
    families = _families(account, inputs)
    context = {
        "title": "Controls",
        "account": account,
        "version": version_in_force(account),
        "peaks": with_a_peak(Ledger(account, sql.snapshot(account))),
        "families": [(title, rows, sum(r.on for r in rows)) for title, rows in families],
        "missing": [each for each in inputs if each.missing],
        "drill": Drill.objects.last(),
    }
    return render(request, "desk/account_controls.html", context)


@action
def reset_peak(request: DeskRequest, account_id: int) -> HttpResponse:
    agent = posted_text(request, "agent")
    start_afresh(
        account=get_object_or_404(Account, pk=account_id),
        agent_id=int(agent[:18]) if agent.isdecimal() else None,
        by=request.user,
        reason=posted_text(request, "reason"),
    )
    return done(request, "The peak is reset.", "desk:account_controls", account_id)


urlpatterns = [
    path("accounts/<int:account_id>/reset-peak/", reset_peak, name="reset_peak"),
    path("controls/", controls, name="controls"),
    path("accounts/<int:account_id>/controls/", account_controls, name="account_controls"),
]
sidebar = [Link("Controls", "desk:controls", "tune", Section.RISK, order=20)]
account_links = [Link("Controls", "desk:account_controls", order=20)]
