"""The course of an order at a US broker of stocks and options."""

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Protocol

from brokers.common.adapter import Adapter
from brokers.common.legs import WITH_STOP, whole_order_id
from brokers.common.times import new_york_today
from brokers.common.wire import on_the_grid
from brokers.connection.budget import urgently
from brokers.connection.replies import batches, readable
from brokers.errors import BrokerRefused, Cause, before_sending
from brokers.market import listings
from brokers.market.calendars import Phase
from brokers.market.history import LastTrade
from brokers.market.instruments import AssetClass, Instrument, asset_class_of
from brokers.market.quotes import Quote
from brokers.market.stand_in import is_stand_in
from brokers.protocol import (
    BrokerOrder,
    OrderLeg,
    OrderRequest,
    OrderType,
    Side,
    Terms,
    TimeInForce,
)
from brokers.retail.refusals import NotFound
from brokers.retail.symbols import is_option
from guardrails_site import clock

STOCKS_AND_OPTIONS = frozenset({AssetClass.STOCK, AssetClass.OPTION})
CANARY = "SPY"
_SYMBOLS_A_REQUEST = 100
_ORDER_ID = re.compile(r"[0-9]{1,20}")
_LISTED_WITHIN = timedelta(minutes=1)

# For each account, a time before which this process has seen that no live order was placed.
# An order never comes back to life, so what lies before it need not be read again.
no_live_order_before: dict[tuple[int, bool, str], datetime] = {}


class Prices(Protocol):
    """A symbol's row in a broker's quotes."""

    def quote(self) -> Quote | None: ...

    def last_trade(self) -> LastTrade | None: ...


