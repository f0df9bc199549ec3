"""An account's orders, entries and book, opened for writing. It exists only under the lock."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import Any, TypeVar

from django.db.models import Q, QuerySet
from pydantic_core import to_jsonable_python

from brokers.connection.calls import WireCall
from brokers.market.instruments import Instrument
from brokers.models import Account
from guardrails_site import clock
from guardrails_site.audit import chain
from guardrails_site.formats.amounts import plain
from guardrails_site.formats.ids import new_id
from guardrails_site.storage.locks import locked
from guardrails_site.storage.rows import insert, select, update
from orders.book.attempts import end_attempt_day
from orders.book.book import SubBook
from orders.book.clock_steps import forget_the_future
from orders.book.holding import Holding
from orders.book.owner import Owner
from orders.book.states import State, check_transition
from orders.ledger import sql
from orders.ledger.budgets import follow_tables
from orders.ledger.incidents import open_incident, resolve_incident
from orders.ledger.shelf import save_book
from orders.ledger.trades import follow_trade
from orders.ledger.wishes import Before, Wishes, trim_exits
from orders.models import Entry, EntryKind, IncidentKind, Order, Severity
from orders.models.order import fingerprint
from policies.agents import AgentLimits
from policies.history.decisions import Route
from policies.policy import FALLBACK, Policy
from policies.trading_day import day_end, day_start, trading_day

Item = TypeVar("Item")

# These never reached a broker, so time alone ends them.
_LAPSING = (State.HELD, State.SHADOW)
_IN_ONE_TURN = 100
_DERIVED = ("symbol", "underlying", "fingerprint", "live", "committed")


class Ledger:
    # For an agent's view of the account: the agent, and the ledger that takes any change.
    agent_id: int | None = None
    _whole: "Ledger | None" = None

    def __init__(self, account: Account, snapshot: sql.Snapshot) -> None:
        self.account = account
        self.book = snapshot.book
        # As it is in the database.
        self.book_text = snapshot.book_text
        self.shadow = snapshot.shadow
        # None until one is signed, which blocks every open.
        self.signed_policy = snapshot.policy
        self.policy_version = snapshot.policy_version
        self.group_id = snapshot.group_id
        self.policy = snapshot.policy or FALLBACK
        # Read after the lock was taken: a quote can go stale while we wait.
        self.now = clock.now()
        forget_the_future(self.book, self.now)
        today = trading_day(self.now, self.policy.sessions)
        if self.book.day is None or today > self.book.day:
            for each in (self, *self.of_agents_with_tables()):
                end_attempt_day(each.book, each.policy, self.now)
            self.book.start_day(today)
            sessions = self.policy.sessions
            self.book.count_overnight(day_start(today, sessions), day_end(today, sessions))
        self.today = self.book.day or today

    @property
    def day_began(self) -> datetime:
        return day_start(self.today, self.policy.sessions)

    @property
    def whole(self) -> "Ledger":
        return self._whole or self

    @property
    def own_rows(self) -> Q:
        """Finds its orders, entries and trades."""
        return Q(account=self.account) & (Q(agent=self.agent_id) if self.agent_id else Q())

    def of_agent(self, agent_id: int) -> "Ledger":
        """The agent's sub-account as if it were the whole account, under its table if it has one.

        Latches may be set on it. Orders and entries are changed only through `whole`.
        """
        return self._view(agent_id, self.book.of_agent(agent_id))

    def of_agents_with_tables(self) -> list["Ledger"]:
        agents = [agent for agent in self.book.sub_books if self.table_of(agent)]
        return [self._view(agent, own) for agent, own in self.book.of_agents(agents).items()]

    def table_of(self, agent_id: int | None) -> AgentLimits | None:
        own = self.book.sub_books.get(agent_id) if agent_id else None
        return self.policy.agents.get(own.table) if own else None

    def limits_on(self, agent_id: int | None) -> list[Policy | AgentLimits]:
        """The account's, and the agent's own if it has any."""
        return [self.policy, table] if (table := self.table_of(agent_id)) else [self.policy]

    def _view(self, agent_id: int, book: SubBook) -> "Ledger":
        view = copy(self)
        view.agent_id, view._whole, view.book, view.group_id = agent_id, self, book, None
        if self.table_of(agent_id):
            view.policy = self.policy.of_agent(book.table)
        return view

    @property
    def budgets_are_due(self) -> bool:
        """A share of the account cannot be worked out until the broker has been read."""
        return self.book.budgets_version != self.policy_version and bool(self.book.balances)

    def give_budgets(self) -> None:
        if self.budgets_are_due:
            for transfer in follow_tables(self.book, self.policy):
                self.post(transfer)
            self.book.budgets_version = self.policy_version

    def orders(self) -> QuerySet[Order]:
        return Order.objects.filter(self.own_rows)

    def live_orders(self, **matching: Any) -> list[Order]:
        return self.orders_with(live=True, **matching)

    def order(self, order_id: str) -> Order:
        [order] = self.orders_with(pk=order_id)
        return order

    def orders_with(self, **matching: Any) -> list[Order]:
        """Oldest first. Sorted here, since the database would walk the primary key to do it."""
        own = {"agent": self.agent_id} if self.agent_id else {}
        found = select(Order, account=self.account, **own, **matching)
        for order in found:
            order.account = self.account
        return sorted(found, key=lambda order: order.pk)

    def record(
        self, kind: str, data: Mapping[str, Any], *, subject: str = "", actor: str = chain.SERVER
    ) -> None:
        data = {name: _for_the_log(value) for name, value in data.items()}
        chain.append(self.account.chain, kind, actor=actor, subject=subject, data=data)

    def record_calls(self, order: Order, calls: list[WireCall]) -> None:
        for call in calls:
            self.record("broker.call", call.document(), subject=order.id)

    def add(self, order: Order) -> None:
        """Store a new order and reserve for it. The caller records where it came from."""
        order.account, order.created_at, order.day = self.account, self.now, self.today
        _derive_columns(order)
        insert(order)
        self.book.count(order.claims())
        if order.state in _LAPSING and order.expires_at:
            self.book.next_lapse = min(self.book.next_lapse or order.expires_at, order.expires_at)
        self._follow_state(order, was_unknown=False)
        if order.in_bracket:
            self.follow_wishes(order, Before(order.terms))

    def update(self, order: Order, *, actor: str = chain.SERVER, **changes: Any) -> None:
        self.change(order, changes, actor=actor)

    def change(self, order: Order, changes: dict[str, Any], *, actor: str = chain.SERVER) -> None:
        """Any columns of an order that was read under this lock."""
        if "note" in changes:
            changes = changes | {"note": changes["note"][:500]}
        changes = {name: new for name, new in changes.items() if getattr(order, name) != new}
        if not changes:
            return
        check_transition(State(order.state), State(changes.get("state", order.state)))
        was_unknown, before = order.state == State.UNKNOWN, Before.of(order)
        self.book.count(order.claims(), -1)
        for name, new in changes.items():
            setattr(order, name, new)
        derived = {name: getattr(order, name) for name in _DERIVED}
        _derive_columns(order)
        update(order, [*changes, *(n for n, was in derived.items() if getattr(order, n) != was)])
        self.book.count(order.claims())
        self.record("order.changed", changes, subject=order.id, actor=actor)
        self.follow_wishes(order, before)
        if "state" in changes:
            self._follow_state(order, was_unknown=was_unknown, actor=actor)

    def post(self, entry: Entry, *, actor: str = chain.SERVER) -> None:
        entry.account, entry.booked_at = self.account, self.now
        entry.identity = entry.identity or new_id("entry")
        insert(entry)
        symbol = entry.instrument.symbol if entry.instrument else None
        holding = self.book.holdings.get(symbol or "")
        owners = [entry.agent_id, *(holding.owners if holding else ())]
        if entry.kind == EntryKind.HANDOVER:
            owners.append(None)
        before = {agent: self.book.sub_book(agent).realized for agent in owners}
        was = abs(holding.size) if holding else 0
        entry.apply_to(self.book)
        reserved = entry.order and entry.order.live and not entry.order.is_outside
        if not reserved and symbol and entry.size and abs(self.book.holdings[symbol].size) > was:
            self.book.crowded_before = new_id("ord")
        if holding and holding.exits and entry.order_id is None:
            # A fill's own exit is counted down first, when its order is.
            trim_exits(holding)
        logged = ("identity", "size", "cost", "cash", "agent_id", "strategy", "note")
        data = {"symbol": symbol, **{name: getattr(entry, name) for name in logged}}
        subject = entry.order_id or symbol or ""
        self.record(f"ledger.{entry.kind}", data, subject=subject, actor=actor)
        for agent, realized in before.items():
            made, dust = self.book.sub_book(agent).realized - realized, self.policy.health.dust
            if trade := follow_trade(self.book, entry, agent, made, today=self.today, dust=dust):
                trade.save(force_insert=True)
                data = {"symbol": trade.symbol, "profit": trade.profit, "agent_id": agent}
                self.record("trade.ended", data, subject=trade.id)

    def adjust(
        self,
        instrument: Instrument,
        size: Decimal,
        note: str,
        *,
        kind: EntryKind = EntryKind.ADJUSTMENT,
        owner: Owner | None = None,
        actor: str = chain.SERVER,
    ) -> None:
        """Change a position without a trade. Booked at the mark, it is no profit or loss."""
        agent_id, strategy = owner or Owner()
        entry = Entry(kind=kind, instrument=instrument, agent_id=agent_id, strategy=strategy)
        entry.size, entry.cost = size, size * (self.book.holding(instrument).mark or 0)
        entry.note = note[:500]
        self.post(entry, actor=actor)

    def hand_over(
        self, holding: Holding, size: Decimal, agent: Owner, note: str, *, actor: str = chain.SERVER
    ) -> None:
        """From the team to an agent or, with a size against the position, back. At the mark, so
        that its profit so far stays with whoever gives it."""
        price = holding.average_price if holding.mark is None else holding.mark
        entry = Entry(kind=EntryKind.HANDOVER, instrument=holding.instrument, note=note[:500])
        entry.agent_id, entry.strategy = agent
        entry.size, entry.cost = size, size * (price or 0)
        self.post(entry, actor=actor)

    def lapse_orders(self) -> None:
        if self.book.next_lapse is None or self.now < self.book.next_lapse:
            return
        waiting: list[datetime] = []
        for order in self.live_orders(state__in=_LAPSING):
            if order.expires_at and order.expires_at > self.now:
                waiting.append(order.expires_at)
            else:
                note = "Nobody reviewed it in time." if order.state == State.HELD else ""
                self.update(order, state=State.EXPIRED, note=note)
        self.book.next_lapse = min(waiting, default=None)

    def follow_wishes(self, order: Order, before: Before) -> None:
        for leg in order.terms.legs:
            if holding := self.book.holdings.get(leg.instrument.symbol):
                live = partial(self.live_orders, symbol=order.symbol)
                Wishes(self.book, holding, self.policy, self.now, self.today, live).follow(
                    order, before
                )

    def _follow_state(self, order: Order, *, was_unknown: bool, actor: str = chain.SERVER) -> None:
        outcome = f"The order is {order.state}."
        if order.state == State.UNKNOWN:
            open_incident(
                self.account,
                IncidentKind.UNKNOWN_ORDER,
                order.id,
                title=f"Nobody knows whether the broker has the order to {order.terms}",
                detail=f"{order.note} Opens are blocked until the broker shows the order, or it "
                "is settled: an exit by the server, and an open by a person.",
                severity=Severity.CRITICAL,
            )
        elif was_unknown:
            kind = IncidentKind.UNKNOWN_ORDER
            resolve_incident(self.account, kind, order.id, resolution=outcome, actor=actor)
        if order.cancel_requested_at and not order.live:
            resolve_incident(self.account, IncidentKind.CANCEL_FAILED, order.id, resolution=outcome)


@contextmanager
def open_ledger(account: Account) -> Iterator[Ledger]:
    """Lock the account and bring its book up to now. Everything commits together on exit."""
    with locked(account.chain, reentrant=False):
        snapshot = sql.snapshot(account)
        ledger = Ledger(account, snapshot)
        ledger.lapse_orders()
        ledger.give_budgets()
        yield ledger
        ledger.book_text = save_book(account.pk, ledger.book, ledger.book_text)


def in_turns(items: Iterable[Item], most: int = _IN_ONE_TURN) -> list[list[Item]]:
    """For work that would hold the lock too long. There is always at least one turn."""
    listed = list(items)
    return [listed[first : first + most] for first in range(0, len(listed), most)] or [[]]


def lapse_due_orders(orders: list[Order]) -> list[Order]:
    """For showing orders outside the lock: a held one is never shown as held past its time."""
    for order in orders:
        if order.state in _LAPSING and order.expires_at and order.expires_at <= clock.now():
            with open_ledger(order.account):
                order.refresh_from_db()
    return orders


def logged_columns(order: Order, *names: str) -> dict[str, Any]:
    return {name: _for_the_log(getattr(order, name)) for name in names}


def _derive_columns(order: Order) -> None:
    terms = order.terms
    others = [leg.instrument.symbol for leg in terms.legs if leg.instrument != terms.instrument]
    order.symbol, order.underlying = terms.instrument.symbol, terms.instrument.family
    order.fingerprint = fingerprint(
        terms.side, terms.size, terms.limit_price, terms.stop_price, others
    )
    order.live = State(order.state).live
    counts = order.state != State.HELD and order.route != Route.OUTSIDE and order.agent_id
    order.committed = (order.claims()[0].spend or None) if counts else None


def _for_the_log(value: Any) -> Any:
    if isinstance(value, datetime):
        return chain.timestamp(value)
    return plain(value) if isinstance(value, Decimal) else to_jsonable_python(value)
