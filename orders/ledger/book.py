"""An account's running totals, so that a decision costs the same after a million orders."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from pydantic import BaseModel, Field

from brokers.instruments import Instrument
from brokers.protocol import Balances, Side
from guardrails_site.amounts import ZERO, share_of
from policies.facts import Check, DriftKind

SPEND_KEPT = timedelta(days=31)


class Owner(NamedTuple):
    """Whose a part of a position is. With no agent, it came from a person or from outside."""

    agent: int | None = None
    strategy: str = ""

    def rank_for(self, closer: "Owner") -> tuple[bool, bool, int, str]:
        """A close takes its sender's own shares first, and others' in a fixed order."""
        return self.agent != closer.agent, self != closer, self.agent or 0, self.strategy


@dataclass(frozen=True)
class Claim:
    """What one order adds to the book. It is a function of the order's row alone."""

    instrument: Instrument
    owner: Owner
    side: Side
    day: date
    reserved: Decimal = ZERO
    closing: Decimal = ZERO
    spend: Decimal = ZERO
    unknown: bool = False


class Sleeve(BaseModel):
    """One owner's part of a holding."""

    owner: Owner
    size: Decimal = ZERO
    # The value of live opens.
    buying: Decimal = ZERO
    shorting: Decimal = ZERO
    # The size of live closes.
    selling: Decimal = ZERO
    covering: Decimal = ZERO

    @property
    def empty(self) -> bool:
        return not (self.size or self.buying or self.shorting or self.selling or self.covering)

    def closing(self, position: Decimal) -> Decimal:
        return self.selling if position > 0 else self.covering if position < 0 else ZERO


class OpenDrift(BaseModel):
    kind: DriftKind
    broker_size: Decimal


class Holding(BaseModel):
    instrument: Instrument
    size: Decimal = ZERO
    # Size times the average price at which it was opened.
    cost: Decimal = ZERO
    mark: Decimal | None = None
    marked_at: datetime | None = None
    sleeves: list[Sleeve] = Field(default_factory=list)
    drift: OpenDrift | None = None
    handed_over: bool = False

    @property
    def position(self) -> Decimal:
        """The size that closes are judged by."""
        return self.drift.broker_size if self.drift else self.size

    @property
    def closing(self) -> Decimal:
        return sum((sleeve.closing(self.position) for sleeve in self.sleeves), ZERO)

    def value(self, size: Decimal) -> Decimal:
        return self.instrument.value_of(size, self.mark or ZERO)

    def exposure(self, sleeve: Sleeve) -> Decimal:
        return abs(self.value(sleeve.size)) + sleeve.buying + sleeve.shorting

    def sleeve(self, owner: Owner) -> Sleeve:
        for sleeve in self.sleeves:
            if sleeve.owner == owner:
                return sleeve
        self.sleeves.append(Sleeve(owner=owner))
        return self.sleeves[-1]

    def set_mark(self, price: Decimal, at: datetime) -> None:
        if self.marked_at is None or at >= self.marked_at:
            self.mark, self.marked_at = price, at


class Flatten(BaseModel):
    reason: str
    # A person asked, so it covers positions that the server does not manage too.
    everything: bool
    tried_at: datetime | None = None


