"""What a control is given, and what it may answer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cached_property

from brokers.market.instruments import Contract, Instrument
from brokers.market.quotes import Quote
from brokers.protocol import Side
from guardrails_site.formats.amounts import ZERO, money, plain
from guardrails_site.formats.values import Value
from policies.facts import Facts, Market
from policies.facts.collateral import Line, Requirement, requirement
from policies.facts.combination import lines_of, needs_alone, net_quote, shape_fault
from policies.vocabulary.intent import Intent
from policies.vocabulary.reasons import Reason
from policies.vocabulary.settings import Sections, higher, lower, setting
from policies.vocabulary.units import Percent, Period, Switch, duration_text
from policies.vocabulary.verdict import Denial

FROZEN_AFTER = timedelta(minutes=5)
# A venue's clock may run a little ahead of ours.
CLOCK_SKEW = timedelta(minutes=1)


class FreshQuotes(Value):
    quote_max_age: Period = setting(
        "Oldest quote",
        "An open needs a quote no older than this.",
        lower,
        default=timedelta(seconds=20),
    )
    allow_delayed_quotes: Switch = setting(
        "Accept delayed quotes", "For paper accounts only.", lower, default=False
    )


class Valuation(Value):
    slippage: Percent = setting(
        "Slippage allowance",
        "Added to the price when a market or stop order is valued. Higher is stricter.",
        higher,
        default=Decimal("0.005"),
    )


def reduces(side: Side, position: Decimal) -> bool:
    """Whether it trades against the position. The order's label has no say."""
    return position * side.sign < 0


def quote_fault(
    quote: Quote | None, facts: Facts, policy: Sections, *, quiet: bool = False
) -> str | None:
    """Why the quote cannot be trusted, if it cannot. A `quiet` one is aged from its fetch."""
    health = policy.section(FreshQuotes)
    if quote is None:
        return "is missing"
    if quote.crossed:
        return f"is crossed: the bid {plain(quote.bid)} is above the ask {plain(quote.ask)}"
    if quote.delayed and not (health.allow_delayed_quotes and facts.standing.paper):
        return "comes from a delayed feed"
    quoted_at = None if quote.delayed or quiet else quote.quoted_at
    if quoted_at and quoted_at > facts.now + CLOCK_SKEW:
        return "is dated in the future"
    age = facts.now - min(quoted_at or quote.fetched_at, quote.fetched_at)
    if age > health.quote_max_age:
        return f"is {duration_text(age)} old and the limit is {duration_text(health.quote_max_age)}"
    return None


@dataclass(frozen=True)
class CoverChange:
    """What an order does to the options on its underlying, if it fills."""

    # The collateral that its last unit adds, which is the most that any of its units does.
    cash_per_unit: Decimal = ZERO
    # The same on its own expiry, which is more if it rolls collateral there from another.
    expiry_cash_per_unit: Decimal = ZERO
    # The shares that short calls would newly lack.
    uncovered: Decimal = ZERO
    # The same in the whole account, where another owner's short call has no cover of its own.
    uncovered_in_account: Decimal = ZERO
    spreads: Decimal = ZERO


