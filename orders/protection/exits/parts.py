"""Each owner's part of a position: what it wants, what is live, and what may be done now."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from enum import Enum, auto
from functools import cached_property

from brokers.market.calendars import Phase
from brokers.market.instruments import Instrument
from brokers.protocol import Broker, Side
from guardrails_site.formats.amounts import ZERO, floor_to
from orders.book.book import Book
from orders.book.cover import cover_in, lent_in
from orders.book.exits import Exit, Keeping, Kind, wished_for
from orders.book.holding import Holding
from orders.book.states import State
from orders.ledger.ledger import Ledger
from orders.ledger.marks import has_expired
from orders.models import Order
from policies.policy import Policy

# How long a position may go without its stop before a person is told.
GRACE = timedelta(seconds=10)
# An option's close is a limit order. After this it is priced afresh.
_REPRICED_AFTER = timedelta(seconds=15)
# Seconds until the next try, by how many have failed.
_CLOSE_WAITS = (0, 5, 10, 15, 15, 15, 60)
_EXIT_WAITS = (0, 0, 5, 10, 20, 60)
_WAIT_WHILE_SHUT = timedelta(minutes=15)
# A resting open this near the market could be what a market order trades with.
_NEAR = Decimal("0.001")


class Displaces(Enum):
    NOTHING = auto()
    TARGETS = auto()
    # And targets.
    STOPS = auto()
    EVERYTHING = auto()


@dataclass(frozen=True)
class Asked:
    """Room for an exit that a request is about to send."""

    symbol: str
    agent: int | None
    size: Decimal
    displaces: Displaces = Displaces.EVERYTHING
    limit_price: Decimal | None = None
    is_stop: bool = False


@dataclass
class Round:
    """What the keeper knows in this run only."""

    broker: Broker
    asked: Collection[Asked] = ()
    orders_read: bool = False
    # By id: orders that the broker has just declined to change, and those that it never will.
    unchanged: set[str] = field(default_factory=set)
    unchangeable: set[str] = field(default_factory=set)


@dataclass
class Part:
    ledger: Ledger
    run: Round
    holding: Holding
    agent: int | None
    # Every live order in the symbol, whoever owns it.
    live: list[Order]
    # Closes placed outside the gate, and how far each reaches into this part.
    outside: list[tuple[Order, Decimal]]

    @property
    def instrument(self) -> Instrument:
        return self.holding.instrument

    @property
    def symbol(self) -> str:
        return self.instrument.symbol

    @cached_property
    def size(self) -> Decimal:
        return abs(self.holding.part(self.agent))

    @property
    def side(self) -> Side:
        """The side that closes it."""
        return Side.BUY if self.holding.position < 0 else Side.SELL

    @property
    def exits(self) -> list[Exit]:
        return [w for w in self.holding.exits_of(self.agent) if w.long == (self.side is Side.SELL)]

    @cached_property
    def kept_as_cover(self) -> Decimal:
        """What its short options lean on and its exits were never for, so none may take it."""
        if not self.exits:
            return ZERO
        cover = cover_in(self.ledger.book, self.holding, self.agent)
        return max(min(cover, self.size - wished_for(self.exits)), ZERO)

    @cached_property
    def lent(self) -> Decimal:
        """What covers another owner's short calls, so that the gate would refuse to sell it."""
        return lent_in(self.ledger.book, self.holding, self.agent)

    @cached_property
    def keeping(self) -> Keeping:
        return self.holding.keeping.get(self.agent or 0) or Keeping()

    @cached_property
    def asked(self) -> Asked | None:
        return next((a for a in self.run.asked if (a.symbol, a.agent) == self.key), None)

    @property
    def key(self) -> tuple[str, int | None]:
        return self.symbol, self.agent

    @cached_property
    def orders(self) -> list[Order]:
        """The owner's own against the position. A held close claims nothing until released."""
        own = (o for o in self.live if o.agent_id == self.agent and not o.is_outside)
        return [o for o in own if o.closes_in(self.symbol) and (o.closing or o.linked)]

    def faces(self, order: Order) -> bool:
        return order.side_in(self.symbol) is self.side

    def serving(self, wish: Exit) -> list[Order]:
        return [o for o in self.orders if (o.line, o.exit_kind) == (wish.id, wish.kind)]

    def unconfirmed(self, kind: Kind) -> list[Order]:
        """Exits that become wishes once the broker has them."""
        return [
            o for o in self.orders if o.exit_kind is kind and not (o.serves or o.broker_order_id)
        ]

    @property
    def spreads(self) -> list[Order]:
        return [order for order in self.orders if order.is_spread and not order.leaves_now]

    @cached_property
    def closes_under_way(self) -> list[Order]:
        reprices = self.may_close and (self.to_close or self.due_exits)
        return [
            order
            for order in self.orders
            if order.leaves_now and self.faces(order)
            if not (reprices and order.rests_as_limit and self._age(order) >= _REPRICED_AFTER)
        ]

    @cached_property
    def is_open(self) -> bool:
        return self.run.broker.session(self.instrument, self.ledger.now).phase is Phase.REGULAR

    @cached_property
    def can_trade(self) -> bool:
        able = self.run.broker.capabilities.takes_orders and not self.ledger.shadow
        return able and not has_expired(self.ledger, self.holding)

    @property
    def refuses_opposing(self) -> bool:
        return self.instrument.asset_class in self.run.broker.capabilities.refuses_opposing

    @cached_property
    def in_the_way(self) -> list[Order]:
        """Resting opens that the venue holds against an exit, or that the exit could hit."""
        opens = [o for o in self._opens(self.side.opposite) if o.broker_order_id]
        if self.refuses_opposing:
            return opens
        closing = not self.asked.is_stop if self.asked else self.to_close or self.due_exits
        return [order for order in opens if closing and self._could_meet(order)]

    @property
    def netting(self) -> list[Order]:
        """The owner's resting opens that would now trade away another owner's position."""
        others = [agent for agent in self.holding.owners if agent != self.agent]
        own = (o for o in self._opens(self.side) if o.agent_id == self.agent and not o.is_outside)
        return [order for order in own if others and not order.cancel_requested_at]

    @cached_property
    def to_close(self) -> Decimal:
        """How much a flatten wants closed."""
        return size_to_flatten(self.ledger, self.holding, self.agent)

    @property
    def due_exits(self) -> list[Exit]:
        """A stop and a target of one entry are for the same shares, so only one of them is due."""
        if self.ledger.book.paused or self._in_doubt:
            return []
        return list({wish.id: wish for wish in self.exits if wish.due}.values())

    @property
    def requires_stop(self) -> bool:
        policy = self.ledger.policy
        exempt = self.instrument.contract or self.holding.is_dust(self.size, policy.health.dust)
        return policy.discipline.require_stop and not exempt

    @property
    def overdue(self) -> Decimal:
        """What is closed because it needs a stop, and nobody has named one."""
        if not (self.requires_stop and self.has_been_bare_for(GRACE)):
            return ZERO
        named = [wish.size for wish in self.exits if wish.kind is Kind.STOP]
        named += [o.remaining for o in (*self.unconfirmed(Kind.STOP), *self.closes_under_way)]
        named += [reach for order, reach in self.outside if not order.rests_as_limit]
        managed = self.ledger.book.managed_part(self.holding, self.agent)
        return max(min(self.size - sum(named, ZERO), managed), ZERO)

    def has_been_bare_for(self, time: timedelta) -> bool:
        since = self.keeping.bare_since
        return since is not None and self.ledger.now - since >= time

    @cached_property
    def may_close(self) -> bool:
        keeping = self.keeping
        waited = self._waited(keeping.close_tried_at, _CLOSE_WAITS, keeping.closes_tried)
        return self.can_trade and self.is_open and waited and not self._covers_a_short

    def may_place(self, wish: Exit) -> bool:
        awaited = wish.awaited_until and self.ledger.now < wish.awaited_until
        # A person may have cancelled it to take over. A broker cancels it for a split.
        meant = wish.lost and (self.ledger.book.paused or self._in_doubt)
        return self._may_try and not (awaited or meant or wish.due)

    def may_move(self, order: Order) -> bool:
        ready = order.broker_order_id and not order.amend_to and order.id not in self.run.unchanged
        return bool(self._may_try and ready and (self.run.orders_read or not order.in_bracket))

    def can_change(self, order: Order) -> bool:
        """A broker shrinks each of a bracket's exits as the other fills, and a change names the
        whole size. So one that is made from an old read could grow it back, past the position."""
        return (
            self.run.broker.capabilities.amends
            and order.state in (State.WORKING, State.PARTIALLY_FILLED)
            and not (order.cancel_requested_at or order.amend_to or order.is_spread)
            and order.id not in self.run.unchanged | self.run.unchangeable
            and (self.run.orders_read or not order.in_bracket)
        )

    def can_resize(self, order: Order) -> bool:
        fixed = order.in_bracket and not self.run.broker.capabilities.resizes_brackets
        return self.can_change(order) and not fixed

    @property
    def _may_try(self) -> bool:
        failed, at = self.keeping.exits_failed, self.keeping.exit_failed_at
        if at and failed > 2 and not self.is_open:
            return self.can_trade and self.ledger.now - at >= _WAIT_WHILE_SHUT
        return self.can_trade and self._waited(at, _EXIT_WAITS, failed)

    @property
    def _in_doubt(self) -> bool:
        """The broker's share count is unexplained, so its price may be for other shares too."""
        drift = self.holding.drift
        return drift is not None and not (drift.may_be_lag or drift.split)

    @property
    def _covers_a_short(self) -> bool:
        """Until a short option that is being closed has gone, what covers it cannot be sold."""
        if self.side is Side.BUY or not self.to_close:
            return False
        options = self.ledger.book.options_on(self.instrument.underlying)
        shorts = ((h, owner) for h in options if h.position < 0 for owner in (None, *h.owners))
        return any(size_to_flatten(self.ledger, *short) for short in shorts)

    def _opens(self, side: Side) -> list[Order]:
        return [
            o for o in self.live if not o.closes_in(self.symbol) and o.side_in(self.symbol) is side
        ]

    def _could_meet(self, resting: Order) -> bool:
        price, mark = self.asked.limit_price if self.asked else None, self.holding.mark
        if price is None and mark is not None:
            price = mark + abs(mark) * _NEAR * self.side.sign
        limit = resting.terms.limit_price
        if limit is None or price is None or resting.is_spread or not resting.rests_as_limit:
            return False
        return not resting.is_outside and (price - limit) * self.side.sign >= 0

    def _age(self, order: Order) -> timedelta:
        return self.ledger.now - order.created_at

    def _waited(self, since: datetime | None, waits: tuple[int, ...], tries: int) -> bool:
        wait = timedelta(seconds=waits[min(tries, len(waits) - 1)])
        return since is None or not since <= self.ledger.now < since + wait


