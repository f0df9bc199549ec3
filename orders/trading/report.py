"""The caller of /authorize names the order that it placed."""

from guardrails_site.errors import Refused
from orders.book.states import State
from orders.ledger.cancels import cancel_barred_opens
from orders.ledger.ledger import Ledger, open_ledger
from orders.models import Order
from orders.reconciliation.matching import fits_instead, put_right, report_mismatch
from policies.history.decisions import Route


def report_order(*, order: Order, broker_order_id: str, actor: str) -> Order:
    """Only notes the claim. Order sync checks it against the broker's record."""
    with open_ledger(order.account) as ledger:
        order = ledger.order(order.pk)
        if order.route != Route.AUTHORIZE:
            raise Refused("Only an order from /authorize is placed by its caller.")
        if broker_order_id in (order.broker_order_id, order.reported_id):
            if broker_order_id == order.broker_order_id:
                ledger.update(order, fitted_to=None, actor=actor)
            return order
        if order.reported_id or (order.broker_order_id and not order.fitted_to):
            raise Refused("This authorization has already been used for another order.")
        seen = ledger.orders().filter(broker_order_id=broker_order_id).first()
        if (seen and seen.route != Route.OUTSIDE) or ledger.live_orders(
            reported_id=broker_order_id
        ):
            raise Refused("That broker order belongs to another authorization.")
        if seen is None and order.state != State.AUTHORIZED and not order.fitted_to:
            raise Refused(f"This order is {order.state}, so it was not to be placed.")
        ledger.update(order, reported_id=broker_order_id, actor=actor)
        if seen and fits_instead(order, seen.terms, seen.broker_changed_at or seen.created_at):
            put_right(ledger, order, seen)
            return seen
        if seen:
            _own_up(ledger, order, seen)
    return order


def _own_up(ledger: Ledger, claimed: Order, placed: Order) -> None:
    """Order sync saw it first, and found no authorization that it fits."""
    ledger.update(placed, agent_id=claimed.agent_id, strategy=claimed.strategy)
    report_mismatch(ledger, claimed, placed.terms)
    cancel_barred_opens(ledger)
