"""The simulated broker's side of the counter: it takes, fills and ends orders.

The adapter uses it as a venue's API; drills and tests use it to play the market.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal

from brokers.market.calendars import Phase, new_york_day, session_at
from brokers.market.delivery import trade_date
from brokers.market.instruments import AssetClass
from brokers.models import Account
from brokers.protocol import (
    Activity,
    ActivityKind,
    BrokerOrder,
    OrderType,
    Status,
    Terms,
    TimeInForce,
)
from brokers.simulator.blotter import Blotter
from brokers.simulator.exchange import Exchange
from brokers.simulator.store import StoredExchange
from guardrails_site import clock
from guardrails_site.formats.amounts import ZERO
from guardrails_site.formats.ids import new_id
from guardrails_site.storage.locks import forbid_under_lock, locked


class Floor:
    def __init__(self, account: Account, exchange: Exchange, blotter: Blotter) -> None:
        self.account = account
        self.exchange = exchange
        self.blotter = blotter
        self.now = clock.now()

    def accept(
        self, terms: Terms, wire_id: str | None = None, parent_id: str | None = None
    ) -> BrokerOrder:
        order = BrokerOrder(
            id=new_id("sim"),
            wire_id=wire_id,
            parent_id=parent_id,
            terms=terms,
            status=Status.WORKING,
            placed_at=self.now,
            changed_at=self.now,
        )
        self.blotter.add(order)
        return self.match(order) if self.exchange.matches and not parent_id else order

    def find(self, order_id: str) -> BrokerOrder | None:
        return self.blotter.find(order_id)

    def live_orders(self) -> list[BrokerOrder]:
        return self.blotter.live()

    def all_orders(self) -> list[BrokerOrder]:
        return self.blotter.all()

    def fill(
        self, order: BrokerOrder, size: Decimal | None = None, price: Decimal | None = None
    ) -> BrokerOrder:
        """Fill that much more, or the rest, at the order's limit or else the quote."""
        price = price or order.terms.limit_price or self._touch(order.terms)
        if price is None:
            raise ValueError(f"{order.terms.instrument.symbol} has no quote to fill at")
        size = size or order.terms.size - order.filled_size
        order = self.blotter.store(self.exchange.fill(order, size, price, self.now))
        self._resize_bracket(order, size)
        return order

    def end(self, order: BrokerOrder, status: Status) -> BrokerOrder:
        """Ending one of a bracket's exits ends the other."""
        for other in self._exits(order.parent_id) if order.parent_id else ():
            if other.id != order.id and other.status.live:
                self._change(other, status=Status.CANCELED)
        return self._change(order, status=status)

    def amend(self, order: BrokerOrder, terms: Terms) -> BrokerOrder:
        return self._change(order, terms=terms)

    def move_cash(self, amount: Decimal, kind: ActivityKind = ActivityKind.TRANSFER) -> None:
        self.exchange.cash += amount
        activity = Activity(id=new_id("act"), kind=kind, amount=amount, at=self.now)
        self.exchange.activity.append(activity)

    def match_all(self) -> None:
        for listed in self.live_orders():
            # Its other exit may have just filled.
            order = self.find(listed.id) if listed.parent_id else listed
            if order and order.status.live:
                self.match(order)
        if self.exchange.lively:
            self.exchange.settle_expired(self.now)

    def _resize_bracket(self, filled: BrokerOrder, size: Decimal) -> None:
        """The exits grow as the entry fills, and shrink together as either of them does."""
        entry_id = filled.parent_id or filled.id
        entry = self.find(entry_id) if filled.parent_id else filled
        if entry is None or not (entry.terms.stop_loss or entry.terms.take_profit):
            return
        terms, exits = entry.terms, self._exits(entry_id)
        left = filled.terms.size - filled.filled_size
        if filled is entry:
            live = (order.terms.size - order.filled_size for order in exits if order.status.live)
            left = size + max(live, default=ZERO)
        left = min(
            left, self.exchange.positions.get(terms.instrument.symbol, ZERO) * terms.side.sign
        )
        for order in (order for order in exits if order.status.live):
            if left > 0:
                self.amend(order, order.terms.model_copy(update={"size": order.filled_size + left}))
            else:
                self._change(order, status=Status.CANCELED)
        if any(order.status.live for order in exits) or left <= 0:
            return
        base = {
            "instrument": terms.instrument,
            "side": terms.side.opposite,
            "size": left,
            "time_in_force": TimeInForce.GTC,
        }
        for order_type, field, price in (
            (OrderType.STOP, "stop_price", terms.stop_loss),
            (OrderType.LIMIT, "limit_price", terms.take_profit),
        ):
            if price:
                self.accept(
                    Terms.model_validate({**base, "order_type": order_type, field: price}),
                    parent_id=entry_id,
                )

    def _exits(self, entry_id: str) -> list[BrokerOrder]:
        entry = self.find(entry_id)
        later = self.blotter.live_or_since(entry.placed_at) if entry else []
        return [order for order in later if order.parent_id == entry_id]

    def _change(self, order: BrokerOrder, **changes: object) -> BrokerOrder:
        return self.blotter.store(order.model_copy(update={**changes, "changed_at": self.now}))

    def match(self, order: BrokerOrder) -> BrokerOrder:
        """Fill it if the market has reached it, or end it if its time is up."""
        terms = order.terms
        if self._outlived_its_day(order):
            return self.end(order, Status.EXPIRED)
        price = self._touch(terms) if self._trading(terms) else None
        if price is not None:
            sign, stop, limit = terms.side.sign, terms.stop_price, terms.limit_price
            if stop is not None and (price - stop) * sign >= 0:
                self.blotter.trigger(order)
            active = stop is None or self.blotter.is_triggered(order)
            if active and (limit is None or (limit - price) * sign >= 0):
                return self.fill(order, price=price)
        if terms.time_in_force in (TimeInForce.IOC, TimeInForce.FOK):
            return self.end(order, Status.CANCELED)
        return order

    def _trading(self, terms: Terms) -> bool:
        phase = session_at(terms.instrument.asset_class, self.now).phase
        return phase is not Phase.CLOSED or bool(self.account.settings.get("always_open"))

    def _outlived_its_day(self, order: BrokerOrder) -> bool:
        asset_class = order.terms.instrument.asset_class
        usual = TimeInForce.GTC if order.terms.instrument.is_crypto else TimeInForce.DAY
        if (order.terms.time_in_force or usual) is not TimeInForce.DAY:
            return False
        session = session_at(asset_class, order.placed_at)
        # One placed while the market is shut belongs to the next session.
        began = session.next_open if session.phase is Phase.CLOSED else None
        day_of = trade_date if asset_class is AssetClass.FUTURE else new_york_day
        return day_of(self.now) > day_of(began or order.placed_at)

    def _touch(self, terms: Terms) -> Decimal | None:
        paid = ZERO
        for leg in terms.legs:
            if (quote := self.exchange.quote(leg.instrument.symbol, self.now)) is None:
                return None
            paid += leg.ratio * leg.side.sign * leg.side.touch(quote)
        return paid * terms.side.sign


@contextmanager
def trading_floor(account: Account) -> Iterator[Floor]:
    forbid_under_lock()
    with locked(f"simulator:{account.pk}"):
        stored = StoredExchange(account)
        floor = Floor(account, stored.exchange, Blotter(account))
        if floor.exchange.matches:
            floor.match_all()
        yield floor
        stored.save(floor.exchange)
