"""Keeps each owner's stored exits in step with its orders and fills."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal

from brokers.protocol import Side, Terms, TimeInForce
from guardrails_site.audit import chain
from guardrails_site.formats.amounts import ZERO
from orders.book.book import Book
from orders.book.cover import cover_in
from orders.book.exits import Exit, Kind, nearest_first, stop_limit_for, trim, wished_for
from orders.book.holding import Holding
from orders.book.states import State
from orders.models import Order
from policies.history.decisions import Route
from policies.policy import Policy

# Time for a broker to show a bracket's exits, or for the caller of /authorize to place its stop.
AWAITED_FOR = timedelta(seconds=10)


@dataclass(frozen=True)
class Before:
    """An order as it was before a change."""

    terms: Terms
    live: bool = True
    at_broker: bool = False
    filled: Decimal = ZERO

    @classmethod
    def of(cls, order: Order) -> "Before":
        filled = order.filled_size - order.fees_in_kind
        return cls(order.terms, order.live, order.broker_order_id is not None, filled)


@dataclass(frozen=True)
class Wishes:
    book: Book
    holding: Holding
    policy: Policy
    now: datetime
    today: date
    # The live orders in the symbol. It costs a query.
    live_orders: Callable[[], list[Order]]

    def follow(self, order: Order, before: Before) -> None:
        filled = order.filled_size - order.fees_in_kind - before.filled
        if filled > 0:
            own = self.holding.exits_of(order.agent_id)
            left = wished_for(own) - filled
            self._count_fill(order, filled)
            if (
                own
                and order.closes
                and (cover := cover_in(self.book, self.holding, order.agent_id))
            ):
                # A close sells what covers nothing, so the exits must not pass on to the rest.
                trim(own, max(self.holding.part(order.agent_id) - cover, left, ZERO))
        if order.exit_kind:
            self._follow_exit(order, before)
        if filled > 0:
            trim_exits(self.holding)

    def _count_fill(self, order: Order, size: Decimal) -> None:
        if not order.reduces:
            self._wish_for_entry(order)
        for wish in self.holding.exits:
            if wish.id == order.line:
                wish.size += -size if order.reduces else size
                if not (order.reduces or order.exits_kept):
                    wish.awaited_until = wish.awaited_until or self.now + AWAITED_FOR

    def _wish_for_entry(self, entry: Order) -> None:
        prices = {Kind.STOP: entry.terms.stop_loss, Kind.TARGET: entry.terms.take_profit}
        if entry.route == Route.AUTHORIZE:
            # Its caller places its exits. The server stands behind a stop that is required.
            prices = {Kind.STOP: entry.terms.stop_loss if self.policy.needs_stops else None}
        for kind, price in prices.items() if entry.route != Route.OUTSIDE else ():
            if price is not None and not find_exit(self.holding, entry.id, kind):
                wish = _new_exit(entry, kind, price, ZERO)
                wish.long, wish.from_entry = entry.terms.side is Side.BUY, True
                self.holding.exits.append(wish)

    def _follow_exit(self, order: Order, before: Before) -> None:
        assert order.exit_kind is not None
        wish = find_exit(self.holding, order.line, order.exit_kind)
        arrived = order.live and order.broker_order_id and not before.at_broker
        if wish is None:
            if arrived and not (order.serves or order.cancel_requested_at):
                self._adopt(order, order.exit_kind)
        elif not order.live:
            ended = before.live and before.at_broker and order.state != State.FILLED
            if ended and not order.cancel_requested_at:
                wish.lost = order.state
        elif arrived or _prices(order.terms) != _prices(before.terms):
            wish.lost = "" if arrived else wish.lost
            # The keeper's own order may be for a price that the wish has since left.
            if not (arrived and order.actor == chain.SERVER):
                self._follow_price(wish, order)

    def _follow_price(self, wish: Exit, order: Order) -> None:
        price = order.exit_price
        looser = wish.kind is Kind.STOP and (price - wish.price) * wish.way > 0
        # A required stop that is widened at the broker is the keeper's to move back.
        if not (looser and (wish.trail or self.policy.needs_stops)):
            wish.price = price
            wish.limit = None if wish.limit is None else order.terms.limit_price

    def _adopt(self, order: Order, kind: Kind) -> None:
        terms, wish = order.terms, _new_exit(order, kind, order.exit_price, order.remaining)
        usual = TimeInForce.GTC if terms.instrument.is_crypto else TimeInForce.DAY
        for_the_day = (terms.time_in_force or (kind is Kind.TARGET and usual)) == TimeInForce.DAY
        # A limit that the server put on a stop is its own to move, and to pass in a gap.
        servers = order.trail or terms.limit_price == stop_limit_for(
            terms.instrument, terms.side, wish.price
        )
        wish.limit = terms.limit_price if kind is Kind.STOP and not servers else None
        wish.trail, wish.from_entry = order.trail, order.parent_id is not None
        wish.last_day = self.today if for_the_day else None
        wish.ends_with_order = for_the_day or kind is Kind.TARGET or order.route != Route.ORDERS
        self._take_over_for(wish)
        self.holding.exits.append(wish)
        trim_exits(self.holding)

    def _take_over_for(self, new: Exit) -> None:
        """Where there is no room for both, it stands in for the wishes that have no order."""
        own = nearest_first(self.holding.exits_of(new.agent), new.kind)
        excess = sum((wish.size for wish in own), new.size) - abs(self.holding.owned(new.agent))
        if excess <= 0:
            return
        served = {(order.line, order.exit_kind) for order in self.live_orders()}
        # First those that it satisfies, since it is no looser than they are.
        for wish in sorted(own, key=lambda wish: not new.reached_at(wish.price)):
            if (wish.id, wish.kind) not in served:
                cut = min(wish.size, excess)
                wish.size, excess = wish.size - cut, excess - cut


def find_exit(holding: Holding | None, line: str, kind: Kind | None) -> Exit | None:
    exits = holding.exits if holding else []
    return next((wish for wish in exits if (wish.id, wish.kind) == (line, kind)), None)


def trim_exits(holding: Holding) -> None:
    """By the ledger's figure, or the broker's if that is larger. A shortfall may not last."""
    for agent in {wish.agent for wish in holding.exits}:
        trim(holding.exits_of(agent), max(holding.owned(agent), holding.part(agent), key=abs))
    holding.exits = [wish for wish in holding.exits if wish.size > 0]


def _new_exit(order: Order, kind: Kind, price: Decimal, size: Decimal) -> Exit:
    return Exit(
        id=order.line,
        kind=kind,
        long=order.terms.side is Side.SELL,
        agent=order.agent_id,
        strategy=order.strategy,
        size=size,
        price=price,
    )


def _prices(terms: Terms) -> tuple[Decimal | None, Decimal | None]:
    return terms.stop_price, terms.limit_price