@dataclass(frozen=True)
class Case:
    """An order in a known instrument, with the facts and the policy that it is judged by."""

    intent: Intent
    facts: Facts
    policy: Sections
    market: Market

    @property
    def instrument(self) -> Instrument:
        return self.market.instrument

    @property
    def contract(self) -> Contract | None:
        """For a combination, one that it opens if there is any. Those share an expiry."""
        opens = [leg for leg in self.market.combination if not leg.closes]
        opens.sort(key=lambda leg: leg.side is Side.BUY)
        return (opens[0].instrument if opens else self.instrument).contract

    @property
    def reduces(self) -> bool:
        return self.facts.reduces(self.intent.side)

    @cached_property
    def closes(self) -> bool:
        """Selling a wing, or the shares under a call, reduces a position and yet adds risk."""
        change = self.cover_change
        adds = max(change.cash_per_unit, change.uncovered, change.uncovered_in_account)
        return self.reduces and adds <= 0

    @property
    def sells_premium(self) -> bool:
        if alone := self._needs_alone:
            return bool(alone.cash or alone.uncovered)
        return bool(self.contract and self.intent.side is Side.SELL and not self.reduces)

    @property
    def credit(self) -> Decimal | None:
        """What it takes in for what it opens. A roll's limit is net, so its quotes are used."""
        legs = self.market.combination
        if any(leg.closes for leg in legs):
            quote = net_quote([leg for leg in legs if not leg.closes], Side.SELL)
            return quote.bid if quote else None
        limit = self.intent.limit_price
        return -limit if limit and self.intent.side is Side.BUY else limit

    @property
    def width(self) -> Decimal:
        """What one unit's spreads can lose, in points. Zero if a short has no wing."""
        if (alone := self._needs_alone) is None:
            return ZERO if self.market.combination else self.intent.width
        opens = [leg for leg in self.market.combination if not leg.closes]
        winged = alone.spreads == sum(leg.ratio for leg in opens if leg.side is Side.SELL)
        return alone.net_cash / self.instrument.multiplier if winged else ZERO

    @cached_property
    def _needs_alone(self) -> Requirement | None:
        return needs_alone(self.market.combination) if self._is_sound_combination else None

    @cached_property
    def _is_sound_combination(self) -> bool:
        legs = self.market.combination
        return bool(legs) and not shape_fault(legs, self.intent.side)

    @cached_property
    def cover_change(self) -> CoverChange:
        # A buy alone never weakens cover.
        if self.facts.options is None or (self.intent.side is Side.BUY and not self.intent.legs):
            return CoverChange()
        size, position, legs = self.intent.size, self.facts.position, self.market.combination
        if legs and not self._is_sound_combination:
            return CoverChange()
        if legs:
            size = min([size, *(leg.closable for leg in legs if leg.closes)])
        elif self.reduces:
            # Whatever is beyond the position is CLOSE_EXCEEDS_POSITION's to refuse.
            size = min(size, max(abs(position.size) - position.closing, ZERO))
        before, nearly, after = map(self._requirement, (ZERO, max(size - 1, ZERO), size))
        cash = after.cash - nearly.cash
        if self._needs_alone and not any(leg.closes for leg in legs):
            # Only its own sides are netted. What it would net against may be closed first.
            cash -= min(self._needs_alone.cash - self._needs_alone.net_cash, max(cash, ZERO))
        if legs or self.facts.options.netted:
            cash = max(cash, after.net_cash - nearly.net_cash)
        expiry_cash = cash
        if self._needs_alone and any(leg.closes for leg in legs) and self.contract:
            expiry_cash = after.cash_on(self.contract.expiry) - nearly.cash_on(self.contract.expiry)
        return CoverChange(
            cash_per_unit=max(cash, ZERO),
            expiry_cash_per_unit=max(expiry_cash, ZERO),
            uncovered=after.uncovered - before.uncovered,
            uncovered_in_account=self._uncovered_in_account(size)
            - self._uncovered_in_account(ZERO),
            spreads=after.spreads - before.spreads,
        )

    def _requirement(self, size: Decimal) -> Requirement:
        book = self.facts.options
        assert book is not None
        if self.contract is None:
            return requirement(
                [*book.held, *book.selling], book.shares + size * self.intent.side.sign
            )
        return requirement([*book.held, *book.selling, *self._lines(size)], book.shares)

    def _uncovered_in_account(self, size: Decimal) -> Decimal:
        """The broker nets the account, so a long call there is the wing of anybody's short."""
        book = self.facts.options
        if book is None or not book.others_calls:
            return ZERO
        lines = [*book.held, *book.selling, *book.others_calls, *self._lines(size)]
        return requirement(lines, book.all_shares).uncovered

    def _lines(self, size: Decimal) -> list[Line]:
        if combination := self.market.combination:
            return [*lines_of(combination, size)]
        signed, wing = size * self.intent.side.sign, self.market.wing if self.intent.width else None
        legs = ((self.instrument, signed), (wing, -signed))
        return [
            Line(symbol=leg.symbol, size=n, multiplier=leg.multiplier) for leg, n in legs if leg
        ]

    @cached_property
    def spot(self) -> Decimal | None:
        quote = self.market.spot
        return quote.mid if quote and not quote_fault(quote, self.facts, self.policy) else None

    @cached_property
    def quote_fault(self) -> str | None:
        # An option may go unquoted for minutes, and is good for as long as its underlying is.
        market, quiet = self.market, self.spot is not None
        for _, quote in market.legs:
            if fault := quote_fault(quote, self.facts, self.policy, quiet=quiet):
                return fault
        since = market.unchanged_since
        if market.quote and since and not quiet and market.quote.fetched_at - since > FROZEN_AFTER:
            return f"is frozen: it has not changed in over {duration_text(FROZEN_AFTER)}"
        return None

    @cached_property
    def touch(self) -> Decimal | None:
        return self.price_on(self.intent.side)

    def price_on(self, side: Side) -> Decimal | None:
        """The price at which that side could trade now, if quotes are fresh. For a spread, net."""
        quote = self.market.net_quote(self.intent.side)
        if self.quote_fault or quote is None:
            return None
        return side.touch(quote)

    @property
    def cost_of_short_legs(self) -> Decimal:
        """What buying back the legs that one unit sells would cost."""
        if legs := self.market.combination:
            sold = [leg for leg in legs if leg.side is Side.SELL and not leg.closes]
            asks = (leg.ratio * leg.quote.ask for leg in sold if leg.quote)
            return sum(asks, ZERO) * self.instrument.point_value
        quote = self.market.wing_quote if self.intent.side is Side.BUY else self.market.quote
        return quote.ask * self.instrument.point_value if quote else ZERO

    @property
    def entry_price(self) -> Decimal | None:
        intent, touch = self.intent, self.touch
        # A trigger that the market is already past is no price: it fills at the market.
        past = self.is_triggered and not self.facts.predate_loss_room
        return intent.limit_price or (None if past else intent.stop_price) or touch

    @property
    def is_triggered(self) -> bool:
        """Whether it can trade now. A stop order waits for the market to reach it."""
        stop, touch = self.intent.stop_price, self.touch
        return stop is None or (touch is not None and (touch - stop) * self.intent.side.sign >= 0)

    @cached_property
    def unit_risk(self) -> Decimal:
        """What one unit loses if it is stopped out. Zero without a stop."""
        entry, stop = self.entry_price, self.intent.stop_loss
        return abs(entry - stop) * self.instrument.point_value if entry and stop else ZERO

    @cached_property
    def unit_value(self) -> Decimal:
        """The most that one unit of an open can commit.

        Zero if that takes a quote and there is none, in which case QUOTE_STALE blocks it.
        """
        intent, quote = self.intent, self.market.quote
        if self.reduces or (self.contract and intent.side is Side.SELL):
            return self.cover_change.cash_per_unit
        # A future below zero counts by its distance from it.
        limit, stop = abs(intent.limit_price or ZERO), abs(intent.stop_price or ZERO)
        if limit and intent.side is Side.BUY:
            price = limit
        elif limit:
            price = max(limit, stop, abs(quote.bid) if quote else ZERO)
        else:
            ask = abs(quote.ask) or self.instrument.tick if quote else ZERO
            price = max(stop, ask) * (1 + self.policy.section(Valuation).slippage)
        return price * self.instrument.point_value + self.cover_change.cash_per_unit

    @property
    def worth(self) -> str:
        """Such as "80 AAPL is worth $16,000.00"."""
        size, instrument = self.intent.size, self.instrument
        units, value = f"{plain(size)} {instrument.symbol}", self.money(size * self.unit_value)
        if self.market.combination:
            return f"{plain(size)} of this {instrument.underlying} combination commits {value}"
        if self.contract and self.intent.side is Side.SELL:
            return f"Selling {units} pledges {value}"
        if instrument.multiplier != 1:
            units += f" (contracts of {plain(instrument.multiplier)} {instrument.underlying} each)"
        return f"{units} is worth {value}"

    def money(self, amount: Decimal) -> str:
        return money(amount, self.facts.standing.currency)


@dataclass(frozen=True)
class Limit:
    """A ceiling that the order's size counts toward: `used + size * per_unit <= limit`."""

    code: Reason
    setting: str
    limit: Decimal
    used: Decimal
    per_unit: Decimal
    # Given the total that the order would bring. Called only when the limit is passed.
    explain: Callable[[Decimal], str]
    retry_at: datetime | None = None


@dataclass(frozen=True)
class WrongSize:
    """A denial that another size would cure, so it does not make `max_size` zero."""

    denial: Denial


Findings = Iterator[Denial | Limit | WrongSize]
