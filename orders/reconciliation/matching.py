"""Finds the order of ours, if any, that a broker's order is."""

from collections.abc import Sequence
from copy import copy
from datetime import datetime, timedelta
from decimal import Decimal

from brokers.errors import Cause
from brokers.protocol import BrokerOrder, Side, Status, Terms
from guardrails_site.formats.amounts import ZERO
from orders.book.exits import Kind
from orders.book.states import State
from orders.ledger.cancels import request_cancel
from orders.ledger.fills import apply_report, is_behind, is_void
from orders.ledger.halts import stop_agent
from orders.ledger.incidents import open_incident
from orders.ledger.ledger import Ledger
from orders.ledger.outside import add_bracket_exit, add_outside_order, rejudge, unit_value_of
from orders.ledger.wishes import find_exit, trim_exits
from orders.models import IncidentKind, Order, Severity
from orders.reconciliation.mistaken import exchange_owners
from policies.history.decisions import Route

# Between the venue's clock and ours.
_SKEW = timedelta(seconds=5)
_NAME_AWAITED_FOR = timedelta(minutes=2)
_ORDERS_RECALLED = 20
_AMENDABLE = ("size", "order_type", "limit_price", "stop_price")


def take_reports(
    ledger: Ledger, reports: Sequence[BrokerOrder], *, echoes_wire_id: bool
) -> set[str]:
    """Returns the symbols in which an order is left for a later read."""
    waiting: set[str] = set()
    ids = {name for r in reports for name in (r.id, r.parent_id, r.replaces) if name}
    known = {order.broker_order_id: order for order in ledger.orders_with(broker_order_id__in=ids)}
    superseded = {order.replaced_id for order in known.values()}
    if not ids <= known.keys():
        superseded |= {order.replaced_id for order in ledger.live_orders()}

    # The ledger keeps only the last id but one, and an order may be changed many times.
    earlier = {r.id: r.replaces for r in reports if r.replaces and not is_void(r)}
    while more := {earlier[n] for n in earlier.keys() & {*superseded, *known}} - superseded:
        superseded |= more
    superseded |= {report.id for report in reports if is_void(report)} - known.keys()

    replaced = set(earlier.values())

    def turn(report: BrokerOrder) -> tuple[bool, datetime, datetime, bool]:
        """An entry comes before its exits, and an order before its replacement."""
        lasts = report.id not in replaced
        at = report.changed_at if lasts else report.placed_at
        return report.parent_id is not None, at, report.placed_at, lasts

    for report in sorted(reports, key=turn):
        if report.id in superseded:
            continue
        order = known.get(report.id) or (known.get(report.replaces) if report.replaces else None)
        named = None if order else _named_by(ledger, report)
        mistaken = named if named and fits_instead(named, report.terms, report.placed_at) else None
        if mistaken:
            order = add_outside_order(ledger, report)
        elif order is None:
            if report.parent_id in waiting or (not named and _awaits_a_name(ledger, report)):
                waiting.add(report.id)
                continue
            entry = known.get(report.parent_id) if report.parent_id else None
            if (order := _identify(ledger, report, entry, named, echoes_wire_id)) is None:
                continue
        elif report.status.live or report.terms.size != order.terms.size:
            size = order.terms.size
            follow_amendment(ledger, order, report)
            if order.route == Route.AUTHORIZE and order.terms.size != size:
                _follow_caller(ledger, order, order.terms.size - size)
        known[report.id] = order
        apply_report(ledger, order, report, with_exits=True)
        if mistaken:
            put_right(ledger, mistaken, order)
            # Those in hand are out of date.
            known |= {o.broker_order_id: o for o in ledger.orders_with(broker_order_id__in=ids)}
        if report.cause is Cause.INACTIVE and order.route != Route.OUTSIDE:
            request_cancel(ledger, order, "The broker holds it inactive.")
    rejudge(ledger)
    return {leg.instrument.symbol for r in reports if r.id in waiting for leg in r.terms.legs}


def differs_only_in_status(order: Order, report: BrokerOrder) -> bool:
    same_fills = (report.filled_size, report.fees) == (order.filled_size, order.fees)
    return same_fills and _asks(report.terms) == _asks(order.terms) and report.cause is None


def _follow_caller(ledger: Ledger, order: Order, added: Decimal) -> None:
    """An agent that placed an exit itself may resize it there, unless it is a required stop."""
    holding = ledger.book.holdings.get(order.symbol)
    wish = find_exit(holding, order.line, order.exit_kind)
    if (
        holding
        and wish
        and (added > 0 or wish.kind is Kind.TARGET or not ledger.policy.needs_stops)
    ):
        wish.size = order.remaining
        trim_exits(holding)


