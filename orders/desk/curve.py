"""An equity curve, laid out for an SVG."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal

WIDTH, HEIGHT = 600, 100
_MARGIN = 6


@dataclass(frozen=True)
class Curve:
    points: str
    # The height at which it began.
    start_line: str
    since: datetime
    low: Decimal
    high: Decimal
    change: Decimal

    @property
    def ends(self) -> tuple[Decimal, Decimal]:
        return round(self.high, 2), round(self.low, 2)

    @property
    def is_narrow(self) -> bool:
        """Whether rounding would hide much of the difference between its ends."""
        return self.high - self.low < 10


def draw_curve(values: Sequence[tuple[datetime, Decimal]]) -> Curve:
    """Oldest first."""
    (since, first), (until, last) = values[0], values[-1]
    amounts = [amount for _, amount in values]
    low, high, span = min(amounts), max(amounts), max(until - since, timedelta(seconds=1))

    columns = {round((at - since) / span * WIDTH): amount for at, amount in values}
    columns |= {0: first, WIDTH: last}
    points = " ".join(
        f"{left},{height_of(amount, low, high)}" for left, amount in sorted(columns.items())
    )
    return Curve(points, height_of(first, low, high), since, low, high, last - first)


def height_of(amount: Decimal, low: Decimal, high: Decimal) -> str:
    share = float((high - amount) / (high - low)) if high > low else 0.5
    return f"{_MARGIN + share * (HEIGHT - 2 * _MARGIN):.1f}"