class Book(BaseModel):
    holdings: dict[str, Holding] = Field(default_factory=dict)
    spend: dict[date, Decimal] = Field(default_factory=dict)
    unknown_orders: int = 0
    realized: Decimal = ZERO

    day: date | None = None
    day_start_equity: Decimal | None = None
    # By strategy: today's cash flow, less the positions' value when the day began.
    # Adding their value now gives the day's profit.
    day_flow: dict[str, Decimal] = Field(default_factory=dict)
    loss_limit_reached: bool = False
    strategies_at_loss_limit: list[str] = Field(default_factory=list)

    balances: Balances | None = None
    # A running total of cash paid out, and what it stood at when the balances were asked for.
    paid: Decimal = ZERO
    paid_at_balances: Decimal = ZERO

    # When the ledger took over the broker's positions.
    opened_at: datetime | None = None
    synced_at: datetime | None = None
    reconcile: Check | None = None
    activity_read_at: datetime | None = None
    selftest: Check | None = None
    login_expires_at: datetime | None = None

    flatten: Flatten | None = None
    # A person has stopped the server from closing anything unasked.
    paused: bool = False

    # No held or shadow order lapses before this.
    next_lapse: datetime | None = None
    rejections_in_a_row: int = 0
    # By agent: when it was lately blocked.
    blocks: dict[int, list[datetime]] = Field(default_factory=dict)

    def holding(self, instrument: Instrument) -> Holding:
        if instrument.symbol not in self.holdings:
            self.holdings[instrument.symbol] = Holding(instrument=instrument)
        return self.holdings[instrument.symbol]

    def position(self, symbol: str) -> Decimal:
        holding = self.holdings.get(symbol)
        return holding.position if holding else ZERO

    def count(self, claim: Claim, times: int = 1) -> None:
        """Add an order's claim, or with -1 take it back."""
        sleeve = self.holding(claim.instrument).sleeve(claim.owner)
        if claim.side is Side.BUY:
            sleeve.buying += claim.reserved * times
            sleeve.covering += claim.closing * times
        else:
            sleeve.shorting += claim.reserved * times
            sleeve.selling += claim.closing * times
        if self.day is None or claim.day > self.day - SPEND_KEPT:
            self.spend[claim.day] = self.spend.get(claim.day, ZERO) + claim.spend * times
        self.unknown_orders += claim.unknown * times

    def trade(self, instrument: Instrument, size: Decimal, cost: Decimal, owner: Owner) -> None:
        """Change a position. `cost` is size times price, and so has the sign of the size."""
        holding = self.holding(instrument)
        left, cost_left = size, cost
        for sleeve in sorted(holding.sleeves, key=lambda sleeve: sleeve.owner.rank_for(owner)):
            if sleeve.size * left >= 0:
                continue
            part = min(abs(left), abs(sleeve.size)).copy_sign(left)
            part_cost = share_of(cost_left, part, left)
            basis = share_of(holding.cost, -part, holding.size)
            self.realized -= (part_cost + basis) * instrument.point_value
            self._move(holding, sleeve, part, part_cost)
            holding.cost -= basis
            left, cost_left = left - part, cost_left - part_cost
        if left:
            self._move(holding, holding.sleeve(owner), left, cost_left)
            holding.cost += cost_left

    def split(self, instrument: Instrument, added: Decimal) -> None:
        """Scale every owner's shares. What they cost is unchanged."""
        holding = self.holding(instrument)
        left, size_left = added, holding.size
        for sleeve in sorted(holding.sleeves, key=lambda sleeve: sleeve.owner.rank_for(Owner())):
            if sleeve.size:
                part = share_of(left, sleeve.size, size_left)
                left, size_left = left - part, size_left - sleeve.size
                sleeve.size += part
        holding.size += added

    def manages(self, holding: Holding) -> bool:
        """Whether the server may close it unasked: all of it came through the gate or was handed
        over by a person, and nobody has paused that."""
        through_gate = all(s.owner.agent for s in holding.sleeves if s.size) and not holding.drift
        return not self.paused and (through_gate or holding.handed_over)

    def earn(self, amount: Decimal, strategy: str = "") -> None:
        """Income, or with a negative amount a fee."""
        self.realized += amount
        self._flow(strategy, amount)

    def profit_today(self) -> dict[str, Decimal]:
        """Realized plus open profit since the day began, by strategy."""
        profit = dict(self.day_flow)
        for strategy, value in self._value_by_strategy().items():
            profit[strategy] = profit.get(strategy, ZERO) + value
        return profit

    def spent_in(self, days: int) -> Decimal:
        assert self.day is not None
        first = self.day - timedelta(days=days - 1)
        return sum((amount for day, amount in self.spend.items() if day >= first), ZERO)

    def free_cash(self) -> Decimal:
        """The broker's last figure, less what was paid since and what is reserved or pledged."""
        assert self.balances is not None
        free = self.balances.cash - (self.paid - self.paid_at_balances)
        for holding in self.holdings.values():
            buying = sum((sleeve.buying for sleeve in holding.sleeves), ZERO)
            free -= buying * (1 + holding.instrument.fee_rate)
            if holding.size < 0:
                # The proceeds of a short are in the broker's cash, and are owed back.
                free += holding.value(holding.size)
        return free

    def start_day(self, day: date) -> None:
        self.day = day
        self.day_start_equity = self.balances.equity if self.balances else None
        self.day_flow = {name: -value for name, value in self._value_by_strategy().items()}
        self.loss_limit_reached = False
        self.strategies_at_loss_limit = []
        self.spend = {d: amount for d, amount in self.spend.items() if d > day - SPEND_KEPT}

    def tidy(self) -> None:
        """Drop what has come to nothing."""
        for symbol, holding in list(self.holdings.items()):
            holding.sleeves = [sleeve for sleeve in holding.sleeves if not sleeve.empty]
            if not holding.sleeves and not holding.drift:
                del self.holdings[symbol]
        self.spend = {day: amount for day, amount in self.spend.items() if amount}

    def _move(self, holding: Holding, sleeve: Sleeve, size: Decimal, cost: Decimal) -> None:
        sleeve.size += size
        holding.size += size
        self._flow(sleeve.owner.strategy, -cost * holding.instrument.point_value)

    def _flow(self, strategy: str, amount: Decimal) -> None:
        self.day_flow[strategy] = self.day_flow.get(strategy, ZERO) + amount

    def _value_by_strategy(self) -> dict[str, Decimal]:
        values: dict[str, Decimal] = {}
        for holding in self.holdings.values():
            for sleeve in holding.sleeves:
                strategy = sleeve.owner.strategy
                values[strategy] = values.get(strategy, ZERO) + holding.value(sleeve.size)
        return values
