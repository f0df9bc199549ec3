"""Cancels. Nothing blocks one, and it is asked for again until the broker confirms it."""

from datetime import timedelta

from django.db.models import Q

from brokers.calls import collecting_calls
from brokers.models import Account
from brokers.protocol import Broker, BrokerOrder
from brokers.venues import connect
from guardrails_site import clock
from orders.incidents import open_incident
from orders.ledger.cancels import request_cancel
from orders.ledger.fills import apply_report
from orders.ledger.ledger import open_ledger
from orders.models import IncidentKind, Order, Severity
from orders.problems import describe_problem

ASKED_AGAIN_AFTER = timedelta(seconds=10)
CONFIRMED_WITHIN = timedelta(seconds=30)


def cancel_order(*, order: Order, actor: str) -> Order:
    """Returns the order as it now stands. It may have filled first, or still be live."""
    account = order.account
    with open_ledger(account) as ledger:
        order = ledger.orders().get(pk=order.pk)
        ledger.record("order.cancel_asked", {"state": order.state}, subject=order.id, actor=actor)
        request_cancel(ledger, order, "Its sender or a person cancelled it.", actor=actor)
    if order.live and order.broker_order_id:
        _send_cancel(account, connect(account), order)
        order.refresh_from_db()
    return order


def send_cancels(account: Account, broker: Broker) -> None:
    """Tell the broker of every cancel that it has not lately been told of."""
    wanted = Order.objects.filter(account=account, live=True, cancel_requested_at__isnull=False)
    due = Q(cancel_sent_at=None) | Q(cancel_sent_at__lte=clock.now() - ASKED_AGAIN_AFTER)
    for order in list(wanted.filter(due).exclude(broker_order_id=None)):
        _send_cancel(account, broker, order)


def _send_cancel(account: Account, broker: Broker, order: Order) -> None:
    assert order.broker_order_id is not None
    problem: str | None = None
    report: BrokerOrder | None = None
    with collecting_calls() as calls:
        try:
            broker.cancel(order.broker_order_id)
        except Exception as error:
            problem = describe_problem(error)
    try:
        # Whatever the cancel's own answer was, only the order's status says who won.
        report = broker.order(order.broker_order_id)
    except Exception as error:
        describe_problem(error)

    with open_ledger(account) as ledger:
        order = ledger.orders().get(pk=order.pk)
        ledger.record_calls(order, calls)
        if report:
            apply_report(ledger, order, report)
        if not order.live or order.cancel_requested_at is None:
            return
        if problem is None:
            ledger.orders().filter(pk=order.pk).update(cancel_sent_at=ledger.now)
        if problem or ledger.now - order.cancel_requested_at > CONFIRMED_WITHIN:
            open_incident(
                account,
                IncidentKind.CANCEL_FAILED,
                order.id,
                title=f"The broker has not confirmed cancelling the order to {order.terms}",
                detail=f"{problem or ''} It may still fill. The server keeps asking.".strip(),
                severity=Severity.CRITICAL,
            )
