"""Stocks and options in a Robinhood Agentic account, through Robinhood's MCP server."""

import uuid
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any

from brokers.common.adapter import DUST_USD, Adapter, cannot_follow
from brokers.common.wire import on_the_grid
from brokers.connection.budget import urgently
from brokers.connection.replies import parse, readable
from brokers.errors import BrokerError, BrokerRefused, BrokerUnavailable, Cause, before_sending
from brokers.market import listings
from brokers.market.history import Candle, LastTrade, Timeframe
from brokers.market.instruments import AssetClass, Instrument
from brokers.market.quotes import Quote
from brokers.market.stand_in import stand_in
from brokers.protocol import (
    Activity,
    Balances,
    BrokerOrder,
    BrokerPosition,
    Capabilities,
    CompanyDates,
    OrderRequest,
    OrderType,
    Side,
    Status,
    Terms,
    TimeInForce,
)
from brokers.robinhood import orders, shapes
from brokers.robinhood.account import agentic_account, probe_surface
from brokers.robinhood.market import Market
from brokers.robinhood.order_lists import ORDER_SHAPES, find_order, list_orders
from brokers.robinhood.venue import VENUE
from guardrails_site import clock

if TYPE_CHECKING:
    from brokers.robinhood.tools import Tools

# A place begins no call after this, so that it ends within the 30 s that the gate allows.
PLACING_SECONDS = 12


