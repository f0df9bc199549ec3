"""Brings an order into line with the broker's record of it, booking each fill once."""

from decimal import Decimal
from typing import Any

from brokers.protocol import BrokerOrder, Side, Status
from guardrails_site.amounts import ZERO, plain
from orders.incidents import open_incident, resolve_incident
from orders.ledger.book import Holding
from orders.ledger.ledger import Ledger
from orders.models import Entry, EntryKind, IncidentKind, Order
from orders.states import State

REJECTIONS_FOR_AN_INCIDENT = 3


def apply_report(ledger: Ledger, order: Order, report: BrokerOrder) -> None:
    """Reports may come twice, late or out of order. One that is behind changes nothing."""
    if _is_behind(order, report):
        return
    if order.state == State.SUBMITTING or (order.live and report.status is Status.REJECTED):
        count_answer(ledger, rejection=report.note if report.status is Status.REJECTED else None)
    filled_more = report.filled_size > order.filled_size
    if filled_more or report.fees > order.fees:
        _book(ledger, order, report)
    changes: dict[str, Any] = {
        "state": _state(order, report),
        "broker_order_id": report.id,
        "filled_size": report.filled_size,
        "filled_cost": report.filled_cost if filled_more else order.filled_cost,
        "fees": max(report.fees, order.fees),
    }
    if any(getattr(order, name) != new for name, new in changes.items()):
        filled_at = ledger.now if filled_more else order.filled_at
        note = report.note or (order.note if order.cancel_requested_at else "")
        ledger.update(
            order, **changes, filled_at=filled_at, broker_changed_at=report.changed_at, note=note
        )


def count_answer(ledger: Ledger, *, rejection: str | None) -> None:
    """A run of rejections means that the order path itself is broken."""
    book = ledger.book
    if rejection is None:
        if book.rejections_in_a_row >= REJECTIONS_FOR_AN_INCIDENT:
            resolution = "The broker accepted an order."
            resolve_incident(ledger.account, IncidentKind.REJECTIONS, resolution=resolution)
        book.rejections_in_a_row = 0
        return
    book.rejections_in_a_row += 1
    if book.rejections_in_a_row >= REJECTIONS_FOR_AN_INCIDENT:
        title = f"The broker rejected {book.rejections_in_a_row} orders in a row"
        open_incident(ledger.account, IncidentKind.REJECTIONS, title=title, detail=rejection)


def _is_behind(order: Order, report: BrokerOrder) -> bool:
    if report.filled_size != order.filled_size or order.broker_changed_at is None:
        return report.filled_size < order.filled_size
    if not order.live and report.status.live:
        return report.changed_at <= order.broker_changed_at
    return report.changed_at < order.broker_changed_at and report.status.live


def _state(order: Order, report: BrokerOrder) -> State:
    if order.state == State.FILLED or report.filled_size >= report.terms.size:
        return State.FILLED
    if report.status is Status.FILLED and not report.filled_size:
        # "Filled", with nothing to book. Ending it would free capacity that is in use.
        return State.UNKNOWN
    if report.status is Status.WORKING and report.filled_size:
        return State.PARTIALLY_FILLED
    return State(report.status)


def _book(ledger: Ledger, order: Order, report: BrokerOrder) -> None:
    instrument, sign = order.terms.instrument, order.terms.side.sign
    size = report.filled_size - order.filled_size
    cost = report.filled_cost - order.filled_cost if size else ZERO
    fee = max(report.fees - order.fees, ZERO)

    holding = ledger.book.holding(instrument)
    if size and holding.mark is None:
        holding.set_mark(cost / size, ledger.now)
    _close_drifted_shares(ledger, holding, size * sign)
    ledger.post(
        Entry(
            kind=EntryKind.FILL if size else EntryKind.FEE,
            identity=f"{order.id} {plain(report.filled_size)} {plain(report.fees)}",
            order=order,
            agent_id=order.agent_id,
            strategy=order.strategy,
            instrument=instrument,
            size=size * sign,
            cost=cost * sign,
            cash=-fee,
        )
    )
    ledger.book.paid += fee + (cost * instrument.point_value if order.terms.side is Side.BUY else 0)


def _close_drifted_shares(ledger: Ledger, holding: Holding, size: Decimal) -> None:
    """Selling shares that only the broker knew of must not leave the ledger short."""
    drift = holding.drift
    if drift is None or drift.broker_size * size >= 0:
        # An open is left for the next reconcile: the broker's figure may already include it.
        return
    closed = min(abs(size), abs(drift.broker_size)).copy_sign(drift.broker_size)
    drift.broker_size -= closed
    missing = closed - holding.size
    if missing * closed > 0:
        ledger.adjust(holding.instrument, missing, "Held at the broker alone, and now closed.")
