"""Builds a scenario's opening state: one simulated account, ready to trade."""

from collections.abc import Mapping
from datetime import timedelta

from brokers.models import Account
from brokers.simulator.exchange import Exchange, Listed, default_instrument
from brokers.simulator.floor import Floor, trading_floor
from guardrails_site.access.models import Agent
from guardrails_site.amounts import ZERO
from guardrails_site.audit import chain
from orders.drill.scenario import BadScenario, QuoteSpec, Scenario
from orders.jobs.reconcile import reconcile
from orders.jobs.selftest import selftest
from orders.ledger.book import Owner
from orders.ledger.ledger import open_ledger
from orders.models import EntryKind
from orders.usecases.shadow import switch_mode
from policies.versions import publish_policy


def open_scenario(scenario: Scenario, account: Account, agent: Agent) -> None:
    with trading_floor(account) as floor:
        floor.exchange = exchange = Exchange(
            cash=scenario.cash,
            login_expires_at=scenario.login_expires,
            position_lag=scenario.position_lag or timedelta(0),
        )
        set_quotes(floor, scenario.quotes)
        for symbol, overrides in scenario.instruments.items():
            listed = exchange.listed[symbol]
            listed.instrument = listed.instrument.model_copy(
                update=overrides.model_dump(exclude_none=True)
            )
        exchange.positions = {symbol: held.size for symbol, held in scenario.positions.items()}

    if scenario.policy:
        publish_policy(account=account, policy=scenario.policy, actor=chain.SERVER)
    with open_ledger(account) as ledger:
        for symbol, held in scenario.positions.items():
            listed = exchange.listed[symbol]
            mid = (listed.bid + listed.ask) / 2
            if not mid.is_finite() or mid <= ZERO:
                raise BadScenario(f"positions: {symbol} needs a price to be opened at")
            ledger.book.holding(listed.instrument).set_mark(mid, ledger.now)
            owner = Owner(agent.pk if held.own else None, held.strategy or "")
            note = "The scenario's opening state."
            ledger.adjust(listed.instrument, held.size, note, kind=EntryKind.OPENING, owner=owner)
        ledger.book.opened_at = ledger.now
        # Not through the use case: a scenario may leave out the limits that it does not test.
        switch_mode(ledger, shadow=scenario.shadow, actor=chain.SERVER)
    reconcile(account)
    selftest(account)


def set_quotes(floor: Floor, quotes: Mapping[str, QuoteSpec]) -> None:
    for symbol, spec in quotes.items():
        before = floor.exchange.listed.get(symbol)
        floor.exchange.listed[symbol] = Listed(
            instrument=before.instrument if before else default_instrument(symbol),
            quoted_at=None if spec.age is None else floor.now - spec.age,
            **spec.model_dump(exclude={"age"}),
        )