class RetailAdapter(Adapter):
    @property
    @abstractmethod
    def number(self) -> str:
        """The account's number at the broker."""

    @abstractmethod
    def _look_up(self, symbol: str) -> Instrument | None: ...

    @abstractmethod
    def _prices(self, wanted: Sequence[str]) -> Mapping[str, Prices]: ...

    @abstractmethod
    def _send(self, request: OrderRequest) -> str:
        """Place the order and return its id."""

    @abstractmethod
    def _cancel(self, order_id: str) -> None: ...

    @abstractmethod
    def _read(self, order_id: str) -> list[BrokerOrder]: ...

    @abstractmethod
    def _list(self, since: datetime, live_since: datetime | None) -> list[BrokerOrder]:
        """At least those placed `since`, and the live ones, all placed from `live_since`."""

    def unsupported(self, terms: Terms) -> str | None:
        if is_stand_in(terms.instrument) or terms.instrument.symbol in listings.ALL_INDEXES:
            return f"orders in {terms.instrument.symbol}, which is neither a stock nor an option"
        if len(terms.legs) > 1 and terms.order_type in WITH_STOP:
            return "stop orders on spreads"
        for_the_day = terms.time_in_force in (None, TimeInForce.DAY)
        if terms.order_type is OrderType.MARKET and not for_the_day:
            return f"market orders with the time in force {terms.time_in_force}"
        at_once = terms.time_in_force in (TimeInForce.IOC, TimeInForce.FOK)
        if terms.order_type in WITH_STOP and at_once:
            return f"stop orders with the time in force {terms.time_in_force}"
        return super().unsupported(terms)

    def is_paper(self) -> bool:
        # Each host takes only its own logins.
        self.balances()
        return self.account.paper

    def surface(self) -> str:
        today, can = new_york_today(), self.capabilities
        self.activity(clock.now() - timedelta(days=5))
        self.option_chain(CANARY, today, today + timedelta(days=3))
        found = ["activity", "option chains"]
        if can.daily_bars:
            self.daily_bars(listings.stock(CANARY), today - timedelta(days=7))
            found.append("daily bars")
        return ", ".join(found)

    @readable()
    def instrument(self, symbol: str) -> Instrument | None:
        if asset_class_of(symbol) not in STOCKS_AND_OPTIONS:
            return None
        return self._look_up(symbol)

    def canary(self) -> Instrument | None:
        return self.instrument(CANARY)

    @readable()
    def quotes(self, instruments: Sequence[Instrument]) -> dict[str, Quote]:
        rows = self._all_prices(instruments)
        return {symbol: quote for symbol, row in rows.items() if (quote := row.quote())}

    @readable()
    def last_trades(self, instruments: Sequence[Instrument]) -> dict[str, LastTrade]:
        rows = self._all_prices(instruments)
        return {symbol: last for symbol, row in rows.items() if (last := row.last_trade())}

    def place(self, request: OrderRequest) -> BrokerOrder:
        with before_sending():
            self.require_supported(request.terms)
            # Spreads on an index keep to its options' own tick.
            traded = request.terms.instrument
            spread_tick = (
                traded.tick if traded.underlying in listings.ALL_INDEXES else listings.PENNY
            )
            request = request.with_terms(on_the_grid(request.terms, spread_tick=spread_tick))
        sent_at = clock.now()
        with urgently(request.closes):
            # The broker's risk checks come after its receipt.
            return self.read_back(self._send(request), request, sent_at)

    def cancel(self, order_id: str) -> None:
        if not _ORDER_ID.fullmatch(whole_order_id(order_id)):
            raise BrokerRefused("That is not one of this broker's order ids.", Cause.BAD_ORDER)
        with self.cancelling(order_id):
            self._cancel(whole_order_id(order_id))

    @readable()
    def order(self, order_id: str) -> BrokerOrder | None:
        # An agent can report any text as an id, and it goes into a path.
        if not _ORDER_ID.fullmatch(whole_order_id(order_id)):
            return None
        try:
            reports = self._read(whole_order_id(order_id))
        except NotFound:
            return None
        return next((report for report in reports if report.id == order_id), None)

    @readable()
    def orders(self, since: datetime) -> list[BrokerOrder]:
        key, began = (self.account.pk, self.account.paper, self.number), clock.now()
        # A row can come twice, and the later is the newer.
        listed = {each.id: each for each in self._list(since, no_live_order_before.get(key))}
        live = [each.placed_at for each in listed.values() if each.status.live]
        no_live_order_before[key] = min([began - _LISTED_WITHIN, *live])
        return [each for each in listed.values() if each.status.live or each.changed_at >= since]

    def _all_prices(self, instruments: Sequence[Instrument]) -> dict[str, Prices]:
        symbols = sorted({each.symbol for each in instruments if not is_stand_in(each)})
        found: dict[str, Prices] = {}
        for batch in batches(symbols, _SYMBOLS_A_REQUEST):
            found |= self._prices(batch)
        return {symbol: found[symbol] for symbol in symbols if symbol in found}

    def _phase(self, request: OrderRequest) -> Phase | None:
        """The market's phase, if this order may trade outside regular hours."""
        terms = request.terms
        may = request.extended_hours and terms.order_type is OrderType.LIMIT
        if not may or is_option(terms.instrument):
            return None
        return self.session(terms.instrument, clock.now()).phase


def legs_of(request: OrderRequest) -> tuple[OrderLeg, ...]:
    """Each says whether it closes."""
    terms, closes = request.terms, {"closes": request.closes}
    return terms.combination or tuple(leg.model_copy(update=closes) for leg in terms.legs)


def action(leg: OrderLeg) -> str:
    """Tradier's word for a leg, and in capitals Schwab's."""
    if is_option(leg.instrument):
        return f"{leg.side}_to_{'close' if leg.closes else 'open'}"
    if leg.side is Side.BUY:
        return "buy_to_cover" if leg.closes else "buy"
    return "sell" if leg.closes else "sell_short"


def says_close(word: str) -> bool:
    return word.lower().endswith("close")


def side_of(word: str) -> Side:
    return Side(re.split("[ _]", word.lower())[0])
