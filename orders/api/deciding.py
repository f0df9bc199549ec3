"""The calls that answer with a decision."""

from typing import Any

from orders.api import shapes
from orders.api.base import AgentView
from orders.api.body import validate
from orders.api.errors import ApiError, ErrorCode
from orders.api.replies import decision_reply
from orders.api.schema import documented
from orders.api.throttle import Budget
from orders.facts.request import Request
from orders.ledger import sql
from orders.models import Duty
from orders.protection.close import close_position
from orders.protection.close_all import close_all
from orders.protection.placing import place_order
from orders.protection.protect import protect_position
from orders.trading.answers import Answer
from orders.trading.loans import authorize_loan
from policies.controls.case import reduces
from policies.defi import LoanIntent
from policies.evaluate import refusal
from policies.history.decisions import Route, record_decision
from policies.vocabulary.intent import Intent
from policies.vocabulary.reasons import Reason
from policies.vocabulary.verdict import Denial, Effect


class DecidingView(AgentView):
    route: Route
    budget: Budget | None = None
    invalid = ErrorCode.INVALID_INTENT

    def decide(self, document: Any) -> shapes.Json:
        return decision_reply(self.answer(document), preview=self.route is Route.PREVIEW)

    def answer(self, document: Any) -> Answer:
        intent, preview = validate(Intent, document, self.invalid), self.route is Route.PREVIEW
        if intent.size and intent.notional:
            raise ApiError(self.invalid, "notional: give it or size, not both.")
        account = self.choose_account(intent.account, Duty.TRADER)
        hint = sql.snapshot(account, intent.lead_symbol)
        leaves = reduces(intent.side, hint.book.part(intent.lead_symbol, self.holder.agent.pk))
        self.spend(Budget.EXITS if leaves and not preview else Budget.GENERAL)
        if preview or not leaves:
            self.writing.require_room()
        return place_order(Request(account, self.requester, intent, self.route), hint)

    def record_refusal(self, error: ApiError) -> shapes.Json:
        """A malformed order is a decision too."""
        if error.code is not ErrorCode.INVALID_INTENT or self.request.method != "POST":
            return super().record_refusal(error)
        verdict = refusal(Denial(code=Reason.INVALID_INTENT, message=error.message), Effect.OPEN)
        decision = record_decision(
            account=self.account,
            by=self.requester,
            route=self.route,
            verdict=verdict,
            evidence={"request": self.what_was_sent()},
        )
        return decision_reply(Answer(verdict, decision.id))


class Authorize(DecidingView):
    route = Route.AUTHORIZE

    @documented("authorize", body=shapes.AuthorizeRequest, reply=shapes.DecisionReply)
    def post(self) -> shapes.Json:
        """Decide and reserve. The caller places the order, or acts on the loan."""
        document = self.read_json()
        if not (isinstance(document, dict) and "action" in document):
            return self.decide(document)
        intent = validate(LoanIntent, document, self.invalid)
        account = self.choose_account(intent.account, Duty.TRADER)
        self.spend(Budget.GENERAL if intent.action.adds_risk else Budget.EXITS)
        answer = authorize_loan(account=account, agent=self.holder.agent, intent=intent)
        return decision_reply(answer)


class Preview(DecidingView):
    route = Route.PREVIEW

    @documented("preview", body=Intent, reply=shapes.DecisionReply)
    def post(self) -> shapes.Json:
        """Decide and record, reserving nothing. `would_allow` has the answer."""
        return self.decide(self.read_json())


class ClosePosition(DecidingView):
    route = Route.CLOSE
    budget = Budget.EXITS

    @documented("close_position", body=shapes.CloseRequest, reply=shapes.DecisionReply)
    def post(self) -> shapes.Json:
        """Close the agent's own position at the market, first making room among its exits."""
        asked = self.parse(shapes.CloseRequest)
        account = self.choose_account(asked.account, Duty.TRADER)
        terms = asked.model_dump(exclude={"account"})
        return decision_reply(close_position(account=account, by=self.requester, **terms))


class ProtectPosition(DecidingView):
    route = Route.ORDERS
    budget = Budget.EXITS

    @documented("protect_position", body=shapes.ProtectRequest, reply=shapes.DecisionReply)
    def post(self) -> shapes.Json:
        """Give a position that the agent holds a stop, a target or both."""
        asked = self.parse(shapes.ProtectRequest)
        account = self.choose_account(asked.account, Duty.TRADER)
        terms = asked.model_dump(exclude={"account"})
        return decision_reply(protect_position(account=account, by=self.requester, **terms))


class CloseAll(AgentView):
    budget = Budget.EXITS

    @documented("close_all", body=shapes.AccountQuery, reply=shapes.Decisions)
    def post(self) -> shapes.Json:
        """Cancel the agent's opens and close all of its positions. Each close has a decision."""
        account = self.choose_account(self.parse(shapes.AccountQuery).account, Duty.TRADER)
        answers = close_all(account=account, agent=self.holder.agent)
        return {"results": [decision_reply(answer) for answer in answers]}
