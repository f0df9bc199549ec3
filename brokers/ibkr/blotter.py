"""IBKR's lists of orders and trades. Each may be read once in five seconds, so reads are shared."""

from contextlib import suppress
from datetime import datetime, timedelta

from pydantic import RootModel

from brokers.common.times import from_milliseconds
from brokers.errors import BrokerUnavailable
from brokers.ibkr import shapes
from brokers.ibkr.gateway import ORDER_LIST, TRADES, Gateway, NotServed
from guardrails_site import clock
from guardrails_site.formats.values import Value
from guardrails_site.storage.locks import only_runner

REUSED_FOR = timedelta(seconds=ORDER_LIST.seconds)
MOST_ORDERS = 1000
_TRADES_REUSED_FOR = timedelta(seconds=30)
_KEPT_FOR = timedelta(days=1)
_WARM_FOR = timedelta(minutes=1)
_WAIT_SECONDS = 15
_MOST_DATED = 20


class Blotter(Value):
    """The orders that are live, or that ended in this session."""

    read_at: datetime
    orders: list[shapes.Order]
    # The list does not say when an order was placed. This is the earliest that each was known.
    first_seen: dict[str, datetime]


class _Trades(Value):
    read_at: datetime
    trades: list[shapes.Trade]


def last_blotter(gateway: Gateway) -> Blotter | None:
    return gateway.memory.recall("orders", Blotter)


def outdate(gateway: Gateway) -> None:
    """Something has happened that no list read before now can show."""
    gateway.memory.keep("outdated", RootModel[datetime](clock.now()), REUSED_FOR)


def current_blotter(gateway: Gateway) -> Blotter:
    oldest = clock.now() - REUSED_FOR
    if outdated := gateway.memory.recall("outdated", RootModel[datetime]):
        oldest = outdated.root
    if (last := last_blotter(gateway)) and last.read_at > oldest:
        return last
    with only_runner(f"ibkr-orders:{gateway.account.pk}", wait_seconds=_WAIT_SECONDS) as alone:
        if (last := last_blotter(gateway)) and last.read_at > oldest:
            return last
        if not alone:
            raise BrokerUnavailable("Another process is still reading IBKR's orders.")
        blotter = _read_blotter(gateway, last)
        gateway.memory.keep("orders", blotter, _KEPT_FOR)
        return blotter


def last_trades(gateway: Gateway) -> list[shapes.Trade]:
    """Whatever was read lately, without waiting for a turn."""
    kept = gateway.memory.recall("trades", _Trades)
    return kept.trades if kept else []


def current_trades(gateway: Gateway) -> list[shapes.Trade]:
    """The last week's."""

    def read() -> list[shapes.Trade]:
        _, reply = gateway.get_in_turn("/iserver/account/trades", TRADES, days=7)
        rows = reply.parse(list[shapes.Trade])
        ours = {row.execution_id: row for row in rows if row.account == gateway.account_id}
        return list(ours.values())

    kept = gateway.memory.recall("trades", _Trades)
    if kept and clock.now() - kept.read_at < _TRADES_REUSED_FOR:
        return kept.trades
    trades = read()
    # As with orders, a session's first list may be empty.
    if not trades and (kept is None or kept.trades):
        trades = read()
    gateway.memory.keep("trades", _Trades(read_at=clock.now(), trades=trades), _WARM_FOR)
    return trades


def _read_blotter(gateway: Gateway, last: Blotter | None) -> Blotter:
    def read() -> tuple[datetime, list[shapes.Order], bool]:
        warm = gateway.select_account() and gateway.memory.is_marked("warm")
        read_at, reply = gateway.get_in_turn("/iserver/account/orders", ORDER_LIST)
        rows = reply.parse(shapes.Orders).orders
        gateway.memory.mark("warm", _WARM_FOR)
        if len(rows) >= MOST_ORDERS:
            raise BrokerUnavailable(f"IBKR lists only {MOST_ORDERS} orders, and has that many.")
        return read_at, [row for row in rows if row.acct == gateway.account_id], warm

    read_at, orders, warm = read()
    # A session's first list may be empty whatever the account holds.
    if not orders and (not warm or last is None or last.orders):
        read_at, orders, _ = read()
    known = last.first_seen if last else {}
    first_seen = {
        row.order_id: known.get(row.order_id)
        or (from_milliseconds(row.last_event) if row.last_event else read_at)
        for row in orders
    }
    if last:
        # A fill or a cancel would date an authorization's order after its lapse.
        changed = [o for o in orders if o.filled_quantity or o.status == "Cancelled"]
        unwatched = [
            row.order_id
            for row in changed
            if row.order_id not in known and not row.parent_id
            if first_seen[row.order_id] - last.read_at > REUSED_FOR * 2
        ]
        for name in unwatched[:_MOST_DATED]:
            first_seen[name] = _placed_between(gateway, name, last.read_at, first_seen[name])
    return Blotter(read_at=read_at, orders=orders, first_seen=first_seen)


def _placed_between(gateway: Gateway, order_id: str, first: datetime, last: datetime) -> datetime:
    """IBKR does not say in which zone it gives the time, so only one that fits is believed."""
    with suppress(NotServed, ValueError):
        said = gateway.order_status(order_id).order_time or ""
        placed_at = datetime.strptime(f"{said}Z", "%y%m%d%H%M%S%z")
        if first - REUSED_FOR <= placed_at <= last:
            return placed_at
    return last
