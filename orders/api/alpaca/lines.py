"""An order together with its exits, which is the unit that Alpaca shows.

Alpaca gives a bracket's legs their ids at once, and a bot keeps them. Ours become orders only when
the entry fills, may be sent anew, and may be only watched. So a leg's id is made from its line's.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from django.db.models import Q

from guardrails_site.audit.models import Event
from orders.api.alpaca.names import Part, order_uuid
from orders.book.exits import Exit, Kind
from orders.ledger import sql
from orders.models import Order

PARTS = {Kind.TARGET: Part.TARGET, Kind.STOP: Part.STOP}


@dataclass
class Line:
    # An entry, an order with no exits, or an exit that was sent by itself.
    first: Order
    # The price that each exit was asked for at.
    asked: dict[Kind, Decimal] = field(default_factory=dict)
    # The orders that have served each, oldest first, and those that are still wanted.
    sent: dict[Kind, list[Order]] = field(default_factory=lambda: defaultdict(list))
    wishes: dict[Kind, Exit] = field(default_factory=dict)

    @property
    def kinds(self) -> list[Kind]:
        return [kind for kind in PARTS if kind in {*self.asked, *self.sent, *self.wishes}]

    @property
    def order_class(self) -> str:
        if self.first.is_spread:
            return "mleg"
        if self.first.exit_kind:
            return "oco" if len(self.kinds) > 1 else "simple"
        return ("simple", "oto", "bracket")[len(self.kinds)]

    @property
    def head(self) -> Kind | None:
        """The exit that stands for the whole line, if it has no entry. An OCO's is its target."""
        return self.kinds[0] if self.first.exit_kind else None

    def uuid(self, kind: Kind | None) -> str:
        is_leg = kind and kind is not self.first.exit_kind
        return order_uuid(self.first.id, PARTS[kind] if kind and is_leg else Part.WHOLE)

    def kind_named(self, part: int) -> Kind | None:
        """Raises KeyError if the line has no such part."""
        kinds: dict[int, Kind] = {PARTS[kind]: kind for kind in self.kinds}
        return kinds[part] if part else self.first.exit_kind

    def kind_of(self, order: Order) -> Kind | None:
        return next((kind for kind, orders in self.sent.items() if order in orders), None)

    def latest(self, kind: Kind | None) -> Order | None:
        orders = self.sent.get(kind, []) if kind else [self.first]
        return max(orders, key=lambda order: (order.live, order.id), default=None)


def lines_of(orders: Sequence[Order]) -> dict[str, Line]:
    """By order: the line that it is in. They are of one agent and one account."""
    firsts = {order.id: order for order in orders if order.line == order.id}
    if missing := {order.line for order in orders} - firsts.keys():
        firsts |= Order.objects.filter(agent=orders[0].agent_id).in_bulk(missing)
    # An exit may serve a wish that no order of this agent's began.
    firsts |= {order.id: order for order in orders if order.line not in firsts}
    lines = {first.id: _begun_by(first) for first in firsts.values()}
    if grown := {name: line for name, line in lines.items() if _may_have_grown(line.first)}:
        _add_exits(grown, orders[0])
    return {order.id: lines.get(order.id) or lines[order.line] for order in orders}


def _begun_by(first: Order) -> Line:
    prices = {Kind.TARGET: first.terms.take_profit, Kind.STOP: first.terms.stop_loss}
    line = Line(first, {kind: price for kind, price in prices.items() if price is not None})
    if first.exit_kind:
        line.sent[first.exit_kind].append(first)
    return line


def _may_have_grown(first: Order) -> bool:
    has_exits = first.terms.stop_loss is not None or first.terms.take_profit is not None
    return bool(first.exit_kind or (has_exits and first.filled_size))


def _add_exits(lines: dict[str, Line], any_order: Order) -> None:
    account, began = any_order.account, min(line.first.created_at for line in lines.values())
    for holding in sql.snapshot(account).book.with_exits():
        for wish in holding.exits_of(any_order.agent_id):
            if wish.id in lines:
                lines[wish.id].wishes[wish.kind] = wish
    # An OCO's target may have been only watched, which leaves no order behind.
    if any(line.first.exit_kind is Kind.STOP for line in lines.values()):
        for event in Event.objects.filter(chain=account.chain, kind="exit.wanted", at__gte=began):
            if line := lines.get(event.data["exit"]):
                line.asked[Kind(event.data["kind"])] = Decimal(event.data["price"])
    later = Order.objects.filter(agent=any_order.agent_id, pk__gt=min(lines))
    for order in later.filter(Q(serves__in=lines) | Q(parent__in=lines)).order_by("pk"):
        if (line := lines.get(order.line)) and (
            kind := order.exit_kind or _closed_for(line, order)
        ):
            line.sent[kind].append(order)


def _closed_for(line: Line, close: Order) -> Kind | None:
    """The exit that the market reached with no order there, so that the keeper sent this close."""
    if (price := close.average_price or close.terms.limit_price) is None:
        return next((kind for kind, wish in line.wishes.items() if wish.due), None)
    rested = {k: o.exit_price for k, sent in line.sent.items() for o in sent if o.exit_kind}
    prices = line.asked | rested | {kind: wish.price for kind, wish in line.wishes.items()}
    return min(prices, key=lambda kind: abs(prices[kind] - price), default=None)
