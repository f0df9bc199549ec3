"""Our terms as ProjectX takes them."""

from decimal import ROUND_CEILING, ROUND_FLOOR
from typing import Any

from brokers.errors import BrokerRefused, Cause
from brokers.projectx.shapes import Kind
from brokers.protocol import OrderRequest, OrderType, Side, Terms

# A position's type is numbered otherwise: 1 is long.
SIDES = {Side.BUY: 0, Side.SELL: 1}
KINDS = {OrderType.LIMIT: Kind.LIMIT, OrderType.MARKET: Kind.MARKET, OrderType.STOP: Kind.STOP}


def size_and_prices(terms: Terms) -> dict[str, Any]:
    prices = {"limitPrice": terms.limit_price, "stopPrice": terms.stop_price}
    return {"size": int(terms.size)} | {name: price for name, price in prices.items() if price}


def ticket(request: OrderRequest) -> dict[str, Any]:
    terms = request.terms
    return {
        "type": int(KINDS[terms.order_type]),
        "side": SIDES[terms.side],
        "customTag": request.wire_id,
        **size_and_prices(terms),
        **_bracket(request),
    }


def _bracket(request: OrderRequest) -> dict[str, Any]:
    """Exits are signed ticks from the fill: for a buy, the stop is negative."""
    terms, sign = request.terms, request.terms.side.sign
    entry = terms.limit_price or terms.stop_price or request.market_price
    # From a mid between ticks, the stop comes nearer and the target goes further.
    exits = (
        ("stopLossBracket", terms.stop_loss, Kind.STOP, -sign, ROUND_FLOOR),
        ("takeProfitBracket", terms.take_profit, Kind.LIMIT, sign, ROUND_CEILING),
    )
    bracket = {}
    for name, price, kind, direction, rounding in exits:
        if price is None:
            continue
        if entry is None:
            raise BrokerRefused("A bracket on a market order needs a quote.", Cause.BAD_ORDER)
        ticks = ((price - entry) * direction / terms.instrument.tick).to_integral_value(rounding)
        if ticks < 1:
            message = "The stop and the target must each be on their own side of the entry."
            raise BrokerRefused(message, Cause.BAD_ORDER)
        bracket[name] = {"ticks": int(ticks) * direction, "type": int(kind)}
    return bracket