def report_mismatch(ledger: Ledger, claimed: Order, placed: Terms) -> None:
    """The agent placed something other than what it was allowed."""
    reason = f"It was authorized to {_described(claimed.terms)}, and placed {_described(placed)}."
    if claimed.agent:
        stop_agent(ledger, claimed.agent, reason)
    request_cancel(ledger, claimed, "The order placed did not match it.")


def put_right(ledger: Ledger, mistaken: Order, named: Order) -> None:
    """The caller has named another order than the one that was taken for its own."""
    exchange_owners(ledger, mistaken, named)
    _placed_outside(ledger, mistaken, " It had counted as an agent's, which may have closed it.")


def fits_instead(mistaken: Order, placed: Terms, placed_at: datetime) -> bool:
    if mistaken.fitted_to is None:
        return False
    as_authorized = copy(mistaken)
    as_authorized.terms = mistaken.fitted_to
    return _fits(as_authorized, placed, placed_at)


def follow_amendment(ledger: Ledger, order: Order, report: BrokerOrder) -> None:
    """A live order may have been changed at the broker, whose record wins."""
    if _asks(report.terms) == _asks(order.terms) or is_behind(order, report) or is_void(report):
        return
    if order.live:
        # So that a read which began before this change cannot undo it.
        ledger.update(order, broker_changed_at=report.changed_at)
    if order.route == Route.OUTSIDE and report.terms.size > order.terms.size:
        title = f"An order that the gate did not authorize has grown to {_described(report.terms)}"
        _unauthorized(ledger, order, title, f"It was an order to {order.terms}.")
    if order.amend_to and _asks(report.terms) == _asks(order.amend_to):
        ledger.update(order, terms=order.amend_to, amend_to=None)
    elif order.closes or order.route == Route.OUTSIDE:
        _adopt_terms(ledger, order, report)
    elif not _no_worse(order, report.terms):
        if order.route == Route.AUTHORIZE:
            report_mismatch(ledger, order, report.terms)
        title = f"An order was changed at the broker to {_described(report.terms)}"
        _unauthorized(
            ledger, order, title, f"The gate allowed {order.id} as {_described(order.terms)}."
        )
        _adopt_terms(ledger, order, report)
    elif report.terms.size < order.terms.size:
        _adopt_terms(ledger, order, report)


def _named_by(ledger: Ledger, report: BrokerOrder) -> Order | None:
    """By its client id, or by the id that a caller reported."""
    if report.wire_id and (named := ledger.orders().filter(wire_id=report.wire_id).first()):
        return named
    if live := ledger.live_orders(reported_id=report.id):
        return live[0]
    fitted = ledger.orders_with(fitted_to__isnull=False, expires_at__gte=report.placed_at - _SKEW)
    return next((order for order in fitted if order.reported_id == report.id), None)


def _awaits_a_name(ledger: Ledger, report: BrokerOrder) -> bool:
    """It fits an authorized open, and yet may well be a person's, so the caller is given time to
    name its own. The authorization reserves for it meanwhile."""
    order, at = _best_fit(ledger, report, None, echoes_wire_id=True), report.placed_at
    if order is None or order.reduces:
        return False
    if ledger.now >= min(order.expires_at or at, at + _NAME_AWAITED_FOR):
        return False
    # Some venues give whole seconds.
    authorized_at = order.created_at if at.microsecond else order.created_at.replace(microsecond=0)
    return at < authorized_at or _named_its_last_order(ledger, order.agent_id)


def _named_its_last_order(ledger: Ledger, agent: int | None) -> bool:
    latest = ledger.orders().filter(agent=agent).order_by("-pk")[:_ORDERS_RECALLED]
    used = (o for o in latest if o.route == Route.AUTHORIZE and o.broker_order_id)
    return next((order.fitted_to is None for order in used), False)


def _identify(
    ledger: Ledger,
    report: BrokerOrder,
    entry: Order | None,
    named: Order | None,
    echoes_wire_id: bool,
) -> Order | None:
    """None for an order that has no bearing on the ledger."""
    opened_at = ledger.book.opened_at
    if opened_at and report.changed_at < opened_at and not report.status.live:
        # Its fills are part of the opening positions.
        return None
    if entry and entry.route != Route.OUTSIDE and _is_exit_of(entry, report.terms):
        return add_bracket_exit(ledger, report, entry)

    if named and named.cleared and named.route != Route.AUTHORIZE:
        if named.broker_order_id is None:
            return named
        named = None
    if order := _best_fit(ledger, report, named, echoes_wire_id):
        if order.route == Route.AUTHORIZE and not named:
            ledger.update(order, fitted_to=order.terms)
        _adopt_terms(ledger, order, report)
        return order
    if report.status is Status.REJECTED and not report.filled_size and not named:
        return None

    order = add_outside_order(ledger, report, claimed=named)
    _placed_outside(ledger, order)
    if named:
        report_mismatch(ledger, named, report.terms)
    return order


