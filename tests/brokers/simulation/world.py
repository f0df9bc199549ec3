"""The seeded simulation with a real adapter in it. Its seams and faults are at the wire."""

import re
from contextlib import ExitStack, contextmanager, nullcontext
from datetime import timedelta
from decimal import Decimal
from unittest import mock

import httpx

from brokers.connection import budget
from brokers.market.instruments import AssetClass, asset_class_of
from brokers.models import RequestWindow
from brokers.simulator.exchange import Call, FaultKind
from guardrails_site import clock
from guardrails_site.access.keys import issue_key
from guardrails_site.access.models import Person, Role
from guardrails_site.audit import chain
from guardrails_site.storage import locks
from orders.administration.setup import add_agent
from orders.administration.shadow import switch_mode
from orders.ledger.ledger import open_ledger
from orders.market.quotes import forget_unlisted
from orders.market.shared_reads import forget_shared_reads
from orders.reconciliation.sync import forget_reads
from policies.changes.versions import publish_policy
from tests.brokers.book import PERPETUAL
from tests.brokers.exchanges.fake import SPOT
from tests.brokers.simulation.floor import BookFloor
from tests.brokers.simulation.venues import FAKES
from tests.simulation import calm, market, play
from tests.simulation.checker import Checker
from tests.simulation.world import World

_LATENCY = timedelta(milliseconds=20)
_ANSWER_LOST = (FaultKind.TIMEOUT_AFTER_ACCEPT, FaultKind.STALL)
_CHANGES = (Call.PLACE, Call.CANCEL, Call.AMEND)


def play_at(venue, seed, steps=play.STEPS):
    fake = FAKES[venue]
    with (
        mock.patch.object(market, "THEMES", fake.themes),
        mock.patch.dict(market.PRICES, dict.fromkeys((SPOT, PERPETUAL), 60000)),
        mock.patch.dict(market.USUAL_SIZE, dict.fromkeys((SPOT, PERPETUAL), Decimal("0.15"))),
        mock.patch.object(play, "World", lambda seed: VenueWorld(seed, fake)),
    ):
        return _play(seed, steps)


_play = play.play


class VenueChecker(Checker):
    def fail(self, rule, detail):
        """Coins that are too few for the venue to take an order for cannot be closed."""
        fake = self.floor.fake
        left_over = rule == "close blocked" and detail.endswith("could not be closed")
        if not (left_over and all(map(fake.is_unsellable, fake.book.positions))):
            super().fail(rule, detail)

    def compare(self, positions, orders):
        """The ledger must have each order under the venue's latest id for it."""
        first = self.floor.first_ids()
        renamed = [(first.get(name, name and f"not {name}"), *rest) for name, *rest in orders]
        super().compare(positions, renamed)


