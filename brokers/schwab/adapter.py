"""Schwab's Trader API."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from typing import TypeVar

from brokers.common.bars import between, merged, start_of_day
from brokers.common.times import new_york_today
from brokers.connection import oauth
from brokers.connection.budget import Limit
from brokers.connection.replies import readable
from brokers.connection.transport import Transport
from brokers.errors import BadRequest, BrokerUnavailable, before_sending
from brokers.market.history import Candle, Timeframe
from brokers.market.instruments import AssetClass, Instrument
from brokers.models import Account
from brokers.protocol import (
    Activity,
    Balances,
    BrokerOrder,
    BrokerPosition,
    Capabilities,
    CompanyDates,
    OrderRequest,
)
from brokers.retail import symbols
from brokers.retail.adapter import STOCKS_AND_OPTIONS, RetailAdapter
from brokers.schwab.account import TRANSACTION_TYPES, AccountNumber, AccountReply, Transaction
from brokers.schwab.market import Chain, History, Listing
from brokers.schwab.orders import Order, order_body
from brokers.schwab.replies import judge, spelled
from brokers.schwab.venue import FLOW, HOST, SchwabSettings
from guardrails_site import clock

Row = TypeVar("Row")

MOST_ROWS = 3000
_REQUESTS = Limit("all", 120, 60, reserved=20)
# Schwab ends a good-till-cancelled order after 180 days.
_LONGEST_LIFE = timedelta(days=190)
# Its specification allows a year of orders, but users report that it refuses more than this.
_SURELY_LISTED = timedelta(days=59)
_LONGEST_WINDOW = timedelta(days=364)
# Schwab's clock may be ahead of ours.
_AHEAD = timedelta(hours=1)
_LOCATION = re.compile(r"/orders/([0-9]{1,20})$")

# Paths take a hash of the account's number. It is kept for as long as the token that read it.
hashes: dict[int, tuple[tuple[str, str], str]] = {}


class Schwab(RetailAdapter):
    capabilities = Capabilities(
        asset_classes=STOCKS_AND_OPTIONS,
        spreads=True,
        combinations=True,
        refuses_opposing=frozenset({AssetClass.OPTION}),
        option_chains=True,
        daily_bars=True,
        timeframes=frozenset(Timeframe),
        last_trades=True,
        company_dates=True,
        echoes_wire_id=False,
        # Schwab does not say how soon it lists an order.
        orders_lag=timedelta(seconds=30),
    )

    def __init__(self, account: Account) -> None:
        super().__init__(account)
        self._api = Transport(self.credentials, HOST, self._headers, [_REQUESTS], judge)

    @cached_property
    def number(self) -> str:
        return SchwabSettings.of(self.account).account_number.replace("-", "")

    def balances(self) -> Balances:
        return self._api.read(self._path()).parse(AccountReply).balances()

    @readable()
    def positions(self) -> list[BrokerPosition]:
        reply = self._api.read(self._path(), params={"fields": "positions"})
        return reply.parse(AccountReply).positions()

    @readable()
    def activity(self, since: datetime) -> list[Activity]:
        def read(start: str, end: str) -> list[tuple[datetime, Transaction]]:
            params = {"startDate": start, "endDate": end, "types": ",".join(TRANSACTION_TYPES)}
            reply = self._api.read(self._path("/transactions"), params=params)
            return [(row.time, row) for row in reply.parse(list[Transaction])]

        rows = {row.activity_id: row for row in _all_since(since, read)}
        return [item for row in rows.values() for item in row.activity()]

    @readable()
    def option_chain(self, underlying: str, first: date, last: date) -> list[Instrument]:
        # Schwab refuses a day that has passed.
        first = max(first, new_york_today())
        if last < first:
            return []
        params = {"symbol": spelled(underlying), "fromDate": str(first), "toDate": str(last)}
        chain = self._api.read("/marketdata/v1/chains", params=params).parse(Chain)
        if chain.is_chain_truncated:
            raise BrokerUnavailable("Schwab gave only part of the option chain.")
        return chain.contracts(underlying)

    @readable()
    def candles(
        self, instrument: Instrument, timeframe: Timeframe, start: datetime, end: datetime
    ) -> list[Candle]:
        if symbols.is_option(instrument):
            raise BadRequest("Schwab has no bars for options.")
        daily = timeframe is Timeframe.DAY
        # Its longest bar within a day is half an hour.
        minutes = min(timeframe.length // timedelta(minutes=1), 30)
        params = {
            "symbol": spelled(instrument.symbol),
            "periodType": "year" if daily else "day",
            "frequencyType": "daily" if daily else "minute",
            "frequency": 1 if daily else minutes,
            "startDate": int(start.timestamp()) * 1000,
            "endDate": int(min(end + timeframe.length, clock.now()).timestamp()) * 1000,
            "needExtendedHoursData": "false",
        }
        history = self._api.read("/marketdata/v1/pricehistory", params=params).parse(History)
        rows = sorted(history.candles, key=lambda row: row.at)
        if daily:
            found = [row.began(start_of_day(instrument, row.at)) for row in rows]
        else:
            found = merged((row.began(row.at) for row in rows), timeframe.length)
        return between(found, start, end)

    def company_dates(self, symbol: str) -> CompanyDates:
        """Schwab gives dividends, but not the date of the next earnings."""
        return self._listings([symbol], "fundamental").get(symbol, Listing()).company_dates()

    def _look_up(self, symbol: str) -> Instrument | None:
        return self._listings([symbol], "quote,reference").get(symbol, Listing()).instrument(symbol)

    def _prices(self, wanted: Sequence[str]) -> dict[str, Listing]:
        return self._listings(wanted, "quote")

    def _send(self, request: OrderRequest) -> str:
        with before_sending():
            path = self._path("/orders")
        body = order_body(request, extended=self._phase(request) is not None)
        reply = self._api.change("POST", path, json=body)
        if found := _LOCATION.search(reply.headers.get("Location", "")):
            return found[1]
        raise BrokerUnavailable("Schwab's reply has no order id.")

    def _cancel(self, order_id: str) -> None:
        self._api.change("DELETE", self._path(f"/orders/{order_id}"))

    def _read(self, order_id: str) -> list[BrokerOrder]:
        return self._api.read(self._path(f"/orders/{order_id}")).parse(Order).reports()

    def _list(self, since: datetime, live_since: datetime | None) -> list[BrokerOrder]:
        def read(start: str, end: str) -> list[tuple[datetime, Order]]:
            params = {"fromEnteredTime": start, "toEnteredTime": end, "maxResults": MOST_ROWS}
            reply = self._api.read(self._path("/orders"), params=params)
            return [(order.entered_time, order) for order in reply.parse(list[Order])]

        # Schwab filters only by when an order was entered, or by one status at a time.
        start = min(since, live_since or clock.now() - _LONGEST_LIFE)
        try:
            found = _all_since(start, read)
        except BadRequest:
            if start >= clock.now() - _SURELY_LISTED:
                raise
            # An older order that the ledger knows is still read by its id.
            found = _all_since(clock.now() - _SURELY_LISTED, read)
        return [report for order in found for report in order.reports()]

    def _token(self) -> str:
        self.require_mode(paper=False)
        return oauth.access_token(FLOW, self.credentials)

    def _headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._token()}"}

    def _path(self, rest: str = "") -> str:
        login = (self._token(), self.number)
        read_with, hashed = hashes.get(self.account.pk, (None, ""))
        if read_with != login:
            reply = self._api.read("/trader/v1/accounts/accountNumbers")
            linked = {each.account_number: each for each in reply.parse(list[AccountNumber])}
            if self.number not in linked:
                raise BadRequest(
                    f"The Schwab login does not reach the account ending in {self.number[-4:]}. "
                    "Correct the number, or sign in again and tick that account."
                )
            hashed = linked[self.number].hash_value
            hashes[self.account.pk] = (login, hashed)
        return f"/trader/v1/accounts/{hashed}{rest}"

    def _listings(self, wanted: Sequence[str], fields: str) -> dict[str, Listing]:
        params = {"symbols": ",".join(map(spelled, wanted)), "fields": fields}
        found = self._api.read("/marketdata/v1/quotes", params=params).parse(dict[str, Listing])
        return {symbols.ours(symbol): listing for symbol, listing in found.items()}


def _all_since(
    since: datetime, read: Callable[[str, str], list[tuple[datetime, Row]]]
) -> list[Row]:
    """Schwab has no pages, so a window that comes back full is split. A row can come twice."""
    end = clock.now() + _AHEAD
    windows, found = [(max(since, end - _LONGEST_WINDOW).replace(microsecond=0), end)], []
    while windows:
        start, end = windows.pop()
        rows = read(_stamp(start), _stamp(end))
        if len(rows) < MOST_ROWS:
            found += [row for _, row in rows]
            continue
        inside = sorted({at for at, _ in rows if start < at < end})
        if not inside:
            raise BrokerUnavailable("Schwab has more rows in one second than it will list.")
        middle = inside[len(inside) // 2]
        windows += [(middle, end), (start, middle)]
    return found


def _stamp(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%dT%H:%M:%S}.000Z"
