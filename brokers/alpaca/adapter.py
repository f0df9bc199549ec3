"""Alpaca: stocks, options and crypto."""

from collections.abc import Callable, Generator, Sequence
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property
from urllib.parse import quote

from brokers.alpaca import assets, failures, order_lists, shapes
from brokers.alpaca.history import History
from brokers.alpaca.market_data import MarketData, from_token, pages
from brokers.alpaca.orders import OrderReader, new_order, replacement, time_in_force
from brokers.alpaca.venue import AlpacaSettings
from brokers.common.adapter import Adapter
from brokers.common.streams import OrderNews, StreamsOrders
from brokers.common.times import utc_stamp
from brokers.connection import budget
from brokers.connection.budget import Limit, urgently
from brokers.connection.replies import every_page, readable
from brokers.connection.transport import Reply, Transport
from brokers.errors import BrokerRefused, BrokerUnavailable, Cause, after_sending, before_sending
from brokers.market.calendars import Phase, session_at
from brokers.market.history import Candle, LastTrade, Timeframe
from brokers.market.instruments import AssetClass, Instrument, asset_class_of
from brokers.market.quotes import Quote
from brokers.protocol import (
    Activity,
    Balances,
    BrokerOrder,
    BrokerPosition,
    Capabilities,
    OrderRequest,
    OrderType,
    Status,
    Terms,
    TimeInForce,
)
from guardrails_site import clock

LIVE_HOST, PAPER_HOST = "https://api.alpaca.markets", "https://paper-api.alpaca.markets"
DATA_HOST = "https://data.alpaca.markets"
# Each host allows 200 a minute. The rest is slack for a request that arrives late.
TRADING = Limit("trading", requests=195, seconds=60, reserved=30)
MARKET_DATA = Limit("market data", requests=195, seconds=60, reserved=45)

ACTIVITIES_A_PAGE = 100
_REPLACE_READS, _REPLACE_PAUSE_SECONDS = 4, 0.25
_ASSET_CLASSES = frozenset({AssetClass.STOCK, AssetClass.OPTION, AssetClass.CRYPTO})
_DAY_OR_GTC = (TimeInForce.DAY, TimeInForce.GTC)


