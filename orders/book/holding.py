"""One symbol in the book: its position, who owns what of it, and what live orders claim."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal

from pydantic import BaseModel, Field

from brokers.market.instruments import Instrument
from brokers.protocol import Side
from guardrails_site.formats.amounts import ZERO, floor_to, plain, share_of
from orders.book.exits import Exit, Keeping, wished_for
from orders.book.overnight import Overnight
from orders.book.owner import Owner
from orders.book.prices import Jump
from orders.book.way_out import WayOut
from policies.facts import DriftKind


@dataclass(frozen=True)
class Claim:
    """What one leg of an order adds to the book. It is a function of the order's row alone."""

    instrument: Instrument
    owner: Owner
    side: Side
    day: date
    reserved: Decimal = ZERO
    opening: Decimal = ZERO
    closing: Decimal = ZERO
    spend: Decimal = ZERO
    at_stake: Decimal = ZERO
    # Collateral that it would bring to its expiry from another, beyond what it reserves.
    moving: Decimal = ZERO
    in_spread: bool = False
    unknown: bool = False


class Sleeve(BaseModel):
    """One owner's part of a holding."""

    owner: Owner
    size: Decimal = ZERO
    cost: Decimal = ZERO
    # The value of live opens.
    buying: Decimal = ZERO
    shorting: Decimal = ZERO
    # Their size.
    buying_size: Decimal = ZERO
    shorting_size: Decimal = ZERO
    # The size of live orders against the position.
    selling: Decimal = ZERO
    covering: Decimal = ZERO
    # How much of `shorting_size`, and of `selling`, trades only together with another leg.
    shorting_in_spreads: Decimal = ZERO
    selling_in_spreads: Decimal = ZERO
    # The collateral that live rolls would bring to its expiry.
    moving: Decimal = ZERO
    # What its live orders can lose with no help from the market.
    at_stake: Decimal = ZERO

    @property
    def busy(self) -> bool:
        return bool(self.buying_size or self.shorting_size or self.selling or self.covering)

    @property
    def selling_unpaired(self) -> Decimal:
        """The size of live sales against the position that have no other leg."""
        return self.selling - self.selling_in_spreads

    def closing(self, position: Decimal) -> Decimal:
        return self.selling if position > 0 else self.covering if position < 0 else ZERO

    def count(self, claim: Claim, times: int) -> None:
        self.at_stake += claim.at_stake * times
        self.moving += claim.moving * times
        if claim.side is Side.BUY:
            self.buying += claim.reserved * times
            self.buying_size += claim.opening * times
            self.covering += claim.closing * times
            return
        self.shorting += claim.reserved * times
        self.shorting_size += claim.opening * times
        self.selling += claim.closing * times
        if claim.in_spread:
            self.shorting_in_spreads += claim.opening * times
            self.selling_in_spreads += claim.closing * times


class OpenDrift(BaseModel):
    kind: DriftKind
    broker_size: Decimal
    # The broker may only be slow to show a part of our recent fills.
    may_be_lag: bool = False
    # The last entry that was booked before the broker gave this figure.
    read_after: int = 0
    # For a split that is booked and awaits a person: the two sizes, and when its price came.
    split: tuple[Decimal, Decimal] | None = None
    split_at: datetime | None = None


