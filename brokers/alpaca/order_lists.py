"""Lists every live order in a few requests, however many there are.

No one list of Alpaca's has them all. Once a bracket's entry has filled, the list of open orders
leaves out its stop, which stays "held", and when nested may leave out its target too. Both are
always under their entry in the nested list of all orders.
"""

from datetime import datetime, timedelta

from brokers.alpaca import shapes
from brokers.alpaca.orders import WITH_EXITS
from brokers.common.times import utc_stamp
from brokers.connection.replies import every_page
from brokers.connection.transport import Transport

ORDERS_A_PAGE = 500
# Alpaca cancels an order after this long.
_LONGEST_LIFE = timedelta(days=91)


def live_or_since(host: Transport, since: datetime) -> list[shapes.Order]:
    """Each with its legs. An order may come twice, and the later is the fresher."""
    live, recent = _listed(host, "open", nested=False), _listed(host, "all", since)
    linked = [order for order in live if not order.stands_alone]
    older = _not_among(recent, linked)
    if any(order.order_class not in WITH_EXITS for order in older):
        recent += _listed(host, "open")
    if brackets := [order for order in older if order.order_class in WITH_EXITS]:
        symbols = ",".join(sorted({order.symbol for order in brackets}))
        entries = _listed(host, "all", min(map(_entry_placed_after, brackets)), symbols=symbols)
        wanted = {order.id for order in brackets}
        recent += [order for order in entries if wanted & _ids(order)]
    # A spread without its legs says nothing. If no nested list has it, it has just ended.
    return [order for order in _not_among(recent, live) if order.order_class != "mleg"] + recent


def _entry_placed_after(order: shapes.Order) -> datetime:
    # An exit is as old as its entry, until it is moved.
    return order.created_at - (_LONGEST_LIFE if order.replaces else timedelta(minutes=1))


def _ids(order: shapes.Order) -> set[str]:
    return {order.id, *(leg.id for leg in order.legs or ())}


def _not_among(nested: list[shapes.Order], flat: list[shapes.Order]) -> list[shapes.Order]:
    found = {name for order in nested for name in _ids(order)}
    return [order for order in flat if order.id not in found]


def _listed(
    host: Transport, status: str, since: datetime | None = None, *, nested: bool = True, **more: str
) -> list[shapes.Order]:
    query = {"status": status, "nested": str(nested).lower(), "limit": str(ORDERS_A_PAGE), **more}
    # "After" leaves out the second that it names, and cannot be used beside a cursor.
    first = {"after": utc_stamp(since - timedelta(seconds=1))} if since else {}

    def read(before: str | None) -> tuple[list[shapes.Order], str | None]:
        params = query | ({"before_order_id": before} if before else first)
        page = host.read("/v2/orders", params=params).parse(list[shapes.Order])
        wanted = [o for o in page if not since or (o.submitted_at or o.created_at) >= since]
        # Legs may count toward the limit.
        full = sum(len(_ids(order)) for order in page) >= ORDERS_A_PAGE
        return wanted, page[-1].id if full and len(wanted) == len(page) else None

    return every_page(read)