def size_to_flatten(ledger: Ledger, holding: Holding, agent: int | None) -> Decimal:
    flattens = [each for each in ledger.book.flattens if each.covers(agent)]
    if not flattens or has_expired(ledger, holding) or holding.is_dust(holding.position):
        return ZERO
    if any(each.everything for each in flattens):
        return floor_to(abs(holding.part(agent)), holding.instrument.lot)
    return ledger.book.managed_part(holding, agent)


def to_keep(book: Book, policy: Policy) -> list[str]:
    """The symbols that need a look, the largest first."""
    holdings = book.with_exits()
    if book.flattens or policy.discipline.require_stop:
        holdings = [h for h in book.holdings.values() if h.position or h.has_exits]
    return [h.instrument.symbol for h in sorted(holdings, key=lambda h: -abs(h.value(h.position)))]


def survey(ledger: Ledger, run: Round, symbols: Collection[str]) -> list[Part]:
    """The largest part comes first."""
    holdings, live = ledger.book.holdings_in(symbols), defaultdict(list)
    for order in ledger.live_orders(underlying__in={h.instrument.family for h in holdings}):
        for leg in order.terms.legs:
            live[leg.instrument.symbol].append(order)
    parts = [p for h in holdings for p in _parts_of(ledger, run, h, live[h.instrument.symbol])]
    return sorted(parts, key=lambda part: -abs(part.holding.value(part.size)))


