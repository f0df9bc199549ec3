"""Stores decisions."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from django.db.models import QuerySet

from brokers.models import Account
from guardrails_site.access.models import Agent, Person
from guardrails_site.audit import chain
from guardrails_site.formats.ids import new_id
from guardrails_site.storage.locks import locked
from guardrails_site.storage.rows import insert
from policies.evaluate import RULES_VERSION
from policies.facts import Sender
from policies.models import Decision
from policies.vocabulary.verdict import Outcome, Verdict


class Route(StrEnum):
    """How an order reached the gate."""

    ORDERS = "orders"
    AUTHORIZE = "authorize"
    PREVIEW = "preview"
    CLOSE = "close"
    AMEND = "amend"
    REBALANCE = "rebalance"
    CANCEL = "cancel"
    # Found at the broker: an exit of an entry that was decided, or an order that never was.
    BRACKET = "bracket"
    OUTSIDE = "outside"


@dataclass(frozen=True)
class Requester:
    """Who sends an order. With neither an agent nor a person, it is the server itself."""

    agent: Agent | None = None
    person: Person | None = None
    # The server sends it, and it becomes the agent's order.
    on_its_behalf: bool = False

    @classmethod
    def server_for(cls, agent_id: int | None) -> "Requester":
        return cls(Agent.objects.get(pk=agent_id) if agent_id else None, on_its_behalf=True)

    @property
    def owner(self) -> int | None:
        """Whose part of the account it trades: an agent's, or with None the team's."""
        return self.agent.pk if self.agent else None

    @property
    def sender(self) -> Sender:
        if self.person:
            return Sender.PERSON
        return Sender.AGENT if self.agent and not self.on_its_behalf else Sender.SERVER

    @property
    def actor(self) -> str:
        who = self.person or self.agent
        return who.actor if who and self.sender is not Sender.SERVER else chain.SERVER


def record_decision(
    *,
    account: Account | None,
    by: Requester,
    route: Route,
    verdict: Verdict,
    evidence: dict[str, Any],
    symbol: str = "",
    policy_version: int | None = None,
    order_id: str | None = None,
) -> Decision:
    """`evidence` is the intent and the facts, or a request that never became an intent."""
    decision_id = new_id("dec")
    name = account.chain if account else chain.INSTALLATION
    data = {
        "decision": decision_id,
        "route": route.value,
        "agent": by.agent.name if by.agent else None,
        "symbol": symbol,
        "outcome": verdict.outcome.value,
        "policy_version": policy_version,
        "rules_version": RULES_VERSION,
        "verdict": verdict.document(),
        **evidence,
    }
    with locked(name):
        event = chain.append(name, "decision", actor=by.actor, subject=order_id or "", data=data)
        decision = Decision(
            id=decision_id,
            event_id=event.pk,
            account_id=account.pk if account else None,
            agent_id=by.owner,
            at=event.at,
            route=route,
            symbol=symbol,
            outcome=verdict.outcome,
            reason_codes=" ".join(verdict.codes),
            policy_version=policy_version,
        )
        return insert(decision)


def blocked_orders(account: Account, agent_id: int, since: datetime) -> QuerySet[Decision]:
    """A preview is only a question, so it is not among them."""
    blocked = Decision.objects.filter(account=account, agent=agent_id, outcome=Outcome.BLOCKED)
    return blocked.filter(at__gte=since).exclude(route=Route.PREVIEW)
