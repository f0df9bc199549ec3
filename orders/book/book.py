"""An account's running totals, so that a decision costs the same after a million orders."""

from collections.abc import Collection, Iterable, Mapping, MutableMapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Self, cast

from pydantic import Field

from brokers.market.calendars import Phase, session_at
from brokers.market.instruments import Instrument
from brokers.protocol import Balances
from guardrails_site.formats.amounts import ZERO, floor_to, share_of
from orders.book.falls import Falls
from orders.book.holding import Claim, Holding, Sleeve
from orders.book.holdings import DRIFTING, Shelved, Source, by_owner
from orders.book.overnight import Overnight
from orders.book.owner import Owner
from orders.book.prices import Sighting
from orders.book.progress import JobProgress
from orders.book.records import Flatten, OpenTrade, TrackedAttempt
from orders.book.totals import Totals, totals_of
from orders.book.way_out import WayOut

SPEND_KEPT = timedelta(days=31)
TEAM = 0


class Book(JobProgress):
    holdings: MutableMapping[str, Holding] = Field(default_factory=dict)
    # A large book keeps its holdings in rows of their own. This is what those not in hand come to.
    shelved: bool = False
    put_away: Totals = Field(default_factory=Totals)
    # Changes with any of those rows.
    revision: int = 0
    # By symbol, where the broker puts it under another underlying than its spelling does.
    unusual_families: dict[str, str] = Field(default_factory=dict)
    spend: dict[date, Decimal] = Field(default_factory=dict)
    unknown_orders: int = 0
    realized: Decimal = ZERO
    # The first value of positions that were booked with no price, which is no profit.
    unearned: Decimal = ZERO
    # By agent, or TEAM. Their money adds up to this book's.
    sub_books: dict[int, "SubBook"] = Field(default_factory=dict)
    # The version of the policy whose budgets they have been given.
    budgets_version: int | None = None

    day: date | None = None
    day_start_equity: Decimal | None = None
    # By strategy: today's cash flow, less the positions' value when the day began.
    # Adding their value now gives the day's profit.
    day_flow: dict[str, Decimal] = Field(default_factory=dict)
    entries_today: int = 0
    loss_limit_reached: bool = False
    group_loss_limit_reached: bool = False
    strategies_at_loss_limit: list[str] = Field(default_factory=list)
    # What awaits a second read, and the limits that one bore out and that are still reached.
    sighting: Sighting | None = None
    limits_reached: list[str] = Field(default_factory=list)
    # The underlyings on which the assignment guard has closed a short today.
    guard_closed_today: list[str] = Field(default_factory=list)

    balances: Balances | None = None
    # A running total of cash paid out, and what it stood at when the balances were asked for.
    paid: Decimal = ZERO
    paid_at_balances: Decimal = ZERO
    profit_at_balances: Decimal = ZERO
    tracked: TrackedAttempt | None = None
    falls: Falls = Falls()
    overnight: Overnight | None = None

    @property
    def flatten(self) -> Flatten | None:
        """One that covers the whole account."""
        return next((each for each in self.flattens if each.agent is None), None)

    @property
    def in_hand(self) -> dict[str, Holding]:
        """All of a small book's holdings, and those that a large one has read."""
        holdings = self.holdings
        return holdings if isinstance(holdings, dict) else cast(Shelved, holdings).in_hand

    @property
    def source(self) -> Source | None:
        holdings = self.holdings
        return None if isinstance(holdings, dict) else cast(Shelved, holdings).source

    def holding(self, instrument: Instrument) -> Holding:
        if (holding := self.holdings.get(instrument.symbol)) is None:
            holding = self.holdings[instrument.symbol] = Holding(instrument=instrument)
        return holding

    # Each of these reads no more of a large book than it returns.

    def holdings_in(self, symbols: Collection[str]) -> list[Holding]:
        if source := self.source:
            source.fetch_symbols(symbols)
        return [self.in_hand[symbol] for symbol in symbols if symbol in self.in_hand]

    def in_families(self, families: Collection[str]) -> list[Holding]:
        if source := self.source:
            source.fetch(families)
        return [h for h in self.in_hand.values() if h.instrument.family in families]

    def options_on(self, underlying: str) -> list[Holding]:
        return [
            holding for holding in self.in_families([underlying]) if holding.instrument.contract
        ]

    def options(self) -> list[Holding]:
        if source := self.source:
            source.fetch_options()
        return [holding for holding in self.in_hand.values() if holding.instrument.contract]

    def with_exits(self) -> list[Holding]:
        if source := self.source:
            source.fetch_with_exits()
        return [holding for holding in self.in_hand.values() if holding.has_exits]

    def drifting(self) -> list[Holding]:
        if source := self.source:
            source.fetch_unpriced(DRIFTING + timedelta(seconds=1))
        return [holding for holding in self.in_hand.values() if holding.drift]

    def not_priced_since(self, since: datetime) -> list[Holding]:
        if source := self.source:
            source.fetch_unpriced(since)
        return [h for h in self.in_hand.values() if h.size and (h.priced_at or DRIFTING) < since]

    def totals(self) -> Totals:
        return totals_of(self.in_hand.values(), self.day).plus(self.put_away)

    def free_cash(self, totals: Totals) -> Decimal:
        """The broker's last figure, less what was paid since and what is tied up."""
        assert self.balances is not None
        return self.balances.cash - (self.paid - self.paid_at_balances) - totals.tied_up

    def position(self, symbol: str) -> Decimal:
        holding = self.holdings.get(symbol)
        return holding.position if holding else ZERO

    def part(self, symbol: str, agent: int | None) -> Decimal:
        """This agent's part of a position, or with None the team's."""
        holding = self.holdings.get(symbol)
        return holding.part(agent) if holding else ZERO

    def sub_book(self, agent: int | None) -> "SubBook":
        """That owner's running totals, without its holdings."""
        if (own := self.sub_books.get(agent or TEAM)) is None:
            own = self.sub_books[agent or TEAM] = SubBook(day=self.day)
        return own

    def of_agent(self, agent: int | None) -> "SubBook":
        """That owner's sub-account as it is now, or with None the team's."""
        return self.of_agents([agent or TEAM])[agent or TEAM]

    def of_agents(self, agents: Iterable[int]) -> dict[int, "SubBook"]:
        held = {party or TEAM: own for party, own in by_owner(self.in_hand.values()).items()}
        return {n: self.sub_book(n).shown(held.get(n, {}), self) for n in list(agents)}

    def managed_part(self, holding: Holding, agent: int | None) -> Decimal:
        """How much of an owner's part the server may close unasked: what an agent opened or was
        given, and the team's if a person allows it. None of it while a person has paused that."""
        size = abs(part := holding.part(agent))
        if not holding.handed_over:
            owned = holding.owned(agent) if agent else ZERO
            size = min(size, abs(owned)) if owned * part > 0 else ZERO
        return ZERO if self.paused else floor_to(size, holding.instrument.lot)

    def managed_size(self, holding: Holding) -> Decimal:
        return sum((self.managed_part(holding, agent) for agent in {None, *holding.owners}), ZERO)

    def manages(self, holding: Holding) -> bool:
        return self.managed_size(holding) > 0

    def set_mark(
        self, holding: Holding, price: Decimal, at: datetime, exchange_rate: Decimal | None = None
    ) -> None:
        if holding.marked_at and at < holding.marked_at:
            return
        if exchange_rate and exchange_rate != holding.instrument.exchange_rate:
            self._change_rate(holding, exchange_rate)
        if holding.mark not in (None, price) and holding.size:
            self._note_overnight(holding, price, at)
        first, holding.mark, holding.marked_at = holding.mark is None, price, at
        # Its profit is counted from its first price, since there is nothing earlier to go by.
        for sleeve in holding.sleeves if first else ():
            self._flow(sleeve.owner, -holding.value(sleeve.size))
            for book in () if sleeve.cost else self._books_of(sleeve.owner):
                book.unearned += holding.value(sleeve.size)

    def count(self, claims: Iterable[Claim], times: int = 1) -> None:
        """Add an order's claims, or with -1 take them back."""
        for claim in claims:
            self.holding(claim.instrument).sleeve(claim.owner).count(claim, times)
            if self.day is None or claim.day > self.day - SPEND_KEPT:
                for book in self._books_of(claim.owner):
                    book.spend[claim.day] = book.spend.get(claim.day, ZERO) + claim.spend * times
            self.unknown_orders += claim.unknown * times

    def trade(self, instrument: Instrument, size: Decimal, cost: Decimal, owner: Owner) -> None:
        """Change a position. `cost` is size times price, and so has the sign of the size."""
        holding = self.holding(instrument)
        left, cost_left = size, cost
        for sleeve in sorted(holding.sleeves, key=lambda sleeve: sleeve.owner.rank_for(owner)):
            if sleeve.size * left >= 0:
                continue
            part = min(abs(left), abs(sleeve.size)).copy_sign(left)
            part_cost = share_of(cost_left, part, left)
            self._move(holding, sleeve, part, part_cost)
            left, cost_left = left - part, cost_left - part_cost
        if left:
            holding.way_out.add(left, holding.size, holding.mark)
            self._move(holding, holding.sleeve(owner), left, cost_left)

    def split(self, instrument: Instrument, added: Decimal) -> None:
        """Scale every owner's shares. What they cost is unchanged."""
        holding = self.holding(instrument)
        left, size_left = added, holding.size
        holding.way_out = WayOut()
        holding.scale_exits(holding.size + added, holding.size)
        if holding.day_start_mark:
            holding.day_start_mark = share_of(holding.day_start_mark, size_left, size_left + added)
        for sleeve in sorted(holding.sleeves, key=lambda sleeve: sleeve.owner.rank_for(Owner())):
            if sleeve.size:
                part = share_of(left, sleeve.size, size_left)
                left, size_left = left - part, size_left - sleeve.size
                sleeve.size += part
        holding.size += added

    def hand_over(self, instrument: Instrument, size: Decimal, cost: Decimal, to: Owner) -> None:
        """Move a part from the team to an agent or, with a size against the position, back."""
        holding = self.holding(instrument)
        giver, taker = (None, to) if size * holding.size > 0 else (to.agent, Owner())
        left, cost_left = size.copy_sign(holding.size), cost if taker is to else -cost
        for sleeve in [s for s in holding.sleeves if s.owner.agent == giver and s.size]:
            if part := min(abs(left), abs(sleeve.size)).copy_sign(left):
                part_cost = share_of(cost_left, part, left)
                self._move(holding, sleeve, -part, -part_cost)
                self._move(holding, holding.sleeve(taker), part, part_cost)
                left, cost_left = left - part, cost_left - part_cost

    def earn(self, amount: Decimal, owner: Owner) -> None:
        """Income, or with a negative amount a fee."""
        for book in self._books_of(owner):
            book.realized += amount
        self._flow(owner, amount)

    def profit_today(self) -> dict[str, Decimal]:
        """Realized plus open profit since the day began, by strategy."""
        profit = dict(self.day_flow)
        for strategy, value in self._value_by_strategy().items():
            profit[strategy] = profit.get(strategy, ZERO) + value
        return profit

    def total_profit_today(self) -> Decimal:
        return sum(self.profit_today().values(), ZERO)

    def restate_profit_today(self, profit: Mapping[str, Decimal]) -> None:
        """For a change in value that belongs to an earlier day."""
        for strategy, figure in self.profit_today().items():
            flow = self.day_flow.get(strategy, ZERO)
            self.day_flow[strategy] = flow + profit.get(strategy, ZERO) - figure

    def lifetime_profit(self) -> Decimal:
        opened = sum((h.open_profit() for h in self.in_hand.values()), self.put_away.open_profit)
        return self.realized - self.unearned + opened

    def live_equity(self) -> Decimal | None:
        """The broker's last figure, moved by the fills and prices that have come since."""
        if self.balances is None:
            return None
        return self.balances.equity + self.lifetime_profit() - self.profit_at_balances

    @property
    def has_fallen(self) -> bool:
        return self.day is not None and self.falls.stops_opens(self.day)

    def spent_in(self, days: int) -> Decimal:
        assert self.day is not None
        first = self.day - timedelta(days=days - 1)
        return sum((amount for day, amount in self.spend.items() if day >= first), ZERO)

    def start_day(self, day: date) -> None:
        for own in self.of_agents(self.sub_books).values():
            own.start_day(day)
        for holding in self.holdings.values():
            holding.day_start_mark = holding.mark
        self.day = day
        self.day_start_equity = self.balances.equity if self.balances else None
        self.day_flow = {name: -value for name, value in self._value_by_strategy().items()}
        self.entries_today = 0
        self.loss_limit_reached = self.group_loss_limit_reached = False
        self.strategies_at_loss_limit, self.guard_closed_today = [], []
        self.spend = {d: amount for d, amount in self.spend.items() if d > day - SPEND_KEPT}

    def count_overnight(self, began: datetime, ends: datetime) -> None:
        """As a day starts. Only the day in which the market opens again counts it."""
        night = self.overnight
        if night is None or night.next_open >= ends:
            return
        if night.next_open < began:
            self.overnight = None
            return
        night.counted_on = self.day
        for move in night.moves:
            self._flow(move.owner, move.profit)
            if self.day_start_equity is not None:
                self.day_start_equity -= move.profit

    def tidy(self) -> None:
        """Drop what has come to nothing."""
        for symbol, holding in list(self.in_hand.items()):
            holding.sleeves = [sleeve for sleeve in holding.sleeves if sleeve.size or sleeve.busy]
            if not holding.sleeves and not holding.drift:
                del self.in_hand[symbol]
        for book in (self, *self.sub_books.values()):
            if not all(book.spend.values()):
                book.spend = {day: amount for day, amount in book.spend.items() if amount}

    def _note_overnight(self, holding: Holding, price: Decimal, at: datetime) -> None:
        if holding.instrument.is_crypto or holding.instrument.margined or holding.mark is None:
            return
        session = session_at(holding.instrument.asset_class, at)
        if session.phase is not Phase.REGULAR and session.next_open:
            change = price - holding.mark
            for each in (self, holding):
                if each.overnight is None or each.overnight.next_open != session.next_open:
                    each.overnight = Overnight(next_open=session.next_open)
                for sleeve in (sleeve for sleeve in holding.sleeves if sleeve.size):
                    each.overnight.add(
                        sleeve.owner, holding.instrument.value_of(sleeve.size, change)
                    )

    def _change_rate(self, holding: Holding, rate: Decimal) -> None:
        before = [holding.value(sleeve.size) for sleeve in holding.sleeves]
        holding.instrument = holding.instrument.model_copy(update={"exchange_rate": rate})
        # A perpetual's price was never paid, so a new rate does not change what it is worth.
        for sleeve, value in zip(holding.sleeves, before, strict=True):
            if holding.instrument.margined:
                self._flow(sleeve.owner, value - holding.value(sleeve.size))

    def _move(self, holding: Holding, sleeve: Sleeve, size: Decimal, cost: Decimal) -> None:
        """Add to one owner's part, or take from it at its own average cost."""
        point_value = holding.instrument.point_value
        basis = -share_of(sleeve.cost, -size, sleeve.size) if size * sleeve.size < 0 else cost
        for held in (sleeve, holding):
            held.size += size
            held.cost += basis
        for book in self._books_of(sleeve.owner):
            book.realized += (basis - cost) * point_value
        if holding.mark is not None:
            self._flow(sleeve.owner, -cost * point_value)

    def _flow(self, owner: Owner, amount: Decimal) -> None:
        for book in self._books_of(owner):
            book.day_flow[owner.strategy] = book.day_flow.get(owner.strategy, ZERO) + amount

    def _books_of(self, owner: Owner) -> tuple["Book", "Book"]:
        return self, self.sub_book(owner.agent)

    def _value_by_strategy(self) -> dict[str, Decimal]:
        values = dict(self.put_away.value_by_strategy)
        for holding in self.in_hand.values():
            unit = holding.unit_value
            for sleeve in holding.sleeves:
                strategy = sleeve.owner.strategy
                values[strategy] = values.get(strategy, ZERO) + sleeve.size * unit
        return values


