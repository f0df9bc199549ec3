"""An account that exists for one what-if: the real ledger and controls, with no broker."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from brokers.market.instruments import Instrument
from brokers.market.quotes import Quote
from brokers.protocol import Balances, OrderType
from brokers.venues import connect
from guardrails_site import clock
from guardrails_site.access.models import Agent, Person
from guardrails_site.audit import chain
from guardrails_site.formats.amounts import ZERO
from guardrails_site.formats.ids import new_id
from orders.administration.setup import add_account
from orders.book.owner import Owner
from orders.book.states import State
from orders.drill.whatif.steps import Leg
from orders.facts.prices import Prices
from orders.facts.request import Request
from orders.ledger import sql
from orders.ledger.ledger import Ledger
from orders.ledger.losses import latch_loss_limits
from orders.models import Entry, EntryKind, Order
from orders.models.ledger import Listed
from orders.trading.decide import facts_for, look_back
from policies.evaluate import evaluate
from policies.facts import Facts
from policies.history.decisions import Requester, Route
from policies.policy import Policy
from policies.vocabulary import intent as intents
from policies.vocabulary.verdict import Verdict

_NAME = "what-if"


class _Unrecorded(Ledger):
    """Nobody will read this account's log, and writing it would be most of the work."""

    def record(self, kind: str, data: Mapping[str, Any], **_: str) -> None:
        pass


class Trial:
    """Its book stays in memory, so use it inside one `locked(trial.account.chain)`."""

    def __init__(
        self, policy: Policy, cash: Decimal, *, currency: str = "USD", agents: Iterable[str] = ()
    ) -> None:
        self.account = add_account(
            name=_NAME, venue="simulator", paper=True, currency=currency, actor=chain.SERVER
        )
        owner = {"owner": Person.objects.create(username=_NAME)}
        self.agents = {
            name: Agent.objects.get_or_create(name=name, defaults=owner)[0]
            for name in dict.fromkeys(filter(None, [_NAME, *policy.agents, *agents]))
        }
        self._snapshot = replace(sql.snapshot(self.account), shadow=False)
        self._broker, self._funded = connect(self.account), cash
        self.book, self.agent = self._snapshot.book, self.agents[_NAME]
        self.follow(policy)

    def follow(self, policy: Policy) -> None:
        if policy is not self._snapshot.policy:
            version = (self._snapshot.policy_version or 0) + 1
            self._snapshot = replace(self._snapshot, policy=policy, policy_version=version)
            self.catch_up()

    def act_as(self, name: str) -> None:
        self.agent = self.agents.get(name.lower(), self.agents[_NAME])

    def held(self, instrument: Instrument) -> Decimal:
        return self.book.part(instrument.symbol, self.agent.pk)

    def take_balances(self) -> None:
        book = self.book
        book.tidy()
        book.profit_at_balances = book.lifetime_profit()
        equity = self._funded + book.profit_at_balances
        owned = (h.value(h.size) for h in book.holdings.values() if not h.instrument.margined)
        book.balances = Balances(equity=equity, cash=equity - sum(owned, ZERO))

    def turn_page(self) -> None:
        """Bring the ledger's time and day up to the clock."""
        self.ledger = _Unrecorded(self.account, self._snapshot)

    def catch_up(self) -> None:
        """That, and the balances and the loss limits up to the last prices."""
        self.take_balances()
        self.turn_page()
        self.ledger.give_budgets()
        latch_loss_limits(self.ledger)
        # A price that was traded at needs no second read.
        if self.book.sighting:
            latch_loss_limits(self.ledger, seen_before=self.book.sighting)

    def mark(self, instrument: Instrument, price: Decimal) -> None:
        self.book.set_mark(self.book.holding(instrument), price, clock.now())

    def deposit(self, amount: Decimal) -> None:
        self._funded += amount

    def judge(self, legs: Sequence[Leg]) -> tuple[intents.Intent, Verdict]:
        """As a limit order at the price that it got, with no spread."""
        for leg in legs:
            self.mark(leg.instrument, leg.price)
        lead, wing, now = legs[0], legs[1] if len(legs) > 1 else None, clock.now()
        quotes = {
            leg.instrument.symbol: Quote(bid=leg.price, ask=leg.price, fetched_at=now)
            for leg in legs
        }
        named = tuple(intents.Leg(symbol=leg.instrument.symbol, side=leg.side) for leg in legs)
        # Unchecked, since a real trade may be at no price, or in a size that the API would refuse.
        intent = intents.Intent.model_construct(
            symbol=None if wing else lead.instrument.symbol,
            legs=(named[0], named[1]) if wing else None,
            side=lead.side,
            size=abs(lead.size),
            order_type=OrderType.LIMIT,
            limit_price=lead.price - (wing.price if wing else ZERO),
        )
        listed = Listed(
            instrument=lead.instrument, resolved_at=now, quote=quotes[lead.instrument.symbol]
        )
        prices = Prices(listed, others=(wing.instrument,) if wing else (), quotes=quotes)
        request = Request(self.account, Requester(self.agent), intent, Route.ORDERS)
        facts = self.facts(request, prices)
        return intent, evaluate(intent, facts, self.ledger.policy, find_max_size=False)

    def facts(self, request: Request, prices: Prices) -> Facts:
        history = look_back(self.ledger, request, prices)
        return facts_for(self.ledger, request, self._broker, prices, history)

    def fill(
        self, legs: Sequence[Leg], intent: intents.Intent, verdict: Verdict, *, reviewed: bool
    ) -> None:
        """The order is kept too, for the limits on spending and pace."""
        order = Order(
            id=new_id("ord"),
            agent=self.agent,
            actor=self.agent.actor,
            route=Route.ORDERS,
            terms=intent.terms(legs[0].instrument, legs[1].instrument if legs[1:] else None),
            effect=verdict.effect,
            reduces=legs[0].size * self.held(legs[0].instrument) < 0,
            unit_value=verdict.unit_value,
            state=State.FILLED,
            cleared=True,
            reviewed_by=_NAME if reviewed else "",
            filled_size=intent.size,
            filled_cost=intent.size * (intent.limit_price or ZERO),
        )
        self.add(order)
        for leg in legs:
            self.post(leg)

    def add(self, order: Order) -> None:
        self.ledger.add(order)
        self.book.entries_today += not order.closes

    def split(self, instrument: Instrument, added: Decimal) -> None:
        holding = self.book.holding(instrument)
        if holding.size and holding.mark:
            holding.mark = holding.mark * holding.size / (holding.size + added or 1)
            self.post(Leg(instrument, added, ZERO), EntryKind.SPLIT)

    def post(self, leg: Leg, kind: EntryKind = EntryKind.FILL, owner: Owner | None = None) -> None:
        entry = Entry(
            kind=kind,
            instrument=leg.instrument,
            size=leg.size,
            cost=leg.size * leg.price,
            cash=-leg.fees,
        )
        entry.agent_id, entry.strategy = owner or Owner(self.agent.pk)
        self.ledger.post(entry)

    def flatten_if_due(self) -> bool:
        """As the server would at a floor, but at the last prices seen."""
        due, self.book.flattens = self.book.flattens, []
        closes = [
            (Leg(holding.instrument, -sleeve.size, holding.mark or ZERO), sleeve.owner)
            for holding in (self.book.holdings.values() if due else ())
            for sleeve in holding.sleeves
            if sleeve.size and any(flatten.covers(sleeve.owner.agent) for flatten in due)
        ]
        for leg, owner in closes:
            self.post(leg, owner=owner)
        if closes:
            self.catch_up()
        return bool(closes)
