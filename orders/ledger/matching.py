"""Finds the order of ours, if any, that a broker's order is."""

from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal

from brokers.protocol import BrokerOrder, Side, Terms
from guardrails_site.amounts import ZERO
from guardrails_site.audit import chain
from guardrails_site.ids import new_id
from orders.incidents import open_incident
from orders.ledger.cancels import request_cancel
from orders.ledger.fills import apply_report
from orders.ledger.halts import stop_agent
from orders.ledger.ledger import Ledger
from orders.models import IncidentKind, Order, Severity
from orders.states import State
from policies.decisions import Route
from policies.verdict import Effect

# Between the venue's clock and ours.
_SKEW = timedelta(seconds=5)


def take_reports(ledger: Ledger, reports: Sequence[BrokerOrder], *, echoes_wire_id: bool) -> None:
    reports = sorted(reports, key=lambda report: (report.changed_at, report.placed_at))
    known = {
        order.broker_order_id: order
        for order in ledger.orders().filter(broker_order_id__in=[report.id for report in reports])
    }
    for report in reports:
        order = known.get(report.id)
        if order is None:
            opened_at = ledger.book.opened_at
            if opened_at and report.changed_at < opened_at and not report.status.live:
                # Its fills are part of the opening positions.
                continue
            order = known[report.id] = _identify(ledger, report, echoes_wire_id)
        elif report.status.live and report.terms != order.terms:
            _follow_amendment(ledger, order, report)
        apply_report(ledger, order, report)
    for order in ledger.live_orders(route=Route.OUTSIDE):
        ledger.update(order, effect=_effect(ledger, order.terms, order.remaining))


def add_outside_order(
    ledger: Ledger, report: BrokerOrder, *, claimed: Order | None = None, prefilled: bool = False
) -> Order:
    """An order that the gate never decided still counts toward every limit.

    `prefilled` is for one whose fills so far are already in the opening positions.
    """
    left = report.terms.size - (report.filled_size if prefilled else 0)
    order = Order(
        id=new_id("ord"),
        agent_id=claimed.agent_id if claimed else None,
        strategy=claimed.strategy if claimed else "",
        actor=claimed.actor if claimed else "outside",
        route=Route.OUTSIDE,
        terms=report.terms,
        effect=_effect(ledger, report.terms, left),
        unit_value=_unit_value(ledger, report),
        state=State.WORKING,
        cleared=True,
        broker_order_id=report.id,
    )
    if prefilled:
        order.filled_size, order.filled_cost = report.filled_size, report.filled_cost
        order.fees = report.fees
    ledger.add(order)
    data = {
        "broker_order": report.document(),
        "effect": order.effect,
        "state": order.state,
        "prefilled": prefilled,
        "claimed": claimed.id if claimed else None,
    }
    ledger.record("order.found", data, subject=order.id, actor=chain.SERVER)
    return order


def report_mismatch(ledger: Ledger, claimed: Order, placed: Terms) -> None:
    """The agent placed something other than what it was allowed."""
    reason = f"It was authorized to {_described(claimed.terms)}, and placed {_described(placed)}."
    if claimed.agent:
        stop_agent(ledger, claimed.agent, reason)
    request_cancel(ledger, claimed, "The order placed did not match it.")


def _identify(ledger: Ledger, report: BrokerOrder, echoes_wire_id: bool) -> Order:
    named = ledger.orders().filter(wire_id=report.wire_id).first() if report.wire_id else None
    named = named or next(iter(ledger.live_orders(reported_id=report.id)), None)
    if named and named.cleared and named.route != Route.AUTHORIZE:
        if named.broker_order_id is None:
            return named
        named = None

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
    if fitting := [order for order in candidates if _fits(order, report)]:
        limit = report.terms.limit_price
        order = min(fitting, key=lambda order: (order.terms.size, order.terms.limit_price != limit))
        _adopt_terms(ledger, order, report)
        return order

    order = add_outside_order(ledger, report, claimed=named)
    open_incident(
        ledger.account,
        IncidentKind.UNAUTHORIZED_ORDER,
        order.symbol,
        title=f"The broker has an order to {report.terms} that the gate did not authorize",
        detail=f"It is in the ledger as {order.id}, and counts toward the limits.",
        severity=Severity.CRITICAL,
    )
    if named:
        report_mismatch(ledger, named, report.terms)
    return order


def _fits(order: Order, report: BrokerOrder) -> bool:
    in_time = report.placed_at >= order.created_at - _SKEW
    if order.route == Route.AUTHORIZE and order.expires_at:
        in_time = in_time and report.placed_at <= order.expires_at + _SKEW
    return in_time and no_worse(order, report.terms)


def no_worse(order: Order, placed: Terms) -> bool:
    """The same symbol and side, with no larger size and no worse price."""
    allowed = order.terms
    if (placed.instrument.symbol, placed.side) != (order.symbol, allowed.side):
        return False
    if placed.size > allowed.size or (placed.leverage or 1) > (allowed.leverage or 1):
        return False
    if allowed.stop_price and placed.stop_price != allowed.stop_price:
        return False
    if allowed.limit_price:
        limit = placed.limit_price
        return limit is not None and (allowed.limit_price - limit) * allowed.side.sign >= 0
    if order.closes or allowed.side is Side.SELL:
        return True
    price = placed.limit_price or placed.stop_price or ZERO
    return price * allowed.instrument.point_value <= order.unit_value


def _follow_amendment(ledger: Ledger, order: Order, report: BrokerOrder) -> None:
    """Someone changed a live order at the broker, whose record wins."""
    if order.route == Route.OUTSIDE or no_worse(order, report.terms):
        if order.route == Route.OUTSIDE or report.terms.size < order.terms.size:
            _adopt_terms(ledger, order, report)
        return
    if order.route == Route.AUTHORIZE:
        report_mismatch(ledger, order, report.terms)
    open_incident(
        ledger.account,
        IncidentKind.UNAUTHORIZED_ORDER,
        order.symbol,
        title=f"An order was changed at the broker to {_described(report.terms)}",
        detail=f"The gate allowed {order.id} as {_described(order.terms)}.",
        severity=Severity.CRITICAL,
    )
    _adopt_terms(ledger, order, report)


def _adopt_terms(ledger: Ledger, order: Order, report: BrokerOrder) -> None:
    asked = ("size", "order_type", "limit_price", "stop_price")
    terms = order.terms.model_copy(update={name: getattr(report.terms, name) for name in asked})
    if terms != order.terms:
        repriced = not order.closes and terms.limit_price != order.terms.limit_price
        unit_value = max(order.unit_value, _unit_value(ledger, report) if repriced else ZERO)
        ledger.update(order, terms=terms, unit_value=unit_value)


def _effect(ledger: Ledger, terms: Terms, size: Decimal) -> Effect:
    closable = -ledger.book.position(terms.instrument.symbol) * terms.side.sign
    return Effect.CLOSE if size <= closable else Effect.OPEN


def _unit_value(ledger: Ledger, report: BrokerOrder) -> Decimal:
    terms, holding = report.terms, ledger.book.holdings.get(report.terms.instrument.symbol)
    if terms.limit_price and terms.side is Side.BUY:
        return terms.limit_price * terms.instrument.point_value
    prices = [terms.limit_price, terms.stop_price, holding.mark if holding else None]
    if report.filled_size:
        prices.append(round(report.filled_cost / report.filled_size, 10))
    return max((price for price in prices if price), default=ZERO) * terms.instrument.point_value


def _described(terms: Terms) -> str:
    price = terms.limit_price or terms.stop_price
    return f"{terms} ({terms.order_type}{f' at {price:f}' if price else ''})"