class SubBook(Book):
    """One owner's part of an account. Whatever measures a book measures this one too."""

    # The name of its table in the policy, if it has one.
    table: str = ""
    budget: Decimal | None = None
    budget_as_written: str = ""
    # All that has been transferred to it. With its profit, that is its equity.
    funded: Decimal = ZERO
    open_trades: dict[str, OpenTrade] = Field(default_factory=dict)

    # `Book.of_agent` works these out each time.
    holdings: MutableMapping[str, Holding] = Field(default_factory=dict, exclude=True)
    balances: Balances | None = Field(None, exclude=True)
    profit_at_balances: Decimal = Field(ZERO, exclude=True)
    day_start_equity: Decimal | None = Field(None, exclude=True)

    def shown(self, holdings: dict[str, Holding], account: Book) -> Self:
        """Without a budget, its equity is the account's."""
        self.holdings = Shelved(source, holdings) if (source := account.source) else holdings
        self.profit_at_balances = self.lifetime_profit()
        self.balances, self.day_start_equity = account.balances, account.day_start_equity
        if self.budget is not None and account.balances:
            equity = self.funded + self.profit_at_balances
            paid_for = (h.value(h.size) for h in holdings.values() if not h.instrument.margined)
            self.balances = Balances(
                equity=equity, cash=equity - sum(paid_for, self.put_away.paid_for)
            )
            self.day_start_equity = equity - self.total_profit_today()
        return self

    def stops_for_today(self, strategy: str) -> bool:
        return self.loss_limit_reached or strategy in self.strategies_at_loss_limit

    def fund(self, amount: Decimal) -> None:
        """A transfer moves its drawdown floor with it."""
        self.funded += amount
        if self.tracked:
            attempt = self.tracked.attempt
            levels = ("equity", "start", "end_of_day_peak", "intraday_peak")
            moved = {name: getattr(attempt, name) + amount for name in levels}
            self.tracked.attempt = attempt.model_copy(update=moved)


Book.model_rebuild()
