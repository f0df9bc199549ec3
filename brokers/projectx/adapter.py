"""Futures at TopstepX, through the ProjectX Gateway API."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import cached_property

from brokers.common.adapter import Adapter
from brokers.common.bars import between
from brokers.common.wire import on_the_grid
from brokers.connection import budget
from brokers.connection.replies import readable
from brokers.errors import (
    BrokerError,
    BrokerRefused,
    BrokerUnavailable,
    Cause,
    after_sending,
    before_sending,
)
from brokers.market.history import Candle, LastTrade, Timeframe
from brokers.market.instruments import AssetClass, Instrument
from brokers.market.quotes import Quote
from brokers.projectx import shapes, tickets
from brokers.projectx.api import Api
from brokers.projectx.contracts import Contracts, symbol_of
from brokers.projectx.prices import candles, last_trades
from brokers.projectx.reports import Reports
from brokers.protocol import (
    Activity,
    Balances,
    BrokerOrder,
    BrokerPosition,
    Capabilities,
    OrderRequest,
    Terms,
    TimeInForce,
)
from guardrails_site import clock

_BUSIEST_ROOTS = ("MES", "MNQ", "ES", "NQ")
_ATTEMPTS = 3
_PAUSE_SECONDS = 0.3


class ProjectX(Adapter):
    capabilities = Capabilities(
        asset_classes=frozenset({AssetClass.FUTURE}),
        order_types=frozenset(tickets.KINDS),
        # The venue takes none. An order rests until the firm's daily close, as does a position.
        times_in_force=frozenset({TimeInForce.DAY, TimeInForce.GTC}),
        brackets=frozenset({AssetClass.FUTURE}),
        amends=True,
        daily_bars=True,
        timeframes=frozenset(Timeframe),
        last_trades=True,
        derives_quotes="The bid and the ask are both the last trade, from one-second bars.",
        derives_equity="The realized balance plus each position's open profit at the last trade.",
    )

    @cached_property
    def api(self) -> Api:
        return Api(self.credentials)

    @cached_property
    def contracts(self) -> Contracts:
        return Contracts(self.api)

    @cached_property
    def reports(self) -> Reports:
        return Reports(self.api, self.contracts)

    def is_paper(self) -> bool:
        return self.api.read_account().practice

    def surface(self) -> str:
        now = clock.now().isoformat()
        self.api.read_own("/api/Trade/search", startTimestamp=now).parse(shapes.Trades)
        self.reports.row("1")
        return "trade search, order search by id"

    @readable()
    def balances(self) -> Balances:
        if self.account.currency != "USD":
            raise BrokerRefused(f"ProjectX accounts are in USD, not {self.account.currency}.")
        for _ in range(_ATTEMPTS):
            positions, account = self._positions(), self.api.read_account()
            self.require_mode(paper=account.practice)
            # A close between the two reads would count its profit twice, and could raise a
            # trailing drawdown's peak for good.
            if positions == self._positions():
                equity = account.balance + self._open_profit(positions)
                return Balances(cash=account.balance, equity=equity)
        raise BrokerUnavailable("The positions kept changing while the balance was read.")

    @readable()
    def positions(self) -> list[BrokerPosition]:
        rows = self._positions()
        quotes: dict[str, Quote] = {}
        # A position must be seen, and closed, even when it has no price.
        with suppress(BrokerError):
            quotes = last_trades(self.api, [row.contract_id for row in rows])
        return [
            BrokerPosition(
                instrument=self.contracts.by_id(row.contract_id),
                size=Decimal(row.signed_size),
                price=quotes[row.contract_id].mid if row.contract_id in quotes else None,
            )
            for row in rows
        ]

    def activity(self, since: datetime) -> list[Activity]:
        """ProjectX has no record of payouts or resets. They show only in the balance."""
        return []

    def instrument(self, symbol: str) -> Instrument | None:
        contract = self.contracts.find(symbol)
        return self.contracts.instrument(contract) if contract else None

    def canary(self) -> Instrument | None:
        active = [c for c in self.contracts.available() if c.active_contract and symbol_of(c)]
        instruments = [self.contracts.instrument(contract) for contract in active]
        return min(instruments, key=lambda i: i.underlying not in _BUSIEST_ROOTS, default=None)

    def quotes(self, instruments: Sequence[Instrument]) -> dict[str, Quote]:
        contracts = {each.symbol: self.contracts.find(each.symbol) for each in instruments}
        symbols = {contract.id: symbol for symbol, contract in contracts.items() if contract}
        return {symbols[found]: quote for found, quote in last_trades(self.api, symbols).items()}

    def last_trades(self, instruments: Sequence[Instrument]) -> dict[str, LastTrade]:
        quotes = self.quotes(instruments).items()
        return {symbol: LastTrade(price=quote.bid, at=quote.quoted_at) for symbol, quote in quotes}

    @readable()
    def candles(
        self, instrument: Instrument, timeframe: Timeframe, start: datetime, end: datetime
    ) -> list[Candle]:
        contract_id = self.contracts.require(instrument).id
        return between(candles(self.api, contract_id, instrument, timeframe, start), start, end)

    def place(self, request: OrderRequest) -> BrokerOrder:
        with budget.urgently(request.closes):
            with before_sending():
                account, request = self.api.pinned, request.with_terms(on_the_grid(request.terms))
                self.require_mode(paper=account.practice)
                if account.simulated is False and not request.closes:
                    raise BrokerRefused(
                        "ProjectX cannot cancel an order on a Live Funded account, so the gate "
                        "opens nothing there.",
                        Cause.RESTRICTED,
                    )
                body = {
                    "accountId": account.id,
                    "contractId": self.contracts.require(request.terms.instrument).id,
                    **tickets.ticket(request),
                }
            sent_at = clock.now()
            placed = self.api.change("/api/Order/place", body).parse(shapes.Placed)
            return self.read_back(str(placed.order_id), request, sent_at)

    def cancel(self, order_id: str) -> None:
        with self.cancelling(order_id):
            with before_sending():
                body = {"accountId": self.api.pinned.id, "orderId": int(order_id)}
            self.api.change("/api/Order/cancel", body)

    def amend(self, order_id: str, terms: Terms) -> BrokerOrder:
        with budget.urgently():
            with before_sending():
                self.require_mode(paper=self.api.pinned.practice)
                wanted = tickets.size_and_prices(on_the_grid(terms))
                body = {"accountId": self.api.pinned.id, "orderId": int(order_id), **wanted}
            self.api.change("/api/Order/modify", body)
            # The answer says only that the request arrived.
            with after_sending():
                for _ in range(_ATTEMPTS):
                    report = self.order(order_id)
                    if report and (
                        not report.status.live or tickets.size_and_prices(report.terms) == wanted
                    ):
                        return report
                    budget.sleep(_PAUSE_SECONDS)
        raise BrokerUnavailable("ProjectX took the change, but does not show it yet.")

    def order(self, order_id: str) -> BrokerOrder | None:
        return self.reports.one(order_id)

    def orders(self, since: datetime) -> list[BrokerOrder]:
        return self.reports.since(since)

    def _positions(self) -> list[shapes.Position]:
        found = self.api.read_own("/api/Position/searchOpen").parse(shapes.Positions)
        return sorted((row for row in found.positions if row.size), key=lambda r: r.contract_id)

    def _open_profit(self, positions: Sequence[shapes.Position]) -> Decimal:
        quotes = last_trades(self.api, [row.contract_id for row in positions])
        profit = Decimal(0)
        for row in positions:
            instrument = self.contracts.by_id(row.contract_id)
            if row.contract_id not in quotes:
                raise BrokerUnavailable(f"Equity is unknown: {instrument.symbol} has no price.")
            move = quotes[row.contract_id].mid - row.average_price
            profit += instrument.value_of(Decimal(row.signed_size), move)
        return profit
