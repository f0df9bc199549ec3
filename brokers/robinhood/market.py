"""Robinhood's stocks, options and quotes. It names an option by a UUID, never by its symbol."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING

from brokers.common.bars import between, merged, midnight
from brokers.common.times import next_of, utc_stamp
from brokers.connection.replies import batches
from brokers.errors import BadRequest
from brokers.market import listings
from brokers.market.history import Candle, LastTrade, Timeframe
from brokers.market.instruments import (
    AssetClass,
    Contract,
    Instrument,
    Right,
    asset_class_of,
    contract_of,
)
from brokers.market.quotes import Quote
from brokers.protocol import CompanyDates
from brokers.robinhood import shapes
from brokers.robinhood.failures import NotListed
from guardrails_site import clock

if TYPE_CHECKING:
    from brokers.robinhood.tools import Tools

_MOST_IN_A_CALL = 20
# A corporate action can change a contract's terms.
_KEPT_FOR = timedelta(hours=1)
_MOST_KEPT = 20_000
_INTERVALS = {
    Timeframe.MINUTE: "minute",
    Timeframe.FIVE_MINUTES: "5minute",
    Timeframe.QUARTER_HOUR: "5minute",
    Timeframe.HALF_HOUR: "30minute",
    Timeframe.HOUR: "30minute",
    Timeframe.DAY: "day",
}

# By UUID and by symbol: when the option was read, its UUID, and the option.
known_options: dict[str, tuple[datetime, str, Instrument]] = {}


class Market:
    def __init__(self, tools: "Tools") -> None:
        self.tools = tools

    def instrument(self, symbol: str) -> Instrument | None:
        if contract_of(symbol):
            found = self.option_named(symbol)
            return found[1] if found else None
        if asset_class_of(symbol) is not AssetClass.STOCK:
            return None
        listed = any(quote.symbol == symbol for quote in self._stock_quotes([symbol]))
        return listings.stock(symbol) if listed else None

    def option_named(self, symbol: str) -> tuple[str, Instrument] | None:
        """Its UUID, and the option."""
        if found := _known(symbol):
            return found
        if (contract := contract_of(symbol)) is None:
            return None
        options = self._options(
            chain_symbol=contract.root,
            expiration_dates=contract.expiry.isoformat(),
            type=contract.right.name.lower(),
            strike_price=f"{contract.strike:.4f}",
        )
        return next((pair for pair in options.items() if pair[1].symbol == symbol), None)

    def options_with(self, ids: Iterable[str]) -> dict[str, Instrument]:
        wanted = set(ids)
        options = dict(found for each in wanted if (found := _known(each)))
        # Only active ones are found unless a state is named, and a position outlasts its expiry.
        for state in ({}, {"state": "expired"}, {"state": "inactive"}):
            for batch in batches(sorted(wanted - options.keys()), _MOST_IN_A_CALL):
                options |= self._options(ids=",".join(batch), **state)
        return options

    def chain(self, underlying: str, first: date, last: date) -> list[Instrument]:
        chains = self.tools.read_all(
            "get_option_chains", "chains", shapes.Chain, underlying_symbol=underlying
        )
        return [
            option
            for chain in chains
            for day in chain.expiration_dates or []
            if first <= day <= last
            for option in self._options(chain_id=chain.id, expiration_dates=f"{day}").values()
        ]

    def quotes(self, instruments: Sequence[Instrument]) -> dict[str, Quote]:
        found: dict[str, Quote | None] = {}
        stocks = [one.symbol for one in instruments if one.asset_class is AssetClass.STOCK]
        for row in self._stock_quotes(stocks):
            if row.state == "active" and row.venue_bid_time and row.venue_ask_time:
                quoted_at = min(row.venue_bid_time, row.venue_ask_time)
                found[row.symbol] = listings.usable_quote(row.bid_price, row.ask_price, quoted_at)

        options = dict(pair for one in instruments if (pair := self.option_named(one.symbol)))
        for batch in batches(list(options), _MOST_IN_A_CALL):
            rows = self.tools.read_all(
                "get_option_quotes", "results", shapes.OptionQuoted, instrument_ids=batch
            )
            for quote in (row.quote for row in rows if row.quote):
                found[options[quote.instrument_id].symbol] = listings.usable_quote(
                    quote.bid_price,
                    quote.ask_price,
                    quote.updated_at,
                    bid_size=quote.bid_size,
                    ask_size=quote.ask_size,
                    delta=quote.delta,
                    may_lack_bid=True,
                )
        return {symbol: quote for symbol, quote in found.items() if quote}

    def last_trades(self, instruments: Sequence[Instrument]) -> dict[str, LastTrade]:
        """Robinhood gives none for an option."""
        stocks = [one.symbol for one in instruments if one.asset_class is AssetClass.STOCK]
        return {
            row.symbol: LastTrade(price=row.last_trade_price, at=row.venue_last_trade_time or None)
            for row in self._stock_quotes(stocks)
            if row.last_trade_price
        }

    def candles(
        self, instrument: Instrument, timeframe: Timeframe, start: datetime, end: datetime
    ) -> list[Candle]:
        if instrument.contract:
            raise BadRequest("Robinhood's bars are read only for stocks.")
        daily = timeframe is Timeframe.DAY
        # It dates a day by midnight in UTC, which is before New York's.
        span = (start - timedelta(days=daily), min(end + timeframe.length, clock.now()))
        first, last = map(utc_stamp, span)
        found = self.tools.read_all(
            "get_equity_historicals",
            "results",
            shapes.History,
            symbols=[instrument.symbol],
            start_time=first,
            end_time=last,
            interval=_INTERVALS[timeframe],
            bounds="regular",
        )
        bars = [bar for each in found for bar in each.bars or [] if bar and not bar.interpolated]
        bars.sort(key=lambda bar: bar.begins_at)
        if daily:
            candles = [bar.began(midnight(instrument, bar.begins_at.date())) for bar in bars]
        else:
            candles = merged((bar.began(bar.begins_at) for bar in bars), timeframe.length)
        return between(candles, start, end)

    def company_dates(self, symbol: str) -> CompanyDates:
        results = self.tools.read_all(
            "get_earnings_results", "results", shapes.Earnings, symbol=symbol
        )
        earnings = next_of(row.report.date for row in results if row.report)
        for row in self.tools.read_all(
            "get_equity_fundamentals", "results", shapes.Fundamentals, symbols=[symbol]
        ):
            if ex_date := next_of([row.ex_dividend_date]):
                dividend = row.dividend_per_share
                return CompanyDates(earnings=earnings, ex_dividend=ex_date, dividend=dividend)
        return CompanyDates(earnings=earnings)

    def _stock_quotes(self, symbols: Sequence[str]) -> list[shapes.StockQuote]:
        def read(batch: Sequence[str]) -> list[shapes.StockQuoted]:
            try:
                return self.tools.read_all(
                    "get_equity_quotes", "results", shapes.StockQuoted, symbols=batch
                )
            except NotListed as refusal:
                if not refusal.symbols.intersection(batch):
                    raise
                rest = [symbol for symbol in batch if symbol not in refusal.symbols]
                return read(rest) if rest else []

        rows = [row for batch in batches(symbols, _MOST_IN_A_CALL) for row in read(batch)]
        return [row.quote for row in rows if row.quote]

    def _options(self, **filters: str) -> dict[str, Instrument]:
        rows = self.tools.read_all(
            "get_option_instruments", "instruments", shapes.Option, **filters
        )
        options = {row.id: _option(row) for row in rows}
        if len(known_options) > _MOST_KEPT:
            known_options.clear()
        for uuid, option in options.items():
            known_options[uuid] = known_options[option.symbol] = (clock.now(), uuid, option)
        return options


def _known(name: str) -> tuple[str, Instrument] | None:
    found = known_options.get(name)
    return found[1:] if found and clock.now() - found[0] < _KEPT_FOR else None


def _option(row: shapes.Option) -> Instrument:
    right = Right.CALL if row.type == "call" else Right.PUT
    contract = Contract(row.chain_symbol, row.expiration_date, right, row.strike_price)
    option = listings.option(contract.symbol, multiplier=row.trade_value_multiplier)
    if (ticks := row.min_ticks) is None:
        return option
    return option.with_ticks(ticks.below_tick, ticks.above_tick, ticks.cutoff_price)
