"""A person moves positions between the team and an agent. Only its owner closes a position."""

from collections.abc import Collection

from brokers.models import Account
from guardrails_site.access.models import Agent, Person
from guardrails_site.access.permissions import Action, require
from guardrails_site.errors import Refused, require_reason
from orders.book.holding import Holding
from orders.book.owner import Owner
from orders.ledger.ledger import Ledger, open_ledger
from orders.models import Duty, Grant


def traders_on(account: Account) -> list[Agent]:
    grants = Grant.objects.filter(account=account, duty=Duty.TRADER).select_related("agent")
    return [grant.agent for grant in grants.order_by("agent__name")]


def hand_to_agent(
    *, account: Account, symbols: Collection[str] | None, agent: Agent, by: Person, reason: str
) -> list[str]:
    """The team's part of those symbols, or with None of all. Returns those that it moved."""
    require(by, Action.CLOSE_POSITIONS)
    note = f"{agent}: {require_reason(reason)}"
    if agent not in traders_on(account):
        raise Refused(f"{agent} does not trade on this account.")
    with open_ledger(account) as ledger:
        held = [h for s, h in ledger.book.holdings.items() if symbols is None or s in symbols]
        if not (teams := [holding for holding in held if holding.owned(None)]):
            raise Refused("The team holds nothing there to hand over.")
        for holding in teams:
            _require_at_rest(ledger, holding, None)
            ledger.hand_over(holding, holding.owned(None), Owner(agent.pk), note, actor=by.actor)
            holding.handed_over = False
    return [holding.instrument.symbol for holding in teams]


def take_from_agent(
    *, account: Account, symbol: str, agent: Agent, by: Person, reason: str
) -> None:
    """Order sync then cancels the agent's stops and targets on it."""
    require(by, Action.CLOSE_POSITIONS)
    note = f"{agent}: {require_reason(reason)}"
    with open_ledger(account) as ledger:
        holding = ledger.book.holdings.get(symbol)
        if holding is None or not holding.owned(agent.pk):
            raise Refused(f"{agent} holds no {symbol}.")
        _require_at_rest(ledger, holding, agent.pk)
        ledger.hand_over(holding, -holding.owned(agent.pk), Owner(agent.pk), note, actor=by.actor)


def hand_to_server(
    *, account: Account, symbol: str, handed_over: bool, by: Person, reason: str
) -> None:
    """Lets the server close the team's part too, or takes that back."""
    require(by, Action.CLOSE_POSITIONS)
    reason = require_reason(reason)
    with open_ledger(account) as ledger:
        holding = ledger.book.holdings.get(symbol)
        if holding is None or not holding.position:
            raise Refused(f"There is no position in {symbol}.")
        if holding.handed_over != handed_over:
            holding.handed_over = handed_over
            kind = "position.handed_over" if handed_over else "position.taken_back"
            data = {"size": holding.position, "reason": reason}
            ledger.record(kind, data, subject=symbol, actor=by.actor)


def _require_at_rest(ledger: Ledger, holding: Holding, giver: int | None) -> None:
    symbol = holding.instrument.symbol
    if holding.drift:
        raise Refused(f"The broker and the ledger disagree about {symbol}. Settle that first.")
    # It could fill before any cancel, and would then sell what is the new owner's.
    orders = ledger.live_orders(symbol=symbol, agent=giver) if holding.closing else []
    if any(order.leaves_now and order.cleared for order in orders):
        raise Refused(f"{symbol} is being closed. Wait until that order has ended.")
