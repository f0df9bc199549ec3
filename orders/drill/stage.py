"""Plays a scenario's steps through the real API, use cases and jobs."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from decimal import Decimal
from typing import Any, Literal
from unittest import mock

import simplejson
from django.test import Client

from brokers.market.instruments import contract_of, underlying_of
from brokers.protocol import BrokerOrder, Terms
from brokers.simulator.exchange import Fault
from brokers.simulator.floor import Floor, trading_floor
from guardrails_site import clock
from guardrails_site.access.keys import issue_key
from guardrails_site.access.models import Agent, Person, Role
from guardrails_site.audit import chain
from guardrails_site.errors import Refused
from orders.administration.instruments import record_rename
from orders.administration.setup import add_account, add_agent, set_grant
from orders.drill.opening import open_scenario, set_quotes
from orders.drill.scenario import (
    AmendSpec,
    BadScenario,
    BrokerOrderSpec,
    FillSpec,
    QuoteSpec,
    Scenario,
    Step,
)
from orders.ledger import sql
from orders.market.quotes import forget_unlisted
from orders.models import Duty, Listing, Order, Trade
from orders.reconciliation.sync import forget_reads
from orders.schedule.jobs import run_job
from orders.trading.halts import halt_opens
from policies import controls, evaluate
from policies.controls.case import Case, Findings

# The actions that only post their body: where to, and with a key of which duty.
_POSTED = {
    "order": ("orders", Duty.TRADER),
    "authorize": ("authorize", Duty.TRADER),
    "preview": ("preview", Duty.TRADER),
    "close": ("positions/close", Duty.TRADER),
    "protect": ("positions/protect", Duty.TRADER),
    "rebalance": ("rebalance", Duty.TRADER),
    "plan": ("plans", Duty.TRADER),
    "signal": ("feed/signals", Duty.FEED),
    "trend": ("feed/trends", Duty.FEED),
    "blackout": ("blackouts", Duty.RISK),
}


@dataclass(frozen=True)
class Reply:
    status: int
    body: dict[str, Any]


@dataclass(frozen=True)
class Played:
    """A step's reply, if it made a request, and how things stood after it."""

    reply: Reply | None
    # The id of the order or the plan that it made.
    made: str | None
    # The broker's ids of the orders that it accepted during the step.
    sent: list[str]
    positions: dict[str, Decimal]
    broker_orders: list[BrokerOrder]


