"""Orders at OKX, where a stop is an "algo order" that places another when it triggers.

The two are reported as one order, under the stop's id.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, TypeVar

from brokers.common.times import milliseconds
from brokers.connection.replies import every_page, parse, readable
from brokers.exchanges import okx_shapes as shapes
from brokers.exchanges.exchange import Exchange, OrderRow
from brokers.protocol import Status
from guardrails_site import clock
from guardrails_site.formats.amounts import ZERO

Row = TypeVar("Row")

PAGE_SIZE = 100
_STATUSES = {
    "live": Status.WORKING,
    "partially_filled": Status.PARTIALLY_FILLED,
    "filled": Status.FILLED,
    "canceled": Status.CANCELED,
    "mmp_canceled": Status.CANCELED,
    "order_failed": Status.REJECTED,
}
_STOPS = ("conditional", "oco")
_OTHER_ALGOS = ("trigger", "move_order_stop", "iceberg", "twap")
_MOST_REMEMBERED = 20_000

# OKX looks an order up only within its market. One that this process has not seen is searched for.
market_of: dict[tuple[int, str], str] = {}


def is_recent(since: datetime) -> bool:
    """OKX keeps what is over a week old at other endpoints."""
    return clock.now() - since < timedelta(days=6, hours=23)


class OkxOrders(Exchange):
    """The half of `Okx` that deals with orders."""

    def orders(self, since: datetime) -> list[OrderRow]:
        # In the order in which they turn into one another, so that none slips between two lists.
        stops = {algo.algoId: algo for algo in self._pending_algos(",".join(_STOPS))}
        orders = [*self._pending(), *self._history(since)]
        rows, triggered = [], set()
        for order in orders:
            self._remember(order.ordId, order.instId)
            if order.algoId and order.algoId not in triggered:
                triggered.add(order.algoId)
                stops.pop(order.algoId, None)
                if stop := self._stop(order.algoId):
                    stops[order.algoId] = stop
            if order.algoId not in stops:
                rows.append(self._row(order))
        return rows + [self._stop_row(stop, orders) for stop in stops.values()]

    def other_live_orders(self) -> list[str]:
        return [f"{a.instId} ({kind})" for kind in _OTHER_ALGOS for a in self._pending_algos(kind)]

    def order(self, order_id: str) -> OrderRow | None:
        found = self._find(order_id, ended_too=True)
        if isinstance(found, shapes.Algo):
            return self._stop_row(found, [])
        return self._row(found) if found else None

    @readable()
    def send(self, body: dict[str, Any]) -> str:
        if body["ordType"] in _STOPS:
            endpoint = self.client.privatePostTradeOrderAlgo
            return self._page(shapes.AlgoTaken, endpoint, **body)[0].algoId
        [taken] = self._page(shapes.Taken, self.client.privatePostTradeOrder, **body)
        self._remember(taken.ordId, body["instId"])
        return taken.ordId

    def cancel(self, order_id: str) -> None:
        market_id, ids = market_of.get((self.account.pk, order_id)), [order_id]
        if market_id is None:
            if (found := self._find(order_id, ended_too=False)) is None:
                return
            market_id = found.instId
            if isinstance(found, shapes.Algo):
                ids = found.ordIdList
                if not ids:
                    body = [{"algoId": order_id, "instId": market_id}]
                    self.call(self.client.privatePostTradeCancelAlgos, body)
        for each in ids:
            endpoint = self.client.privatePostTradeCancelOrder
            self.call(endpoint, {"instId": market_id, "ordId": each})

    @readable()
    def _page(self, shape: type[Row], endpoint: Callable[..., Any], **query: Any) -> list[Row]:
        return [parse(shape, row) for row in self.call(endpoint, query)["data"]]

    def _list(
        self,
        shape: type[Row],
        endpoint: Callable[..., Any],
        id_field: str,
        stop_at: str | None = None,
        **query: Any,
    ) -> list[Row]:
        def read(after: str | None) -> tuple[list[Row], str | None]:
            more = {"after": after} if after else {}
            rows = self._page(shape, endpoint, **query, limit=PAGE_SIZE, **more)
            ids = [getattr(row, id_field) for row in rows]
            return rows, None if len(rows) < PAGE_SIZE or stop_at in ids else ids[-1]

        return every_page(read)

    def _find(self, order_id: str, *, ended_too: bool) -> shapes.Order | shapes.Algo | None:
        # OKX would call any other id a bad request, and an agent can report any.
        if not (order_id.isascii() and order_id.isdigit() and int(order_id) < 2**63):
            return None
        if market_id := market_of.get((self.account.pk, order_id)):
            return self._order(market_id, order_id)
        found = self._stop(order_id) or _among(self._pending(order_id), order_id)
        if found or not ended_too:
            return found
        return _among(self._history(None, order_id), order_id)

    def _order(self, market_id: str, order_id: str) -> shapes.Order | None:
        query = {"instId": market_id, "ordId": order_id}
        rows = self._page(shapes.Order, self.client.privateGetTradeOrder, **query)
        return _among(rows, order_id)

    def _stop(self, algo_id: str) -> shapes.Algo | None:
        rows = self._page(shapes.Algo, self.client.privateGetTradeOrderAlgo, algoId=algo_id)
        return next((algo for algo in rows if algo.ordType in _STOPS), None)

    def _pending(self, stop_at: str | None = None) -> list[shapes.Order]:
        endpoint = self.client.privateGetTradeOrdersPending
        return self._list(shapes.Order, endpoint, "ordId", stop_at)

    def _pending_algos(self, kinds: str) -> list[shapes.Algo]:
        endpoint = self.client.privateGetTradeOrdersAlgoPending
        return self._list(shapes.Algo, endpoint, "algoId", ordType=kinds)

    def _history(self, since: datetime | None, stop_at: str | None = None) -> list[shapes.Order]:
        endpoint = self.client.privateGetTradeOrdersHistory
        if since and not is_recent(since):
            endpoint = self.client.privateGetTradeOrdersHistoryArchive
        query = {"begin": milliseconds(since)} if since else {}
        return [
            order
            for kind in self.client.options["fetchMarkets"]["types"]
            for order in self._list(
                shapes.Order, endpoint, "ordId", stop_at, instType=kind.upper(), **query
            )
        ]

    def _remember(self, order_id: str, market_id: str) -> None:
        if len(market_of) >= _MOST_REMEMBERED:
            market_of.clear()
        market_of[self.account.pk, order_id] = market_id

    @readable()
    def _row(self, order: shapes.Order) -> OrderRow:
        filled = order.accFillSz or ZERO
        return replace(
            _unfilled(order, order.ordId, order.clOrdId),
            size=None if order.ordType == "market" and order.tgtCcy == "quote_ccy" else order.sz,
            limit_price=None if order.ordType == "market" else order.px,
            filled_size=filled,
            filled_cost=filled * (order.avgPx or ZERO),
            fees={self.coin_named(order.feeCcy): -order.fee} if order.fee else {},
        )

    def _stop_row(self, stop: shapes.Algo, listed: Sequence[shapes.Order]) -> OrderRow:
        limit = stop.slOrdPx if stop.slOrdPx != -1 else None
        row = replace(
            _unfilled(stop, stop.algoId, stop.algoClOrdId),
            size=None if stop.tgtCcy == "quote_ccy" and stop.side == "buy" else stop.sz,
            limit_price=limit if stop.slTriggerPx else stop.tpTriggerPx,
            stop_price=stop.slTriggerPx,
        )
        placed = {order.ordId: order for order in listed if order.algoId == stop.algoId}
        for order_id in set(stop.ordIdList) - placed.keys():
            if order := self._order(stop.instId, order_id):
                placed[order_id] = order
        if not placed:
            return row

        parts = [self._row(order) for order in placed.values()]
        if any(part.filled_size and not part.filled_cost for part in parts):
            return replace(row, status=Status.WORKING)
        fees: dict[str, Decimal] = {}
        for coin, fee in (item for part in parts for item in part.fees.items()):
            fees[coin] = fees.get(coin, ZERO) + fee
        last = max(parts, key=lambda part: (part.status.live, part.changed_at))
        return replace(
            row,
            status=last.status,
            filled_size=sum((part.filled_size for part in parts), ZERO),
            filled_cost=sum((part.filled_cost for part in parts), ZERO),
            fees=fees,
            changed_at=max(row.changed_at, *(part.changed_at for part in parts)),
        )


def _among(orders: Sequence[shapes.Order], order_id: str) -> shapes.Order | None:
    return next((order for order in orders if order.ordId == order_id), None)


def _unfilled(placed: shapes.Placed, order_id: str, wire_id: str) -> OrderRow:
    return OrderRow(
        id=order_id,
        wire_id=wire_id,
        market_id=placed.instId,
        spot=placed.instType == "SPOT",
        side=placed.side,
        size=placed.sz,
        limit_price=None,
        stop_price=None,
        # A stop that has triggered is "effective", which says nothing of its fills.
        status=_STATUSES.get(placed.state, Status.UNKNOWN),
        filled_size=ZERO,
        filled_cost=ZERO,
        fees={},
        placed_at=placed.cTime,
        changed_at=placed.uTime,
    )
