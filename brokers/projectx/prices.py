"""Prices from bars. ProjectX gives a bid and an ask only over a socket."""

from collections.abc import Collection
from datetime import datetime, timedelta

from brokers.common.bars import start_of_day
from brokers.errors import Throttled
from brokers.market.history import Candle, Timeframe
from brokers.market.instruments import Instrument
from brokers.market.listings import usable_quote
from brokers.market.quotes import Quote
from brokers.projectx import shapes
from brokers.projectx.api import BARS, Api, NotFound
from guardrails_site import clock
from guardrails_site.formats.values import Value

_RECENT = timedelta(minutes=2)
_LONGEST_CLOSURE = timedelta(days=5)
# The venue's clock may be ahead of ours.
_AHEAD = timedelta(minutes=1)
_LEAST_REUSE = timedelta(seconds=2)
_KEPT_FOR = timedelta(minutes=1)


_SECOND, _MINUTE, _HOUR, _DAY = (timedelta(seconds=n) for n in (1, 60, 3600, 86_400))
_UNITS = {_DAY: 4, _HOUR: 3, _MINUTE: 2, _SECOND: 1}
_MOST_BARS = 20_000


class _Last(Value):
    asked_at: datetime
    quote: Quote | None


def last_trades(api: Api, contract_ids: Collection[str]) -> dict[str, Quote]:
    """By contract id. However often it is called, it asks for about one bar a second."""
    reused_for = max(_LEAST_REUSE, timedelta(seconds=len(contract_ids)))
    quotes: dict[str, Quote] = {}
    throttled: Throttled | None = None
    for contract_id in contract_ids:
        last = api.memory.recall(f"price:{contract_id}", _Last)
        if last is None or clock.now() - last.asked_at >= reused_for:
            try:
                last = _Last(asked_at=clock.now(), quote=_last_trade(api, contract_id))
                api.memory.keep(f"price:{contract_id}", last, _KEPT_FOR)
            except Throttled as error:
                # The earlier quote carries its own age, by which the gate judges it.
                throttled = error
            except NotFound:
                continue
        if last and last.quote:
            quotes[contract_id] = last.quote
    if throttled and not quotes:
        raise throttled
    return quotes


def candles(
    api: Api, contract_id: str, future: Instrument, timeframe: Timeframe, start: datetime
) -> list[Candle]:
    if timeframe is not Timeframe.DAY:
        return [bar.began(bar.t) for bar in _bars(api, contract_id, timeframe.length, start)]
    # A day is dated by its opening, on the evening before.
    days = _bars(api, contract_id, _DAY, start - _DAY)
    return [bar.began(start_of_day(future, bar.t)) for bar in days]


def _last_trade(api: Api, contract_id: str) -> Quote | None:
    def in_a_quiet_market() -> shapes.Bars:
        bars = _bars(api, contract_id, _HOUR, clock.now() - _LONGEST_CLOSURE)
        return shapes.Bars(bars=bars[-1:])

    bars = _bars(api, contract_id, _SECOND, clock.now() - _RECENT)
    if not bars:
        key = f"quiet:{contract_id}"
        bars = api.memory.recall_or(key, shapes.Bars, _KEPT_FOR, in_a_quiet_market).bars
    return usable_quote(bars[-1].close, bars[-1].close, bars[-1].t, future=True) if bars else None


def _bars(api: Api, contract_id: str, length: timedelta, start: datetime) -> list[shapes.PriceBar]:
    """Oldest first. It asks for all that fit, as the venue promises no order."""
    unit, end = next(unit for unit in _UNITS if not length % unit), clock.now() + _AHEAD
    reply = api.read(
        "/api/History/retrieveBars",
        BARS,
        contractId=contract_id,
        live=False,
        startTime=start.isoformat(),
        endTime=end.isoformat(),
        unit=_UNITS[unit],
        unitNumber=length // unit,
        limit=min((end - start) // length + 2, _MOST_BARS),
        includePartialBar=True,
    )
    return sorted(reply.parse(shapes.Bars).bars, key=lambda bar: bar.t)
