"""Marks the orders that must be cancelled. The broker is told after the commit."""

from collections import defaultdict

from django.db.models import Q

from guardrails_site.amounts import ZERO, plain
from guardrails_site.audit import chain
from orders.incidents import open_incident
from orders.ledger.ledger import Ledger
from orders.models import Halt, IncidentKind, Order
from orders.states import State
from policies.decisions import Route
from policies.verdict import Effect


def request_cancel(ledger: Ledger, order: Order, note: str, *, actor: str = chain.SERVER) -> None:
    """An authorization keeps its capacity until it lapses: its holder may yet have used it."""
    if order.state in (State.HELD, State.SHADOW):
        ledger.update(order, state=State.CANCELED, note=note, actor=actor)
    elif order.live and not order.cancel_requested_at:
        ledger.update(order, cancel_requested_at=ledger.now, note=note, actor=actor)


def cancel_barred_opens(ledger: Ledger) -> None:
    """Every open that a halt or a loss limit covers. Order sync repeats this, so none is missed."""
    book = ledger.book
    here = Q(account=None) | Q(account=ledger.account)
    halts = list(Halt.objects.filter(here, lifted_at=None, suspension=False))
    if not (halts or book.loss_limit_reached or book.strategies_at_loss_limit):
        return
    for order in ledger.live_orders(effect=Effect.OPEN, cancel_requested_at=None):
        at_loss_limit = book.loss_limit_reached or order.strategy in book.strategies_at_loss_limit
        if any(_covers(halt, order) for halt in halts):
            request_cancel(ledger, order, "Opens were halted.")
        elif at_loss_limit and order.route != Route.OUTSIDE:
            request_cancel(ledger, order, "The daily loss limit was reached.")


def cancel_orphaned_closes(ledger: Ledger) -> None:
    """A resting close whose position has gone would open one the other way."""
    claimed: dict[tuple[str, int], list[Order]] = defaultdict(list)
    for order in ledger.live_orders(effect=Effect.CLOSE, cancel_requested_at=None):
        if order.route != Route.OUTSIDE and order.state != State.HELD:
            claimed[order.symbol, order.terms.side.sign].append(order)
    for (symbol, sign), orders in claimed.items():
        position = ledger.book.position(symbol)
        closable = max(-position * sign, ZERO)
        while orders and sum(order.remaining for order in orders) > closable:
            order = orders.pop()
            request_cancel(ledger, order, "The position that it would close has gone.")
            if closable:
                open_incident(
                    ledger.account,
                    IncidentKind.CLOSE_CANCELED,
                    order.id,
                    title=f"The order to {order.terms} was cancelled: the position is only "
                    f"{plain(position)}",
                    detail="What is left may have no stop.",
                )


def _covers(halt: Halt, order: Order) -> bool:
    if halt.agent_id:
        return halt.agent_id == order.agent_id
    # During a halt a person may be trading by hand at the broker.
    by_hand = order.route == Route.OUTSIDE and order.agent_id is None
    return not by_hand or order.created_at <= halt.created_at