class Stage:
    """One account and its agents. An action X is in `_POSTED`, or is the method `do_X`."""

    def __init__(self, scenario: Scenario, name: str = "drill") -> None:
        self.person = Person.objects.create(username=name, role=Role.ADMINISTRATOR)
        self.account = add_account(name=name, venue="simulator", paper=True, actor=chain.SERVER)
        self.agents = {
            each: add_agent(
                name=each, owner=self.person, accounts=[self.account], actor=chain.SERVER
            )
            for each in scenario.agents or [name]
        }
        self._keys = {each: issue_key(agent=a, by=self.person) for each, a in self.agents.items()}
        self._clients: dict[str, Client] = {each: _client(key) for each, key in self._keys.items()}
        self._acting = next(iter(self.agents))
        self.played: list[Played] = []
        self._crashing: str | None = None
        forget_unlisted()
        forget_reads()
        open_scenario(scenario, self.account, list(self.agents.values()))

    @property
    def agent(self) -> Agent:
        return self.agents[self._acting]

    @property
    def key(self) -> str:
        return self._keys[self._acting]

    @property
    def client(self) -> Client:
        return self._clients[self._acting]

    @contextmanager
    def acting_as(self, agent: str | None) -> Iterator[None]:
        before, self._acting = self._acting, agent or self._acting
        try:
            yield
        finally:
            self._acting = before

    def play(self, step: Step) -> Played:
        before = {order.id for order in self.broker_orders()}
        with self.acting_as(step.agent):
            reply = self.do(step.action, getattr(step, step.action))
        orders = self.broker_orders()
        order = (reply.body.get("order") or reply.body) if reply else {}
        sent = [order.id for order in orders if order.id not in before]
        self.played.append(Played(reply, order.get("id"), sent, self.positions(), orders))
        return self.played[-1]

    def positions(self) -> dict[str, Decimal]:
        holdings = sql.snapshot(self.account).book.holdings
        return {symbol: holding.size for symbol, holding in holdings.items() if holding.size}

    def broker_orders(self) -> list[BrokerOrder]:
        with trading_floor(self.account) as floor:
            return floor.all_orders()

    def client_for(self, duty: Duty) -> Client:
        """Another agent, with that duty on the account."""
        if duty is Duty.TRADER:
            return self.client
        if (name := f"{self.account.name}-{duty}") not in self._clients:
            agent = add_agent(name=name, owner=self.person, accounts=[], actor=chain.SERVER)
            set_grant(agent=agent, account=self.account, duty=duty, by=self.person)
            self._clients[name] = _client(issue_key(agent=agent, by=self.person))
        return self._clients[name]

    def post(self, path: str, body: Mapping[str, Any], duty: Duty = Duty.TRADER) -> Reply:
        text = simplejson.dumps(self._with_plan_id(body), use_decimal=True, default=str)
        with self._broken_control():
            response = self.client_for(duty).post(
                f"/api/v1/{path}", text, content_type="application/json"
            )
        return Reply(response.status_code, json.loads(response.content, parse_float=Decimal))

    def do(self, action: str, given: Any) -> Reply | None:
        if action in _POSTED:
            path, duty = _POSTED[action]
            return self.post(path, given, duty)
        reply: Reply | None = getattr(self, f"do_{action}")(given)
        return reply

    def do_cancel(self, step: int) -> Reply:
        return self.post(f"orders/{self._order_of(step).id}/cancel", {})

    def do_amend(self, spec: AmendSpec) -> Reply:
        order = self._order_of(spec.step)
        exits = Order.objects.filter(account=self.account, live=True, parent=order)
        order = next((o for o in exits if bool(o.terms.stop_price) == bool(spec.stop_price)), order)
        return self.post(
            f"orders/{order.id}/amend", spec.model_dump(exclude={"step"}, exclude_none=True)
        )

    def do_approve(self, step: int) -> Reply:
        return self.post(
            f"plans/{self._earlier(step).made}/approve", {"reason": "A drill."}, Duty.RISK
        )

    def do_review_trade(self, body: Mapping[str, Any]) -> Reply:
        if (trade := Trade.objects.filter(account=self.account).order_by("pk").last()) is None:
            raise BadScenario("no trade has ended yet")
        return self.post(f"trades/{trade.id}/review", body)

    def do_assign(self, contracts: Mapping[str, Decimal]) -> None:
        with trading_floor(self.account) as floor:
            for symbol, count in contracts.items():
                _require_listed(floor, underlying_of(symbol))
                if not contract_of(symbol) or count > abs(
                    floor.exchange.positions.get(symbol, Decimal(0))
                ):
                    raise BadScenario(f"the broker does not hold that many of the option {symbol}")
                floor.exchange.settle(symbol, count, delivers=True, now=floor.now)

    def do_expire(self, _: bool) -> None:
        with trading_floor(self.account) as floor:
            floor.exchange.settle_expired(floor.now)

    def do_fill(self, which: Literal["all"] | FillSpec) -> None:
        with trading_floor(self.account) as floor:
            orders, size = floor.live_orders(), None
            if isinstance(which, FillSpec):
                sent, size = self._earlier(which.step).sent, which.size
                orders = [order for order in orders if order.id in sent][-1:]
                if not orders:
                    raise BadScenario(f"step {which.step} has no live order at the broker")
                if size and size > orders[0].terms.size - orders[0].filled_size:
                    raise BadScenario(f"the order of step {which.step} has less than that left")
            for order in orders:
                # One of a bracket's exits ends the other.
                if order not in floor.live_orders():
                    continue
                if not (
                    order.terms.limit_price
                    or floor.exchange.quote(order.terms.instrument.symbol, floor.now)
                ):
                    raise BadScenario(f"there is no price to fill the order to {order.terms} at")
                floor.fill(order, size)
        self.do_run("sync_orders")

    def do_quotes(self, quotes: Mapping[str, QuoteSpec]) -> None:
        with self._changing_the_market() as floor:
            set_quotes(floor, quotes)

    def do_fault(self, fault: Fault) -> None:
        with self._changing_the_market() as floor:
            floor.exchange.faults.append(fault)

    def do_broker_positions(self, sizes: Mapping[str, Decimal]) -> None:
        with trading_floor(self.account) as floor:
            _require_listed(floor, *sizes)
            for symbol, size in sizes.items():
                floor.exchange.set_position(symbol, size, floor.now)

    def do_rename(self, symbols: Mapping[str, str]) -> None:
        for old, new in symbols.items():
            try:
                record_rename(
                    account=self.account,
                    symbol=old,
                    new_symbol=new,
                    by=self.person,
                    reason="A drill.",
                )
            except Refused as refusal:
                raise BadScenario(f"rename: {refusal}") from None

    def do_broker_order(self, spec: BrokerOrderSpec) -> None:
        wire_id = self._order_of(spec.uses).wire_id if spec.uses else None
        with trading_floor(self.account) as floor:
            _require_listed(floor, spec.symbol)
            instrument = floor.exchange.listed[spec.symbol].instrument
            asked = spec.model_dump(exclude={"symbol", "uses"})
            floor.accept(Terms(instrument=instrument, **asked), wire_id)

    def do_transfer(self, amount: Decimal) -> None:
        with trading_floor(self.account) as floor:
            floor.move_cash(amount)

    def do_crash(self, control: str) -> None:
        if control not in (names := [control.name for control in controls.CONTROLS]):
            raise BadScenario(f"crash must name a control: {', '.join(names)}")
        self._crashing = control

    def do_advance(self, by: timedelta) -> None:
        clock.advance(by)

    def do_run(self, job: str) -> None:
        run_job(job, self.account)

    def do_halt(self, _: bool) -> None:
        halt_opens(account=self.account, actor=self.person.actor, reason="A drill.")

    def _with_plan_id(self, body: Mapping[str, Any]) -> Mapping[str, Any]:
        """A whole number for `plan_id` stands for the plan that that step wrote."""
        step = body.get("plan_id")
        return (
            {**body, "plan_id": self._earlier(step).made}
            if type(step) is int and step > 0
            else body
        )

    def _earlier(self, step: int) -> Played:
        if step > len(self.played):
            raise BadScenario(f"step {step} is not an earlier step")
        return self.played[step - 1]

    def _order_of(self, step: int) -> Order:
        played, orders = self._earlier(step), Order.objects.filter(account=self.account)
        order = orders.filter(pk=played.made).first()
        order = order or orders.filter(broker_order_id__in=played.sent).last()
        if order is None:
            raise BadScenario(f"step {step} made no order")
        return order

    @contextmanager
    def _changing_the_market(self) -> Iterator[Floor]:
        with trading_floor(self.account) as floor:
            yield floor
        forget_unlisted()
        # On a stopped clock, the gate would take its last quotes for new ones.
        for listing in list(Listing.objects.filter(account=self.account)):
            if quote := listing.listed.quote:
                older = quote.model_copy(
                    update={"fetched_at": quote.fetched_at - timedelta(days=1)}
                )
                listing.listed = listing.listed.model_copy(update={"quote": older})
                listing.save()

    @contextmanager
    def _broken_control(self) -> Iterator[None]:
        crashing, self._crashing = self._crashing, None
        if crashing is None:
            yield
            return
        broken = [replace(c, check=_crash) if c.name == crashing else c for c in controls.CONTROLS]
        # The crash is expected, so its traceback would only alarm.
        with (
            mock.patch.object(controls, "CONTROLS", broken),
            mock.patch.object(evaluate, "logger"),
        ):
            yield


def _client(key: str) -> Client:
    return Client(headers={"Authorization": f"Bearer {key}", "Host": "localhost"})


def _crash(case: Case) -> Findings:
    raise RuntimeError("The scenario made this control crash.")


def _require_listed(floor: Floor, *symbols: str) -> None:
    if unlisted := sorted(set(symbols) - floor.exchange.listed.keys()):
        raise BadScenario(f"{', '.join(unlisted)} must also be under [quotes]")
