"""Plans, their approval, trade reviews and blackouts."""

from datetime import datetime
from typing import Literal

from django.db.models import QuerySet
from pydantic import Field

from guardrails_site import clock
from guardrails_site.formats.amounts import Exact
from guardrails_site.formats.values import Value
from orders.api.base import AgentView
from orders.api.errors import ApiError, ErrorCode
from orders.api.schema import documented
from orders.api.shapes import AccountQuery
from orders.ledger import sql
from orders.market.blackouts import BlackoutTerms, add_blackouts
from orders.models import Duty, Grade, Plan, Trade
from orders.trading.plans import answer_plan, plan_expiry, plan_state, review_trade, write_plan
from policies.policy import FALLBACK, Policy
from policies.vocabulary.intent import Label, PlanTerms, Prose

MOST_LISTED = 100
PlanState = Literal["proposed", "approved", "vetoed", "used", "expired"]


class PlanReply(PlanTerms):
    id: str
    state: PlanState
    author: str
    written_at: datetime
    expires_at: datetime
    answered_by: str | None
    answer_reason: str | None
    order_id: str | None


class PlanPage(Value):
    results: list[PlanReply]


class PlansQuery(AccountQuery):
    state: PlanState | None = None


class PlanAnswer(Value):
    reason: Prose = Field(min_length=1)


class TradeReply(Value):
    id: str
    symbol: str
    strategy: str | None
    profit: Exact = Field(description="From flat to flat, net of fees.")
    opened_at: datetime
    closed_at: datetime
    reviewed: bool
    grade: Grade | None


class TradePage(Value):
    results: list[TradeReply]


class TradeReview(Value):
    grade: Grade
    notes: Prose = ""


class BlackoutRequest(BlackoutTerms):
    account: Label | None = None


class BlackoutReply(BlackoutTerms):
    id: int


class Plans(AgentView):
    @documented("write_plan", body=PlanTerms, reply=PlanReply)
    def post(self) -> PlanReply:
        """Write down an entry before making it. The order then names it as `plan_id`."""
        terms = self.parse(PlanTerms)
        account = self.choose_account(terms.account, Duty.TRADER)
        return _one_plan(write_plan(account=account, author=self.holder.agent, terms=terms))

    @documented("list_plans", query=PlansQuery, reply=PlanPage)
    def get(self) -> PlanPage:
        """The account's latest plans, newest first."""
        query = self.parse_query(PlansQuery)
        account = self.choose_account(query.account)
        policy = sql.snapshot(account).policy or FALLBACK
        plans = [
            _plan_reply(plan, policy)
            for plan in _plans().filter(account=account).order_by("-pk")[:MOST_LISTED]
        ]
        return PlanPage(results=[plan for plan in plans if query.state in (None, plan.state)])


class OnePlanView(AgentView):
    def find(self, plan_id: str, *duties: Duty) -> Plan:
        plan = _plans().filter(pk=plan_id, account__in=self.holder.accounts).first()
        if plan is None:
            raise ApiError(ErrorCode.NOT_FOUND, "This key's accounts have no plan with that id.")
        self.choose_account(plan.account.name, *duties)
        return plan

    def answer(self, plan_id: str, *, approve: bool) -> PlanReply:
        plan, reason = self.find(plan_id, Duty.RISK), self.parse(PlanAnswer).reason
        return _one_plan(
            answer_plan(plan=plan, by=self.holder.agent, approve=approve, reason=reason)
        )


class PlanDetail(OnePlanView):
    @documented("get_plan", reply=PlanReply)
    def get(self, id: str) -> PlanReply:
        """One plan in its present state."""
        return _one_plan(self.find(id))


class ApprovePlan(OnePlanView):
    @documented("approve_plan", body=PlanAnswer, reply=PlanReply)
    def post(self, id: str) -> PlanReply:
        """For a risk key. The approval covers one order, and expires."""
        return self.answer(id, approve=True)


class VetoPlan(OnePlanView):
    @documented("veto_plan", body=PlanAnswer, reply=PlanReply)
    def post(self, id: str) -> PlanReply:
        """For a risk key. A veto is final."""
        return self.answer(id, approve=False)


class Trades(AgentView):
    @documented("list_trades", query=AccountQuery, reply=TradePage)
    def get(self) -> TradePage:
        """The latest finished trades, newest first: a trader's own, or else the account's."""
        account = self.choose_account(self.parse_query(AccountQuery).account)
        trades = Trade.objects.filter(account=account).order_by("-closed_at", "-pk")
        policy, agent = sql.snapshot(account).policy, self.own_agent(account)
        # Where every trade must be reviewed before the next, anyone's may be in the way.
        if agent and not (policy and policy.discipline.review_before_next):
            trades = trades.filter(agent=agent)
        return TradePage(results=[_trade_reply(trade) for trade in trades[:MOST_LISTED]])


class ReviewTrade(AgentView):
    @documented("review_trade", body=TradeReview, reply=TradeReply)
    def post(self, id: str) -> TradeReply:
        """Grade a finished trade."""
        trade = Trade.objects.filter(pk=id, account__in=self.holder.accounts).first()
        if trade is None:
            raise ApiError(ErrorCode.NOT_FOUND, "This key's accounts have no trade with that id.")
        self.choose_account(trade.account.name, Duty.TRADER)
        review = self.parse(TradeReview)
        trade = review_trade(
            trade=trade, by=self.holder.agent, grade=review.grade, notes=review.notes
        )
        return _trade_reply(trade)


class Blackouts(AgentView):
    @documented("add_blackout", body=BlackoutRequest, reply=BlackoutReply)
    def post(self) -> BlackoutReply:
        """For a risk or feed key. Only a person can remove one."""
        span = self.parse(BlackoutRequest)
        account = self.choose_account(span.account, Duty.RISK, Duty.FEED)
        [blackout] = add_blackouts(account=account, spans=[span], actor=self.actor)
        return BlackoutReply.model_validate(blackout, from_attributes=True)


def _plans() -> QuerySet[Plan]:
    return Plan.objects.select_related("account", "author")


def _one_plan(plan: Plan) -> PlanReply:
    return _plan_reply(plan, sql.snapshot(plan.account).policy or FALLBACK)


def _plan_reply(plan: Plan, policy: Policy) -> PlanReply:
    return PlanReply.model_validate(
        {
            **plan.terms.model_dump(),
            "id": plan.id,
            "account": plan.account.name,
            "state": plan_state(plan, policy, clock.now()),
            "author": plan.author.name,
            "written_at": plan.written_at,
            "expires_at": plan_expiry(plan, policy),
            "answered_by": plan.answered_by or None,
            "answer_reason": plan.answer_reason or None,
            "order_id": plan.order_id,
        }
    )


def _trade_reply(trade: Trade) -> TradeReply:
    return TradeReply(
        id=trade.id,
        symbol=trade.symbol,
        strategy=trade.strategy or None,
        profit=trade.profit,
        opened_at=trade.opened_at,
        closed_at=trade.closed_at,
        reviewed=bool(trade.reviewed_by),
        grade=Grade(trade.grade) if trade.grade else None,
    )
