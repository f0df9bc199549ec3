"""Quotes and last trades, from Alpaca's data host."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

from brokers.alpaca import shapes
from brokers.alpaca.venue import AlpacaSettings
from brokers.connection.replies import batches, every_page
from brokers.connection.transport import Transport
from brokers.errors import BadRequest
from brokers.market.history import LastTrade
from brokers.market.instruments import AssetClass, Instrument
from brokers.market.listings import usable_quote
from brokers.market.prices import STALE_AFTER
from brokers.market.quotes import Quote
from guardrails_site import clock

Found = TypeVar("Found")
Page = TypeVar("Page", bound=shapes.Page)
Read = Callable[[AssetClass, Sequence[str]], dict[str, Found]]

_MOST_SYMBOLS = 100
# One odd symbol, such as a delisted stock's CUSIP, would fail the whole request.
_TICKER = re.compile(r"[A-Z]+(\.[A-Z]+)?")
_INVALID = re.compile(r"""invalid symbol\W+([A-Z0-9./]*[A-Z0-9])""")
_LATEST = {
    AssetClass.STOCK: "/v2/stocks/{}/latest",
    AssetClass.OPTION: "/v1beta1/options/{}/latest",
    AssetClass.CRYPTO: "/v1beta3/crypto/us/latest/{}",
}
# One exchange's quote is dated by its last change, and stands until the next. After this long
# with none, it is the feed that has stopped.
_STANDS_FOR = STALE_AFTER
_FEED_LAG = timedelta(seconds=2)


@dataclass(frozen=True)
class MarketData:
    host: Transport
    settings: AlpacaSettings
    paper: bool

    def quotes(self, instruments: Sequence[Instrument]) -> dict[str, Quote]:
        found = _in_batches(instruments, self._quotes)
        return {symbol: quote for symbol, quote in found.items() if quote}

    def last_trades(self, instruments: Sequence[Instrument]) -> dict[str, LastTrade]:
        return _in_batches(instruments, self._trades)

    def prove_subscriptions(self) -> None:
        """The canary is not always a stock, and never an option."""
        if self.settings.stock_feed == "sip":
            self._quotes(AssetClass.STOCK, ["SPY"])
        if self.settings.option_feed == "opra":
            self.host.read("/v1beta1/options/snapshots/SPY", params={"feed": "opra", "limit": "1"})

    def _query(self, asset_class: AssetClass, symbols: Sequence[str]) -> dict[str, str]:
        query = {"symbols": ",".join(symbols)}
        if asset_class is AssetClass.CRYPTO:
            return query
        is_stock = asset_class is AssetClass.STOCK
        return query | {"feed": self.settings.stock_feed if is_stock else self.settings.option_feed}

    def _trades(self, asset_class: AssetClass, symbols: Sequence[str]) -> dict[str, LastTrade]:
        path = _LATEST[asset_class].format("trades")
        reply = self.host.read(path, params=self._query(asset_class, symbols))
        trades = reply.parse(shapes.Trades).trades.items()
        return {symbol: LastTrade(**trade.model_dump()) for symbol, trade in trades if trade}

    def _quotes(self, asset_class: AssetClass, symbols: Sequence[str]) -> dict[str, Quote | None]:
        query = self._query(asset_class, symbols)
        if asset_class is AssetClass.OPTION:
            return self._option_quotes(query | {"limit": str(_MOST_SYMBOLS)})
        reply = self.host.read(_LATEST[asset_class].format("quotes"), params=query)
        return {
            symbol: usable_quote(**dict(quote if query.get("feed") == "sip" else _standing(quote)))
            for symbol, quote in reply.parse(shapes.Quotes).quotes.items()
            if quote
        }

    def _option_quotes(self, query: dict[str, str]) -> dict[str, Quote | None]:
        read = pages(self.host, "/v1beta1/options/snapshots", query, shapes.Snapshots)
        # Altered quotes will do for play money only.
        altered = query["feed"] == "indicative" and not self.paper
        return {
            symbol: usable_quote(
                **dict(shot.quote),
                delta=shot.greeks.delta if shot.greeks else None,
                delayed=altered,
                may_lack_bid=True,
            )
            for page in read
            for symbol, shot in page.snapshots.items()
            if shot and shot.quote
        }


def from_token(token: str | None) -> dict[str, str]:
    return {"page_token": token} if token else {}


def pages(host: Transport, path: str, query: dict[str, str], shape: type[Page]) -> list[Page]:
    def read(token: str | None) -> tuple[list[Page], str | None]:
        page = host.read(path, params=query | from_token(token)).parse(shape)
        return [page], page.next_page_token

    return every_page(read)


def _in_batches(instruments: Sequence[Instrument], read: Read[Found]) -> dict[str, Found]:
    """A feed that is refused costs only its own asset class, unless nothing else was asked."""
    found: dict[str, Found] = {}
    refusal = None
    for asset_class in _LATEST:
        symbols = sorted({i.symbol for i in instruments if i.asset_class is asset_class})
        if asset_class is AssetClass.STOCK:
            symbols = list(filter(_TICKER.fullmatch, symbols))
        try:
            for batch in batches(symbols, _MOST_SYMBOLS):
                found |= _without_invalid(read, asset_class, list(batch))
        except BadRequest as error:
            refusal = error
    if refusal and not found:
        raise refusal
    return found


def _without_invalid(
    read: Read[Found], asset_class: AssetClass, symbols: list[str]
) -> dict[str, Found]:
    """Alpaca refuses the whole request for one symbol, and names it."""
    while symbols:
        try:
            return read(asset_class, symbols)
        except BadRequest as error:
            named = _INVALID.search(str(error))
            if not named or named[1] not in symbols:
                raise
            symbols.remove(named[1])
    return {}


def _standing(quote: shapes.Quote) -> shapes.Quote:
    now = clock.now()
    if now - quote.quoted_at > _STANDS_FOR:
        return quote
    return quote.model_copy(update={"quoted_at": max(quote.quoted_at, now - _FEED_LAG)})
