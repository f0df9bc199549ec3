"""Tradier's quotes, bars and company calendars."""

from collections.abc import Iterable
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Annotated

from pydantic import BeforeValidator

from brokers.common.bars import WireBar
from brokers.common.times import from_milliseconds
from brokers.connection.replies import MaybeNumber, Number, Wire
from brokers.market import listings
from brokers.market.calendars import NEW_YORK
from brokers.market.history import Candle, LastTrade
from brokers.market.instruments import Instrument
from brokers.market.quotes import Quote
from brokers.retail import symbols
from brokers.tradier.replies import as_list

_QUARTERLY_RESULTS = (7, 8, 9, 10)


class _Greeks(Wire):
    delta: MaybeNumber = None


class Listing(Wire):
    symbol: str
    type: str
    bid: MaybeNumber = None
    ask: MaybeNumber = None
    last: MaybeNumber = None
    bidsize: MaybeNumber = None
    asksize: MaybeNumber = None
    bid_date: int | None = None
    ask_date: int | None = None
    trade_date: int | None = None
    underlying: str | None = None
    contract_size: Number = listings.STANDARD_CONTRACT
    greeks: _Greeks | None = None
    last_volume: MaybeNumber = None
    # Not Tradier's word: all that its sandbox gives is delayed.
    delayed: bool = False

    def option(self, *, penny: bool) -> Instrument:
        return symbols.option(
            self.symbol, underlying=self.underlying, penny=penny, multiplier=self.contract_size
        )

    def quote(self) -> Quote | None:
        bid, ask, stamp = self.bid, self.ask, max(self.bid_date or 0, self.ask_date or 0)
        if self.type == "index":
            bid, ask, stamp = self.last, self.last, self.trade_date or 0
        if not stamp:
            return None
        return listings.usable_quote(
            bid,
            ask,
            from_milliseconds(stamp),
            bid_size=self.bidsize,
            ask_size=self.asksize,
            delayed=self.delayed,
            delta=self.greeks.delta if self.greeks else None,
            may_lack_bid=self.type == "option",
        )

    def last_trade(self) -> LastTrade | None:
        at = from_milliseconds(self.trade_date) if self.trade_date else None
        return LastTrade(price=self.last, size=self.last_volume, at=at) if self.last else None


def in_pennies(options: Iterable[Listing]) -> bool:
    """Tradier gives no ticks, but a quote off the wider grid shows that a class trades finer."""
    prices = [price for each in options for price in (each.bid, each.ask) if price]
    return any(price % _wide_tick(price) for price in prices)


def _wide_tick(price: Decimal) -> Decimal:
    return listings.NICKEL if price < 3 else listings.DIME


class Day(WireBar):
    date: date

    def candle(self) -> Candle:
        return self.began(datetime.combine(self.date, time(), NEW_YORK))


class Interval(WireBar):
    timestamp: int

    def candle(self) -> Candle:
        return self.began(datetime.fromtimestamp(self.timestamp, UTC))


class _Event(Wire):
    begin_date_time: datetime
    event: str | None = None
    event_type: int | None = None

    @property
    def is_earnings(self) -> bool:
        return self.event_type in _QUARTERLY_RESULTS or "earnings" in (self.event or "").lower()


class _Dividend(Wire):
    ex_date: date
    cash_amount: MaybeNumber = None


class _Tables(Wire):
    corporate_calendars: Annotated[list[_Event], BeforeValidator(as_list)] = []
    cash_dividends: Annotated[list[_Dividend], BeforeValidator(as_list)] = []


class _Result(Wire):
    tables: _Tables | None = None


class Fundamentals(Wire):
    """A company comes as several results, of which most are empty."""

    request: str
    results: Annotated[list[_Result], BeforeValidator(as_list)] = []

    def earnings(self) -> list[date]:
        events = [event for table in self._tables() for event in table.corporate_calendars]
        return [event.begin_date_time.date() for event in events if event.is_earnings]

    def dividends(self) -> dict[date, Decimal | None]:
        paid = [dividend for table in self._tables() for dividend in table.cash_dividends]
        return {dividend.ex_date: dividend.cash_amount for dividend in paid}

    def _tables(self) -> list[_Tables]:
        return [result.tables for result in self.results if result.tables]
