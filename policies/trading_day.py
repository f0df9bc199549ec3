"""One zone and one rollover time define the day for every counter."""

from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from policies.policy import Sessions


def trading_day(now: datetime, sessions: Sessions) -> date:
    """A day that starts in the afternoon, as futures' does, takes the date on which it ends."""
    day = now.astimezone(ZoneInfo(sessions.zone)).date() + timedelta(days=1)
    while day_start(day, sessions) > now:
        day -= timedelta(days=1)
    return day


def day_start(day: date, sessions: Sessions) -> datetime:
    if sessions.day_starts >= time(12):
        day -= timedelta(days=1)
    return datetime.combine(day, sessions.day_starts, ZoneInfo(sessions.zone)).astimezone(UTC)


def day_end(day: date, sessions: Sessions) -> datetime:
    return day_start(day + timedelta(days=1), sessions)
