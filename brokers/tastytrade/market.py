"""tastytrade's instruments, quotes and company dates."""

from datetime import date

from pydantic import AwareDatetime

from brokers.connection.replies import MaybeNumber, Number
from brokers.market import listings
from brokers.market.history import LastTrade
from brokers.market.instruments import Instrument
from brokers.market.quotes import Quote
from brokers.retail import symbols
from brokers.tastytrade.replies import OPTION, Dashed


class Tick(Dashed):
    value: Number
    # The price below which it applies. The last has none.
    threshold: MaybeNumber = None


def with_ticks(instrument: Instrument, ticks: list[Tick]) -> Instrument:
    if not ticks:
        return instrument
    thresholds = [tick.threshold for tick in ticks if tick.threshold]
    steps = [tick.value for tick in ticks]
    if thresholds:
        return instrument.with_ticks(min(steps), max(steps), min(thresholds))
    return instrument.with_ticks(min(steps))


class Equity(Dashed):
    symbol: str
    tick_sizes: list[Tick] = []
    option_tick_sizes: list[Tick] = []


class _Class(Dashed):
    underlying_symbol: str
    shares_per_contract: Number
    option_chain_type: str

    def contract(self, symbol: str, ticks: list[Tick]) -> Instrument:
        option = symbols.option(
            symbol,
            underlying=self.underlying_symbol,
            multiplier=self.shares_per_contract,
            adjusted=self.option_chain_type != "Standard",
        )
        return with_ticks(option, ticks)


class Option(_Class):
    symbol: str


class _Strike(Dashed):
    call: str | None = None
    put: str | None = None


class _Expiration(Dashed):
    expiration_date: date
    strikes: list[_Strike]


class Root(_Class):
    tick_sizes: list[Tick] = []
    expirations: list[_Expiration]

    def contracts(self, first: date, last: date) -> list[Instrument]:
        return [
            self.contract(symbol, self.tick_sizes)
            for expiration in self.expirations
            if first <= expiration.expiration_date <= last
            for strike in expiration.strikes
            for symbol in (strike.call, strike.put)
            if symbol
        ]


class MarketData(Dashed):
    symbol: str
    instrument_type: str
    updated_at: AwareDatetime | None = None
    bid: MaybeNumber = None
    ask: MaybeNumber = None
    last: MaybeNumber = None
    bid_size: MaybeNumber = None
    ask_size: MaybeNumber = None
    delta: MaybeNumber = None
    is_trading_halted: bool = False

    def quote(self) -> Quote | None:
        if self.is_trading_halted or self.updated_at is None:
            return None
        is_index = self.instrument_type == "Index"
        return listings.usable_quote(
            self.last if is_index else self.bid,
            self.last if is_index else self.ask,
            self.updated_at,
            bid_size=self.bid_size,
            ask_size=self.ask_size,
            delta=self.delta,
            may_lack_bid=self.instrument_type == OPTION,
        )

    def last_trade(self) -> LastTrade | None:
        return LastTrade(price=self.last) if self.last else None


class _Earnings(Dashed):
    expected_report_date: date | None = None


class Metrics(Dashed):
    earnings: _Earnings | None = None
    dividend_ex_date: date | None = None
    dividend_next_date: date | None = None


class Dividend(Dashed):
    occurred_date: date
    amount: Number
