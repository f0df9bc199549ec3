"""The steps that bring one owner's live exits into line with its wishes. It changes nothing."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal

from guardrails_site.formats.amounts import ZERO, floor_to
from orders.book.exits import Exit, Kind, nearest_first
from orders.models import Order
from orders.protection.exits.parts import Displaces, Part

_GONE = "The position that it would close has gone, or is being closed."
_GIVES_WAY = "It gave way to a stop or a close. The server now watches for its price."
_REPLACED = "The server is replacing it."


@dataclass(frozen=True)
class Cancel:
    order: Order
    note: str


@dataclass(frozen=True)
class Keep:
    """Withdraws a cancel that never reached the broker, since the order is wanted after all."""

    order: Order


@dataclass(frozen=True)
class Change:
    order: Order
    # What is to remain of it.
    size: Decimal
    # Whose prices it is to take, if they differ.
    wish: Exit | None = None


@dataclass(frozen=True)
class Place:
    wish: Exit
    size: Decimal


@dataclass(frozen=True)
class Close:
    size: Decimal
    wish: Exit | None = None


Step = Cancel | Keep | Change | Place | Close


def next_steps(part: Part) -> list[Step]:
    """Whatever makes room comes in one round, and whatever takes room in the next."""
    closes = _closes(part)
    steps = list(_Shares(part, closes).steps())
    leaves = part.asked or closes
    needs_way = leaves or any(_replaces_a_stop(step) for step in steps)
    if needs_way and part.in_the_way:
        ours = [o for o in part.in_the_way if not (o.cancel_requested_at or o.is_outside)]
        if ours:
            return [Cancel(order, "It stood in the way of an exit.") for order in ours]
        if part.refuses_opposing:
            # The venue would refuse the close, and then the stop that was cancelled for it.
            steps = [*_Shares(part, [], asked=False).steps(), *closes]
    steps += [Cancel(order, "Another owner now holds the other side.") for order in part.netting]
    if making_room := [step for step in steps if not _takes_room(step)]:
        return making_room
    return [] if part.asked else list(_within_free_room(part, steps))


def _closes(part: Part) -> list[Close]:
    """What the server is to close by itself now, beyond the closes that are under way."""
    if not part.may_close or part.asked:
        return []
    under_way = part.closes_under_way
    if part.lent and part.size - part.lent <= _size_of(under_way):
        # No stop gives way to a close that cannot be sent.
        return []
    if part.to_close:
        return [Close(part.to_close - _size_of(under_way))][: part.to_close > _size_of(under_way)]
    closes = [
        Close(wish.size - _size_of([o for o in under_way if o.line == wish.id]), wish)
        for wish in part.due_exits
    ]
    return [close for close in (*closes, Close(part.overdue)) if close.size > 0]


class _Shares:
    """Shares the part out: to closes, then to stops, and only then to targets."""

    def __init__(self, part: Part, closes: list[Close], *, asked: bool = True) -> None:
        self.part, self.closes, self.room = part, closes, part.size
        self.asked = part.asked if asked else None
        self.unclaimed = list(part.orders)
        # By wish: how much of it is being closed, and how much its bracket's stop is to be for.
        self.closing: dict[str, Decimal] = {}
        self.bracket: dict[str, Decimal] = {}

    def steps(self) -> Iterator[Step]:
        part = self.part
        self._take_asked(Displaces.EVERYTHING)
        for order in self._claim([o for o in part.orders if o in part.closes_under_way]):
            self._count_closing(order.line, order.remaining)
            yield from self._fit(order, self._take(order.remaining))
        for close in self.closes:
            if size := self._take(close.size, wished=bool(close.wish)):
                self._count_closing(close.wish.id if close.wish else "", size)
                yield Close(size, close.wish)
        yield from self._outside(rests_as_limit=False)
        for order in self._claim(part.unconfirmed(Kind.STOP)):
            yield from self._fit(order, self._take(order.remaining))
        self._take_asked(Displaces.STOPS)
        yield from self._wishes(Kind.STOP)
        self._take_asked(Displaces.TARGETS)
        for order in self._claim([*part.unconfirmed(Kind.TARGET), *part.spreads]):
            each = order.closes_in(part.symbol)
            yield from self._fit(order, self._take(order.remaining * each) / each)
        yield from self._outside(rests_as_limit=True)
        yield from self._wishes(Kind.TARGET)
        for order in self.unclaimed:
            yield from self._fit(order, ZERO)

    def _take(self, size: Decimal, *, wished: bool = False) -> Decimal:
        room = self.room - (self.part.kept_as_cover if wished else ZERO)
        taken = floor_to(max(min(size, room), ZERO), self.part.instrument.lot)
        self.room -= taken
        return taken

    def _take_asked(self, displaces: Displaces) -> None:
        if self.asked and self.asked.displaces is displaces:
            self._take(self.asked.size)

    def _claim(self, orders: list[Order]) -> list[Order]:
        mine = [order for order in orders if order in self.unclaimed and self.part.faces(order)]
        self.unclaimed = [order for order in self.unclaimed if order not in mine]
        return mine

    def _count_closing(self, line: str, size: Decimal) -> None:
        self.closing[line] = self.closing.get(line, ZERO) + size

    def _outside(self, *, rests_as_limit: bool) -> Iterator[Step]:
        """Somebody's own order at the broker is touched only to let a close through."""
        closing = self.closes or (self.asked and self.asked.displaces is Displaces.EVERYTHING)
        for order, reach in self.part.outside:
            if order.rests_as_limit is rests_as_limit:
                short_by = reach - self._take(reach)
                if closing and short_by > 0:
                    yield from self._fit(order, order.remaining - short_by)

    def _wishes(self, kind: Kind) -> Iterator[Step]:
        wishes = nearest_first(self.part.exits, kind)
        for wish in sorted(wishes, key=lambda wish: not self.part.serving(wish)):
            orders = self._claim(self.part.serving(wish))
            wanted = wish.size - self.closing.get(wish.id, ZERO)
            if linked := [order for order in orders if order.linked]:
                # Only one of a bracket's two exits can fill, so its target needs no room.
                size = max(min(wanted, self.bracket.get(wish.id, ZERO)), ZERO)
                for order in orders:
                    yield from self._fit(order, size if order is linked[0] else ZERO, wish)
            else:
                yield from self._serve(wish, self._take(wanted, wished=True), orders)

    def _serve(self, wish: Exit, size: Decimal, orders: list[Order]) -> Iterator[Step]:
        part, grows = self.part, None
        for order in sorted(orders, key=lambda o: (bool(o.cancel_requested_at), not o.in_bracket)):
            share = min(order.claimed, size)
            size -= share
            steps = list(self._fit(order, share, wish))
            if order.in_bracket and not any(isinstance(step, Cancel) for step in steps):
                stays = not order.cancel_requested_at or any(isinstance(s, Keep) for s in steps)
                self.bracket[wish.id] = share if stays else ZERO
            if not steps and part.can_resize(order):
                grows = grows or order
            yield from steps
        if size and part.may_place(wish):
            yield Change(grows, grows.remaining + size) if grows else Place(wish, size)

    def _fit(self, order: Order, size: Decimal, wish: Exit | None = None) -> Iterator[Step]:
        part = self.part
        moved = wish if wish and not _is_at(order, wish) and not wish.due else None
        if order.cancel_requested_at:
            unsent = order.broker_order_id and not order.cancel_sent_at
            if wish and unsent and size >= order.remaining and not moved:
                yield Keep(order)
        elif size <= 0:
            watched = wish and wish.kind is Kind.TARGET and not order.linked
            yield Cancel(order, _GIVES_WAY if watched else _GONE)
        elif size < order.remaining:
            smaller = Change(order, size, moved)
            yield smaller if part.can_resize(order) else Cancel(order, _REPLACED if wish else _GONE)
        elif moved and part.may_move(order):
            can_change = part.can_change(order)
            yield Change(order, order.remaining, moved) if can_change else Cancel(order, _REPLACED)
        elif order.linked and size > order.remaining and part.can_resize(order):
            yield Change(order, size)


