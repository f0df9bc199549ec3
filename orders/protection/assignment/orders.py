"""The orders that the guard sends, each through the gate."""

from decimal import Decimal

from brokers.models import Account
from brokers.protocol import Broker, OrderType, Side, TimeInForce
from guardrails_site.formats.amounts import ZERO
from orders.book.holding import Holding
from orders.book.owner import Owner
from orders.facts.request import Request
from orders.protection.assignment.shorts import QuotedShort
from orders.trading.answers import Answer
from orders.trading.decide import submit_order
from policies.advice.assignment import concession
from policies.history.decisions import Requester, Route
from policies.vocabulary.intent import Intent, Leg


def send(
    account: Account, owner: Owner, intent: Intent, route: Route, *, rolling: bool = False
) -> Answer:
    """It becomes the order of the agent whose position it is."""
    by = Requester.server_for(owner.agent)
    intent = intent.model_copy(update={"strategy": owner.strategy or None})
    return submit_order(Request(account, by, intent, route, rolling=rolling))


def closing_intent(
    quoted: QuotedShort, broker: Broker, size: Decimal, wing_size: Decimal, attempts: int
) -> Intent:
    """At the market, and a step further for each attempt that failed.

    A vertical never costs its width, which is the most that it can lose by being left alone.
    """
    short, quote, wing = quoted.holding.instrument, quoted.quote, quoted.wing
    assert quote is not None
    limit = short.on_tick(quote.ask + concession(quote.ask, attempts), up=True)
    if not (wing and wing_size):
        return _limit_order(symbol=short.symbol, side=Side.BUY, size=size, limit_price=limit)

    assert quoted.wing_quote is not None
    size, bid, dearer = min(size, wing_size), quoted.wing_quote.bid, _wing_is_dearer(quoted, wing)
    most = ZERO if dearer else _width(quoted, wing) - short.tick
    if not broker.capabilities.spreads:
        limit = min(limit, short.on_tick(bid + most, up=False))
        return _limit_order(symbol=short.symbol, side=Side.BUY, size=size, limit_price=limit)
    if dearer:
        credit = min(max(bid - quote.ask, ZERO), _width(quoted, wing) - short.tick)
        limit = short.on_tick(credit - concession(credit, attempts), up=False)
        return _spread(quoted, wing, Side.SELL, size, limit)
    debit = max(quote.ask - bid, ZERO)
    limit = short.on_tick(debit + concession(debit, attempts), up=True)
    return _spread(quoted, wing, Side.BUY, size, min(limit, most))


def take_profit_intent(
    quoted: QuotedShort, broker: Broker, size: Decimal, share: Decimal, agent: int | None
) -> Intent | None:
    """A resting order to buy it back for that share of its credit, or less if it costs less."""
    short, wing, quote = quoted.holding, quoted.wing, quoted.quote
    if quote is None or short.average_price is None:
        return None
    credit, cost_now = short.average_price, quote.ask
    if wing:
        if _wing_is_dearer(quoted, wing) or not (broker.capabilities.spreads and quoted.wing_quote):
            return None
        size = min(size, wing.part(agent) - wing.closing_by(agent))
        credit, cost_now = credit - (wing.average_price or ZERO), cost_now - quoted.wing_quote.bid
    if credit <= 0 or size <= 0:
        return None
    limit = short.instrument.on_tick(max(min(credit * share, cost_now), ZERO), up=True)
    intent = (
        _spread(quoted, wing, Side.BUY, size, limit)
        if wing
        else _limit_order(
            symbol=short.instrument.symbol, side=Side.BUY, size=size, limit_price=limit
        )
    )
    lasts = TimeInForce.GTC in broker.capabilities.times_in_force
    return intent.model_copy(update={"time_in_force": TimeInForce.GTC if lasts else None})


def _spread(
    quoted: QuotedShort, wing: Holding, side: Side, size: Decimal, limit: Decimal
) -> Intent:
    legs = (
        Leg(symbol=quoted.short.symbol, side=Side.BUY),
        Leg(symbol=wing.instrument.symbol, side=Side.SELL),
    )
    return _limit_order(legs=legs, side=side, size=size, limit_price=limit)


def _limit_order(**terms: object) -> Intent:
    return Intent.model_validate({**terms, "order_type": OrderType.LIMIT, "reduce_only": True})


def _width(quoted: QuotedShort, wing: Holding) -> Decimal:
    assert wing.instrument.contract is not None
    return abs(wing.instrument.contract.strike - quoted.contract.strike)


def _wing_is_dearer(quoted: QuotedShort, wing: Holding) -> bool:
    assert wing.instrument.contract is not None
    return wing.instrument.contract.is_dearer_than(quoted.contract)
