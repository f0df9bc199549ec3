"""An order that only fitted an authorization turns out to be somebody else's."""

from decimal import Decimal
from typing import Any

from guardrails_site.formats.amounts import ZERO
from orders.ledger.ledger import Ledger
from orders.ledger.wishes import Before
from orders.models import Order
from policies.history.decisions import Route

# What makes a row an agent's authorization, and its value in an order placed by hand.
_BY_HAND: dict[str, Any] = {
    "agent_id": None,
    "route": Route.OUTSIDE,
    "strategy": "",
    "decision_id": "",
    "client_order_id": None,
    "request_hash": "",
    "wire_id": None,
    "reported_id": "",
    "unit_risk": ZERO,
    "unit_loss": ZERO,
}
_AS_JUDGED = ("unit_value", "effect", "reduces", "trail")


def exchange_owners(ledger: Ledger, mistaken: Order, named: Order) -> None:
    """`named` was booked as an outside order. It takes the authorization, and the team takes the
    other, each with what it has traded."""
    owner, note = mistaken.owner, f"It only fitted the authorization that {named.id} has used."
    authorization = {name: getattr(mistaken, name) for name in (*_BY_HAND, *_AS_JUDGED)}
    terms = named.terms.model_copy(update={"stop_loss": mistaken.terms.stop_loss})
    sender, by_hand = mistaken.actor, _BY_HAND | {"actor": named.actor}
    ledger.change(mistaken, by_hand | {"fitted_to": None, "note": note})
    for its_exit in ledger.live_orders(parent=mistaken, route=Route.BRACKET):
        ledger.change(its_exit, by_hand | {"parent_id": None, "linked": False})
    ledger.change(named, authorization | {"actor": sender, "terms": terms})
    for leg in terms.legs:
        holding = ledger.book.holding(leg.instrument)
        holding.exits = [wish for wish in holding.exits if wish.id != mistaken.id]
        own, theirs = (_received(order) * leg.ratio for order in (named, mistaken))
        if not named.reduces:
            # What the agent has closed already is gone. Its own position must keep its exits.
            theirs = min(theirs, max(holding.owned(owner.agent) * leg.side.sign, ZERO))
        due = (own - theirs) * leg.side.sign
        giver = None if due * holding.size > 0 else owner.agent
        if size := min(abs(due), abs(holding.owned(giver))):
            ledger.hand_over(holding, size.copy_sign(due), owner, note)
    ledger.follow_wishes(named, Before(terms))


def _received(order: Order) -> Decimal:
    return order.filled_size - order.fees_in_kind