def _is_at(order: Order, wish: Exit) -> bool:
    return order.exit_price == wish.price and wish.limit in (None, order.terms.limit_price)


def _size_of(orders: list[Order]) -> Decimal:
    return sum((order.remaining for order in orders), ZERO)


def _replaces_a_stop(step: Step) -> bool:
    if isinstance(step, Cancel):
        return step.note == _REPLACED and step.order.exit_kind is Kind.STOP
    return isinstance(step, Place) and step.wish.kind is Kind.STOP


def _takes_room(step: Step) -> bool:
    if isinstance(step, Change):
        return step.size > step.order.remaining and not step.order.linked
    return isinstance(step, Place | Close)


def _closing(part: Part, orders: Iterable[Order]) -> Decimal:
    return sum((order.closing * order.closes_in(part.symbol) for order in orders), ZERO)


def _within_free_room(part: Part, steps: list[Step]) -> Iterator[Step]:
    """An order whose cancel is not yet confirmed may still fill, so its room is not free."""
    free = part.size - part.lent - _closing(part, filter(part.faces, part.orders))
    free -= sum((reach for order, reach in part.outside if not order.rests_as_limit), ZERO)
    claims = (o for o in part.live if part.faces(o) and not (o.is_outside and o.rests_as_limit))
    free = min(free, abs(part.holding.position) - _closing(part, claims))
    for step in sorted(steps, key=lambda step: not isinstance(step, Close)):
        assert isinstance(step, Change | Place | Close)
        had = step.order.remaining if isinstance(step, Change) else ZERO
        size = floor_to(max(min(step.size - had, free), ZERO), part.instrument.lot)
        free -= size
        if size:
            yield replace(step, size=had + size)
