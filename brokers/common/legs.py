"""Reports an order of any number of legs in the gate's terms, which know up to four options."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from math import gcd

from brokers.common.wire import dearer_first, is_vertical
from brokers.errors import Cause
from brokers.market.instruments import AssetClass, Instrument
from brokers.protocol import BrokerOrder, OrderLeg, OrderType, Side, Status, Terms, TimeInForce
from guardrails_site import clock
from guardrails_site.formats.amounts import ONE, ZERO, share_of

WITH_LIMIT = (OrderType.LIMIT, OrderType.STOP_LIMIT)
WITH_STOP = (OrderType.STOP, OrderType.STOP_LIMIT)
FILLS_SHOW_WITHIN = timedelta(minutes=15)
_A_LEGS_PRICE_SHOWS_WITHIN = timedelta(minutes=1)
_MOST_LEGS = 4


@dataclass(frozen=True)
class Leg:
    instrument: Instrument
    side: Side
    # None in an order for so many dollars' worth.
    size: Decimal | None
    filled: Decimal
    # Size times price, summed over the fills. Nothing, if a price has yet to come.
    cost: Decimal
    # None at a venue that does not say.
    closes: bool | None = None

    def cost_of(self, size: Decimal) -> Decimal:
        return share_of(self.cost, size, self.filled) if size else ZERO


@dataclass(frozen=True)
class VenueOrder:
    id: str
    legs: list[Leg]
    # WORKING, with or without fills.
    status: Status
    # A type that the gate lacks, such as a trailing stop, is MARKET: it can fill at any price.
    order_type: OrderType
    price: Decimal | None
    stop_price: Decimal | None
    time_in_force: TimeInForce | None
    placed_at: datetime
    changed_at: datetime
    wire_id: str | None = None
    note: str = ""
    # Read only if it was rejected.
    cause: Cause | None = None
    # Whether the venue counts more as filled than the legs show.
    fills_missing: bool = False
    # Whether the price of an order of several legs is received.
    credit: bool = False

    def reports(self) -> list[BrokerOrder]:
        """One for an order that the gate could send. Any other gives one a leg, to lose no fill."""
        return self._as_far_as_priced()._reports()

    def _as_far_as_priced(self) -> "VenueOrder":
        """A venue can show a fill before its price. Booked at nothing, it would stay so."""
        unpriced = [leg for leg in self.legs if leg.filled and not leg.cost]
        # A worthless leg does trade at nothing, beside one that has a price.
        waited = clock.now() - self.changed_at >= _A_LEGS_PRICE_SHOWS_WITHIN
        if not unpriced or (waited and any(leg.cost for leg in self.legs)):
            return self
        legs = [replace(leg, filled=ZERO) if leg in unpriced else leg for leg in self.legs]
        return replace(self, legs=legs, fills_missing=True)

    def _reports(self) -> list[BrokerOrder]:
        first, *others = self.legs
        if not others:
            return [self._report(self.id, self._terms(first), first.filled, first.cost)]
        if len(others) == 1 and _pair_up(first, others[0]):
            return [self._vertical(first, others[0])]
        if combination := self._combination():
            return [combination]
        # The order's price is net, and says nothing of one leg's.
        return [
            self._report(leg_id(self.id, index), _at_market(leg), leg.filled, leg.cost)
            for index, leg in enumerate(self.legs)
        ]

    def _combination(self) -> BrokerOrder | None:
        side = Side.SELL if self.credit else Side.BUY
        lead = next((leg for leg in self.legs if leg.side is side), None)
        if not (lead and self.price and self.order_type is OrderType.LIMIT and _combine(self.legs)):
            return None
        units = gcd(*(int(leg.size or 0) for leg in self.legs))
        ratios = {leg: int(leg.size or 0) // units for leg in self.legs}
        # One leg's fills can show before another's.
        filled = min(leg.filled // ratio for leg, ratio in ratios.items())
        costs = {leg: leg.cost_of(filled * ratio) for leg, ratio in ratios.items()}
        legs = tuple(
            OrderLeg(instrument=leg.instrument, side=leg.side, ratio=ratio)
            for leg, ratio in ratios.items()
        )
        terms = self._terms(lead).model_copy(update={"combination": legs, "size": Decimal(units)})
        net = sum((cost * leg.side.sign * side.sign for leg, cost in costs.items()), ZERO)
        leg_costs = {leg.instrument.symbol: cost for leg, cost in costs.items()}
        return self._report(self.id, terms, filled, net).model_copy(update={"leg_costs": leg_costs})

    def _vertical(self, one: Leg, other: Leg) -> BrokerOrder:
        in_order = dearer_first(one.instrument, other.instrument)[0] == one.instrument
        dear, wing = (one, other) if in_order else (other, one)
        # One leg's fills can show before the other's.
        filled = min(dear.filled, wing.filled)
        terms = self._terms(dear).model_copy(update={"wing": wing.instrument})
        report = self._report(self.id, terms, filled, dear.cost_of(filled) - wing.cost_of(filled))
        return report.model_copy(update={"wing_cost": wing.cost_of(filled)})

    def _terms(self, leg: Leg) -> Terms:
        limited = self.order_type in WITH_LIMIT and self.price is not None
        asked = {
            "order_type": self.order_type,
            "limit_price": as_ours(self.price or ZERO, leg.instrument) if limited else None,
            "stop_price": self.stop_price if self.order_type in WITH_STOP else None,
            "time_in_force": self.time_in_force,
        }
        return _at_market(leg).model_copy(update=asked)

    def _report(self, order_id: str, terms: Terms, filled: Decimal, cost: Decimal) -> BrokerOrder:
        status = self.status
        # An order can end before its fills show. It stays live for a while, and so is read again.
        missing = self.fills_missing or (status is Status.FILLED and filled < terms.size)
        if missing and not status.live and clock.now() - self.changed_at < FILLS_SHOW_WITHIN:
            status = Status.WORKING
        pending = Cause.FILLS_PENDING if missing and status.live else None
        return BrokerOrder(
            id=order_id,
            wire_id=self.wire_id,
            terms=terms,
            status=status.with_fills(filled),
            filled_size=filled,
            filled_cost=cost,
            placed_at=self.placed_at,
            changed_at=self.changed_at,
            note=self.note[:300],
            cause=self.cause if status is Status.REJECTED else pending,
        )


def cost_of(fills: Sequence[tuple[Decimal, Decimal | None]]) -> Decimal:
    """Of (size, price) pairs. It is nothing until every price has come, as `Leg.cost` asks."""
    costs = [size * price for size, price in fills if price is not None]
    return sum(costs, ZERO) if len(costs) == len(fills) else ZERO


def awaiting_price(report: BrokerOrder) -> BrokerOrder:
    """An order whose fills have no price yet stays live without them, and so is read again."""
    late = clock.now() - report.changed_at >= FILLS_SHOW_WITHIN
    nothing = dict.fromkeys(("filled_size", "filled_cost", "fees", "fees_in_kind"), ZERO)
    status = Status.UNKNOWN if late else Status.WORKING
    rest = {"status": status, "wing_cost": None, "cause": Cause.FILLS_PENDING}
    return report.model_copy(update=nothing | rest)


def leg_id(order_id: str, index: int) -> str:
    """The first leg keeps the venue's id, so that whoever knows only that finds the order."""
    return f"{order_id}:{index + 1}" if index else order_id


def whole_order_id(order_id: str) -> str:
    return order_id.partition(":")[0]


def _pair_up(one: Leg, other: Leg) -> bool:
    opposed = one.side is not other.side and one.size == other.size
    # One that closes a strike and opens another is a roll.
    return opposed and one.closes == other.closes and is_vertical(one.instrument, other.instrument)


def _combine(legs: list[Leg]) -> bool:
    options = {leg.instrument for leg in legs if leg.instrument.contract and leg.size}
    return len(options) == len(legs) <= _MOST_LEGS and len({o.underlying for o in options}) == 1


def _at_market(leg: Leg) -> Terms:
    # An order in dollars has no size until it fills.
    size = leg.size or leg.filled or ONE
    return Terms(instrument=leg.instrument, side=leg.side, size=size, order_type=OrderType.MARKET)


def as_ours(price: Decimal, instrument: Instrument) -> Decimal:
    """Venues write a credit as a negative price. A future's price can truly be one."""
    return price if instrument.asset_class is AssetClass.FUTURE else abs(price)
