"""Times as venues write them."""

from datetime import UTC, datetime, timedelta

EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)


def milliseconds(at: datetime) -> int:
    return (at - EPOCH) // _MILLISECOND


def from_milliseconds(sent: int | str) -> datetime:
    return EPOCH + int(sent) * _MILLISECOND


def utc_stamp(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
