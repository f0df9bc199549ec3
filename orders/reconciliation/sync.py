"""Order sync: follows every order at the broker, and ends those that never got there."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from brokers.errors import Cause
from brokers.models import Account
from brokers.problems import describe_problem
from brokers.protocol import Broker, BrokerOrder
from guardrails_site import clock
from guardrails_site.storage.rows import select
from orders.book.states import State
from orders.ledger import sql
from orders.ledger.cancels import cancel_barred_opens
from orders.ledger.incidents import open_incident
from orders.ledger.ledger import Ledger, in_turns, open_ledger
from orders.ledger.losses import latch_loss_limits
from orders.models import IncidentKind, Order
from orders.reconciliation.matching import differs_only_in_status, take_reports

# Each read goes back over the last one, since a venue can be slow to list an order.
OVERLAP = timedelta(minutes=5)
# A read that finds nothing new writes nothing. Reconcile stores how far they have got.
_STORED_EVERY = timedelta(minutes=1)
_MANY_LIVE, _MOST_READ_BY_ID = 100, 4

_read_at: dict[int, datetime] = {}


def read_orders(account: Account, broker: Broker, also: Sequence[str] = ()) -> set[str]:
    """`also` names more orders to look up. A failed read raises and changes nothing.

    Returns the symbols with fills that cannot be booked yet, as for want of a price.
    """
    began = clock.now()
    book = sql.snapshot(account).book
    if book.opened_at is None:
        return set()
    began = min(began, broker.as_of() or began)
    live = select(Order, account=account, live=True)
    watched = {order.broker_order_id or order.reported_id for order in live}.union(also)
    # A bracket's exits count as placed with their entry, and may have come and gone since.
    brackets = [
        order.created_at
        for order in live
        if (order.terms.stop_loss or order.terms.take_profit) and not order.exits_kept
    ]
    since = min([book.synced_at or book.opened_at, *brackets]) - OVERLAP

    reports: dict[str, BrokerOrder] = {report.id: report for report in broker.orders(since)}
    missing = set()
    for broker_id in sorted(watched - reports.keys() - {""}):
        if report := broker.order(broker_id):
            reports[report.id] = report
        else:
            missing.add(broker_id)

    news = _thinned_out(account, broker, list(reports.values()))
    with open_ledger(account) as ledger:
        waiting = book_reports(ledger, broker, news)
        for order in ledger.live_orders(broker_order_id__in=missing):
            ledger.update(order, state=State.UNKNOWN, note="The broker no longer shows it.")
        # Only a read begun after the answer was due can show that a change never took effect.
        for order in ledger.live_orders(amend_to__isnull=False, expires_at__lte=began):
            ledger.update(order, amend_to=None)
        _lapse_authorizations(ledger, began - broker.capabilities.orders_lag)
        book = ledger.book
        if book.refused_at and began >= book.refused_at:
            book.refused_at = None
        if book.synced_at is None or began - book.synced_at >= _STORED_EVERY:
            book.synced_at = began
    _read_at[account.pk] = clock.now()
    pending = (report for report in reports.values() if report.cause is Cause.FILLS_PENDING)
    return waiting | {leg.instrument.symbol for report in pending for leg in report.terms.legs}


def _thinned_out(account: Account, broker: Broker, reports: list[BrokerOrder]) -> list[BrokerOrder]:
    """So many that the lock would be held too long. Those that say nothing new are left out, and
    plain cancels are booked a few at a time."""
    if len(in_turns(reports)) == 1:
        return reports
    known = {
        order.broker_order_id: order
        for turn in in_turns(reports)
        for order in select(Order, account=account, broker_order_id__in=[r.id for r in turn])
    }
    news: list[BrokerOrder] = []
    cancels: list[BrokerOrder] = []
    for report in reports:
        order = None if report.replaces else known.get(report.id)
        if order is None or not differs_only_in_status(order, report):
            news.append(report)
        elif order.state != report.status.value:
            (news if report.status.live or report.parent_id else cancels).append(report)
    for turn in in_turns(cancels) if cancels else ():
        with open_ledger(account) as ledger:
            book_reports(ledger, broker, turn)
    return news


def were_read_within(account: Account, period: timedelta) -> bool:
    """By this process."""
    read_at = _read_at.get(account.pk)
    return read_at is not None and timedelta(0) <= clock.now() - read_at < period


def forget_reads() -> None:
    _read_at.clear()


def book_reports(ledger: Ledger, broker: Broker, reports: Sequence[BrokerOrder]) -> set[str]:
    waiting = take_reports(ledger, reports, echoes_wire_id=broker.capabilities.echoes_wire_id)
    latch_loss_limits(ledger)
    return waiting


def read_only_these(account: Account, broker: Broker, symbols: Sequence[str]) -> bool:
    """Beside very many live orders, asking for a few by id is quicker than the list.

    Returns whether that was enough. Only the list shows an order whose id is not yet known.
    """
    ours = select(Order, account=account, live=True, symbol__in=symbols)
    ids = [order.broker_order_id for order in ours if order.reduces and not order.amend_to]
    if len(ids) < len(ours) or len(ids) > _MOST_READ_BY_ID or None in ids:
        return False
    if not Order.objects.filter(account=account, live=True)[_MANY_LIVE:].exists():
        return False
    try:
        reports = [broker.order(broker_id) for broker_id in ids if broker_id]
    except Exception as error:
        describe_problem(error)
        return False
    # One that has ended may live on under another id.
    if len(live := [report for report in reports if report and report.status.live]) < len(ids):
        return False
    with open_ledger(account) as ledger:
        book_reports(ledger, broker, live)
    return True


def try_to_read_orders(account: Account, broker: Broker) -> str | None:
    """Returns the problem, if any."""
    try:
        read_orders(account, broker)
    except Exception as error:
        return describe_problem(error)
    return None


def sweep(account: Account) -> None:
    """What needs no answer from the broker, and so must happen even while it is down."""
    more = True
    while more:
        with open_ledger(account) as ledger:
            for order in ledger.live_orders(state=State.SUBMITTING, expires_at__lte=ledger.now):
                note = "The server stopped before it had the broker's answer."
                ledger.update(order, state=State.UNKNOWN, note=note)
            more = cancel_barred_opens(ledger)


def _lapse_authorizations(ledger: Ledger, read_began: datetime) -> None:
    # Only a read begun after the lapse can show that it was never used.
    for order in ledger.live_orders(state=State.AUTHORIZED, expires_at__lte=read_began):
        if order.cancel_requested_at:
            ledger.update(order, state=State.CANCELED)
            continue
        ledger.update(order, state=State.EXPIRED, note="The broker shows no order that used it.")
        if order.reported_id:
            open_incident(
                ledger.account,
                IncidentKind.REPORT_NOT_FOUND,
                order.actor,
                title=f"An agent reported placing its order to {order.terms}, and the broker "
                "has no such order",
                detail=f"The order is {order.id}. The agent may be trading another account.",
                order_id=order.id,
            )