class Robinhood(Adapter):
    # Its tool describes orders of several legs, and refuses every one.
    capabilities = Capabilities(
        asset_classes=frozenset({AssetClass.STOCK, AssetClass.OPTION}),
        times_in_force=frozenset({TimeInForce.DAY, TimeInForce.GTC}),
        refuses_opposing=frozenset({AssetClass.OPTION}),
        option_chains=True,
        daily_bars=True,
        timeframes=frozenset(Timeframe),
        last_trades=True,
        company_dates=True,
        echoes_wire_id=False,
    )
    # The live orders that `orders` last had to leave out. None until it has been called.
    _left_out: list[str] | None = None

    @cached_property
    def tools(self) -> "Tools":
        if obstacle := VENUE.obstacle(paper=self.account.paper):
            raise BrokerRefused(obstacle)
        # Only now, since it needs the extra.
        from brokers.robinhood.tools import Tools

        return Tools(self.credentials)

    @cached_property
    def market(self) -> Market:
        return Market(self.tools)

    def wire_id(self, order_id: str) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, order_id))

    def unsupported(self, terms: Terms) -> str | None:
        if missing := super().unsupported(terms):
            return missing
        if terms.instrument.contract and terms.limit_price is None:
            if terms.time_in_force is TimeInForce.GTC:
                return f"a good-till-cancelled {terms.order_type} order for an option"
            if terms.order_type is OrderType.STOP and terms.side is Side.BUY:
                return "a stop order that buys an option; use a stop_limit"
        return None

    def is_paper(self) -> bool:
        return False

    def surface(self) -> str:
        with self.tools.together():
            return probe_surface(self.tools)

    def balances(self) -> Balances:
        """Fails while the account has what we cannot model, so that opens stop.

        `positions` and `orders` must not: the assignment guard and order sync depend on them.
        """
        with self.tools.together():
            portfolio = self.tools.read("get_portfolio", shapes.Portfolio, **self._whose())
            if self._left_out is None:
                self.orders(clock.now())
        if self._left_out:
            raise cannot_follow("Robinhood", self._left_out[0])
        for name, value in portfolio:
            if name not in ("total_value", "cash") and abs(value or 0) >= DUST_USD:
                kind = name.removesuffix("_value").replace("_", " ")
                raise cannot_follow("Robinhood", f"holdings in {kind}")
        return Balances(cash=portfolio.cash, equity=portfolio.total_value)

    def positions(self) -> list[BrokerPosition]:
        with self.tools.together():
            read, whose = self.tools.read_all, self._whose()
            stocks = read("get_equity_positions", "positions", shapes.StockPosition, **whose)
            options = read(
                "get_option_positions", "positions", shapes.OptionPosition, nonzero=True, **whose
            )
            named = self.market.options_with(row.option_id for row in options if row.quantity)
            for row in options:
                # One that cannot be named must not hide the others from the assignment guard.
                named.setdefault(row.option_id, stand_in(row.option_id, multiplier=Decimal(100)))
            held: list[tuple[Instrument, shapes.StockPosition | shapes.OptionPosition]] = [
                *((listings.stock(row.symbol), row) for row in stocks if row.quantity),
                *((named[row.option_id], row) for row in options if row.quantity),
            ]
            return [
                BrokerPosition(
                    instrument=instrument,
                    size=-abs(row.quantity) if row.type == "short" else row.quantity,
                )
                for instrument, row in held
            ]

    def activity(self, since: datetime) -> list[Activity]:
        # Robinhood has no tool for it.
        return []

    def instrument(self, symbol: str) -> Instrument | None:
        with self.tools.together():
            return self.market.instrument(symbol)

    def canary(self) -> Instrument | None:
        return self.instrument("SPY")

    def quotes(self, instruments: Sequence[Instrument]) -> dict[str, Quote]:
        with self.tools.together():
            return self.market.quotes(instruments)

    def last_trades(self, instruments: Sequence[Instrument]) -> dict[str, LastTrade]:
        with self.tools.together():
            return self.market.last_trades(instruments)

    def candles(
        self, instrument: Instrument, timeframe: Timeframe, start: datetime, end: datetime
    ) -> list[Candle]:
        with self.tools.together():
            return self.market.candles(instrument, timeframe, start, end)

    def option_chain(self, underlying: str, first: date, last: date) -> list[Instrument]:
        with self.tools.together():
            return self.market.chain(underlying, first, last)

    def company_dates(self, symbol: str) -> CompanyDates:
        with self.tools.together():
            return self.market.company_dates(symbol)

    def place(self, request: OrderRequest) -> BrokerOrder:
        kind = "option" if request.terms.instrument.contract else "equity"
        with urgently(request.closes), self.tools.together(PLACING_SECONDS):
            with before_sending():
                whose = self._whose()
                self.require_supported(request.terms)
                request = request.with_terms(on_the_grid(request.terms))
                arguments = whose | self._arguments(request)
            sent_at = clock.now()
            reply = self.tools.change(f"place_{kind}_order", **arguments)
            if reply.get("approval") and not reply.get("order"):
                # Calling it rejected would free capacity that one tap in the app can still use.
                raise BrokerUnavailable(
                    "Robinhood is holding the order for approval in its app. Decline it there, "
                    "and turn trade approvals off."
                )
            with suppress(BrokerError), readable():
                if report := self._reports([parse(ORDER_SHAPES[kind], reply["order"])])[0]:
                    return report
            # Robinhood does not echo our id, so its own is worth keeping even without the rest.
            return self.receipt(reply["order"]["id"], request, sent_at, Status.UNKNOWN)

    def cancel(self, order_id: str) -> None:
        with self.tools.together(), self.cancelling(order_id):
            found = find_order(self.tools, order_id)
            if found is None or not orders.status_of(found).live:
                return
            kind = "option" if isinstance(found, shapes.OptionOrder) else "equity"
            reply = self.tools.change(f"cancel_{kind}_order", order_id=order_id, **self._whose())
            if not reply["accepted"]:
                raise BrokerRefused("Robinhood did not accept the cancel.")

    def order(self, order_id: str) -> BrokerOrder | None:
        with self.tools.together():
            found = find_order(self.tools, order_id)
            return self._reports([found])[0] if found else None

    def orders(self, since: datetime) -> list[BrokerOrder]:
        with self.tools.together():
            rows = list_orders(self.tools, since)
            reports = self._reports(rows)
        self._left_out = [
            _described(row)
            for row, report in zip(rows, reports, strict=True)
            if report is None and orders.status_of(row).live
        ]
        return [report for report in reports if report]

    def _arguments(self, request: OrderRequest) -> dict[str, Any]:
        instrument = request.terms.instrument
        if instrument.contract is None:
            return orders.stock_arguments(request)
        if (found := self.market.option_named(instrument.symbol)) is None:
            raise BrokerRefused(f"Robinhood does not list {instrument.symbol}.", Cause.BAD_ORDER)
        return orders.option_arguments(request, found[0])

    def _reports(self, rows: Sequence[Any]) -> list[BrokerOrder | None]:
        legs = [leg for row in rows if isinstance(row, shapes.OptionOrder) for leg in row.legs]
        options = self.market.options_with(leg.option_id for leg in legs if leg.option_id)
        return [
            orders.option_report(row, options)
            if isinstance(row, shapes.OptionOrder)
            else orders.stock_report(row)
            for row in rows
        ]

    def _whose(self) -> dict[str, Any]:
        return {"account_number": agentic_account(self.tools).account_number}


def _described(row: shapes.Order) -> str:
    if isinstance(row, shapes.OptionOrder):
        return f"an order in {row.chain_symbol} options that is neither one leg nor a vertical"
    return "an order for an amount of dollars"
