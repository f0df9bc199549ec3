"""Plans before a trade and reviews after one, and a person's answer to each."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path

from brokers.models import Account
from guardrails_site import clock
from guardrails_site.access.models import Agent
from guardrails_site.errors import Refused
from guardrails_site.formats.values import printable
from orders.desk.in_force import policies_in_force
from orders.desk.navigation import Link
from orders.desk.page import DeskRequest, action, done, page
from orders.desk.paging import paginate
from orders.desk.posted import posted_text
from orders.models import Grade, Plan, Trade
from orders.trading.plans import answer_plan, plan_expiry, plan_state, review_trade
from policies.policy import FALLBACK, Policy
from policies.trading_day import trading_day

_PAGE_SIZE = 25


@dataclass(frozen=True)
class PlanRow:
    plan: Plan
    state: str
    lapses_at: datetime
    needs_approval: bool

    @property
    def may_be_vetoed(self) -> bool:
        """Only while a veto would still stop something."""
        order = self.plan.order
        return self.state in ("proposed", "approved") or bool(
            self.state == "used" and order and order.live
        )


def plan_rows(plans: Iterable[Plan], policies: Mapping[int, Policy]) -> list[PlanRow]:
    rows, now = [], clock.now()
    for plan in plans:
        policy = policies.get(plan.account_id, FALLBACK)
        state = plan_state(plan, policy, now)
        needed = state == "proposed" and policy.discipline.require_approval
        rows.append(PlanRow(plan, state, plan_expiry(plan, policy), needed))
    return rows


def all_plans() -> QuerySet[Plan]:
    return Plan.objects.select_related("account", "author", "order")


def waiting_plans(policies: Mapping[int, Policy]) -> QuerySet[Plan]:
    """Those that `plan_state` calls proposed, on accounts whose entries need approval."""
    now, unlapsed = clock.now(), Q(pk__in=[])
    for account_id, policy in policies.items():
        if policy.discipline.require_approval:
            max_age = policy.discipline.plan_max_age
            fresh = Q(written_at__gte=now - max_age) if max_age else Q()
            unlapsed |= Q(fresh, account=account_id, day__gte=trading_day(now, policy.sessions))
    return all_plans().filter(unlapsed, approved_at=None, vetoed_at=None, order=None)


@page
def plans(request: DeskRequest) -> HttpResponse:
    policies = policies_in_force()
    found = paginate(request, waiting_plans(policies), _PAGE_SIZE)
    context = {"title": "Plans", "page": found, "plans": plan_rows(found.rows, policies)}
    return render(request, "desk/markets/waiting_plans.html", context)


@page
def account_plans(request: DeskRequest, account_id: int) -> HttpResponse:
    account = get_object_or_404(Account, pk=account_id)
    found = paginate(request, all_plans().filter(account=account), _PAGE_SIZE)
    rows = plan_rows(found.rows, policies_in_force())
    context = {"title": "Plans", "account": account, "page": found, "plans": rows}
    return render(request, "desk/markets/plans.html", context)


@page
def trades(request: DeskRequest, account_id: int) -> HttpResponse:
    account = get_object_or_404(Account, pk=account_id)
    rows = Trade.objects.filter(account=account).select_related("agent")
    agent = (
        get_object_or_404(Agent, name=printable(name))
        if (name := request.GET.get("agent"))
        else None
    )
    found = paginate(request, rows.filter(agent=agent) if agent else rows, _PAGE_SIZE)
    policy = policies_in_force().get(account.pk, FALLBACK)
    context = {"title": "Trades", "account": account, "page": found, "trades": found.rows}
    context |= {"agent": agent, "reviews_asked": _judges_trades(policy)}
    return render(request, "desk/markets/trades.html", context)


@action
def answer(request: DeskRequest, plan_id: str) -> HttpResponse:
    plan = get_object_or_404(Plan, pk=plan_id)
    approve = {"approve": True, "veto": False}.get(posted_text(request, "answer"))
    if approve is None:
        raise Refused("Choose Approve or Veto.")
    answer_plan(plan=plan, by=request.user, approve=approve, reason=posted_text(request, "reason"))
    did = "approved" if approve else "vetoed"
    return done(request, f"You {did} the plan to {plan.terms.side} {plan.terms.symbol}.")


@action
def review(request: DeskRequest, trade_id: str) -> HttpResponse:
    trade, grade = get_object_or_404(Trade, pk=trade_id), posted_text(request, "grade")
    if grade not in Grade.values:
        raise Refused("Choose win, loss or scratch.")
    review_trade(
        trade=trade, by=request.user, grade=Grade(grade), notes=posted_text(request, "notes")
    )
    return done(request, f"You reviewed the trade in {trade.symbol}.")


def _asks_for_plans(policy: Policy) -> bool:
    rules = policy.discipline
    return bool(rules.plan_max_age or rules.require_approval)


def _judges_trades(policy: Policy) -> bool:
    counted = policy.loss.streak or policy.loss.max_per_day or policy.loss.trailing
    return bool(counted or policy.discipline.review_before_next or _asks_for_plans(policy))


def _count_waiting() -> int:
    return waiting_plans(policies_in_force()).count()


urlpatterns = [
    path("plans/", plans, name="plans"),
    path("plans/<slug:plan_id>/answer/", answer, name="answer_plan"),
    path("trades/<slug:trade_id>/review/", review, name="review_trade"),
    path("accounts/<int:account_id>/plans/", account_plans, name="account_plans"),
    path("accounts/<int:account_id>/trades/", trades, name="trades"),
]
sidebar = [Link("Plans", "desk:plans", "checklist", order=15, count=_count_waiting)]
account_links = [
    Link(
        "Plans",
        "desk:account_plans",
        order=5,
        applies=lambda account: _asks_for_plans(account.policy or FALLBACK),
    ),
    Link("Trades", "desk:trades", order=6),
]
