"""Puts a venue's bars in the order and on the days that the protocol asks for."""

from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta

from pydantic import AliasChoices, Field

from brokers.common.times import EPOCH
from brokers.connection.replies import MaybeNumber, Number, Wire
from brokers.market.calendars import NEW_YORK, new_york_day
from brokers.market.delivery import trade_date
from brokers.market.history import Candle
from brokers.market.instruments import AssetClass, Instrument
from guardrails_site.formats.amounts import ZERO


class WireBar(Wire):
    """A bar's figures, by any venue's names for them. A venue adds its own kind of time."""

    open: Number = Field(validation_alias=AliasChoices("open", "o", "open_price"))
    high: Number = Field(validation_alias=AliasChoices("high", "h", "high_price"))
    low: Number = Field(validation_alias=AliasChoices("low", "l", "low_price"))
    close: Number = Field(validation_alias=AliasChoices("close", "c", "close_price"))
    volume: MaybeNumber = Field(default=None, validation_alias=AliasChoices("volume", "v"))

    def began(self, at: datetime) -> Candle:
        prices = {"open": self.open, "high": self.high, "low": self.low, "close": self.close}
        return Candle(at=at, volume=self.volume, **prices)


def day_of(instrument: Instrument, at: datetime) -> date:
    """A coin's day is UTC's, and a future's starts at 18:00 in New York on the day before."""
    if instrument.is_crypto:
        return at.astimezone(UTC).date()
    return trade_date(at) if instrument.asset_class is AssetClass.FUTURE else new_york_day(at)


def midnight(instrument: Instrument, day: date) -> datetime:
    return datetime.combine(day, time(), UTC if instrument.is_crypto else NEW_YORK)


def start_of_day(instrument: Instrument, at: datetime) -> datetime:
    """Where a daily bar begins, whichever moment of its session the venue dates it by."""
    return midnight(instrument, day_of(instrument, at))


def between(candles: Iterable[Candle], start: datetime, end: datetime) -> list[Candle]:
    """Oldest first, and once each, since pages can overlap."""
    by_time = {candle.at: candle for candle in candles if start <= candle.at < end}
    return [by_time[at] for at in sorted(by_time)]


def merged(candles: Iterable[Candle], length: timedelta) -> list[Candle]:
    """Longer bars from shorter ones, oldest first, for a length that the venue lacks."""
    longer: dict[datetime, Candle] = {}
    for each in candles:
        at = each.at - (each.at - EPOCH) % length
        first = longer.get(at)
        volumes = [part.volume for part in (first, each) if part and part.volume is not None]
        longer[at] = Candle(
            at=at,
            open=(first or each).open,
            high=max((first or each).high, each.high),
            low=min((first or each).low, each.low),
            close=each.close,
            volume=sum(volumes, ZERO) if volumes else None,
        )
    return list(longer.values())
