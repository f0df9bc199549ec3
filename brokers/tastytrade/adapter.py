"""tastytrade's Open API."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import Any, Literal, TypeVar
from urllib.parse import quote

from brokers.common.times import next_of, utc_stamp
from brokers.connection import oauth
from brokers.connection.budget import Limit
from brokers.connection.replies import MaybeNumber, Number, every_page, readable
from brokers.connection.transport import Transport
from brokers.errors import BrokerRefused, BrokerUnavailable
from brokers.market import listings
from brokers.market.instruments import Instrument, contract_of
from brokers.models import Account
from brokers.protocol import (
    Activity,
    Balances,
    BrokerOrder,
    BrokerPosition,
    Capabilities,
    CompanyDates,
    OrderRequest,
    OrderType,
    Terms,
    TimeInForce,
)
from brokers.retail import symbols
from brokers.retail.adapter import STOCKS_AND_OPTIONS, RetailAdapter
from brokers.retail.refusals import NotFound, cause_of
from brokers.tastytrade import market
from brokers.tastytrade.orders import WORKING, Order, Receipt, order_body
from brokers.tastytrade.replies import Dashed, Many, One, instrument_of, judge
from brokers.tastytrade.transactions import Transaction, activity_in
from brokers.tastytrade.venue import FLOW, LIVE, SANDBOX, TastytradeSettings

Row = TypeVar("Row")

API_VERSION = "20251101"
PAGE_SIZE = 200
# tastytrade allows 50 a second in all, but suspends a client that polls hard.
_REQUESTS = Limit("all", 180, 60, reserved=30)
# These endpoints have limits of their own, in requests a second.
_BALANCES, _POSITIONS, _QUOTES, _CHAINS, _STOCKS, _OPTIONS = (
    [_REQUESTS, Limit(name, a_second, 1.1, wait_seconds=4)]
    for name, a_second in (
        ("balance", 1),
        ("position", 1),
        ("quote", 2),
        ("option chain", 2),
        ("stock", 3),
        ("option", 3),
    )
)
# A search needs a start, and no order is older than the broker.
_EVER = "2017-01-01"
# Live orders older than this get a search of their own, by status.
_ONE_SEARCH_COVERS = timedelta(hours=8)


class _Balances(Dashed):
    cash_balance: Number
    net_liquidating_value: Number


class _Position(Dashed):
    symbol: str
    instrument_type: str
    underlying_symbol: str | None = None
    quantity: Number
    quantity_direction: Literal["Long", "Short", "Zero"]
    multiplier: Number
    mark_price: MaybeNumber = None

    def read(self) -> BrokerPosition:
        return BrokerPosition(
            instrument=instrument_of(
                self.instrument_type, self.symbol, self.underlying_symbol, self.multiplier
            ),
            size=abs(self.quantity) * (-1 if self.quantity_direction == "Short" else 1),
            price=self.mark_price,
        )


class Tastytrade(RetailAdapter):
    capabilities = Capabilities(
        asset_classes=STOCKS_AND_OPTIONS,
        times_in_force=frozenset({TimeInForce.DAY, TimeInForce.GTC, TimeInForce.IOC}),
        spreads=True,
        combinations=True,
        refuses_opposing=STOCKS_AND_OPTIONS,
        last_trades=True,
        option_chains=True,
        company_dates=True,
    )

    def __init__(self, account: Account) -> None:
        super().__init__(account)
        if account.paper:
            self.capabilities = self.capabilities.model_copy(update={"company_dates": False})
        host = SANDBOX if account.paper else LIVE
        self._api = Transport(self.credentials, host, self._headers, [_REQUESTS], judge)

    @cached_property
    def number(self) -> str:
        return TastytradeSettings.of(self.account).account_number

    def unsupported(self, terms: Terms) -> str | None:
        if len(terms.legs) > 1 and terms.order_type is OrderType.MARKET:
            return "market orders on spreads"
        return super().unsupported(terms)

    def balances(self) -> Balances:
        reply = self._api.read(self._path("balances/USD"), limits=_BALANCES)
        found = reply.parse(One[_Balances]).data
        return Balances(cash=found.cash_balance, equity=found.net_liquidating_value)

    @readable()
    def positions(self) -> list[BrokerPosition]:
        return self._positions({"include-marks": "true"})

    @readable()
    def positions_in(self, instruments: Sequence[Instrument]) -> list[BrokerPosition]:
        names = [symbols.padded_or_slashed(instrument.symbol) for instrument in instruments]
        return self._positions({"symbol": names[0]} if len(names) == 1 else {})

    @readable()
    def activity(self, since: datetime) -> list[Activity]:
        start = {"start-at": utc_stamp(since)}
        return activity_in(self._search("transactions", Many[Transaction], start))

    @readable()
    def option_chain(self, underlying: str, first: date, last: date) -> list[Instrument]:
        reply = self._api.read(f"/option-chains/{_in_path(underlying)}/nested", limits=_CHAINS)
        roots = reply.parse(Many[market.Root]).data.items
        return [option for root in roots for option in root.contracts(first, last)]

    def company_dates(self, symbol: str) -> CompanyDates:
        reply = self._api.read("/market-metrics", params={"symbols": symbols.slashed(symbol)})
        found = next(iter(reply.parse(Many[market.Metrics]).data.items), market.Metrics())
        earnings = next_of([found.earnings.expected_report_date if found.earnings else None])
        ex_date = next_of([found.dividend_ex_date, found.dividend_next_date])
        if ex_date is None:
            return CompanyDates(earnings=earnings)
        path = f"/market-metrics/historic-corporate-events/dividends/{_in_path(symbol)}"
        paid = self._api.read(path).parse(Many[market.Dividend]).data.items
        latest = max(paid, key=lambda each: each.occurred_date).amount if paid else None
        return CompanyDates(earnings=earnings, ex_dividend=ex_date, dividend=latest)

    def _positions(self, params: dict[str, str]) -> list[BrokerPosition]:
        # Unlike a search, this comes whole.
        reply = self._api.read(self._path("positions"), params=params, limits=_POSITIONS)
        return [each.read() for each in reply.parse(Many[_Position]).data.items if each.quantity]

    def _look_up(self, symbol: str) -> Instrument | None:
        try:
            if contract_of(symbol) is None:
                return market.with_ticks(listings.stock(symbol), self._equity(symbol).tick_sizes)
            reply = self._api.read(
                f"/instruments/equity-options/{_in_path(symbol)}", limits=_OPTIONS
            )
        except NotFound:
            return None
        option = reply.parse(One[market.Option]).data
        ticks = self._equity(symbols.ours(option.underlying_symbol)).option_tick_sizes
        return option.contract(option.symbol, ticks)

    def _prices(self, wanted: Sequence[str]) -> dict[str, market.MarketData]:
        by_type: dict[str, list[str]] = {}
        for symbol in wanted:
            kind = "index" if symbol in listings.ALL_INDEXES else "equity"
            kind = "equity-option" if contract_of(symbol) else kind
            by_type.setdefault(kind, []).append(symbols.padded_or_slashed(symbol))
        reply = self._api.read("/market-data/by-type", params=by_type, limits=_QUOTES)
        found = reply.parse(Many[market.MarketData]).data.items
        return {symbols.ours(each.symbol): each for each in found}

    def _send(self, request: OrderRequest) -> str:
        body = order_body(request, extended=self._phase(request) is not None)
        receipt = self._api.change("POST", self._path("orders"), json=body).parse(One[Receipt]).data
        if receipt.order.id and receipt.order.id > 0:
            return str(receipt.order.id)
        if receipt.errors:
            said = " ".join(map(str, receipt.errors))[:300]
            raise BrokerRefused(f"tastytrade refused: {said}", cause_of(said))
        raise BrokerUnavailable("tastytrade's reply has no order id.")

    def _cancel(self, order_id: str) -> None:
        self._api.change("DELETE", self._path(f"orders/{order_id}")).parse(One[Order])

    def _read(self, order_id: str) -> list[BrokerOrder]:
        return self._api.read(self._path(f"orders/{order_id}")).parse(One[Order]).data.reports()

    def _list(self, since: datetime, live_since: datetime | None) -> list[BrokerOrder]:
        # Not /orders/live, which tastytrade asks clients not to poll.
        found: list[Order] = []
        if live_since and live_since > since - _ONE_SEARCH_COVERS:
            since = min(since, live_since)
        else:
            live = {"status[]": WORKING, "start-date": _EVER}
            found += self._search("orders", Many[Order], live)
        found += self._search("orders", Many[Order], {"start-at": utc_stamp(since)})
        return [report for order in found if not order.waits for report in order.reports()]

    def _headers(self) -> dict[str, str]:
        headers = {"Authorization": f"Bearer {oauth.access_token(FLOW, self.credentials)}"}
        # The sandbox does not keep the same versions.
        return headers if self.account.paper else headers | {"Accept-Version": API_VERSION}

    def _path(self, rest: str) -> str:
        return f"/accounts/{self.number}/{rest}"

    def _equity(self, symbol: str) -> market.Equity:
        reply = self._api.read(f"/instruments/equities/{_in_path(symbol)}", limits=_STOCKS)
        return reply.parse(One[market.Equity]).data

    def _search(self, name: str, shape: type[Many[Row]], filters: Mapping[str, Any]) -> list[Row]:
        def read(offset: int | None) -> tuple[list[Row], int | None]:
            offset = offset or 0
            # Oldest first, so that a new row does not push the others along.
            paging = {"sort": "Asc", "per-page": PAGE_SIZE, "page-offset": offset}
            page = self._api.read(self._path(name), params={**filters, **paging}).parse(shape)
            full = len(page.data.items) >= PAGE_SIZE
            more = offset + 1 < page.pagination.total_pages if page.pagination else full
            return page.data.items, offset + 1 if more else None

        return every_page(read)


def _in_path(symbol: str) -> str:
    return quote(symbols.padded_or_slashed(symbol), safe="")
