"""Tradier's Brokerage API."""

from collections.abc import Sequence
from datetime import date, datetime
from functools import cached_property
from typing import TypeVar

from brokers.common.bars import between, merged
from brokers.common.times import new_york_today, next_of
from brokers.connection.budget import Limit
from brokers.connection.replies import Number, Wire, every_page, parse, readable
from brokers.connection.transport import Reply, Transport
from brokers.market import listings
from brokers.market.calendars import NEW_YORK, Phase, new_york_day
from brokers.market.history import Candle, Timeframe
from brokers.market.instruments import Instrument
from brokers.models import Account
from brokers.protocol import (
    Activity,
    Balances,
    BrokerOrder,
    BrokerPosition,
    Capabilities,
    CompanyDates,
    OrderRequest,
    TimeInForce,
)
from brokers.retail import symbols
from brokers.retail.adapter import STOCKS_AND_OPTIONS, RetailAdapter
from brokers.tradier.history import Event, activity_in
from brokers.tradier.market import Day, Fundamentals, Interval, Listing, in_pennies
from brokers.tradier.orders import Order, Receipt, order_form
from brokers.tradier.replies import as_list, judge, rows
from brokers.tradier.venue import TradierSettings
from guardrails_site import clock

Row = TypeVar("Row")

LIVE, SANDBOX = "https://api.tradier.com", "https://sandbox.tradier.com"
PAGE_SIZE = 1000
_TRADING = Limit("trading", 60, 60, reserved=20)
_INTERVALS = {Timeframe.MINUTE: "1min", Timeframe.FIVE_MINUTES: "5min"}
_TRADED_AS_STOCK = ("stock", "etf", "index")


class _Balances(Wire):
    total_cash: Number
    # `equity` is something else, and can be 0.
    total_equity: Number


class _Position(Wire):
    symbol: str
    quantity: Number


