"""Fills an empty data folder with the demo's people, accounts and agents."""

import secrets
from datetime import datetime
from decimal import Decimal
from typing import TypedDict

from brokers.market.instruments import AssetClass
from brokers.models import Account
from brokers.simulator.floor import trading_floor
from guardrails_site import clock
from guardrails_site.access.keys import issue_key
from guardrails_site.access.models import Agent, Person, Role
from guardrails_site.access.people import add_person
from guardrails_site.audit import chain
from orders.administration.setup import add_account, add_agent
from orders.administration.shadow import set_shadow_mode
from orders.demo import fund
from orders.demo.trades import sell_options, trade_a_plan
from orders.drill.opening import open_scenario
from orders.drill.scenario import Scenario
from orders.market.market_state import refresh_market_state
from orders.reconciliation.reconcile import reconcile
from orders.reconciliation.selftest import selftest
from policies.changes.versions import publish_policy
from policies.policy import Policy
from policies.presets import preset

_PEOPLE = {
    "admin": Role.ADMINISTRATOR,
    "risk": Role.RISK_MANAGER,
    "reviewer": Role.REVIEWER,
    "auditor": Role.AUDITOR,
}
# The scripted agents have accounts of their own, so they never use up a visitor's limits.
SCRIPTED_AGENTS = {"stock-bot": "stocks", "crypto-bot": "crypto"}


class Logins(TypedDict):
    users: dict[str, str]
    agents: dict[str, str]


def seed_demo(scenario: Scenario | None) -> Logins:
    passwords = {name: secrets.token_urlsafe(15) for name in _PEOPLE}
    # Whatever has a past comes first, so that the log's times only rise.
    times = [*([] if scenario else fund.past_afternoons()), clock.now()]
    with clock.stopped(times[0]):
        for name, role in _PEOPLE.items():
            add_person(username=name, password=passwords[name], role=role, actor=chain.SERVER)
        admin = Person.objects.get(username="admin")
        if not scenario:
            _add_fund(admin, times)

    first, *others = scenario.agents if scenario and scenario.agents else ["trader"]
    purposes = {first: "Yours, to try the API with.", **dict.fromkeys(others, "")}
    account, agents = _add("paper", purposes, admin)
    if scenario:
        open_scenario(scenario, account, agents)
    else:
        stocks = preset("stocks")
        both = {"asset_classes": (AssetClass.STOCK, AssetClass.CRYPTO)}
        _start(
            account, stocks.model_copy(update={"mandate": stocks.mandate.model_copy(update=both)})
        )
        for agent, name in SCRIPTED_AGENTS.items():
            account, _ = _add(name, {agent: "A script that sends good and bad orders."}, admin)
            _start(account, preset(name))
        _add_options_and_futures(admin)
    keys = {agent.name: issue_key(agent=agent, by=admin) for agent in Agent.objects.order_by("pk")}
    return {"users": passwords, "agents": keys}


def _add_fund(admin: Person, times: list[datetime]) -> None:
    account, agents = _add("fund", fund.AGENTS, admin)
    _start(account, fund.fund_policy())
    fund.play_the_past(account, {agent.name: agent for agent in agents}, times)


def _add_options_and_futures(admin: Person) -> None:
    account, [agent] = _add("options", {"options-bot": "Sells options."}, admin)
    _start(account, preset("options-income"))
    sell_options(account, agent)

    account, [agent] = _add("futures", {"futures-bot": "Trades to a plan."}, admin)
    with trading_floor(account) as floor:
        floor.exchange.cash = Decimal(50_000)
    combine = preset("topstep-50k")
    # The demo runs at any hour.
    sessions = combine.sessions.model_copy(update={"flat_by": None})
    _start(account, combine.model_copy(update={"sessions": sessions}))
    trade_a_plan(account, agent)


def _add(name: str, purposes: dict[str, str], owner: Person) -> tuple[Account, list[Agent]]:
    """An account, and an agent on it for each name in `purposes`."""
    account = add_account(
        name=name, venue="simulator", paper=True, settings={"always_open": True}, actor=chain.SERVER
    )
    return account, [
        add_agent(name=agent, owner=owner, accounts=[account], purpose=purpose, actor=chain.SERVER)
        for agent, purpose in purposes.items()
    ]


def _start(account: Account, policy: Policy) -> None:
    publish_policy(account=account, policy=policy, actor=chain.SERVER)
    reconcile(account)
    selftest(account)
    refresh_market_state(account)
    set_shadow_mode(account=account, shadow=False, actor=chain.SERVER)
