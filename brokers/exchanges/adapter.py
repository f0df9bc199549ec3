"""Spot pairs and linear perpetuals at a crypto exchange, through ccxt."""

import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any

from django.utils.module_loading import import_string

from brokers.common.adapter import DUST_USD, Adapter, cannot_follow
from brokers.common.wire import on_the_grid
from brokers.connection.budget import urgently
from brokers.connection.replies import readable
from brokers.errors import (
    BadRequest,
    BrokerRefused,
    Cause,
    KeyCanWithdraw,
    before_sending,
)
from brokers.exchanges.venue import EXCHANGES, VENUE, ExchangeSettings
from brokers.market.history import Candle, LastTrade, Timeframe
from brokers.market.instruments import AssetClass, Instrument
from brokers.market.quotes import Quote
from brokers.protocol import (
    Activity,
    Balances,
    BrokerOrder,
    BrokerPosition,
    Capabilities,
    OrderRequest,
    OrderType,
    Side,
    Terms,
    TimeInForce,
)
from guardrails_site import clock
from guardrails_site.formats.amounts import ZERO, plain
from guardrails_site.formats.values import printable

if TYPE_CHECKING:
    from brokers.exchanges.exchange import Coin, Exchange, Ticker
    from brokers.exchanges.markets import Market

# A place begins no request after this, so that it ends within the 30 s that the gate allows.
PLACING_SECONDS = 10


