"""Bybit's unified trading account."""

from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, TypeVar

from brokers.common.times import milliseconds
from brokers.connection.budget import Limit, shut_out
from brokers.connection.memory import Memory
from brokers.connection.replies import every_page, parse, readable
from brokers.connection.transport import Reply
from brokers.errors import BrokerRefused, Cause, Throttled
from brokers.exchanges import bybit_shapes as shapes
from brokers.exchanges.codes import BYBIT
from brokers.exchanges.exchange import Coin, Contracts, Exchange, OrderRow, Ticker
from brokers.exchanges.markets import Market
from brokers.market.history import LastTrade
from brokers.market.listings import usable_quote
from brokers.protocol import Activity, ActivityKind, OrderRequest, Side, Status
from guardrails_site import clock
from guardrails_site.formats.amounts import ZERO, plain

Row = TypeVar("Row")

_STATUSES = {
    "Created": Status.WORKING,
    "New": Status.WORKING,
    "Untriggered": Status.WORKING,
    "Triggered": Status.WORKING,
    "PartiallyFilled": Status.PARTIALLY_FILLED,
    "Filled": Status.FILLED,
    "Cancelled": Status.CANCELED,
    "PartiallyFilledCanceled": Status.CANCELED,
    "Deactivated": Status.CANCELED,
    "Rejected": Status.REJECTED,
}
_ACTIVITY = {
    "TRANSFER_IN": ActivityKind.TRANSFER,
    "TRANSFER_OUT": ActivityKind.TRANSFER,
    "SETTLEMENT": ActivityKind.INCOME,
    "INTEREST": ActivityKind.FEE,
}
_NO_REASON = ("EC_NoError", "EC_PerCancelRequest")
_SETTLE_COINS = ("USDT", "USDC")
_LONGEST_SPAN = timedelta(days=7)
# Bybit allows 600, and bans an address that sends more for ten minutes.
_ADDRESS = Limit("bybit address", 500, 5, reserved=50, wait_seconds=2, shared=True)
_BAN_SECONDS = 610
_TEN_A_SECOND = ("/create", "/cancel", "/set-leverage", "/query-api")
_MARGIN_MODE_KEPT_FOR = timedelta(seconds=30)


