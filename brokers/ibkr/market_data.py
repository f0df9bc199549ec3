"""IBKR's quotes, last trades and bars."""

import re
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal

from brokers.common.bars import between, start_of_day
from brokers.common.times import from_milliseconds
from brokers.connection import budget
from brokers.connection.replies import batches, readable
from brokers.ibkr import shapes
from brokers.ibkr.contracts import Known
from brokers.ibkr.gateway import HISTORY, Gateway
from brokers.market.history import Candle, LastTrade, Timeframe
from brokers.market.instruments import AssetClass
from brokers.market.listings import usable_quote
from brokers.market.quotes import Quote
from guardrails_site import clock

_FIELDS = "31,84,85,86,88,6509,7308"
_MOST_CONIDS = 100
_ATTEMPTS = 4
_PAUSE_SECONDS = 0.3
_LONGEST_PERIOD_DAYS = 1000
_REAL_TIME = "R"
# Delayed, frozen, or both. Any other letter means that there is no subscription.
_OLD = ("D", "Z", "Y")


@readable()
def quotes(gateway: Gateway, contracts: Sequence[Known]) -> dict[str, Quote]:
    rows = _snapshots(gateway, contracts)
    return {k.instrument.symbol: quote for k, row in rows if (quote := _quote(k, row))}


@readable()
def last_trades(gateway: Gateway, contracts: Sequence[Known]) -> dict[str, LastTrade]:
    # A letter before it marks a halt, or the last close.
    prices = [(k, _figure(row.last.lstrip("CH"))) for k, row in _snapshots(gateway, contracts)]
    return {k.instrument.symbol: LastTrade(price=price) for k, price in prices if price}


def _snapshots(gateway: Gateway, contracts: Sequence[Known]) -> list[tuple[Known, shapes.Snapshot]]:
    rows: dict[int, shapes.Snapshot] = {}
    waiting = list(dict.fromkeys(known.conid for known in contracts))
    # The first request for a contract only subscribes to it.
    for attempt in range(_ATTEMPTS):
        if attempt and waiting:
            budget.sleep(_PAUSE_SECONDS)
        for batch in batches(waiting, _MOST_CONIDS):
            conids = ",".join(map(str, batch))
            reply = gateway.get("/iserver/marketdata/snapshot", conids=conids, fields=_FIELDS)
            rows |= {row.conid: row for row in reply.parse(list[shapes.Snapshot])}
        waiting = [conid for conid in waiting if conid not in rows or _warming(rows[conid])]
    return [(known, rows[known.conid]) for known in contracts if known.conid in rows]


@readable()
def candles(
    gateway: Gateway, known: Known, timeframe: Timeframe, start: datetime, end: datetime
) -> list[Candle]:
    instrument, days = known.instrument, (clock.now() - start).days + 2
    _, reply = gateway.get_in_turn(
        "/iserver/marketdata/history",
        HISTORY,
        conid=known.conid,
        period=f"{days}d" if days <= _LONGEST_PERIOD_DAYS else f"{days // 365 + 1}y",
        bar=timeframe.replace("m", "min"),
        outsideRth=instrument.asset_class is AssetClass.FUTURE,
    )
    history, found = reply.parse(shapes.History), []
    for row in history.data:
        at = from_milliseconds(row.t)
        bar = row.began(start_of_day(instrument, at) if timeframe is Timeframe.DAY else at)
        volume = bar.volume and bar.volume * (history.volume_factor or 1)
        found.append(bar.model_copy(update={"volume": volume}))
    return between(found, start, end)


def _warming(row: shapes.Snapshot) -> bool:
    return not row.availability or (row.availability[0] == _REAL_TIME and not (row.ask or row.last))


def _quote(known: Known, row: shapes.Snapshot) -> Quote | None:
    feed = row.availability[:1]
    halted = row.last.startswith("H")
    if halted or feed not in (_REAL_TIME, *_OLD):
        return None
    return usable_quote(
        _figure(row.bid),
        _figure(row.ask),
        from_milliseconds(row.updated) if row.updated else None,
        bid_size=_figure(row.bid_size),
        ask_size=_figure(row.ask_size),
        delayed=feed != _REAL_TIME,
        delta=_figure(row.delta),
        may_lack_bid=known.instrument.asset_class is AssetClass.OPTION,
        future=known.instrument.asset_class is AssetClass.FUTURE,
    )


def _figure(shown: str) -> Decimal | None:
    """These are display text, which may also be empty, N/A or 1.2K."""
    digits = shown.replace(",", "")
    return Decimal(digits) if re.fullmatch(r"-?[0-9]{0,15}\.?[0-9]{1,15}", digits) else None
