"""Orders in Robinhood's terms and in ours."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from brokers.common.legs import awaiting_price
from brokers.common.wire import dearer_first, is_vertical
from brokers.market import listings
from brokers.market.instruments import Instrument
from brokers.protocol import BrokerOrder, OrderRequest, OrderType, Side, Status, Terms, TimeInForce
from brokers.robinhood import shapes
from brokers.robinhood.failures import cause_of
from guardrails_site.formats.amounts import ZERO, plain

_WORKING = ("new", "queued", "unconfirmed", "confirmed", "pending_cancelled", "locating")
_STATUSES = {
    **dict.fromkeys(_WORKING, Status.WORKING),
    "partially_filled": Status.PARTIALLY_FILLED,
    "filled": Status.FILLED,
    **dict.fromkeys(("cancelled", "partially_filled_rest_cancelled", "voided"), Status.CANCELED),
    **dict.fromkeys(("rejected", "failed", "locate_failed"), Status.REJECTED),
}


def status_of(order: shapes.Order) -> Status:
    return _STATUSES.get(order.state, Status.UNKNOWN)


def stock_arguments(request: OrderRequest) -> dict[str, Any]:
    terms = request.terms
    extended = request.extended_hours and terms.order_type is OrderType.LIMIT
    return _arguments(request, "limit_price") | {
        "symbol": terms.instrument.symbol,
        "side": terms.side.value,
        "market_hours": "extended_hours" if extended else "regular_hours",
    }


def option_arguments(request: OrderRequest, option_id: str) -> dict[str, Any]:
    side, effect = request.terms.side.value, "close" if request.closes else "open"
    leg = {"option_id": option_id, "side": side, "position_effect": effect, "ratio_quantity": 1}
    return _arguments(request, "price") | {"legs": [leg]}


def stock_report(order: shapes.StockOrder) -> BrokerOrder | None:
    """None for an order whose size is not known yet."""
    filled, fills = order.cumulative_quantity, [fill for fill in order.executions or [] if fill]
    if not (size := order.quantity or filled):
        return None
    # The average price is rounded, and the executions can lag.
    if sum(fill.quantity for fill in fills) == filled:
        cost = _cost(fills)
    else:
        cost = filled * (order.average_price or ZERO)
    side = Side.BUY if order.side == "buy" else Side.SELL
    terms = _terms(order, listings.stock(order.symbol), side, size)
    return _report(order, terms, filled, cost, fills)


def option_report(
    order: shapes.OptionOrder, options: Mapping[str, Instrument]
) -> BrokerOrder | None:
    """None for anything but a single option or a vertical."""
    legs = {option: leg for leg in order.legs if (option := options.get(leg.option_id or ""))}
    whole = len(legs) == len(order.legs) and all(leg.ratio_quantity == 1 for leg in order.legs)
    if not whole or not order.quantity or len(legs) not in (1, 2):
        return None
    instrument, wing, wing_cost = next(iter(legs)), None, None
    if len(legs) == 2:
        if not is_vertical(*legs) or order.legs[0].side is order.legs[1].side:
            return None
        instrument, wing = dearer_first(*legs)
        if (order.direction == "debit") != (legs[instrument].side is Side.BUY):
            return None
        wing_fills = [fill for fill in legs[wing].executions or [] if fill]
        if sum(fill.quantity for fill in wing_fills) == order.processed_quantity:
            wing_cost = _cost(wing_fills)

    terms = _terms(order, instrument, legs[instrument].side, order.quantity, wing)
    cost = abs(order.processed_premium or ZERO) / order.trade_value_multiplier
    fills = [fill for leg in order.legs for fill in leg.executions or [] if fill]
    return _report(order, terms, order.processed_quantity, cost, fills, wing_cost)


def _arguments(request: OrderRequest, limit_name: str) -> dict[str, Any]:
    terms = request.terms
    prices = {limit_name: terms.limit_price, "stop_price": terms.stop_price}
    return {
        "type": "stop_market" if terms.order_type is OrderType.STOP else terms.order_type.value,
        "quantity": plain(terms.size),
        "time_in_force": "gtc" if terms.time_in_force is TimeInForce.GTC else "gfd",
        "ref_id": request.wire_id,
        **{name: plain(price) for name, price in prices.items() if price},
    }


def _cost(fills: list[shapes.Execution]) -> Decimal:
    return sum((fill.quantity * fill.price for fill in fills), ZERO)


def _terms(
    order: shapes.Order,
    instrument: Instrument,
    side: Side,
    size: Decimal,
    wing: Instrument | None = None,
) -> Terms:
    # A market order's price is only Robinhood's own collar.
    limited, stopped = order.type == "limit", order.trigger == "stop"
    return Terms(
        instrument=instrument,
        wing=wing,
        side=side,
        size=size,
        order_type=OrderType.having(limit=limited, stop=stopped),
        limit_price=order.price if limited else None,
        stop_price=order.stop_price if stopped else None,
    )


def _report(
    order: shapes.Order,
    terms: Terms,
    filled: Decimal,
    cost: Decimal,
    fills: list[shapes.Execution],
    wing_cost: Decimal | None = None,
) -> BrokerOrder:
    report = BrokerOrder(
        id=order.id,
        wire_id=order.ref_id or None,
        terms=terms,
        status=status_of(order),
        filled_size=filled,
        filled_cost=cost,
        wing_cost=wing_cost,
        fees=sum((fill.fees or ZERO for fill in fills), ZERO),
        placed_at=order.created_at,
        changed_at=max(
            filter(None, (order.created_at, order.updated_at, order.last_transaction_at))
        ),
        note=order.reject_reason or "",
        cause=cause_of(order.reject_reason) if order.reject_reason else None,
    )
    return awaiting_price(report) if filled and not cost else report
