"""When a future stops being only a price: its first notice day, or else its last trading day."""

from calendar import FRIDAY, MONDAY, THURSDAY, WEDNESDAY
from collections.abc import Callable
from datetime import date, datetime, timedelta
from functools import lru_cache

from brokers.market.calendars import is_trading_day, new_york_day, next_trading_day
from brokers.market.instruments import AssetClass, Instrument, month_of

_DAY, _WEEK = timedelta(days=1), timedelta(weeks=1)
# The session that opens at 18:00 in New York belongs to the next day.
_EVENING = timedelta(hours=6)


def delivery_day(instrument: Instrument) -> date | None:
    """None for anything but a future."""
    is_future = instrument.asset_class is AssetClass.FUTURE
    return _delivery_day(instrument.underlying, instrument.symbol) if is_future else None


def trade_date(now: datetime) -> date:
    return new_york_day(now + _EVENING)


@lru_cache(maxsize=1024)
def _delivery_day(root: str, symbol: str) -> date:
    return _RULE_OF.get(root, _first_notice)(month_of(symbol))


def _before(day: date, trading_days: int = 1) -> date:
    for _ in range(trading_days):
        day -= _DAY
        while not is_trading_day(day):
            day -= _DAY
    return day


def _by(day: date) -> date:
    """That day or, if it is a holiday, the trading day before."""
    return _before(day + _DAY)


def _nth(count: int, weekday: int, month: date) -> date:
    return month + timedelta(days=(weekday - month.weekday()) % 7) + (count - 1) * _WEEK


def _next_month(month: date) -> date:
    return (month + 31 * _DAY).replace(day=1)


def _last(weekday: int, month: date) -> date:
    return _nth(1, weekday, _next_month(month)) - _WEEK


def _first_notice(month: date) -> date:
    """That of metals, Treasuries and grains. A root that we do not know is taken to deliver too."""
    return _before(month)


def _crude(month: date) -> date:
    return _before(_by((month - _DAY).replace(day=25)), 3)


# Each is given the first day of the contract's month.
_RULES: dict[str, Callable[[date], date]] = {
    "ES MES NQ MNQ YM MYM RTY M2K EMD": lambda month: _by(_nth(3, FRIDAY, month)),
    "NKD NIY": lambda month: _before(_nth(2, FRIDAY, month)),
    "VX VXM": lambda month: _by(_by(_nth(3, FRIDAY, _next_month(month))) - 30 * _DAY),
    "CL": _crude,
    "MCL QM": lambda month: _before(_crude(month)),
    "NG MHG QO QI QC": lambda month: _before(month, 3),
    "MNG QG": lambda month: _before(month, 4),
    "6A 6B 6C 6E 6J 6M 6N 6S E7 M6A M6B M6E": lambda month: _before(_nth(3, WEDNESDAY, month), 2),
    "BTC MBT ETH MET": lambda month: _by(_last(FRIDAY, month)),
    "ZQ": lambda month: _before(_next_month(month)),
    "LE": lambda month: _nth(1, MONDAY, _nth(1, FRIDAY, month)),
    "HE": lambda month: next_trading_day(month - _DAY, 10),
    # A holiday in its last week brings it forward by one.
    "GF": lambda month: _last(THURSDAY, month) - _WEEK,
}
_RULE_OF = {root: rule for roots, rule in _RULES.items() for root in roots.split()}
