"""Latest quotes, trades and bars, and snapshots. They come from the account's own broker."""

from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Literal

from rest_framework.request import Request
from rest_framework.response import Response

from brokers.errors import BadRequest
from brokers.market.history import Candle, Timeframe
from brokers.market.instruments import AssetClass, asset_class_of
from brokers.models import Account
from brokers.venues import connect
from guardrails_site import clock
from guardrails_site.formats.amounts import ZERO
from guardrails_site.formats.values import Value
from orders.api.alpaca.base import AlpacaView, Symbols
from orders.api.alpaca.names import timestamp
from orders.api.market_data import MarketDataView
from orders.api.shapes import Json
from orders.market import browse

_COINS = (AssetClass.CRYPTO, AssetClass.PERPETUAL)


class DataQuery(Value):
    # Nearly every bot names one of these. The broker's own feed answers for each.
    feed: Literal["iex", "sip", "delayed_sip", "opra", "indicative"] | None = None
    currency: Literal["USD"] | None = None


class SymbolsQuery(DataQuery):
    symbols: Symbols


class SnapshotsQuery(SymbolsQuery):
    limit: int | None = None


class DataView(AlpacaView, MarketDataView):
    pass


class Latest(DataView):
    """The path gives `kind`, and for the calls about one symbol, `symbols`."""

    def get(self, request: Request, kind: str, **one: str) -> Response:
        account, symbols = self.named_account(), self.parse_query(SymbolsQuery, **one).symbols
        if kind == "bar":
            listed = (symbol for symbol in symbols if is_listed(account, symbol))
            rows = {s: _last_bars(account, s, Timeframe.MINUTE, 1)[0] for s in listed}
        elif kind == "trade" and not connect(account).capabilities.last_trades:
            raise browse.lacks(account, "last trades")
        else:
            show = quote_json if kind == "quote" else trade_json
            rows = {price.symbol: show(price) for price in browse.read_prices(account, symbols)}
        if one:
            return Response({"symbol": symbols[0], kind: _only(rows, symbols[0])})
        return Response({f"{kind}s": _found(rows)})


class Snapshots(DataView):
    # For stocks the reply is the table itself, and for the others it is inside one.
    nested = True

    def get(self, request: Request, **one: str) -> Response:
        account, query = self.named_account(), self.parse_query(SnapshotsQuery, **one)
        prices = browse.read_prices(account, query.symbols[: query.limit])
        rows = {price.symbol: _snapshot(account, price) for price in prices}
        if one:
            return Response({"symbol": query.symbols[0], **_only(rows, query.symbols[0])})
        found = _found(rows)
        return Response({"snapshots": found, "next_page_token": None} if self.nested else found)


def is_listed(account: Account, symbol: str) -> bool:
    """Alpaca leaves an unknown symbol out of its reply, and answers for the rest."""
    try:
        return bool(browse.read_instrument(account, symbol))
    except browse.NotOffered:
        return False


def quote_json(price: browse.Price) -> Json | None:
    if (quote := price.quote) is None:
        return None
    count = _counter(price.symbol)
    return {
        "t": timestamp(quote.quoted_at or quote.fetched_at),
        **{"bp": quote.bid, "bs": count(quote.bid_size)},
        **{"ap": quote.ask, "as": count(quote.ask_size)},
        **_unknown(price.symbol, "bx", "ax"),
    }


def trade_json(price: browse.Price) -> Json | None:
    if (trade := price.trade) is None:
        return None
    taker = {"tks": "-"} if asset_class_of(price.symbol) in _COINS else {}
    return {
        "t": timestamp(trade.at or clock.now()),
        **{"p": trade.price, "s": _counter(price.symbol)(trade.size), "i": 0},
        **taker,
        **_unknown(price.symbol, "x"),
    }


def bar_json(symbol: str, candle: Candle) -> Json:
    """Brokers give no count of trades and no VWAP, so the typical price stands in for it."""
    return {
        "t": timestamp(candle.at),
        **{"o": candle.open, "h": candle.high, "l": candle.low, "c": candle.close},
        "v": _counter(symbol)(candle.volume),
        "n": 0,
        "vw": round((candle.high + candle.low + candle.close) / 3, 10),
    }


def _snapshot(account: Account, price: browse.Price) -> Json | None:
    parts = {"latestQuote": quote_json(price), "latestTrade": trade_json(price)}
    # An option's bars would cost two more calls to the broker for each contract of a chain.
    if any(parts.values()) and asset_class_of(price.symbol) is not AssetClass.OPTION:
        with suppress(browse.NotOffered, BadRequest):
            days = _last_bars(account, price.symbol, Timeframe.DAY, 2)
            parts["dailyBar"], parts["prevDailyBar"] = days
            [parts["minuteBar"]] = _last_bars(account, price.symbol, Timeframe.MINUTE, 1)
    return _found(parts) or None


def _last_bars(account: Account, symbol: str, length: Timeframe, count: int) -> list[Json | None]:
    """Newest first, with None for each that is missing."""
    candles = browse.read_bars(account, symbol, length, limit=count).candles
    return [*(bar_json(symbol, c) for c in reversed(candles)), *[None] * (count - len(candles))]


def _counter(symbol: str) -> Callable[[Decimal | None], Decimal | int]:
    """Only coins come in fractions here. A size that the broker does not give is 0."""
    is_coin = asset_class_of(symbol) in _COINS
    return lambda size: (size or ZERO) if is_coin else int(size or 0)


def _unknown(symbol: str, *exchanges: str) -> Json:
    """Alpaca's schema requires exchanges, conditions and a tape, which brokers do not give."""
    asset_class, blank = asset_class_of(symbol), dict.fromkeys(exchanges, " ")
    if asset_class in _COINS:
        return {}
    return blank | ({"c": " "} if asset_class is AssetClass.OPTION else {"c": [], "z": "N"})


def _found(rows: dict[str, Json | None]) -> dict[str, Json]:
    return {name: row for name, row in rows.items() if row}


def _only(rows: dict[str, Json | None], symbol: str) -> Json:
    if row := rows.get(symbol):
        return row
    raise browse.NotOffered(f"The broker has no such data for {symbol}.")
