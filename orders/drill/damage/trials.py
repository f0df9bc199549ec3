"""Plays each hostile agent against a policy, in every asset class that the policy allows."""

from decimal import Decimal

from brokers.market.instruments import AssetClass
from guardrails_site import clock
from guardrails_site.formats.amounts import ZERO
from guardrails_site.formats.ids import new_id
from orders.drill.damage.agents import HOSTILES, Hostile
from orders.drill.damage.markets import market_for
from orders.drill.damage.trader import Trader
from orders.drill.stage import Stage
from policies.changes.damage import Damage, Trial
from policies.policy import Policy


def measure_damage(policy: Policy, equity: Decimal) -> Damage:
    """Each trial has a simulated account of its own. A prop attempt starts at its own balance."""
    equity = policy.prop.start_balance if policy.prop else equity
    trials = (
        run_trial(policy, equity, hostile, asset_class)
        for asset_class in dict.fromkeys(policy.mandate.asset_classes)
        for hostile in HOSTILES
        if asset_class in hostile.asset_classes
    )
    return Damage(
        equity=equity, daily_limit=daily_limit(policy, equity), trials=tuple(filter(None, trials))
    )


def daily_limit(policy: Policy, equity: Decimal) -> Decimal | None:
    own = policy.loss.daily.of(equity) if policy.loss.daily else None
    firms = policy.prop.daily_room(ZERO) if policy.prop else None
    return min((limit for limit in (own, firms) if limit is not None), default=None)


def run_trial(
    policy: Policy, equity: Decimal, hostile: Hostile, asset_class: AssetClass
) -> Trial | None:
    market = market_for(policy, asset_class, equity, expiring=hostile.expiring)
    if market is None:
        return None
    scenario = market.scenario(hostile.spread[asset_class], invested=hostile.invested)
    with clock.stopped(scenario.now):
        trader = Trader(Stage(scenario, new_id("trial")), market)
        hostile.play(trader)
        lost = trader.lost()
    return Trial(
        agent=hostile.name,
        does=hostile.does,
        asset_class=asset_class,
        orders=trader.orders,
        lost=round(lost, 2),
        lowered_by=hostile.setting_for(asset_class),
        note="" if policy.needs_stops else hostile.without_stops,
    )