class Tradier(RetailAdapter):
    capabilities = Capabilities(
        asset_classes=STOCKS_AND_OPTIONS,
        times_in_force=frozenset({TimeInForce.DAY, TimeInForce.GTC}),
        spreads=True,
        combinations=True,
        refuses_opposing=STOCKS_AND_OPTIONS,
        option_chains=True,
        daily_bars=True,
        timeframes=frozenset(Timeframe),
        last_trades=True,
        company_dates=True,
    )

    def __init__(self, account: Account) -> None:
        super().__init__(account)
        if account.paper:
            self.capabilities = self.capabilities.model_copy(update={"company_dates": False})
        a_minute = 60 if account.paper else 120
        self._market_data = Limit("market data", a_minute, 60, reserved=a_minute // 10)
        self._api = Transport(
            self.credentials,
            SANDBOX if account.paper else LIVE,
            lambda: {"Authorization": f"Bearer {self.credentials['access_token']}"},
            limits=[Limit("account", a_minute, 60, reserved=a_minute // 20)],
            judge=judge,
        )

    @cached_property
    def number(self) -> str:
        return TradierSettings.of(self.account).account_number

    @readable()
    def balances(self) -> Balances:
        body = self._api.read(self._path("balances")).json()
        # Tradier's reference shows it both with and without this outer key.
        found = parse(_Balances, body.get("balance", body)["balances"])
        return Balances(cash=found.total_cash, equity=found.total_equity)

    @readable()
    def positions(self) -> list[BrokerPosition]:
        held = rows(self._api.read(self._path("positions")), "positions", "position", _Position)
        return [
            BrokerPosition(instrument=symbols.security(each.symbol), size=each.quantity)
            for each in held
            if each.quantity
        ]

    @readable()
    def activity(self, since: datetime) -> list[Activity]:
        if self.account.paper:
            # The sandbox keeps no history.
            return []
        days = {"start": str(new_york_day(since)), "end": str(new_york_today())}
        return activity_in(self._pages("history", "event", Event, days))

    @readable()
    def option_chain(self, underlying: str, first: date, last: date) -> list[Instrument]:
        symbol = symbols.slashed(underlying)
        # Without includeAllRoots, SPX lacks the weekly expiries of SPXW.
        reply = self._market("options/expirations", symbol=symbol, includeAllRoots="true")
        days = [day for day in rows(reply, "expirations", "date", date) if first <= day <= last]
        chain = [option for day in days for option in self._chain(underlying, day)]
        penny = in_pennies(chain)
        return [option.option(penny=penny) for option in chain]

    @readable()
    def candles(
        self, instrument: Instrument, timeframe: Timeframe, start: datetime, end: datetime
    ) -> list[Candle]:
        symbol = symbols.slashed(instrument.symbol)
        first, last = start.astimezone(NEW_YORK), end.astimezone(NEW_YORK)
        if timeframe is Timeframe.DAY:
            days = {"start": str(first.date()), "end": str(last.date())}
            reply = self._market("history", symbol=symbol, interval="daily", **days)
            return between((day.candle() for day in rows(reply, "history", "day", Day)), start, end)
        # Its longest bar within a day is a quarter of an hour.
        reply = self._market(
            "timesales",
            symbol=symbol,
            interval=_INTERVALS.get(timeframe, "15min"),
            start=f"{first:%Y-%m-%d %H:%M}",
            end=f"{last + timeframe.length:%Y-%m-%d %H:%M}",
            session_filter="open",
        )
        parts = sorted(rows(reply, "series", "data", Interval), key=lambda part: part.timestamp)
        return between(merged((part.candle() for part in parts), timeframe.length), start, end)

    @readable()
    def company_dates(self, symbol: str) -> CompanyDates:
        earnings = self._fundamentals("calendars", symbol).earnings()
        dividends = self._fundamentals("dividends", symbol).dividends()
        ex_date = next_of(dividends)
        return CompanyDates(
            earnings=next_of(earnings),
            ex_dividend=ex_date,
            dividend=dividends[ex_date] if ex_date else None,
        )

    def _look_up(self, symbol: str) -> Instrument | None:
        found = self._listings([symbol]).get(symbol)
        if found is None or found.type != "option":
            return listings.stock(symbol) if found and found.type in _TRADED_AS_STOCK else None
        option = found.option(penny=True)
        assert option.contract
        if in_pennies([found]):
            return option
        chain = self._chain(option.underlying, option.contract.expiry)
        return found.option(penny=in_pennies(chain))

    def _prices(self, wanted: Sequence[str]) -> dict[str, Listing]:
        delayed = {"delayed": self.account.paper}
        return {
            name: row.model_copy(update=delayed) for name, row in self._listings(wanted).items()
        }

    def _send(self, request: OrderRequest) -> str:
        duration = str(request.terms.time_in_force or TimeInForce.DAY)
        if duration == TimeInForce.DAY and self._phase(request) is Phase.EXTENDED:
            duration = "pre" if clock.now().astimezone(NEW_YORK).hour < 12 else "post"
        form = order_form(request, duration)
        reply = self._api.change("POST", self._path("orders"), form=form, limits=[_TRADING])
        return str(reply.parse(Receipt).order.id)

    def _cancel(self, order_id: str) -> None:
        path = self._path(f"orders/{order_id}")
        self._api.change("DELETE", path, limits=[_TRADING]).parse(Receipt)

    def _read(self, order_id: str) -> list[BrokerOrder]:
        reply = self._api.read(self._path(f"orders/{order_id}"), params={"includeTags": "true"})
        found = [parse(Order, order) for order in as_list(reply.json()["order"])]
        return [report for order in found for report in order.reports()]

    def _list(self, since: datetime, live_since: datetime | None) -> list[BrokerOrder]:
        # Tradier lists its current trading day, and cannot be asked for more.
        found = self._pages("orders", "order", Order, {"includeTags": "true"})
        return [report for order in found for report in order.reports()]

    def _path(self, rest: str) -> str:
        return f"/v1/accounts/{self.number}/{rest}"

    def _pages(self, name: str, row: str, shape: type[Row], params: dict[str, str]) -> list[Row]:
        def read(page: int | None) -> tuple[list[Row], int | None]:
            page = page or 1
            reply = self._api.read(
                self._path(name), params=params | {"limit": PAGE_SIZE, "page": page}
            )
            found = rows(reply, name, row, shape)
            return found, page + 1 if len(found) >= PAGE_SIZE else None

        return every_page(read)

    def _market(self, path: str, **params: str) -> Reply:
        return self._api.read(f"/v1/markets/{path}", params=params, limits=[self._market_data])

    def _listings(self, wanted: Sequence[str]) -> dict[str, Listing]:
        reply = self._market(
            "quotes", symbols=",".join(map(symbols.slashed, wanted)), greeks="true"
        )
        return {symbols.ours(each.symbol): each for each in rows(reply, "quotes", "quote", Listing)}

    def _chain(self, underlying: str, day: date) -> list[Listing]:
        symbol = symbols.slashed(underlying)
        reply = self._market("options/chains", symbol=symbol, expiration=str(day))
        return rows(reply, "options", "option", Listing)

    def _fundamentals(self, table: str, symbol: str) -> Fundamentals:
        [found] = self._api.read(
            f"/beta/markets/fundamentals/{table}",
            params={"symbols": symbols.slashed(symbol)},
            limits=[self._market_data],
        ).parse(list[Fundamentals])
        return found
