"""What a guard is given, and what it may answer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cached_property

from brokers.instruments import Instrument
from brokers.protocol import Side
from brokers.quotes import Quote
from guardrails_site.amounts import ZERO, money, plain
from policies.facts import Facts, Market
from policies.intent import Intent
from policies.policy import Policy
from policies.reasons import Reason
from policies.units import duration_text
from policies.verdict import Denial, Effect

FROZEN_AFTER = timedelta(minutes=5)
# A venue's clock may run a little ahead of ours.
CLOCK_SKEW = timedelta(minutes=1)


def effect_of(side: Side, position: Decimal) -> Effect:
    """The position decides what is a close, never the order's label."""
    return Effect.CLOSE if position * side.sign < 0 else Effect.OPEN


def quote_fault(market: Market, facts: Facts, policy: Policy) -> str | None:
    """Why the quote cannot be trusted, if it cannot."""
    quote, health = market.quote, policy.health
    if quote is None:
        return "is missing"
    if quote.crossed:
        return f"is crossed: the bid {plain(quote.bid)} is above the ask {plain(quote.ask)}"
    if quote.delayed and not (health.allow_delayed_quotes and facts.standing.paper):
        return "comes from a delayed feed"
    quoted_at = None if quote.delayed else quote.quoted_at
    if quoted_at and quoted_at > facts.now + CLOCK_SKEW:
        return "is dated in the future"
    age = facts.now - min(quoted_at or quote.fetched_at, quote.fetched_at)
    if age > health.quote_max_age:
        return f"is {duration_text(age)} old and the limit is {duration_text(health.quote_max_age)}"
    if market.unchanged_since and quote.fetched_at - market.unchanged_since > FROZEN_AFTER:
        return f"is frozen: it has not changed in over {duration_text(FROZEN_AFTER)}"
    return None


@dataclass(frozen=True)
class Case:
    """An order in a known instrument, with the facts and the policy that it is judged by."""

    intent: Intent
    facts: Facts
    policy: Policy
    market: Market

    @property
    def instrument(self) -> Instrument:
        return self.market.instrument

    @property
    def closes(self) -> bool:
        return effect_of(self.intent.side, self.facts.position.size) is Effect.CLOSE

    @cached_property
    def fresh_quote(self) -> Quote | None:
        return None if quote_fault(self.market, self.facts, self.policy) else self.market.quote

    @cached_property
    def unit_value(self) -> Decimal:
        """The most that one unit of an open can commit.

        Zero if that takes a quote and there is none, in which case QUOTE_STALE blocks it.
        """
        intent, quote = self.intent, self.market.quote
        stop = intent.stop_price or ZERO
        if intent.limit_price and intent.side is Side.BUY:
            price = intent.limit_price
        elif intent.limit_price:
            price = max(intent.limit_price, stop, quote.bid if quote else ZERO)
        else:
            price = max(stop, quote.ask if quote else ZERO) * (1 + self.policy.price.slippage)
        return price * self.instrument.point_value

    @property
    def worth(self) -> str:
        """Such as "80 AAPL is worth $16,000.00"."""
        size, instrument = self.intent.size, self.instrument
        units = f"{plain(size)} {instrument.symbol}"
        if instrument.multiplier != 1:
            units += f" (contracts of {plain(instrument.multiplier)} {instrument.underlying} each)"
        return f"{units} is worth {self.money(size * self.unit_value)}"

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
    """A denial that another size would cure, so it leaves `max_size` as the limits set it."""

    denial: Denial


Findings = Iterator[Denial | Limit | WrongSize]
