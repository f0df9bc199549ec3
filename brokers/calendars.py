"""When markets trade."""

from datetime import date, datetime, time, timedelta
from enum import StrEnum
from functools import cache
from zoneinfo import ZoneInfo

import holidays
from pydantic import AwareDatetime

from brokers.instruments import AssetClass
from guardrails_site.values import Value

NEW_YORK = ZoneInfo("America/New_York")
_PRE_MARKET, _OPEN = time(4), time(9, 30)


class Phase(StrEnum):
    REGULAR = "regular"
    EXTENDED = "extended"
    CLOSED = "closed"


class Session(Value):
    phase: Phase
    # The next regular open. None for a market that never closes.
    next_open: AwareDatetime | None = None


ALWAYS_OPEN = Session(phase=Phase.REGULAR)


def session_at(asset_class: AssetClass, now: datetime) -> Session:
    if asset_class in (AssetClass.CRYPTO, AssetClass.PERPETUAL):
        return ALWAYS_OPEN
    local = now.astimezone(NEW_YORK)
    today, clock_time = local.date(), local.time()

    phase = Phase.CLOSED
    if is_trading_day(today):
        half_day = today in _nyse(today.year, "half_day")
        close, late_close = (time(13), time(17)) if half_day else (time(16), time(20))
        if _OPEN <= clock_time < close:
            phase = Phase.REGULAR
        elif asset_class is AssetClass.STOCK and _PRE_MARKET <= clock_time < late_close:
            phase = Phase.EXTENDED

    day = today if clock_time < _OPEN else today + timedelta(days=1)
    while not is_trading_day(day):
        day += timedelta(days=1)
    return Session(phase=phase, next_open=datetime.combine(day, _OPEN, NEW_YORK))


def is_trading_day(day: date) -> bool:
    return day.weekday() < 5 and day not in _nyse(day.year, "public")


@cache
def _nyse(year: int, category: str) -> frozenset[date]:
    return frozenset(holidays.financial_holidays("NYSE", years=year, categories=(category,)))