def _best_fit(
    ledger: Ledger, report: BrokerOrder, named: Order | None, echoes_wire_id: bool
) -> Order | None:
    if named:
        candidates = [named] if named.cleared and named.broker_order_id is None else []
    else:
        # A caller's report can arrive after the order, and some venues drop the wire id.
        sent = () if echoes_wire_id else (State.SUBMITTING, State.UNKNOWN)
        candidates = ledger.live_orders(
            symbol=report.terms.instrument.symbol,
            state__in=[State.AUTHORIZED, *sent],
            broker_order_id=None,
            reported_id="",
        )
    limit = report.terms.limit_price
    return min(
        (order for order in candidates if _fits(order, report.terms, report.placed_at)),
        key=lambda order: (order.terms.size, order.terms.limit_price != limit),
        default=None,
    )


def _fits(order: Order, placed: Terms, placed_at: datetime) -> bool:
    in_time = order.created_at - _SKEW <= placed_at <= (order.expires_at or placed_at) + _SKEW
    # What the server sent itself comes back exactly. Anything else is somebody's own order.
    alike = order.route == Route.AUTHORIZE or _asks(placed) == _asks(order.terms)
    return in_time and alike and _no_worse(order, placed)


def _no_worse(order: Order, placed: Terms) -> bool:
    """The same legs and side, with no larger size and no worse price."""
    allowed = order.terms
    if _legs(placed) != _legs(allowed) or placed.side is not allowed.side:
        return False
    if placed.size > allowed.size or (placed.leverage or 1) > (allowed.leverage or 1):
        return False
    if allowed.stop_price and placed.stop_price != allowed.stop_price:
        return False
    if allowed.limit_price:
        limit = placed.limit_price
        return limit is not None and (allowed.limit_price - limit) * allowed.side.sign >= 0
    # A venue may add a limit to a buy stop, which only bounds what it pays.
    if order.reduces or allowed.side is Side.SELL or allowed.stop_price:
        return True
    price = placed.limit_price or placed.stop_price or ZERO
    return price * allowed.instrument.point_value <= order.unit_value


def _is_exit_of(entry: Order, terms: Terms) -> bool:
    against = terms.side is not entry.terms.side and _legs(terms) == _legs(entry.terms)
    return against and terms.size <= entry.terms.size


def _adopt_terms(ledger: Ledger, order: Order, report: BrokerOrder) -> None:
    terms = order.terms.model_copy(update=dict(zip(_AMENDABLE, _asks(report.terms), strict=True)))
    if terms != order.terms:
        repriced = not order.reduces and terms.limit_price != order.terms.limit_price
        # A short option's collateral does not depend on its price.
        repriced = repriced and not (terms.instrument.contract and terms.side is Side.SELL)
        unit_value = max(order.unit_value, unit_value_of(ledger, report) if repriced else ZERO)
        ledger.update(order, terms=terms, unit_value=unit_value)


def _placed_outside(ledger: Ledger, order: Order, more: str = "") -> None:
    title = f"The broker has an order to {order.terms} that the gate did not authorize"
    detail = f"It is in the ledger as {order.id}, and counts toward the limits.{more}"
    _unauthorized(ledger, order, title, detail)


def _unauthorized(ledger: Ledger, order: Order, title: str, detail: str) -> None:
    kind, severity = IncidentKind.UNAUTHORIZED_ORDER, Severity.CRITICAL
    open_incident(
        ledger.account,
        kind,
        order.symbol,
        title=title,
        detail=detail,
        severity=severity,
        order_id=order.id,
    )


def _asks(terms: Terms) -> tuple[object, ...]:
    return tuple(getattr(terms, name) for name in _AMENDABLE)


def _legs(terms: Terms) -> set[tuple[str, int]]:
    """Each symbol, and how many of it trade the order's own way."""
    return {
        (leg.instrument.symbol, leg.ratio * leg.side.sign * terms.side.sign) for leg in terms.legs
    }


def _described(terms: Terms) -> str:
    price = terms.limit_price or terms.stop_price
    return f"{terms} ({terms.order_type}{f' at {price:f}' if price else ''})"
