"""ProjectX's orders and trades as our reports."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import Decimal

from brokers.common.legs import awaiting_price
from brokers.connection.replies import readable
from brokers.projectx import shapes
from brokers.projectx.api import Api, NotFound
from brokers.projectx.contracts import Contracts
from brokers.projectx.shapes import Kind
from brokers.projectx.tickets import SIDES
from brokers.protocol import BrokerOrder, OrderType, Status, Terms
from guardrails_site.formats.amounts import ZERO

_SUSPENDED = 8
_STATUSES = {
    1: Status.WORKING,
    2: Status.FILLED,
    3: Status.CANCELED,
    4: Status.EXPIRED,
    5: Status.REJECTED,
    6: Status.WORKING,
    7: Status.WORKING,
    _SUSPENDED: Status.WORKING,
}
_SIDES = {code: side for side, code in SIDES.items()}
_EXIT_SUFFIXES = ("-SL", "-TP")
# A bracket's exits date from when its entry was placed, and may come and go between two reads.
# The firm ends every order daily.
_AN_ORDERS_LIFE = timedelta(days=1)
_MARGIN = timedelta(minutes=1)
_OPEN_KEPT_FOR = timedelta(seconds=30)
_TRADES_KEPT_FOR = timedelta(minutes=1)


class Reports:
    def __init__(self, api: Api, contracts: Contracts) -> None:
        self.api, self.contracts = api, contracts

    @readable()
    def since(self, since: datetime) -> list[BrokerOrder]:
        """Usually one request, as this runs every few seconds for every account."""
        rows = {row.id: row for row in self._search(since - _AN_ORDERS_LIFE)}
        open_lately = self.api.memory.recall_or("open", shapes.Orders, _OPEN_KEPT_FOR, self._open)
        for missed in open_lately.orders:
            if missed.id not in rows and (row := self.row(str(missed.id))):
                rows[row.id] = row
        # A fill need not move an order's own time, so only its trades can say that it is old.
        wanted = [
            row
            for row in rows.values()
            if not _never_active(row)
            and (_status(row).live or row.fill_volume or _changed_at(row) >= since)
        ]
        reports = self._reports(wanted, list(rows.values()))
        return [report for report in reports if report.status.live or report.changed_at >= since]

    @readable()
    def one(self, order_id: str) -> BrokerOrder | None:
        row = self.row(order_id)
        if row is None:
            return None
        needs_its_entry = _entry_tag(row) and not row.parent_order_id
        family = self._search(row.creation_timestamp - _MARGIN) if needs_its_entry else []
        return self._reports([row], family)[0]

    def row(self, order_id: str) -> shapes.Order | None:
        if not (order_id.isascii() and order_id.isdigit() and len(order_id) <= 18):
            return None
        # Outside the `try`: a missing account is not a missing order.
        account_id = self.api.pinned.id
        try:
            reply = self.api.read(
                "/api/Order/searchById", accountId=account_id, orderId=int(order_id)
            )
        except NotFound:
            return None
        return reply.parse(shapes.OneOrder).order

    def _search(self, start: datetime) -> list[shapes.Order]:
        reply = self.api.read_own("/api/Order/search", startTimestamp=start.isoformat())
        return reply.parse(shapes.Orders).orders

    def _open(self) -> shapes.Orders:
        return self.api.read_own("/api/Order/searchOpen").parse(shapes.Orders)

    def _trades(self, rows: Sequence[shapes.Order]) -> dict[int, list[shapes.Trade]]:
        """By order. They are read again only for a fill that the last read does not hold."""
        filled = [row for row in rows if row.fill_volume]
        if not filled:
            return {}
        kept = _by_order(self.api.memory.recall("trades", shapes.Trades))
        if all(sum(t.size for t in kept.get(row.id, [])) == row.fill_volume for row in filled):
            return kept
        start = min(row.creation_timestamp for row in filled) - _MARGIN
        reply = self.api.read_own("/api/Trade/search", startTimestamp=start.isoformat())
        trades = reply.parse(shapes.Trades)
        self.api.memory.keep("trades", trades, _TRADES_KEPT_FOR)
        return _by_order(trades)

    def _reports(
        self, rows: Sequence[shapes.Order], family: Sequence[shapes.Order]
    ) -> list[BrokerOrder]:
        trades = self._trades(rows)
        tagged = {row.custom_tag: row.id for row in family if row.custom_tag}
        reports = []
        for row in rows:
            parent = row.parent_order_id or tagged.get(_entry_tag(row) or "")
            own = trades.get(row.id, [])
            cost, fees = _cost_and_fees(row, own)
            report = BrokerOrder(
                id=str(row.id),
                wire_id=None if parent else row.custom_tag or None,
                parent_id=str(parent) if parent else None,
                terms=self._terms(row),
                status=_status(row),
                filled_size=Decimal(row.fill_volume or 0),
                filled_cost=cost,
                fees=fees,
                placed_at=row.creation_timestamp,
                changed_at=_changed_at(row, own),
            )
            reports.append(awaiting_price(report) if row.fill_volume and not cost else report)
        return reports

    def _terms(self, row: shapes.Order) -> Terms:
        has_limit = row.type in (Kind.LIMIT, Kind.STOP_LIMIT, Kind.JOIN_BID, Kind.JOIN_ASK)
        has_stop = row.type in (Kind.STOP, Kind.STOP_LIMIT, Kind.TRAILING_STOP)
        limit, stop = row.limit_price if has_limit else None, row.stop_price if has_stop else None
        return Terms(
            instrument=self.contracts.by_id(row.contract_id),
            side=_SIDES[row.side],
            size=Decimal(row.size),
            # An order of a type that we do not know may fill at any price.
            order_type=OrderType.having(limit=bool(limit), stop=bool(stop)),
            limit_price=limit,
            stop_price=stop,
        )


def _status(row: shapes.Order) -> Status:
    return _STATUSES.get(row.status, Status.UNKNOWN).with_fills(row.fill_volume or 0)


def _changed_at(row: shapes.Order, trades: Sequence[shapes.Trade] = ()) -> datetime:
    times = (row.creation_timestamp, row.update_timestamp, *(t.creation_timestamp for t in trades))
    return max(at for at in times if at)


def _entry_tag(row: shapes.Order) -> str | None:
    return row.custom_tag[:-3] if row.custom_tag and row.custom_tag[-3:] in _EXIT_SUFFIXES else None


def _never_active(row: shapes.Order) -> bool:
    """An exit has no price until its entry fills."""
    is_exit = row.parent_order_id or _entry_tag(row)
    unpriced = not (row.limit_price or row.stop_price or row.fill_volume)
    return bool(is_exit and (unpriced or row.status == _SUSPENDED))


def _by_order(trades: shapes.Trades | None) -> dict[int, list[shapes.Trade]]:
    by_order: dict[int, list[shapes.Trade]] = {}
    for trade in sorted(trades.trades if trades else [], key=lambda trade: trade.id):
        if not trade.voided:
            by_order.setdefault(trade.order_id, []).append(trade)
    return by_order


def _cost_and_fees(row: shapes.Order, trades: Sequence[shapes.Trade]) -> tuple[Decimal, Decimal]:
    """The trades were read at another moment than the order, so they may be ahead or behind."""
    left, cost, fees = row.fill_volume or 0, ZERO, ZERO
    for trade in trades:
        if trade.size > left:
            break
        left -= trade.size
        cost += trade.size * trade.price
        fees += (trade.fees or ZERO) + (trade.commissions or ZERO)
    if not left:
        return cost, fees
    return (row.filled_price or ZERO) * (row.fill_volume or 0), fees
