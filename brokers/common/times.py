"""Times and dates as venues write them."""

from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta

from brokers.market.calendars import new_york_day
from guardrails_site import clock

EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)


def milliseconds(at: datetime) -> int:
    return (at - EPOCH) // _MILLISECOND


def from_milliseconds(sent: int | str) -> datetime:
    return EPOCH + int(sent) * _MILLISECOND


def utc_stamp(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def new_york_today() -> date:
    return new_york_day(clock.now())


def next_of(days: Iterable[date | None]) -> date | None:
    """Brokers keep showing a date after it has passed."""
    today = new_york_today()
    return min((day for day in days if day and day >= today), default=None)