class Bybit(Exchange):
    codes = BYBIT
    address_limits = (_ADDRESS,)

    def prepare(self, client: Any) -> None:
        client.options["fetchMarkets"]["types"] = ["spot", "linear"]
        if self.account.paper:
            # Unlike the testnet, demo trading follows real prices.
            client.enable_demo_trading(True)

    def goes_to_demo(self, host: str, headers: Mapping[str, str]) -> bool:
        return host == "api-demo.bybit.com"

    def verdict(self, body: Any) -> tuple[int, str]:
        return int(body["retCode"]), str(body["retMsg"])

    def allowance(self, path: str) -> tuple[int, int]:
        return (10, 1) if path.endswith(_TEN_A_SECOND) else (20, 1)

    def judge(self, reply: Reply) -> None:
        # Bybit says this of the address, and never of the key.
        if reply.status != 403:
            return super().judge(reply)
        if "too frequent" in reply.text.lower():
            shut_out(self.account, _ADDRESS, _BAN_SECONDS)
            raise Throttled("Bybit has banned this machine's address for ten minutes.")
        raise BrokerRefused("Bybit refuses this machine's address, or its country (HTTP 403).")

    @readable()
    def key_can_withdraw(self) -> bool:
        reply = self.call(self.client.privateGetV5UserQueryApi, {})
        return parse(shapes.Key, reply["result"]).permissions.send_money_out

    def require_cross_margin(self) -> None:
        if self._is_isolated():
            raise BrokerRefused(
                "Set the Bybit account to cross margin. On isolated margin, Bybit's own leverage "
                "would decide when the position is liquidated.",
                Cause.BAD_ORDER,
            )

    @readable()
    def coins(self) -> list[Coin]:
        endpoint = self.client.privateGetV5AccountWalletBalance
        [wallet] = self._page(shapes.Wallet, endpoint, accountType="UNIFIED").result.rows
        return [
            Coin(
                self.coin_named(row.coin),
                balance=row.walletBalance - (row.spotBorrow or ZERO),
                equity=row.equity,
                worth_usd=row.usdValue,
            )
            for row in wallet.coin
        ]

    def contracts(self, only: Market | None) -> list[Contracts]:
        found = []
        scopes = [{"category": "linear", "symbol": only.id}] if only else self._derivative_scopes()
        for scope in scopes:
            for row in self._list(shapes.Position, self.client.privateGetV5PositionList, **scope):
                size = -row.size if row.side == "Sell" else row.size
                oddity = "in hedge mode" if row.positionIdx else ""
                if size and self._is_isolated():
                    oddity = "on isolated margin"
                found.append(Contracts(row.symbol, size, row.markPrice, oddity))
        return found

    def other_live_orders(self) -> list[str]:
        return [
            row.symbol
            for scope in self._derivative_scopes()
            if scope not in self._traded_scopes()
            for row in self._list(shapes.Order, self.client.privateGetV5OrderRealtime, **scope)
        ]

    def orders(self, since: datetime) -> list[OrderRow]:
        history = self.client.privateGetV5OrderHistory
        realtime = self.client.privateGetV5OrderRealtime
        found: list[OrderRow] = []
        for scope in self._traded_scopes():
            # Live ones first, so that one which ends meanwhile is in a later read.
            live = self._list(shapes.Order, realtime, **scope)
            older = [
                row
                for span in _spans(since)
                for row in self._list(shapes.Order, history, **scope, **span)
            ]
            # The history lags, so the newest endings are only here.
            ended = self._page(shapes.Order, realtime, **scope, openOnly=1, limit=50).result.rows
            rows = [*older, *live, *(row for row in ended if row.updatedTime >= since)]
            found += [self._row(row, scope["category"]) for row in rows]
        return found

    def order(self, order_id: str) -> OrderRow | None:
        # A restart at Bybit empties the first of ended orders.
        endpoints = (self.client.privateGetV5OrderRealtime, self.client.privateGetV5OrderHistory)
        for endpoint in endpoints:
            if found := self._look_up(order_id, endpoint):
                return self._row(*found)
        return None

    def activity(self, since: datetime) -> list[Activity]:
        endpoint = self.client.privateGetV5AccountTransactionLog
        return [
            Activity(
                id=row.id,
                kind=kind,
                # A USDC settlement's change also holds the session's profit.
                amount=(row.funding or ZERO) if name == "SETTLEMENT" else row.change,
                at=row.transactionTime,
                symbol=self.perpetual_named(row.symbol),
            )
            for name, kind in _ACTIVITY.items()
            for span in _spans(since)
            for row in self._list(
                shapes.Transaction, endpoint, currency=self.account.currency, type=name, **span
            )
        ]

    def tickers(self, *, spot: bool, only: str | None) -> dict[str, Ticker]:
        query = {"category": "spot" if spot else "linear"} | ({"symbol": only} if only else {})
        reply = self._page(shapes.Ticker, self.client.publicGetV5MarketTickers, **query)
        return {
            row.symbol: Ticker(
                usable_quote(
                    row.bid1Price,
                    row.ask1Price,
                    reply.time,
                    bid_size=row.bid1Size,
                    ask_size=row.ask1Size,
                ),
                LastTrade(price=row.lastPrice) if row.lastPrice else None,
            )
            for row in reply.result.rows
        }

    def set_leverage(self, market: Market, leverage: Decimal) -> None:
        self.call(self.client.set_leverage, plain(leverage), market.instrument.symbol)

    def extras(self, request: OrderRequest) -> dict[str, Any]:
        terms = request.terms
        # With these, Bybit refuses an order in hedge mode and never borrows for one.
        extras: dict[str, Any] = {"positionIdx" if terms.instrument.margined else "isLeverage": 0}
        if terms.stop_price:
            extras["triggerPrice"] = plain(terms.stop_price)
            if terms.instrument.margined:
                extras["triggerDirection"] = "ascending" if terms.side is Side.BUY else "descending"
                # Without it, a stop that triggers while margin is short is cancelled.
                extras["closeOnTrigger"] = request.closes
        return extras

    @readable()
    def send(self, body: dict[str, Any]) -> str:
        reply = self.call(self.client.privatePostV5OrderCreate, body)
        return parse(shapes.Taken, reply["result"]).orderId

    def cancel(self, order_id: str) -> None:
        if not (found := self._look_up(order_id, self.client.privateGetV5OrderRealtime)):
            return
        row, category = found
        body = {"category": category, "symbol": row.symbol, "orderId": order_id}
        if category == "spot" and row.orderStatus == "Untriggered":
            # Without it, Bybit says that there is no such order.
            body["orderFilter"] = "StopOrder" if row.stopOrderType == "Stop" else row.stopOrderType
        self.call(self.client.privatePostV5OrderCancel, body)

    def _look_up(
        self, order_id: str, endpoint: Callable[..., Any]
    ) -> tuple[shapes.Order, str] | None:
        # ccxt writes a query without escaping it, and an agent can report any id.
        if not order_id.replace("-", "").isalnum() or not order_id.isascii():
            return None
        for scope in self._traded_scopes():
            for row in self._page(shapes.Order, endpoint, **scope, orderId=order_id).result.rows:
                if row.orderId == order_id:
                    return row, scope["category"]
        return None

    @readable()
    def _is_isolated(self) -> bool:
        def ask() -> shapes.Settings:
            reply = self.call(self.client.privateGetV5AccountInfo, {})
            return parse(shapes.Settings, reply["result"])

        memory = Memory(self.account, self.name)
        settings = memory.recall_or("settings", shapes.Settings, _MARGIN_MODE_KEPT_FOR, ask)
        return settings.marginMode == "ISOLATED_MARGIN"

    def _derivative_scopes(self) -> list[dict[str, str]]:
        linear = [{"category": "linear", "settleCoin": coin} for coin in _SETTLE_COINS]
        return [*linear, {"category": "inverse"}, {"category": "option"}]

    def _traded_scopes(self) -> list[dict[str, str]]:
        linear = {"category": "linear", "settleCoin": self.account.currency}
        return [{"category": "spot"}, *([linear] if linear in self._derivative_scopes() else [])]

    def _page(
        self, shape: type[Row], endpoint: Callable[..., Any], **query: Any
    ) -> shapes.Listed[Row]:
        return parse(shapes.Listed[shape], self.call(endpoint, query))  # type: ignore[valid-type]

    def _list(self, shape: type[Row], endpoint: Callable[..., Any], **query: Any) -> list[Row]:
        def read(cursor: str | None) -> tuple[list[Row], str | None]:
            more = {"cursor": cursor} if cursor else {}
            page = self._page(shape, endpoint, **query, limit=50, **more).result
            # The last page has a cursor too.
            return page.rows, page.nextPageCursor if page.rows else None

        return every_page(read)

    def _row(self, order: shapes.Order, category: str) -> OrderRow:
        at_market, status = order.orderType == "Market", _STATUSES.get(order.orderStatus)
        in_money = at_market and order.marketUnit == "quoteCoin"
        # A market order's price is only Bybit's own collar.
        limit, stop = None if at_market else order.price, order.triggerPrice
        if "TakeProfit" in order.stopOrderType:
            limit, stop = limit or stop, None
        return OrderRow(
            id=order.orderId,
            wire_id=order.orderLinkId,
            market_id=order.symbol,
            spot=category == "spot",
            side=Side(order.side.lower()),
            size=None if in_money else order.qty,
            limit_price=limit,
            stop_price=stop,
            status=status or Status.UNKNOWN,
            filled_size=order.cumExecQty,
            filled_cost=order.cumExecValue or ZERO,
            fees={self.coin_named(coin): fee for coin, fee in (order.cumFeeDetail or {}).items()},
            placed_at=order.createdTime,
            changed_at=order.updatedTime,
            # It also says why Bybit itself cancelled an order, as for want of buyers.
            note="" if order.rejectReason in _NO_REASON else order.rejectReason,
        )


def _spans(since: datetime) -> Iterator[dict[str, int]]:
    """Asked for more than a week, Bybit would leave out the newest rows."""
    # Its clock may be ahead of ours.
    end = clock.now() + timedelta(minutes=1)
    while since < end:
        until = min(since + _LONGEST_SPAN, end)
        yield {"startTime": milliseconds(since), "endTime": milliseconds(until) - 1}
        since = until