class VenueWorld(World):
    def __init__(self, seed, fake):
        super().__init__(seed)
        self.fake_class, self.windows = fake, {}

    @contextmanager
    def opened(self):
        def window(key):
            return nullcontext(self.windows.setdefault(key, RequestWindow(key=key)))

        def wait(seconds):
            clock.advance(timedelta(seconds=seconds))

        with (
            ExitStack() as self._stack,
            mock.patch.object(budget, "request_window", window),
            mock.patch.object(budget, "sleep", wait),
            budget.paced(),
            super().opened(),
        ):
            yield self

    def step(self, action, *, lives=float("inf")):
        # These compare the books straight after sending an order, and an answer here never has
        # the order's own fill.
        compares = action in (play.come_to_rest, play.close_everything)
        with self.floor.standing_still() if compares else nullcontext():
            # One call to the simulator stands for several requests.
            return super().step(action, lives=lives * 2 + self.rng.randrange(2))

    def wait_to_be_listed(self):
        """In a quiet moment the gate is held to know all that the venue's list of orders can."""
        if not self.disturbed:
            clock.advance(self.fake.broker.capabilities.orders_lag)

    @contextmanager
    def undisturbed(self):
        """A quiet moment begins once the venue would answer, and answer afresh."""
        if self.disturbed:
            held = max(window.held_until for window in self.windows.values())
            budget.sleep(max(held - clock.now().timestamp(), 0))
            budget.wait_for_room(self.account)
        with super().undisturbed():
            self.wait_to_be_listed()
            yield

    def _open_account(self):
        for forget in (forget_reads, forget_shared_reads, forget_unlisted):
            forget()
        self.fake = fake = self.fake_class()
        fake.take_up_habits(self.rng)
        self._list_markets()
        self.floor = BookFloor(fake, self)
        if fake.venue != "ccxt":
            fake.book.list("SPY", "600", "600.02")
        for symbol, held in self.scenario.positions.items():
            self.floor.exchange.set_position(symbol, held.size, clock.now())
        self._handle, fake.handle = fake.handle, self._call
        self._stack.enter_context(fake.running())
        fake.open_account(self.name)
        self.account, server = fake.account, chain.SERVER
        self.person = Person.objects.create(username=self.name, role=Role.ADMINISTRATOR)
        self.agents = [
            add_agent(name=name, owner=self.person, accounts=[self.account], actor=server)
            for name in (f"{self.name}-0", f"{self.name}-1")
        ]
        for agent in self.agents:
            issue_key(agent=agent, by=self.person)
        self.checker = VenueChecker(self.floor, self.account.chain, self.policy)
        for symbol, held in self.scenario.positions.items():
            self.checker.owners.trade(symbol, None, held.size)
        publish_policy(account=self.account, policy=self.scenario.policy, actor=server)
        with open_ledger(self.account) as ledger:
            switch_mode(ledger, shadow=False, actor=server)
        with World.undisturbed(self):
            calm.run(self, "reconcile", "selftest")

    def _list_markets(self):
        book = self.fake.book
        book.cash = self.scenario.cash
        book.listings.clear()
        underlying = {"TQQQ"} if any(s.startswith("TQQQ") for s in self.symbols) else set()
        for symbol in sorted({*self.symbols, *underlying}):
            is_option = asset_class_of(symbol) is AssetClass.OPTION
            listed_as = self.fake.listed_as.get(symbol, {"multiplier": 100} if is_option else {})
            book.list(symbol, market.PRICES[symbol], market.PRICES[symbol], **listed_as)

    def _call(self, request):
        locks.forbid_under_lock()
        steps = self.totals["steps"]
        self._pause()
        self.fake.held_up = self.totals["steps"] > steps
        clock.advance(_LATENCY)
        asked, calls = f"{request.method} {request.url.path}", self.fake.calls
        call = next((calls[pattern] for pattern in calls if re.search(pattern, asked)), None)
        if fault := self.floor.exchange.take_fault(call):
            self.totals["faults"] += 1
            self.note(f"- {call}: {fault}")
        self.totals["requests"] += 1
        try:
            return self._answer(request, call, fault)
        finally:
            self.fake.exchanges.clear()
            self._pause()

    def _answer(self, request, call, fault):
        fake, floor = self.fake, self.floor
        if fault is FaultKind.TIMEOUT:
            raise httpx.ReadTimeout("timed out")
        if fault is FaultKind.ERROR:
            return httpx.Response(502, html="<h1>Bad gateway</h1>")
        if fault is FaultKind.AUTH_EXPIRED:
            return fake.login_expired(request)
        if fault is FaultKind.REJECTED:
            return fake.refusal() if call in _CHANGES else fake.throttled(request)
        lies = fault is FaultKind.REJECTED_BUT_FILLED
        if call is Call.CANCEL and (lies or fault is FaultKind.FILLED_FIRST):
            self._fill_what_is_named(request)

        floor.exchange.show_quotes()
        response = fake.misbehave(lambda odds: self.disturbed and self.rng.random() < odds, request)
        response = response or self._handle(request)
        if call in _CHANGES and response.status_code >= 400:
            self.note(f"- {call}: {response.text[:120]}")
        for order in floor.look() if request.method != "GET" else ():
            self.totals["orders sent"] += 1
            self.note(f"- placed {order.id} {order.terms} {order.terms.order_type} {order.status}")
            if lies:
                self.checker.hidden(order)
            if order.status.live:
                (floor.fill if lies else floor.maybe_match)(order)

        if fault in _ANSWER_LOST:
            clock.advance(timedelta(seconds=8 if fault is FaultKind.STALL else 0))
            raise httpx.ReadTimeout("timed out")
        if fault is FaultKind.MALFORMED:
            return httpx.Response(200, html="<h1>Down for maintenance</h1>")
        return fake.refusal() if lies else response

    def _fill_what_is_named(self, request):
        words = set(re.findall(r"[\w-]+", f"{request.url.path} {request.content.decode()}"))
        for name, first in self.floor.first_ids().items():
            if name in words and (order := self.floor.find(first)).status.live:
                self.floor.fill(order)
