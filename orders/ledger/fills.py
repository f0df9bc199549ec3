"""Brings an order into line with the broker's record of it, booking each fill once."""

from decimal import Decimal
from typing import Any

from brokers.errors import Cause
from brokers.market.instruments import Instrument
from brokers.protocol import BrokerOrder, OrderLeg, Side, Status
from guardrails_site.audit import chain
from guardrails_site.formats.amounts import ZERO, plain, share_of
from orders.book.holding import Holding
from orders.book.owner import Owner
from orders.book.states import State
from orders.ledger.halts import stop_account, store_halt
from orders.ledger.incidents import open_incident, resolve_incident
from orders.ledger.ledger import Ledger
from orders.models import Entry, EntryKind, IncidentKind, Order, Severity
from policies.history.decisions import Route

REJECTIONS_FOR_AN_INCIDENT = 3


def apply_report(
    ledger: Ledger, order: Order, report: BrokerOrder, *, with_exits: bool = False
) -> None:
    """Reports may come twice, late or out of order. One that is behind changes nothing.

    `with_exits` says that it comes in a list of orders, which has any exits that it set off.
    """
    if is_void(report):
        if order.broker_order_id == report.id:
            old, new = report.replaces, report.id
            ledger.update(order, broker_order_id=old, replaced_id=new, broker_changed_at=None)
        return
    if is_behind(order, report):
        return
    if report.filled_size > order.filled_size and not with_exits and _has_others(ledger, order):
        # It keeps its reservation until order sync books the bracket's orders together.
        so_far = {name: getattr(order, name) for name in ("filled_size", "filled_cost", "fees")}
        report = report.model_copy(update={**so_far, "status": Status.WORKING})
    if order.state == State.SUBMITTING or (order.live and report.status is Status.REJECTED):
        count_answer(ledger, rejection=report.note if report.status is Status.REJECTED else None)
        if report.cause is Cause.RESTRICTED and order.route != Route.OUTSIDE:
            stop_account(ledger, f"The broker has restricted the account: {report.note}")
    filled_more = report.filled_size > order.filled_size
    if filled_more and _had_ended(order):
        _filled_after_all(ledger, order, report)
    booked = _book(ledger, order, report) if filled_more or report.fees > order.fees else {}
    if filled_more and report.filled_size > order.terms.size:
        _overfilled(ledger, order, report)
    if order.broker_order_id and order.broker_order_id != report.id:
        booked["replaced_id"] = order.broker_order_id
    changes: dict[str, Any] = {
        **booked,
        "state": _state(order, report),
        "broker_order_id": report.id,
        "filled_size": report.filled_size,
        "filled_cost": report.filled_cost if filled_more else order.filled_cost,
        "fees": max(report.fees, order.fees),
    }
    if any(getattr(order, name) != new for name, new in changes.items()):
        filled_at = ledger.now if filled_more else order.filled_at
        note = (order.note if order.cancel_requested_at else "") or report.note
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
    book.rejections_in_a_row, book.refused_at = book.rejections_in_a_row + 1, ledger.now
    if book.rejections_in_a_row >= REJECTIONS_FOR_AN_INCIDENT:
        title = f"The broker rejected {book.rejections_in_a_row} orders in a row"
        # Counted in doublings, or a retry every few seconds would undo each acknowledgement.
        size = book.rejections_in_a_row.bit_length()
        open_incident(
            ledger.account, IncidentKind.REJECTIONS, title=title, detail=rejection, size=size
        )


def is_void(report: BrokerOrder) -> bool:
    """An amendment that was taken and then rejected. The order lives on under its old id."""
    return bool(report.replaces) and report.status is Status.REJECTED and not report.filled_size


def is_behind(order: Order, report: BrokerOrder) -> bool:
    # A replaced order may be dated after the one that replaces it.
    succeeds = report.replaces is not None and report.replaces == order.broker_order_id
    if succeeds or report.filled_size != order.filled_size or order.broker_changed_at is None:
        return report.filled_size < order.filled_size
    if not order.live and report.status.live:
        return report.changed_at <= order.broker_changed_at
    return report.changed_at < order.broker_changed_at and report.status.live


def _has_others(ledger: Ledger, order: Order) -> bool:
    """An entry booked without its exits would look free to be closed a second time. An exit booked
    ahead of its entry would sell what is not yet its owner's."""
    if order.in_bracket and order.parent_id:
        return ledger.order(order.parent_id).live
    return bool(order.terms.stop_loss or order.terms.take_profit) and not order.exits_kept


def _state(order: Order, report: BrokerOrder) -> State:
    if order.state == State.FILLED or report.filled_size >= report.terms.size:
        return State.FILLED
    if report.status is Status.FILLED and not report.filled_size:
        # "Filled", with nothing to book. Ending it would free capacity that is in use.
        return State.UNKNOWN
    if report.status is Status.WORKING and report.filled_size:
        return State.PARTIALLY_FILLED
    return State(report.status)