class CryptoExchange(Adapter):
    capabilities = Capabilities(
        asset_classes=frozenset({AssetClass.CRYPTO, AssetClass.PERPETUAL}),
        times_in_force=frozenset({TimeInForce.GTC, TimeInForce.IOC, TimeInForce.FOK}),
        daily_bars=True,
        timeframes=frozenset(Timeframe),
        last_trades=True,
        derives_equity="The balance in the account's currency, plus open profit on perpetuals, "
        "plus each other coin at the middle of its quote.",
    )
    # The live orders that `orders` last had to leave out. None until it has been called.
    _left_out: list[str] | None = None

    @cached_property
    def exchange(self) -> "Exchange":
        if obstacle := VENUE.obstacle(paper=self.account.paper):
            raise BrokerRefused(obstacle)
        name = ExchangeSettings.of(self.account).exchange
        exchange: Exchange = import_string(EXCHANGES[name])(self.credentials, name)
        return exchange

    def wire_id(self, order_id: str) -> str:
        # OKX takes only letters and digits.
        return order_id.replace("_", "")

    def unsupported(self, terms: Terms) -> str | None:
        instrument = terms.instrument
        if missing := super().unsupported(terms):
            return missing
        if instrument.currency != self.account.currency:
            # It would move a balance of that coin, which is itself a position.
            return (
                f"orders priced in {instrument.currency}; its currency is {self.account.currency}"
            )
        if not instrument.margined and (terms.leverage or 1) > 1:
            return "leverage on a spot pair"
        is_plain = terms.time_in_force in (None, TimeInForce.GTC)
        at_once = (terms.order_type, terms.time_in_force) == (OrderType.MARKET, TimeInForce.IOC)
        if not (is_plain or at_once or terms.order_type is OrderType.LIMIT):
            return f"the time in force {terms.time_in_force} on a {terms.order_type} order"
        return None

    def is_paper(self) -> bool:
        # Demo and live trading each refuse the other's keys.
        self.exchange.coins()
        return self.account.paper

    def require_safe_key(self) -> None:
        # Demo trading has nothing to take out, and Bybit's cannot be asked.
        if not self.account.paper and self.exchange.key_can_withdraw():
            raise KeyCanWithdraw(
                "This API key can withdraw. Delete it under API in the exchange's settings, and "
                "make one that may only read and trade: no Withdraw, P2P or Pay permission."
            )

    def surface(self) -> str:
        self.require_safe_key()
        self.activity(clock.now() - timedelta(days=1))
        if canary := self.canary():
            self.daily_bars(canary, clock.now().date() - timedelta(days=2))
        crumbs = [
            coin.name for coin, market in self._paired(self.exchange.coins()) if market is None
        ]
        ignored = f"; ignoring dust in {printable(', '.join(crumbs))}" if crumbs else ""
        return f"{self.exchange.name}: markets, funding, transfers and daily bars{ignored}"

    @readable()
    def balances(self) -> Balances:
        coins = self.exchange.coins()
        own = [coin for coin in coins if coin.name == self.account.currency]
        equity = sum((coin.equity for coin in own), ZERO)
        equity += sum(held.size * (held.price or ZERO) for held in self._spot_positions(coins))
        return Balances(cash=sum((coin.balance for coin in own), ZERO), equity=equity)

    @readable()
    def positions(self) -> list[BrokerPosition]:
        """Fails while the account has anything else, so that opens stop and order sync does not."""
        held = self._spot_positions(self.exchange.coins()) + self._perpetual_positions()
        if self._left_out is None:
            self.orders(clock.now())
        if others := self._left_out or self.exchange.other_live_orders():
            raise cannot_follow("exchange", f"an order in {others[0]}")
        return held

    @readable()
    def positions_in(self, instruments: Sequence[Instrument]) -> list[BrokerPosition]:
        """A request or two, where `positions` takes a dozen, and no other market can fail it."""
        markets = [self._market(instrument.symbol) for instrument in instruments]
        held = [row for one in markets if not one.spot for row in self._perpetual_positions(one)]
        coins = self.exchange.coins() if any(market.spot for market in markets) else []
        return held + [
            BrokerPosition(instrument=market.instrument, size=coin.balance)
            for coin, market in self._paired(coins)
            if market
        ]

    @readable()
    def activity(self, since: datetime) -> list[Activity]:
        return self.exchange.activity(since)

    def instrument(self, symbol: str) -> Instrument | None:
        market = self.exchange.markets.named(symbol, fresh=True)
        return market.instrument if market else None

    def catalogue(self, asset_class: AssetClass) -> list[Instrument]:
        listed = (market.instrument for market in self.exchange.markets.all())
        return [instrument for instrument in listed if instrument.asset_class is asset_class]

    def canary(self) -> Instrument | None:
        listed = [market.instrument for market in self.exchange.markets.all()]
        traded = [one for one in listed if one.currency == self.account.currency]
        return min(traded, key=lambda one: (one.underlying != "BTC", one.symbol), default=None)

    def quotes(self, instruments: Sequence[Instrument]) -> dict[str, Quote]:
        return {symbol: t.quote for symbol, t in self._tickers(instruments).items() if t.quote}

    def last_trades(self, instruments: Sequence[Instrument]) -> dict[str, LastTrade]:
        return {symbol: t.last for symbol, t in self._tickers(instruments).items() if t.last}

    def place(self, request: OrderRequest) -> BrokerOrder:
        deadline = time.monotonic() + PLACING_SECONDS
        with urgently(request.closes):
            with before_sending():
                exchange = self.exchange
            exchange.deadline = deadline
            try:
                return self._place(request)
            finally:
                exchange.deadline = float("inf")

    def cancel(self, order_id: str) -> None:
        with self.cancelling(order_id):
            self.exchange.cancel(order_id)

    @readable()
    def order(self, order_id: str) -> BrokerOrder | None:
        row = self.exchange.order(order_id)
        return self.exchange.report(row) if row else None

    @readable()
    def orders(self, since: datetime) -> list[BrokerOrder]:
        rows = {row.id: row for row in self.exchange.orders(since)}.values()
        reports = [(row, self.exchange.report(row)) for row in rows]
        self._left_out = [row.market_id for row, made in reports if row.status.live and not made]
        return [report for _, report in reports if report]

    @readable()
    def candles(
        self, instrument: Instrument, timeframe: Timeframe, start: datetime, end: datetime
    ) -> list[Candle]:
        return self.exchange.candles(self._market(instrument.symbol), timeframe, start, end)

    @readable()
    def _tickers(self, instruments: Sequence[Instrument]) -> "dict[str, Ticker]":
        markets = [self.exchange.markets.named(instrument.symbol) for instrument in instruments]
        tickers: dict[str, Ticker] = {}
        for spot in (True, False):
            if wanted := [market for market in markets if market and market.spot == spot]:
                only = wanted[0].id if len(wanted) == 1 else None
                # Asked for by name, a market that was delisted since we listed it is an error.
                with suppress(BadRequest) if only else nullcontext():
                    found = self.exchange.tickers(spot=spot, only=only)
                    tickers |= {m.instrument.symbol: found[m.id] for m in wanted if m.id in found}
        return tickers

    def _place(self, request: OrderRequest) -> BrokerOrder:
        with before_sending():
            market = self._market(request.terms.instrument.symbol)
            # ccxt would round a price to the nearest tick, which can be the worse one.
            terms = on_the_grid(request.terms.model_copy(update={"instrument": market.instrument}))
            request = request.with_terms(terms)
            body = self._body(request)
            if not market.spot and not request.closes:
                self.exchange.require_cross_margin()
                if terms.leverage:
                    self.exchange.set_leverage(market, terms.leverage)
        sent_at = clock.now()
        try:
            order_id = self.exchange.send(body)
        except BrokerRefused as refusal:
            if refusal.cause is Cause.BUYING_POWER and market.spot and terms.side is Side.SELL:
                refusal.cause = Cause.QUANTITY_HELD
            raise
        return self.read_back(order_id, request, sent_at)

    def _body(self, request: OrderRequest) -> Any:
        terms, price = request.terms, request.market_price
        if terms.stop_price and price and (terms.stop_price - price) * terms.side.sign <= 0:
            # Bybit would take it on spot as a trigger for a move the other way.
            raise BrokerRefused("The market is already past the stop price.", Cause.BAD_ORDER)
        options = {"clientOrderId": request.wire_id, **self.exchange.extras(request)}
        if terms.order_type is OrderType.LIMIT:
            options["timeInForce"] = (terms.time_in_force or TimeInForce.GTC).upper()
        if request.closes and terms.instrument.margined:
            options["reduceOnly"] = True
        return self.exchange.call(
            self.exchange.client.create_order_request,
            terms.instrument.symbol,
            "limit" if terms.limit_price else "market",
            terms.side.value,
            plain(terms.size),
            plain(terms.limit_price) if terms.limit_price else None,
            options,
        )

    def _market(self, symbol: str) -> "Market":
        if market := self.exchange.markets.named(symbol):
            return market
        raise BrokerRefused(f"The exchange does not list {symbol}.", Cause.BAD_ORDER)

    def _paired(self, coins: "list[Coin]") -> "list[tuple[Coin, Market | None]]":
        """Each coin held besides the account's own, with its pair against that."""
        currency = self.account.currency
        return [
            (coin, self.exchange.markets.named(f"{coin.name}/{currency}"))
            for coin in coins
            if coin.balance and coin.name != currency
        ]

    def _perpetual_positions(self, only: "Market | None" = None) -> list[BrokerPosition]:
        held = []
        for row in self.exchange.contracts(only):
            if not row.size:
                continue
            market = self.exchange.markets.with_id(row.market_id, spot=False)
            if row.oddity or not market or market.instrument.currency != self.account.currency:
                raise cannot_follow("exchange", f"a position in {row.market_id} {row.oddity}")
            held.append(
                BrokerPosition(instrument=market.instrument, size=row.size, price=row.price)
            )
        return held

    def _spot_positions(self, coins: "list[Coin]") -> list[BrokerPosition]:
        paired = self._paired(coins)
        quotes = self.quotes([market.instrument for _, market in paired if market])
        held = []
        for coin, market in paired:
            quote = quotes.get(market.instrument.symbol) if market else None
            # Counting it as worthless would show as a loss.
            if quote is None and abs(coin.worth_usd or ZERO) >= DUST_USD:
                unpriced = f"{coin.name} without a price in {self.account.currency}"
                raise cannot_follow("exchange", unpriced)
            if market:
                price = quote.mid if quote else None
                held.append(
                    BrokerPosition(instrument=market.instrument, size=coin.balance, price=price)
                )
        return held
