"""What short options lean on: wings and shares, their owner's own or another's."""

from decimal import Decimal
from math import ceil

from brokers.market.instruments import AssetClass, Right
from guardrails_site.formats.amounts import ZERO
from orders.book.book import Book
from orders.book.holding import Holding
from orders.book.totals import line_of
from policies.facts.collateral import Line, requirement


def series_of(book: Book, option: Holding) -> list[Holding]:
    """The contracts that can be each other's wings, itself among them."""
    series = line_of(option, ZERO).series
    options = book.options_on(option.instrument.underlying)
    return [other for other in options if line_of(other, ZERO).series == series]


def wingless(book: Book, option: Holding, agent: int | None) -> Decimal:
    """How many more shorts than longs that owner has in the series. Negative if fewer."""
    return -sum((other.part(agent) for other in series_of(book, option)), ZERO)


def shares_needed(options: list[Holding], agent: int | None, held: Decimal = ZERO) -> Decimal:
    """For that owner's short calls, beyond those `held`."""
    lines = (line_of(h, part) for h in options if (part := h.part(agent)))
    return requirement(lines, held).uncovered


def cover_in(book: Book, holding: Holding, agent: int | None) -> Decimal:
    """How much of that owner's long its short options lean on: a wing, or shares."""
    instrument, held = holding.instrument, holding.part(agent)
    if held > 0 and instrument.contract:
        return max(wingless(book, holding, agent) + held, ZERO)
    if held > 0 and instrument.asset_class is AssetClass.STOCK:
        return shares_needed(book.options_on(instrument.underlying), agent)
    return ZERO


def calls_of_others(options: list[Holding], agent: int | None) -> tuple[Line, ...]:
    """Once their live sales have filled. Nothing unless one of them is short."""
    lines = (line_of(h, size) for h in options if (size := h.left_to(h.parties - {agent})))
    calls = tuple(line for line in lines if line.contract.right is Right.CALL)
    return calls if any(line.size < 0 for line in calls) else ()


def all_shares(book: Book, underlying: str) -> Decimal:
    """Every owner's, once their live sales have filled."""
    stock = book.holdings.get(underlying)
    return stock.left_to(stock.parties) if stock else ZERO


def lent_in(book: Book, holding: Holding, agent: int | None) -> Decimal:
    """How many of that owner's long calls are the only cover of other owners' short ones."""
    instrument, held = holding.instrument, holding.part(agent)
    if held <= 0 or not instrument.contract:
        return ZERO
    options = book.options_on(instrument.underlying)
    if not (theirs := calls_of_others(options, agent)):
        return ZERO
    lines = [*theirs, *(line_of(h, h.left_to([agent])) for h in options if h is not holding)]
    shares = all_shares(book, instrument.underlying)
    sold, kept = (requirement([*lines, line_of(holding, n)], shares) for n in (ZERO, held))
    needed = ceil((sold.uncovered - kept.uncovered) / instrument.multiplier)
    return max(needed - cover_in(book, holding, agent), ZERO)