def _parts_of(ledger: Ledger, run: Round, holding: Holding, live: list[Order]) -> Iterator[Part]:
    agents = {s.owner.agent for s in holding.sleeves} | {wish.agent for wish in holding.exits}
    agents |= {agent or None for agent in holding.keeping}
    side = Side.BUY if holding.position < 0 else Side.SELL
    outside = [
        order
        for order in live
        if order.is_outside and order.reduces and order.side_in(holding.instrument.symbol) is side
    ]
    # What an agent placed for more than it owns reaches the others, as a person's order does.
    own = {
        order.id: min(order.remaining, abs(holding.part(order.agent_id)))
        for order in outside
        if order.agent_id
    }
    beyond = {order.id: order.remaining - own.get(order.id, ZERO) for order in outside}
    # The team comes first: an order placed by hand reaches an agent's part only beyond the team's.
    for agent in sorted(agents | {None}, key=lambda agent: agent or 0):
        reaching, rooms = [], dict.fromkeys((True, False), abs(holding.part(agent)))
        for order in outside:
            left = own if agent and order.agent_id == agent else beyond
            if reach := min(left[order.id], rooms[order.rests_as_limit]):
                left[order.id] -= reach
                rooms[order.rests_as_limit] -= reach
                reaching.append((order, reach))
        if agent in agents or holding.part(agent):
            yield Part(ledger, run, holding, agent, live, reaching)
