"""Stocks, options and futures at Interactive Brokers, through the Client Portal Gateway."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cached_property

from pydantic import RootModel

from brokers.common.adapter import Adapter
from brokers.common.legs import whole_order_id
from brokers.common.wire import on_the_grid
from brokers.connection import budget
from brokers.connection.replies import every_page, readable
from brokers.errors import BrokerError, BrokerRefused, Cause, before_sending
from brokers.ibkr import blotter, market_data, shapes, tickets
from brokers.ibkr.contracts import Contracts, Known
from brokers.ibkr.gateway import Gateway
from brokers.ibkr.reports import Reports, status_of
from brokers.market.history import Candle, LastTrade, Timeframe
from brokers.market.instruments import AssetClass, Instrument
from brokers.market.quotes import Quote
from brokers.market.stand_in import is_stand_in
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

_POSITIONS_IN_A_PAGE = 100
_NOTHING_TO_CANCEL = re.compile("doesn't exist|not found|inactive|not active", re.IGNORECASE)
_Sizes = RootModel[dict[int, Decimal]]


class Ibkr(Adapter):
    capabilities = Capabilities(
        asset_classes=frozenset({AssetClass.STOCK, AssetClass.OPTION, AssetClass.FUTURE}),
        times_in_force=frozenset({TimeInForce.DAY, TimeInForce.GTC, TimeInForce.IOC}),
        spreads=True,
        combinations=True,
        refuses_opposing=frozenset({AssetClass.OPTION}),
        brackets=frozenset({AssetClass.FUTURE}),
        amends=True,
        option_chains=True,
        daily_bars=True,
        timeframes=frozenset(Timeframe),
        last_trades=True,
        orders_lag=blotter.REUSED_FOR,
    )

    @cached_property
    def gateway(self) -> Gateway:
        return Gateway(self.credentials)

    @cached_property
    def contracts(self) -> Contracts:
        return Contracts(self.gateway)

    @cached_property
    def reports(self) -> Reports:
        return Reports(self.contracts)

    def unsupported(self, terms: Terms) -> str | None:
        if len(terms.legs) > 1 and terms.order_type not in (OrderType.LIMIT, OrderType.MARKET):
            return "a stop on a spread"
        return super().unsupported(terms)

    def login_expires_at(self) -> None:
        """IBKR ends every login within a day, and does not say when.

        Any guess would fall before the next open, and so block every open for good. When the
        login does end, reconcile fails, which blocks opens and alerts a person.
        """

    def is_paper(self) -> bool:
        return self.gateway.session().is_paper

    def surface(self) -> str:
        blotter.current_trades(self.gateway)
        canary = self.gateway.settings.canary.upper()
        self.gateway.get("/iserver/secdef/search", symbol=canary).parse(list[shapes.Match])
        return "brokerage session, trades, contract search"

    def balances(self) -> Balances:
        self.require_mode(paper=self.is_paper())
        summary = self.gateway.get(f"{self.gateway.portfolio()}/summary").parse(shapes.Summary)
        cash, equity = summary.totalcashvalue, summary.netliquidation
        if {cash.currency, equity.currency, self.account.currency} != {"USD"}:
            raise BrokerRefused("The gate takes only an IBKR account whose base currency is USD.")
        return Balances(cash=cash.amount, equity=equity.amount)

    @readable()
    def positions(self) -> list[BrokerPosition]:
        path = f"{self.gateway.portfolio()}/positions"

        def read(page: int | None) -> tuple[list[shapes.Position], int | None]:
            rows = self.gateway.get(f"{path}/{page or 0}").parse(list[shapes.Position])
            return rows, (page or 0) + 1 if len(rows) >= _POSITIONS_IN_A_PAGE else None

        self.gateway.ask(f"{path}/invalidate")
        rows = {row.conid: row for row in every_page(read) if row.position}
        sizes = _Sizes({conid: row.position for conid, row in rows.items()})
        if sizes != self.gateway.memory.recall("positions", _Sizes):
            # Held against a list of orders from before the fill, they would look like drift.
            blotter.outdate(self.gateway)
            self.gateway.memory.keep("positions", sizes, timedelta(hours=1))
        return [self._position(row) for row in rows.values()]

    @readable()
    def positions_in(self, instruments: Sequence[Instrument]) -> list[BrokerPosition]:
        listed = self._listed(instruments)
        if not len(listed) == len(instruments) == 1:
            return self.positions()
        path = self.gateway.portfolio()
        self.gateway.ask(f"{path}/positions/invalidate")
        rows = self.gateway.get(f"{path}/position/{listed[0].conid}").parse(list[shapes.Position])
        return [self._position(row) for row in rows if row.position]

    def activity(self, since: datetime) -> list[Activity]:
        """The gateway has no account-wide record of it. The gate goes by the positions."""
        return []

    def instrument(self, symbol: str) -> Instrument | None:
        known = self.contracts.find(symbol)
        return known.instrument if known else None

    def canary(self) -> Instrument | None:
        return self.instrument(self.gateway.settings.canary.upper())

    def quotes(self, instruments: Sequence[Instrument]) -> dict[str, Quote]:
        return market_data.quotes(self.gateway, self._listed(instruments))

    def last_trades(self, instruments: Sequence[Instrument]) -> dict[str, LastTrade]:
        return market_data.last_trades(self.gateway, self._listed(instruments))

    def option_chain(self, underlying: str, first: date, last: date) -> list[Instrument]:
        return self.contracts.chain(underlying, first, last)

    def candles(
        self, instrument: Instrument, timeframe: Timeframe, start: datetime, end: datetime
    ) -> list[Candle]:
        known = self.contracts.require(instrument)
        return market_data.candles(self.gateway, known, timeframe, start, end)

    def place(self, request: OrderRequest) -> BrokerOrder:
        with budget.urgently(request.closes):
            with before_sending():
                self.require_mode(paper=self.is_paper())
                request = request.with_terms(on_the_grid(request.terms))
                body = {"orders": tickets.tickets(self.contracts, request)}
            path, sent_at = f"/iserver/account/{self.gateway.account_id}/orders", clock.now()
            confirm = tickets.confirmable(self.gateway, closes=request.closes)
            taken = tickets.submit(self.gateway, path, body, confirm=confirm)

            # The answer has no fills, so it cannot end an order.
            status = status_of(taken.order_status, filled=Decimal(0))
            live = status if status.live else Status.WORKING
            placed = self.receipt(taken.order_id or "", request, sent_at, live)
            self.reports.remember(placed)
            if status is not Status.WORKING:
                with suppress(BrokerError):
                    return self.reports.with_status(placed)
            return placed

    def cancel(self, order_id: str) -> None:
        whole = whole_order_id(order_id)
        with self.cancelling(order_id):
            with before_sending():
                path = tickets.order_path(self.gateway, whole)
                self.gateway.session()
                params = tickets.automated(self.gateway) if self._may_be_future(order_id) else {}
            try:
                with self.gateway.dialogue():
                    self.gateway.change("DELETE", path, params=params).parse(shapes.Cancelling)
            except BrokerRefused as refusal:
                if _NOTHING_TO_CANCEL.search(str(refusal)):
                    self.reports.note_cancel(whole)
                raise
            self.reports.note_cancel(whole)

    def amend(self, order_id: str, terms: Terms) -> BrokerOrder:
        with budget.urgently():
            with before_sending():
                self.require_mode(paper=self.is_paper())
                path, before = tickets.order_path(self.gateway, order_id), self.order(order_id)
                if before is None:
                    raise BrokerRefused("IBKR does not show that order.", Cause.BAD_ORDER)
                if before.status.live and terms.size <= before.filled_size:
                    raise BrokerRefused("That much has already filled.", Cause.NOT_AMENDABLE)
                # IBKR takes the whole ticket again, so what is left out would be reset.
                lasts = {"time_in_force": before.terms.time_in_force}
                terms = on_the_grid(terms.model_copy(update=lasts))
                after_hours = self.reports.works_after_hours(order_id)
                body = tickets.ticket(self.contracts, terms, extended_hours=after_hours)
            confirm = tickets.confirmable(self.gateway, closes=self._reduces(before))
            try:
                tickets.submit(self.gateway, path, body, confirm=confirm)
            finally:
                blotter.outdate(self.gateway)
            amended = before.model_copy(update={"terms": terms, "changed_at": clock.now()})
            self.reports.remember(amended)
            return amended

    def order(self, order_id: str) -> BrokerOrder | None:
        return self.reports.one(order_id) if tickets.is_order_id(whole_order_id(order_id)) else None

    def orders(self, since: datetime) -> list[BrokerOrder]:
        return self.reports.since(since)

    def _listed(self, instruments: Sequence[Instrument]) -> list[Known]:
        found = [self.contracts.find(i.symbol) for i in instruments if not is_stand_in(i)]
        return [known for known in found if known]

    def _reduces(self, order: BrokerOrder) -> bool:
        """IBKR is not told whether an order closes, so this goes by the positions last read."""
        sizes = self.gateway.memory.recall("positions", _Sizes)
        held = sizes and sizes.root.get(self.contracts.require(order.terms.instrument).conid)
        return order.parent_id is not None or (held or 0) * order.terms.side.sign < 0

    def _position(self, row: shapes.Position) -> BrokerPosition:
        instrument, price = self.contracts.by_conid(row.conid).instrument, row.mkt_price
        if is_stand_in(instrument) and row.mkt_value:
            # A bond's price is a percentage.
            price = round(row.mkt_value / row.position / instrument.multiplier, 10)
        priced = price and (price > 0 or instrument.asset_class is AssetClass.FUTURE)
        return BrokerPosition(
            instrument=instrument, size=row.position, price=price if priced else None
        )

    def _may_be_future(self, order_id: str) -> bool:
        with suppress(BrokerError):
            if known := self.reports.last_known(order_id):
                return known.terms.instrument.asset_class is AssetClass.FUTURE
        return True
