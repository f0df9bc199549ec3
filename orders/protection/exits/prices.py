"""What the keeper does with prices: trails stops, sees that an exit is due, and prices a close."""

from decimal import Decimal

from brokers.market.prices import flaw_in, sound_price
from brokers.market.quotes import Quote
from brokers.protocol import Side
from guardrails_site import clock
from guardrails_site.formats.amounts import ZERO
from orders.book.exits import Exit, Kind, trailed
from orders.book.holding import Holding
from orders.protection.exits.parts import Part

# A trailing stop moves in steps of at least this share of its trail, to spare the broker's limits.
_LEAST_STEP = Decimal("0.05")


def wants_a_quote(part: Part) -> bool:
    """Whether the mark calls for a change. None is made until a second quote does too."""
    mark = part.holding.mark
    if mark is None or not (part.can_trade and part.is_open):
        return False
    return any(
        _trailed_to(part, wish, mark) is not None
        or _is_reached(part, wish, mark) != wish.due
        or (wish.lost and not wish.due and part.may_place(wish))
        for wish in part.exits
    )


def follow_quote(part: Part, quote: Quote | None) -> None:
    """Call it once the holding has been marked with this quote."""
    mark = part.holding.mark
    if quote is None or mark is None or not part.is_open:
        return
    sound = flaw_in(quote, part.instrument, part.ledger.now) is None
    touch = part.side.touch(quote)
    for wish in part.exits:
        if sound and (price := _trailed_to(part, wish, mark)) is not None:
            wish.price = price
        if wish.kind is Kind.TARGET:
            due = sound and _is_reached(part, wish, touch)
        else:
            due = _is_reached(part, wish, mark)
        if due and not wish.due:
            data = {"exit": wish.id, "kind": wish.kind, "price": wish.price, "market": mark}
            part.ledger.record("exit.reached", data, subject=part.symbol)
        wish.due = due


def closing_limit(option: Holding, side: Side, quote: Quote | None) -> Decimal | None:
    """The touch or, where the quote cannot be believed, the last price that could."""
    instrument, now = option.instrument, clock.now()
    price = sound_price(quote, instrument, now, last=option.mark)
    if quote and (price is None or flaw_in(quote, instrument, now) is None):
        price = side.touch(quote)
    return None if price is None else instrument.on_tick(price, up=side is Side.BUY)


def _trailed_to(part: Part, wish: Exit, mark: Decimal) -> Decimal | None:
    if not wish.trail or wish.due:
        return None
    price = part.instrument.on_tick(trailed(wish.trail, mark, long=wish.long), up=not wish.long)
    gain = (wish.price - price) * wish.way
    return price if gain > 0 and gain >= abs(mark - price) * _LEAST_STEP else None


def _is_reached(part: Part, wish: Exit, price: Decimal) -> bool:
    """Whether the market is at it, with no order at the broker that will fill there."""
    if wish.due and wish.kind is Kind.STOP:
        # A stop that has been hit stays hit.
        return True
    if not wish.reached_at(price) or (wish.awaited_until and part.ledger.now < wish.awaited_until):
        return False
    there = ZERO
    for order in part.serving(wish):
        # A limit that the server had to put on a stop must not hold it up in a gap.
        limit = order.terms.limit_price if wish.kind is Kind.STOP and wish.limit is None else None
        jumped = limit is not None and (price - limit) * wish.way > 0
        if order.exit_price == wish.price and not jumped:
            there += order.remaining
    there += sum((reach for o, reach in part.outside if not o.rests_as_limit), ZERO)
    there += sum((order.remaining for order in part.unconfirmed(wish.kind)), ZERO)
    return min(wish.size, part.size) - there >= part.instrument.lot
