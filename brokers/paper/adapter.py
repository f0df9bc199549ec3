"""Paper trading on real prices: the simulator's books, at another account's quotes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import TypeVar

from brokers.common.wire import on_the_grid
from brokers.errors import BrokerRefused, before_sending
from brokers.market.calendars import Session
from brokers.market.history import Candle, LastTrade, Timeframe
from brokers.market.instruments import AssetClass, Instrument
from brokers.market.quotes import Quote
from brokers.paper.books import Books
from brokers.paper.market import RealMarket
from brokers.protocol import (
    Activity,
    Bar,
    BrokerOrder,
    Capabilities,
    CompanyDates,
    Loan,
    OrderRequest,
    Terms,
)
from brokers.simulator.adapter import Simulator
from brokers.simulator.exchange import Call, FaultKind
from brokers.simulator.floor import Floor

Answer = TypeVar("Answer")


class Paper(Simulator):
    """It takes just the orders that the real broker would, so that an agent can move there."""

    @cached_property
    def market(self) -> RealMarket:
        return RealMarket(self.account)

    @cached_property
    def books(self) -> Books:
        return Books(self.account, self.market)

    # These three must answer before the account is set up. Every other call then says what to set.

    @cached_property
    def capabilities(self) -> Capabilities:  # type: ignore[override]
        own = {"orders_lag": timedelta(0), "echoes_wire_id": True, "derives_equity": None}
        with suppress(BrokerRefused):
            return self.market.capabilities.model_copy(update=own)
        return Simulator.capabilities

    def session(self, instrument: Instrument, now: datetime) -> Session:
        with suppress(BrokerRefused):
            return self.market.session(instrument, now)
        return super().session(instrument, now)

    def unsupported(self, terms: Terms) -> str | None:
        with suppress(BrokerRefused):
            return self.market.unsupported(terms)
        return None

    def activity(self, since: datetime) -> list[Activity]:
        self.books.catch_up()
        return super().activity(since)

    def instrument(self, symbol: str) -> Instrument | None:
        return self.books.instrument(symbol) or self.market.instrument(symbol)

    def catalogue(self, asset_class: AssetClass) -> list[Instrument] | None:  # type: ignore[override]
        return self.market.catalogue(asset_class)

    def canary(self) -> Instrument | None:
        return self.market.canary()

    def quotes(self, instruments: Sequence[Instrument]) -> dict[str, Quote]:
        return self.books.quotes(instruments)

    def place(self, request: OrderRequest) -> BrokerOrder:
        with before_sending():
            books, terms = self.books, on_the_grid(request.terms)
        return books.place(request.with_terms(terms))

    def option_chain(self, underlying: str, first: date, last: date) -> list[Instrument]:
        return self.market.option_chain(underlying, first, last)

    def daily_bars(self, instrument: Instrument, since: date) -> list[Bar]:
        return self.market.daily_bars(instrument, since)

    def candles(
        self, instrument: Instrument, timeframe: Timeframe, start: datetime, end: datetime
    ) -> list[Candle]:
        return self.market.candles(instrument, timeframe, start, end)

    def last_trades(self, instruments: Sequence[Instrument]) -> dict[str, LastTrade]:
        return self.market.last_trades(instruments)

    def company_dates(self, symbol: str) -> CompanyDates:
        return self.market.company_dates(symbol)

    def loan(self) -> Loan | None:
        return None

    def login_expires_at(self) -> None:
        return None

    def _call(self, call: Call, work: Callable[[Floor, FaultKind | None], Answer]) -> Answer:
        self.books.catch_up()
        return super()._call(call, work)
