"""Bars, from Alpaca's data host."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from brokers.alpaca import shapes
from brokers.alpaca.market_data import pages
from brokers.alpaca.venue import AlpacaSettings
from brokers.common.bars import between
from brokers.common.times import utc_stamp
from brokers.connection.transport import Transport
from brokers.market.history import Candle, Timeframe
from brokers.market.instruments import AssetClass, Instrument
from guardrails_site import clock

# Bars from every exchange are free once they are 15 minutes old.
_FREE_AFTER = timedelta(minutes=16)
_UNITS = {"m": "Min", "h": "Hour", "d": "Day"}
_PATHS = {
    AssetClass.STOCK: "/v2/stocks/bars",
    AssetClass.OPTION: "/v1beta1/options/bars",
    AssetClass.CRYPTO: "/v1beta3/crypto/us/bars",
}


@dataclass(frozen=True)
class History:
    host: Transport
    settings: AlpacaSettings

    def candles(
        self, instrument: Instrument, timeframe: Timeframe, start: datetime, end: datetime
    ) -> list[Candle]:
        is_stock = instrument.asset_class is AssetClass.STOCK
        until = min(end, clock.now() - _FREE_AFTER) if self._is_delayed(instrument) else end
        found = self._read(instrument, timeframe, start, until, "sip") if start < until else []
        if is_stock and until < end and timeframe is not Timeframe.DAY:
            # The last minutes are free from one exchange, whose volume is not the market's.
            found = [bar for bar in found if bar.at + timeframe.length <= until]
            rest = found[-1].at + timeframe.length if found else start
            latest = self._read(instrument, timeframe, rest, end, "iex")
            found += [bar.model_copy(update={"volume": None}) for bar in latest]
        return found

    def _is_delayed(self, instrument: Instrument) -> bool:
        if instrument.asset_class is AssetClass.OPTION:
            return self.settings.option_feed != "opra"
        return instrument.asset_class is AssetClass.STOCK and self.settings.stock_feed != "sip"

    def _read(
        self,
        instrument: Instrument,
        timeframe: Timeframe,
        start: datetime,
        end: datetime,
        stock_feed: str,
    ) -> list[Candle]:
        symbol, path = instrument.symbol, _PATHS[instrument.asset_class]
        query = {"symbols": symbol, "timeframe": timeframe[:-1] + _UNITS[timeframe[-1]]}
        query |= {"start": utc_stamp(start), "end": utc_stamp(end), "limit": "10000"}
        if instrument.asset_class is AssetClass.STOCK:
            query |= {"feed": stock_feed, "adjustment": "split"}
        read = pages(self.host, path, query, shapes.Bars)
        bars = [bar for page in read for bar in (page.bars or {}).get(symbol, [])]
        return between((bar.began(bar.at) for bar in bars), start, end)
