"""An agent's orders under Alpaca's filters and paging."""

from typing import Annotated, Literal, Self

from django.db.models import Q, QuerySet
from pydantic import AfterValidator, Field, model_validator

from brokers.market.instruments import contract_of, underlying_of
from brokers.protocol import Side
from guardrails_site.formats.values import Value
from orders.api.alpaca.base import Commas, Direction, Moment, Symbols
from orders.api.alpaca.lines import lines_of
from orders.api.alpaca.names import ASSET_CLASSES, read_order_uuid
from orders.api.alpaca.shown import ENDED, Shown
from orders.api.shapes import Json
from orders.book.states import State
from orders.ledger.ledger import lapse_due_orders
from orders.models import Order

OrderId = Annotated[str, AfterValidator(lambda text: read_order_uuid(text)[0])]
_MOST = 500


class OrdersQuery(Value):
    status: Literal["open", "closed", "all"] = "open"
    limit: Annotated[int, Field(ge=1), AfterValidator(lambda limit: min(limit, _MOST))] = 50
    after: Moment | None = None
    until: Moment | None = None
    direction: Direction = "desc"
    nested: bool = False
    symbols: Symbols | None = None
    side: Side | None = None
    asset_class: Annotated[list[Literal["us_equity", "us_option", "crypto", "all"]], Commas] = []
    before_order_id: OrderId | None = None
    after_order_id: OrderId | None = None

    @model_validator(mode="after")
    def _pages_one_way(self) -> Self:
        if self.before_order_id and self.after_order_id:
            raise ValueError("before_order_id: give it or after_order_id, not both")
        return self

    def takes(self, order: Order) -> bool:
        """The filters that no column holds."""
        terms, classes = order.terms, self.asset_class or ["all"]
        symbols = {leg.instrument.symbol for leg in terms.legs}
        return (
            "all" in classes or ASSET_CLASSES[terms.instrument.asset_class] in classes
        ) and bool(symbols.intersection(self.symbols or symbols))

    def shows(self, row: Json) -> bool:
        is_open = any(each["status"] not in ENDED for each in (row, *(row["legs"] or ())))
        status = "open" if is_open else "closed"
        return self.status in ("all", status) and self.side in (None, row.get("side"))


def list_orders(own: QuerySet[Order], wished: set[str], query: OrdersQuery) -> list[Json]:
    """`wished` is the lines that have a stored exit. A leg is as old as its entry, as at Alpaca."""
    firsts = _firsts(own, wished, query).order_by("pk" if query.direction == "asc" else "-pk")
    rows: list[Json] = []
    while len(rows) < query.limit and (batch := list(firsts[: query.limit])):
        shown = Shown(wanted := list(filter(query.takes, batch)))
        for line in (shown.lines[order.id] for order in wanted):
            rows += filter(query.shows, [shown.whole(line)] if query.nested else shown.flat(line))
        if len(batch) < query.limit:
            break
        firsts = firsts.filter(**{"pk__gt" if query.direction == "asc" else "pk__lt": batch[-1].pk})
    return rows[: query.limit]


def _firsts(own: QuerySet[Order], wished: set[str], query: OrdersQuery) -> QuerySet[Order]:
    # A shadow order was answered as a block, so its sender knows of no such order.
    orders = own.exclude(state=State.SHADOW)
    live = lapse_due_orders(list(orders.filter(live=True)))
    wanted = Q(pk__in=wished | {line.first.id for line in lines_of(live).values()})
    if query.status != "open":
        wanted |= Q(parent=None) & ~Q(serves__startswith="ord_")
    if query.symbols:
        # Only a spread's first leg has a column, so `takes` looks at the others.
        roots = [underlying_of(symbol) for symbol in query.symbols if contract_of(symbol)]
        wanted &= Q(symbol__in=query.symbols) | Q(underlying__in=roots)
    bounds = {
        "created_at__gt": query.after,
        "created_at__lt": query.until,
        "pk__gt": query.after_order_id,
        "pk__lt": query.before_order_id,
    }
    return orders.filter(wanted, **{name: at for name, at in bounds.items() if at is not None})