class Alpaca(Adapter, StreamsOrders):
    capabilities = Capabilities(
        asset_classes=_ASSET_CLASSES,
        spreads=True,
        combinations=True,
        brackets=frozenset({AssetClass.STOCK}),
        amends=True,
        resizes_brackets=False,
        refuses_opposing=_ASSET_CLASSES,
        option_chains=True,
        daily_bars=True,
        timeframes=frozenset(Timeframe),
        last_trades=True,
    )

    def unsupported(self, terms: Terms) -> str | None:
        return super().unsupported(terms) or _unsupported_combination(terms)

    def is_paper(self) -> bool:
        # Each host takes only its own kind of key.
        self._account()
        return self.account.paper

    def surface(self) -> str:
        account = self._account()
        if account.trading_blocked or account.account_blocked or account.trade_suspended_by_user:
            raise BrokerRefused("Trading is switched off at Alpaca.", Cause.RESTRICTED)
        self._market_data().prove_subscriptions()
        venue_time = self._trading().read("/v2/clock").parse(shapes.Clock).timestamp
        skew = abs(venue_time - clock.now()).total_seconds()
        return f"the account is {account.status.lower()}; our clocks are {skew:.0f} s apart"

    def balances(self) -> Balances:
        account = self._account()
        return Balances(cash=account.cash, equity=account.equity)

    @readable()
    def positions(self) -> list[BrokerPosition]:
        held = self._trading().read("/v2/positions").parse(list[shapes.Position])
        return list(map(self._position, held))

    @readable()
    def positions_in(self, instruments: Sequence[Instrument]) -> list[BrokerPosition]:
        if len(instruments) != 1:
            return self.positions()
        reply = self._look_up("/v2/positions", instruments[0].symbol.replace("/", ""))
        return [self._position(reply.parse(shapes.Position))] if reply else []

    @readable()
    def activity(self, since: datetime) -> list[Activity]:
        query = {"category": "non_trade_activity", "after": utc_stamp(since)}
        query |= {"direction": "asc", "page_size": str(ACTIVITIES_A_PAGE)}

        def read(token: str | None) -> tuple[list[shapes.Activity], str | None]:
            reply = self._trading().read("/v2/account/activities", params=query | from_token(token))
            rows = reply.parse(list[shapes.Activity])
            return rows, rows[-1].id if len(rows) >= ACTIVITIES_A_PAGE else None

        return list(filter(None, map(assets.from_activity, every_page(read))))

    @readable()
    def instrument(self, symbol: str) -> Instrument | None:
        asset_class = asset_class_of(symbol)
        if asset_class is AssetClass.OPTION:
            reply = self._look_up("/v2/options/contracts", symbol)
            return assets.from_contract(reply.parse(shapes.Contract)) if reply else None
        if asset_class not in self.capabilities.asset_classes:
            return None
        reply = self._look_up("/v2/assets", symbol)
        found = assets.from_asset(reply.parse(shapes.Asset), self._fee_rate) if reply else None
        # BTCUSD and asset ids find something too, which the policy would know by another name.
        return found if found and found.symbol == symbol else None

    @readable()
    def catalogue(self, asset_class: AssetClass) -> list[Instrument]:
        theirs = "crypto" if asset_class is AssetClass.CRYPTO else "us_equity"
        reply = self._trading().read(
            "/v2/assets", params={"status": "active", "asset_class": theirs}
        )
        listed = reply.parse(list[shapes.Asset])
        return [assets.from_asset(asset, self._fee_rate) for asset in listed if asset.tradable]

    def canary(self) -> Instrument | None:
        # Out of hours the free feed often has an empty side for a stock.
        is_open = session_at(AssetClass.STOCK, clock.now()).phase is Phase.REGULAR
        symbols = ("SPY", "BTC/USD") if is_open else ("BTC/USD", "SPY")
        return next(filter(None, map(self.instrument, symbols)), None)

    @readable()
    def option_chain(self, underlying: str, first: date, last: date) -> list[Instrument]:
        query = {"underlying_symbols": underlying, "limit": "10000"}
        query |= {"expiration_date_gte": str(first), "expiration_date_lte": str(last)}
        read = pages(self._trading(), "/v2/options/contracts", query, shapes.Contracts)
        listed = [each for page in read for each in page.option_contracts]
        return [assets.from_contract(each) for each in listed if each.tradable]

    @readable()
    def quotes(self, instruments: Sequence[Instrument]) -> dict[str, Quote]:
        return self._market_data().quotes(instruments)

    @readable()
    def candles(
        self, instrument: Instrument, timeframe: Timeframe, start: datetime, end: datetime
    ) -> list[Candle]:
        return History(self._data(), self._settings).candles(instrument, timeframe, start, end)

    @readable()
    def last_trades(self, instruments: Sequence[Instrument]) -> dict[str, LastTrade]:
        return self._market_data().last_trades(instruments)

    def place(self, request: OrderRequest) -> BrokerOrder:
        with before_sending():
            body, reader = new_order(request), self._reader()
        with urgently(request.closes):
            reply = self._trading().change("POST", "/v2/orders", json=body)
        with after_sending(), readable():
            return reader.read(reply.parse(shapes.Order))[0]

    def amend(self, order_id: str, terms: Terms) -> BrokerOrder:
        with urgently():
            with before_sending():
                path, reader = _path("/v2/orders", order_id), self._reader()
                body = replacement(self._trading().read(path).parse(shapes.Order), terms)
            reply = self._trading().change("PATCH", path, json=body)
        with after_sending(), readable():
            report = reader.read(reply.parse(shapes.Order))[0]
            replaced = report.id == order_id or self._is_replaced(order_id, report)
        if not replaced:
            raise BrokerRefused("Alpaca rejected the change.")
        return report

    def cancel(self, order_id: str) -> None:
        path = _path("/v2/orders", order_id)
        with self.cancelling(order_id):
            self._trading().change("DELETE", path)

    @readable()
    def order(self, order_id: str) -> BrokerOrder | None:
        reply = self._look_up("/v2/orders", order_id, nested="true")
        return self._reader().read(reply.parse(shapes.Order))[0] if reply else None

    @readable()
    def orders(self, since: datetime) -> list[BrokerOrder]:
        listed, reader = order_lists.live_or_since(self._trading(), since), self._reader()
        reports = {each.id: each for order in listed for each in reader.read(order)}
        # A replacement counts only once the order that it replaces has gone.
        standing = {name for name, each in reports.items() if each.status.live}
        return [r for r in reports.values() if r.filled_size or r.replaces not in standing]

    def order_news(self, wait_seconds: float) -> Generator[list[OrderNews]]:
        # Here, since only the worker needs the library.
        from brokers.alpaca import stream

        return stream.order_news(self._host, self.credentials, self._reader(), wait_seconds)

    @urgently()
    def _is_replaced(self, order_id: str, successor: BrokerOrder) -> bool:
        """The answer comes before the exchange's. Until that, the old order can fill in full."""
        latest: BrokerOrder | None = successor
        for _ in range(_REPLACE_READS):
            if latest and latest.status is Status.REJECTED:
                return False
            old = self._trading().read(_path("/v2/orders", order_id)).parse(shapes.Order)
            if old.status == "replaced":
                return True
            budget.sleep(_REPLACE_PAUSE_SECONDS)
            latest = self.order(successor.id)
        raise BrokerUnavailable("Alpaca took the change, but has not made it yet.")

    def _account(self) -> shapes.Account:
        return self._trading().read("/v2/account").parse(shapes.Account)

    def _position(self, held: shapes.Position) -> BrokerPosition:
        return BrokerPosition(
            instrument=assets.named(held.symbol, held.asset_class, held.qty, self._fee_rate),
            size=abs(held.qty) * (1 if held.side == "long" else -1),
            price=held.current_price,
        )

    def _look_up(self, among: str, name: str, **params: str) -> Reply | None:
        reply = self._trading(failures.judge_unless_absent).read(_path(among, name), params=params)
        return None if failures.is_absent(reply) else reply

    def _reader(self) -> OrderReader:
        return OrderReader(self._fee_rate, self._price_of)

    def _price_of(self, instrument: Instrument) -> Decimal | None:
        found = self.quotes([instrument]).get(instrument.symbol)
        return found.mid if found else None

    @cached_property
    def _settings(self) -> AlpacaSettings:
        return AlpacaSettings.of(self.account)

    @property
    def _fee_rate(self) -> Decimal:
        return self._settings.crypto_fee_percent / 100

    @property
    def _host(self) -> str:
        return PAPER_HOST if self.account.paper else LIVE_HOST

    def _trading(self, judge: Callable[[Reply], None] = failures.judge) -> Transport:
        return Transport(self.credentials, self._host, self._key, [TRADING], judge)

    def _data(self) -> Transport:
        return Transport(self.credentials, DATA_HOST, self._key, [MARKET_DATA], failures.judge)

    def _market_data(self) -> MarketData:
        return MarketData(self._data(), self._settings, self.account.paper)

    def _key(self) -> dict[str, str]:
        return {
            "APCA-API-KEY-ID": self.credentials["key_id"],
            "APCA-API-SECRET-KEY": self.credentials["secret_key"],
        }


def _unsupported_combination(terms: Terms) -> str | None:
    asset_class, lasts = terms.instrument.asset_class, time_in_force(terms)
    has_exits = bool(terms.stop_loss or terms.take_profit)
    if asset_class is AssetClass.CRYPTO:
        if terms.instrument.currency != "USD":
            return "pairs that are not quoted in USD"
        if terms.order_type is OrderType.STOP:
            return "stop orders in crypto; send a stop_limit"
        if lasts not in (TimeInForce.GTC, TimeInForce.IOC):
            return f"the time in force {lasts} in crypto"
    elif len(terms.legs) > 1 and terms.stop_price:
        return "stop orders on a spread"
    elif (asset_class is AssetClass.OPTION or has_exits) and lasts not in _DAY_OR_GTC:
        return f"the time in force {lasts} on an option or a bracket"
    elif terms.size % 1 and (has_exits or lasts is not TimeInForce.DAY):
        return "a fraction of a share except in a plain day order; send whole shares"
    return None


def _path(among: str, name: str) -> str:
    # With no name, a cancel would be of every order.
    if not name.strip("."):
        raise BrokerRefused("No order or symbol was named.", Cause.BAD_ORDER)
    return f"{among}/{quote(name, safe='')}"