class Holding(BaseModel):
    instrument: Instrument
    size: Decimal = ZERO
    # Size times the average price at which it was opened.
    cost: Decimal = ZERO
    mark: Decimal | None = None
    marked_at: datetime | None = None
    day_start_mark: Decimal | None = None
    # When the broker last quoted it, soundly or not.
    quoted_at: datetime | None = None
    way_out: WayOut = Field(default_factory=WayOut)
    jump: Jump | None = None
    # Its own part of the book's.
    overnight: Overnight | None = None
    sleeves: list[Sleeve] = Field(default_factory=list)
    drift: OpenDrift | None = None
    # A person lets the server close the team's part too.
    handed_over: bool = False
    exits: list[Exit] = Field(default_factory=list)
    # By agent, with 0 for the team.
    keeping: dict[int, Keeping] = Field(default_factory=dict)

    @property
    def position(self) -> Decimal:
        """The size that closes are judged by."""
        if self.drift is None:
            return self.size
        theirs = self.drift.broker_size
        if self.drift.may_be_lag and (abs(theirs) > abs(self.size) or theirs * self.size < 0):
            # Going by a figure from before our closes would close them a second time.
            return self.size
        return theirs

    def owned(self, agent: int | None) -> Decimal:
        """What the ledger has as this agent's, or with None as the team's."""
        return sum((s.size for s in self.sleeves if s.owner.agent == agent), ZERO)

    @property
    def owners(self) -> list[int | None]:
        return list(dict.fromkeys(s.owner.agent for s in self.sleeves if s.size))

    def part(self, agent: int | None) -> Decimal:
        """The part of `position` that this agent, or with None the team, may close.

        Drift is a sole owner's. Among several, nobody knows whose shares are missing, so each
        agent keeps only what is surely its own, and the rest is for a person.
        """
        owners, position = self.owners, self.position
        if len(owners) < 2:
            return position if agent == (owners[0] if owners else None) else ZERO
        if agent is None:
            return position - sum((self.part(each) for each in owners if each), ZERO)
        way = 1 if self.size > 0 else -1
        missing = max((self.size - position) * way, ZERO)
        return max(self.owned(agent) * way - missing, ZERO) * way

    def as_held_by(self, agent: int | None) -> "Holding":
        """As if that owner were alone on the account. It is only to be read."""
        own = [sleeve for sleeve in self.sleeves if sleeve.owner.agent == agent]
        if len(own) == len(self.sleeves) and not self.drift:
            return self
        size, part = self.owned(agent), self.part(agent)
        if len(own) == len(self.sleeves) and part == self.position:
            return self
        drift = self.drift and self.drift.model_copy(update={"broker_size": part})
        return self.model_copy(
            update={
                "sleeves": own,
                "size": size,
                "cost": sum((sleeve.cost for sleeve in own), ZERO),
                "drift": drift if size or part else None,
                "exits": self.exits_of(agent),
            }
        )

    @property
    def parties(self) -> set[int | None]:
        """Those with a part of it or an order in it. Drift in what nobody owns is the team's."""
        unowned = [None] if self.drift and self.part(None) else []
        return {*(sleeve.owner.agent for sleeve in self.sleeves), *unowned}

    def closing_by(self, agent: int | None) -> Decimal:
        """The size of that owner's live closes."""
        own = (sleeve for sleeve in self.sleeves if sleeve.owner.agent == agent)
        return sum((sleeve.closing(self.position) for sleeve in own), ZERO)

    @property
    def has_exits(self) -> bool:
        """Whether anything is set to leave it, or rests on its other side."""
        against = "shorting_size" if self.size > 0 else "buying_size" if self.size else "selling"
        return bool(self.exits or self.keeping) or any(
            s.selling or s.covering or getattr(s, against) for s in self.sleeves
        )

    @property
    def priced_at(self) -> datetime | None:
        return max(filter(None, (self.quoted_at, self.marked_at)), default=None)

    def exits_of(self, agent: int | None) -> list[Exit]:
        return [wish for wish in self.exits if wish.agent == agent]

    @property
    def closing(self) -> Decimal:
        return sum((sleeve.closing(self.position) for sleeve in self.sleeves), ZERO)

    def selling_alone(self, agent: int | None, *, wished: bool) -> Decimal:
        """The size of that owner's sales that have no other leg: live, or also `wished` for."""
        own = [s for s in self.sleeves if s.owner.agent == agent]
        opening = sum((s.shorting_size - s.shorting_in_spreads for s in own), ZERO)
        live = sum((s.selling_unpaired for s in own), ZERO)
        wishes = [wish for wish in self.exits_of(agent) if wish.long and wished]
        return opening + max(live, wished_for(wishes))

    def left_to(self, owners: Iterable[int | None]) -> Decimal:
        """What they hold once their live sales have filled."""
        return sum((self.part(o) - self.selling_alone(o, wished=False) for o in owners), ZERO)

    @property
    def average_price(self) -> Decimal | None:
        return round(self.cost / self.size, 10) if self.size else None

    @property
    def owner(self) -> Owner:
        """Whoever has the most of it."""
        largest = max(self.sleeves, key=lambda sleeve: abs(sleeve.size), default=None)
        return largest.owner if largest else Owner()

    @property
    def unit_value(self) -> Decimal:
        return (self.mark or ZERO) * self.instrument.point_value

    def value(self, size: Decimal) -> Decimal:
        return size * self.unit_value

    def is_dust(self, size: Decimal, under: Decimal = ZERO) -> bool:
        """Whether it is too little for the venue to sell or, for a coin, worth `under` that."""
        instrument = self.instrument
        if instrument.is_crypto and self.mark:
            least = ZERO if instrument.margined else instrument.min_value * instrument.exchange_rate
            if abs(self.value(size)) < max(least, under):
                return True
        return abs(size) < instrument.lot

    def open_profit(self, price: Decimal | None = None) -> Decimal:
        price = self.mark if price is None else price
        if price is None:
            return ZERO
        return (self.size * price - self.cost) * self.instrument.point_value

    def scale_exits(self, new: Decimal, old: Decimal) -> None:
        """After a split, each stop and target is for the same share of the company's value."""
        for wish in self.exits:
            wish.size = floor_to(share_of(wish.size, new, old), self.instrument.lot)
            wish.price = self.instrument.on_tick(share_of(wish.price, old, new), up=not wish.long)
            wish.due = False
            if wish.limit is not None:
                wish.limit = self.instrument.on_tick(
                    share_of(wish.limit, old, new), up=not wish.long
                )
            if wish.trail and not wish.trail.endswith("%"):
                wish.trail = plain(share_of(Decimal(wish.trail), old, new))

    def sleeve(self, owner: Owner) -> Sleeve:
        for sleeve in self.sleeves:
            if sleeve.owner == owner:
                return sleeve
        self.sleeves.append(Sleeve(owner=owner))
        return self.sleeves[-1]
