"""OKX's trading account, in spot or futures mode."""

from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any

from brokers.common.times import milliseconds
from brokers.connection.replies import readable
from brokers.errors import BrokerRefused
from brokers.exchanges import okx_shapes as shapes
from brokers.exchanges.codes import OKX
from brokers.exchanges.exchange import Coin, Contracts, Ticker
from brokers.exchanges.markets import Market
from brokers.exchanges.okx_orders import OkxOrders, is_recent
from brokers.market.history import LastTrade
from brokers.market.listings import usable_quote
from brokers.protocol import Activity, ActivityKind, OrderRequest
from guardrails_site.formats.amounts import ZERO, plain

_BILLS = {"1": ActivityKind.TRANSFER, "7": ActivityKind.FEE, "8": ActivityKind.INCOME}
_IN_TWO_SECONDS = {"config": 5, "bills": 5, "bills-archive": 5, "balance": 10, "positions": 10}


class Okx(OkxOrders):
    codes = OKX

    def prepare(self, client: Any) -> None:
        client.password = self.credentials["passphrase"]
        wanted = client.options["fetchMarkets"]
        wanted["types"] = [kind for kind in wanted["types"] if kind in ("spot", "swap")]
        if self.account.paper:
            client.set_sandbox_mode(True)

    def goes_to_demo(self, host: str, headers: Mapping[str, str]) -> bool:
        return headers.get("x-simulated-trading") == "1"

    def verdict(self, body: Any) -> tuple[int, str]:
        # What became of an order is in its own row, under a code that says only "failed".
        for row in body.get("data") or []:
            if isinstance(row, dict) and row.get("sCode", "0") != "0":
                # 51008_1000 is one wording of 51008.
                return int(str(row["sCode"]).partition("_")[0]), str(row["sMsg"])
        return int(body["code"]), str(body["msg"])

    def allowance(self, path: str) -> tuple[int, int]:
        return _IN_TWO_SECONDS.get(path.rpartition("/")[2], 20), 2

    def key_can_withdraw(self) -> bool:
        return "withdraw" in self._config().perm

    @readable()
    def coins(self) -> list[Coin]:
        [wallet] = self._page(shapes.Wallet, self.client.privateGetAccountBalance)
        return [Coin(self.coin_named(c.ccy), c.cashBal, c.eq, c.eqUsd) for c in wallet.details]

    @readable()
    def contracts(self, only: Market | None) -> list[Contracts]:
        config = self._config()
        if config.acctLv not in ("1", "2"):
            raise BrokerRefused("Set the OKX account to spot mode or futures mode.")
        if config.acctLv == "2" and config.posMode != "net_mode":
            raise BrokerRefused("Set the OKX account to one-way mode. It is in hedge mode.")
        endpoint = self.client.privateGetAccountPositions
        query = {"instId": only.id} if only else {}
        return [
            Contracts(row.instId, row.pos or ZERO, row.markPx, _oddity(row))
            for row in self._page(shapes.Position, endpoint, **query)
        ]

    def activity(self, since: datetime) -> list[Activity]:
        client = self.client
        query: dict[str, Any] = {"ccy": self.account.currency, "begin": milliseconds(since)}
        recent, archive = client.privateGetAccountBills, client.privateGetAccountBillsArchive
        endpoint = recent if is_recent(since) else archive
        return [
            Activity(
                id=bill.billId,
                kind=kind,
                amount=bill.balChg,
                at=bill.ts,
                symbol=self.perpetual_named(bill.instId),
            )
            for number, kind in _BILLS.items()
            for bill in self._list(shapes.Bill, endpoint, "billId", type=number, **query)
        ]

    def tickers(self, *, spot: bool, only: str | None) -> dict[str, Ticker]:
        client, kind = self.client, "SPOT" if spot else "SWAP"
        if only:
            rows = self._page(shapes.Ticker, client.publicGetMarketTicker, instId=only)
        else:
            rows = self._page(shapes.Ticker, client.publicGetMarketTickers, instType=kind)
        return {
            t.instId: Ticker(
                usable_quote(t.bidPx, t.askPx, t.ts, bid_size=t.bidSz, ask_size=t.askSz),
                LastTrade(price=t.last, size=t.lastSz) if t.last else None,
            )
            for t in rows
        }

    def set_leverage(self, market: Market, leverage: Decimal) -> None:
        body = {"instId": market.id, "lever": plain(leverage), "mgnMode": "cross"}
        self.call(self.client.privatePostAccountSetLeverage, body)

    def extras(self, request: OrderRequest) -> dict[str, Any]:
        terms = request.terms
        # Left to itself, ccxt sends a spot stop as a margin order.
        extras = {"tdMode": "cross" if terms.instrument.margined else "cash"}
        if terms.stop_price:
            extras |= {"stopLossPrice": plain(terms.stop_price), "algoClOrdId": request.wire_id}
        return extras

    @readable()
    def _config(self) -> shapes.Config:
        [config] = self._page(shapes.Config, self.client.privateGetAccountConfig)
        return config


def _oddity(position: shapes.Position) -> str:
    if position.posSide != "net":
        return "in hedge mode"
    # Our orders are cross-margined, and would not close it.
    return "" if position.mgnMode == "cross" else "on isolated margin"