def _book(ledger: Ledger, order: Order, report: BrokerOrder) -> dict[str, Any]:
    """Returns the order's other running totals that have moved."""
    terms, size = order.terms, report.filled_size - order.filled_size
    cost = report.filled_cost - order.filled_cost if size else ZERO
    fee = max(report.fees - order.fees, ZERO)
    # One that is reported later than its fill has been found by reconcile already.
    in_kind = max(report.fees_in_kind - order.fees_in_kind, ZERO) if size else ZERO
    identity = f"{order.id} {plain(report.filled_size)} {plain(report.fees)}"

    wing_cost, realized_before = ZERO, ledger.book.realized
    *others, (lead, lead_cost) = _split(ledger, order, report, size, cost)
    for number, (leg, leg_cost) in enumerate(others if size else (), 1):
        name = f"{identity} {'wing' if terms.wing else f'leg {number}'}"
        _post(ledger, order, name, leg.instrument, leg.side, size * leg.ratio, leg_cost)
        wing_cost = leg_cost if terms.wing else ZERO
    lead_size = size * lead.ratio - in_kind
    _post(ledger, order, identity, terms.instrument, terms.side, lead_size, lead_cost, fee)

    pays = terms.side is Side.BUY and not terms.instrument.margined
    ledger.book.paid += fee + (cost * terms.instrument.point_value if pays else ZERO)
    made = (order.profit or ZERO) + ledger.book.realized - realized_before
    return {
        "fees_in_kind": order.fees_in_kind + in_kind,
        "wing_cost": order.wing_cost + wing_cost,
        "profit": made if order.reduces else None,
    }


def _split(
    ledger: Ledger, order: Order, report: BrokerOrder, size: Decimal, cost: Decimal
) -> list[tuple[OrderLeg, Decimal]]:
    """Only the net price matters to the account, so the marks will do if the broker gives none."""

    def cost_of(leg: OrderLeg) -> Decimal:
        if order.terms.wing and report.wing_cost is not None:
            return report.wing_cost - order.wing_cost if size else ZERO
        if size and (so_far := (report.leg_costs or {}).get(leg.instrument.symbol)) is not None:
            return share_of(so_far, size, report.filled_size)
        return size * leg.ratio * (ledger.book.holding(leg.instrument).mark or ZERO)

    return order.terms.split_cost(cost, cost_of)


def _post(
    ledger: Ledger,
    order: Order,
    identity: str,
    instrument: Instrument,
    side: Side,
    size: Decimal,
    cost: Decimal,
    fee: Decimal = ZERO,
) -> None:
    holding = ledger.book.holding(instrument)
    if instrument.currency != ledger.account.currency:
        # The holding has the latest rate.
        instrument = holding.instrument
    elif size and holding.mark is None:
        ledger.book.set_mark(holding, round(cost / size, 18), ledger.now)
    _close_drifted_shares(ledger, holding, size * side.sign, order.owner)
    ledger.post(
        Entry(
            kind=EntryKind.FILL if size else EntryKind.FEE,
            identity=identity,
            order=order,
            # A position is an agent's own only if the gate let the agent open it.
            agent_id=None if order.is_outside and not order.reduces else order.agent_id,
            strategy=order.strategy,
            instrument=instrument,
            size=size * side.sign,
            cost=cost * side.sign,
            cash=-fee,
        )
    )


def _had_ended(order: Order) -> bool:
    """By the broker's word or a person's. An authorization that is used late is another matter."""
    told = order.broker_order_id or order.route != Route.AUTHORIZE
    return bool(told) and not order.live and order.state != State.FILLED


def _filled_after_all(ledger: Ledger, order: Order, report: BrokerOrder) -> None:
    size = plain(report.filled_size - order.filled_size)
    open_incident(
        ledger.account,
        IncidentKind.LATE_FILL,
        order.symbol,
        title=f"The order to {order.terms} was {order.state}, and yet {size} of it has filled",
        detail="The fill counts toward every limit, and may have taken the position past one.",
        severity=Severity.CRITICAL,
        order_id=order.id,
    )


def _overfilled(ledger: Ledger, order: Order, report: BrokerOrder) -> None:
    reason = f"The order to {order.terms} was filled for {plain(report.filled_size)}."
    store_halt(log=ledger.account.chain, account=ledger.account, reason=reason, actor=chain.SERVER)
    open_incident(
        ledger.account,
        IncidentKind.UNAUTHORIZED_ORDER,
        order.symbol,
        title="The broker filled more than was ordered, so opens are halted",
        detail=reason,
        severity=Severity.CRITICAL,
        size=report.filled_size - order.terms.size,
        order_id=order.id,
    )


def _close_drifted_shares(ledger: Ledger, holding: Holding, size: Decimal, owner: Owner) -> None:
    """Selling shares that only the broker knew of must not leave the ledger short."""
    drift = holding.drift
    if drift is None or drift.broker_size != holding.position:
        # A figure that may only be lagging is not gone by, so it must not change the ledger.
        return
    if drift.broker_size * size >= 0:
        # An open is left for the next reconcile: the broker's figure may already include it.
        return
    closed = min(abs(size), abs(drift.broker_size)).copy_sign(drift.broker_size)
    drift.broker_size -= closed
    missing = closed - holding.size
    if missing * closed > 0:
        note = "Held at the broker alone, and now closed."
        ledger.adjust(holding.instrument, missing, note, owner=owner)
