"""One pass through an account's past on a trial account: as it was, or under another policy."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import groupby

from brokers.market.instruments import Instrument
from brokers.market.prices import sound_price
from brokers.market.quotes import Quote
from brokers.protocol import Terms, TimeInForce
from guardrails_site import clock
from guardrails_site.formats.amounts import ONE, ZERO, floor_to, share_of
from orders.book.owner import Owner
from orders.book.states import State
from orders.drill.whatif.past import AskedOrder, Changed, Moved, Past, PastStep
from orders.drill.whatif.steps import Leg, closed_by
from orders.drill.whatif.trial import Trial
from orders.facts.prices import Prices
from orders.facts.request import Request
from orders.ledger.marks import mark_positions
from orders.models import Entry, EntryKind, Order
from orders.models.ledger import Listed
from policies.facts import Facts, Market, Sender
from policies.history.decisions import Requester
from policies.policy import Policy
from policies.trading_day import trading_day
from policies.vocabulary.intent import Intent
from policies.vocabulary.verdict import Verdict

# An option's end, or an old symbol's, and then what comes of it.
_IN_PAIRS = (EntryKind.ASSIGNMENT, EntryKind.EXERCISE, EntryKind.RENAME)


@dataclass
class Baseline:
    """What the pass that did as the account did found, by the number of each step."""

    facts: dict[int, Facts] = field(default_factory=dict)
    # The day's profit that no step shows, such as a dividend or a holding that nobody traded.
    unseen: dict[int, dict[str, Decimal]] = field(default_factory=dict)
    held: dict[int, Decimal] = field(default_factory=dict)
    # The server's own closes are then among the steps.
    flattened: set[int] = field(default_factory=set)
    profit: Decimal = ZERO


class Replay:
    """Use it inside one `locked`, on a stopped clock."""

    def __init__(self, past: Past, policy: Policy, baseline: Baseline) -> None:
        self.past, self.policy, self.baseline = past, policy, baseline
        named = [step.agent for step in (*past.positions, *past.steps) if hasattr(step, "agent")]
        self.trial = Trial(policy, past.equity, currency=past.currency, agents=named)
        self.orders: dict[str, Order] = {}
        # For each real order: how many times its real size it has here.
        self.shares: dict[str, Decimal] = {}
        # Those that never reached the broker, and so fill when a quote reaches them.
        self.imagined: list[tuple[Order, Market]] = []
        self._settled = ONE

    def steps(self, day_of: Policy) -> Iterator[tuple[int, PastStep]]:
        """Brings the clock, the day and the prices up to each."""
        self._open()
        numbered = enumerate(self.past.steps)
        for _, group in groupby(numbered, lambda each: trading_day(each[1].at, day_of.sessions)):
            today = list(group)
            # As in a what-if, a move since an earlier day is no part of this day's loss.
            self._mark_first_prices([step for _, step in today])
            for order, _ in list(self.imagined):
                if order.terms.time_in_force is not TimeInForce.GTC:
                    self._end(order)
            for number, step in today:
                clock.advance(max(step.at, clock.now()) - clock.now())
                self.trial.turn_page()
                yield number, step
        for symbol, price in self.past.prices.items():
            if holding := self.trial.book.holdings.get(symbol):
                self.trial.mark(holding.instrument, price)

    def _open(self) -> None:
        first = _first_prices(self.past.steps)
        for held in self.past.positions:
            symbol = held.instrument.symbol
            price = first[symbol][1] if symbol in first else held.cost / held.size
            self.trial.mark(held.instrument, price)
            leg = Leg(held.instrument, held.size, price)
            self.trial.post(leg, EntryKind.OPENING, self.owner(held.agent, held.strategy))

    def _mark_first_prices(self, steps: list[PastStep]) -> None:
        for symbol, (instrument, price) in _first_prices(steps).items():
            if symbol in self.trial.book.holdings:
                self.trial.mark(instrument, price)
        self.trial.take_balances()

    def owner(self, agent: str, strategy: str = "") -> Owner:
        return Owner(self.trial.agents[agent].pk if agent else None, strategy)

    def see_market(self, market: Market) -> None:
        quotes = _quotes(market)
        for instrument, _ in market.legs:
            self.trial.book.holding(instrument)
        mark_positions(self.trial.ledger, quotes)
        for order, placed_in in list(self.imagined):
            if order.cancel_requested_at:
                self._end(order)
            elif _quotes(placed_in).keys() == quotes.keys():
                self._fill_if_reached(order, market)

    def earn(self, unseen: dict[str, Decimal]) -> None:
        for agent, amount in unseen.items():
            if amount:
                self.trial.book.earn(amount, self.owner(agent))

    def facts(self, step: AskedOrder, intent: Intent) -> Facts:
        market, sender = step.facts.market, step.facts.sender
        assert market is not None
        agent = self.trial.agents[step.agent] if step.agent else None
        listed = Listed(
            instrument=market.instrument,
            resolved_at=step.at,
            quote=market.quote,
            daily_volume=market.daily_volume,
        )
        others = tuple(leg for leg, _ in market.legs if leg.symbol != market.instrument.symbol)
        request = Request(
            self.trial.account,
            Requester(agent, on_its_behalf=sender is not Sender.AGENT),
            intent,
            step.route,
            held_order_id="" if step.state else step.order,
            amends=step.facts.amends,
        )
        return self.trial.facts(request, Prices(listed, others=others, quotes=_quotes(market)))

    def place(
        self, step: AskedOrder, facts: Facts, verdict: Verdict, size: Decimal, state: State
    ) -> Order:
        assert facts.market is not None
        agent = self.trial.agents[step.agent] if step.agent else None
        order = Order(
            id=step.order or step.id,
            agent=agent,
            actor=agent.actor if agent and facts.sender is Sender.AGENT else "",
            route=step.route,
            terms=facts.market.terms(step.intent.model_copy(update={"size": size})),
            strategy=step.intent.strategy or "",
            effect=verdict.effect,
            reduces=facts.takes_from_position(step.intent.side),
            unit_value=verdict.unit_value,
            unit_risk=verdict.unit_risk,
            unit_loss=verdict.unit_loss,
            state=state,
            cleared=state not in (State.HELD, State.SHADOW),
        )
        self.trial.add(order)
        return order

    def follow(self, step: AskedOrder, facts: Facts, verdict: Verdict, size: Decimal) -> None:
        """It goes on to do what the real order did."""
        assert step.state is not None
        self.orders[step.order] = self.place(step, facts, verdict, size, step.state)
        self.shares[step.order] = size / (step.verdict.resized_to or step.intent.size)

    def imagine(self, step: AskedOrder, facts: Facts, verdict: Verdict, size: Decimal) -> Order:
        assert facts.market is not None
        order = self.place(step, facts, verdict, size, State.WORKING)
        self.imagined.append((order, facts.market))
        self._fill_if_reached(order, facts.market)
        if order.terms.time_in_force in (TimeInForce.IOC, TimeInForce.FOK):
            self._end(order)
        return order

    def refuse(self, order_id: str) -> None:
        if order_id:
            self.shares[order_id] = ZERO
        if order := self.orders.pop(order_id, None):
            self._end(order)

    def change(self, step: Changed) -> None:
        if (order := self.orders.get(step.order)) is None:
            # In shadow mode an agent can cancel what it was told not to place.
            if step.state is State.CANCELED:
                for order in [each for each, _ in self.imagined if each.id == step.order]:
                    self._end(order)
        elif order.live or order.cleared:
            changes = step.model_dump(exclude={"step", "at", "order"}, exclude_none=True)
            for name in changes.keys() & {"filled_size", "filled_cost"}:
                changes[name] = round(changes[name] * self.shares[step.order], 10)
            self.trial.ledger.update(order, **changes)

    def held(self, step: Moved) -> Decimal:
        book, owner = self.trial.book, self.owner(step.agent).agent
        whole = owner is None or step.kind is EntryKind.SPLIT
        return (
            book.position(step.instrument.symbol)
            if whole
            else book.part(step.instrument.symbol, owner)
        )

    def move(self, step: Moved, *, was_held: Decimal) -> None:
        """It happens to as much as was ordered, or is held, here."""
        held, size, instrument = self.held(step), step.size, step.instrument
        if step.kind is EntryKind.SPLIT:
            self.trial.split(instrument, share_of(size, held, was_held) if was_held else ZERO)
            return
        closing = closed_by(size, was_held)
        share = self.shares.get(step.order, ONE)
        closed = min(closing * share, abs(held)) if size * held < 0 else ZERO
        if step.kind in _IN_PAIRS:
            self._settled = share = closed / closing if closing else self._settled
        if (here := closed + (abs(size) - closing) * share) != abs(size):
            here = floor_to(round(here, 10), instrument.lot)
        if not here:
            return
        if self.trial.book.holding(instrument).mark is None or step.kind is EntryKind.FILL:
            self.trial.mark(instrument, round(step.cost / size, 10))
        owner = self.owner(step.agent, step.strategy)
        entry = Entry(kind=step.kind, instrument=instrument, size=here.copy_sign(size))
        entry.cost, entry.cash = (share_of(n, here, abs(size)) for n in (step.cost, step.cash))
        entry.agent_id, entry.strategy, entry.order = *owner, self.orders.get(step.order)
        self.trial.ledger.post(entry)

    def _fill_if_reached(self, order: Order, market: Market) -> None:
        terms = order.terms
        if not _is_reached(terms, market.net_quote(terms.side)):
            return
        quotes, size, cost = _quotes(market), terms.size, ZERO
        if order.closes:
            parts = (
                self.trial.book.part(leg.instrument.symbol, order.agent_id)
                * -leg.side.sign
                / leg.ratio
                for leg in terms.legs
            )
            size = max(min(size, *parts), ZERO)
        for leg in terms.legs if size else ():
            instrument, units = leg.instrument, size * leg.ratio
            price = leg.side.touch(quotes[instrument.symbol])
            fees = instrument.fee_on(units, instrument.value_of(units, price))
            self.trial.post(Leg(instrument, units * leg.side.sign, price, fees), owner=order.owner)
            cost += units * price * leg.side.sign * terms.side.sign
        self.trial.ledger.update(order, filled_size=size, filled_cost=cost, filled_at=clock.now())
        self._end(order, State.FILLED)

    def _end(self, order: Order, state: State = State.CANCELED) -> None:
        self.imagined = [each for each in self.imagined if each[0] is not order]
        if order.live:
            self.trial.ledger.update(order, state=state)


def _quotes(market: Market) -> dict[str, Quote]:
    quotes = {instrument.symbol: quote for instrument, quote in market.legs if quote}
    return {**quotes, market.instrument.underlying: market.spot} if market.spot else quotes


def _first_prices(steps: list[PastStep]) -> dict[str, tuple[Instrument, Decimal]]:
    """Of each symbol, unless it splits first."""
    found: dict[str, tuple[Instrument, Decimal]] = {}
    for step in reversed(steps):
        if isinstance(step, AskedOrder) and step.facts.market:
            for instrument, quote in step.facts.market.legs:
                if (price := sound_price(quote, instrument, step.at, last=None)) is not None:
                    found[instrument.symbol] = instrument, price
        elif isinstance(step, Moved) and step.kind is EntryKind.FILL:
            found[step.instrument.symbol] = step.instrument, round(step.cost / step.size, 10)
        elif isinstance(step, Moved) and step.kind is EntryKind.SPLIT:
            found.pop(step.instrument.symbol, None)
    return found


def _is_reached(terms: Terms, quote: Quote | None) -> bool:
    if quote is None:
        return False
    price, way = terms.side.touch(quote), terms.side.sign
    stop, limit = terms.stop_price, terms.limit_price
    return (stop is None or (price - stop) * way >= 0) and (
        limit is None or (limit - price) * way >= 0
    )
