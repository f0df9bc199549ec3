"""Daily loss limits. Reaching one exactly blocks."""

from collections.abc import Iterator
from decimal import Decimal

from guardrails_site.amounts import ZERO, money
from policies.facts import Facts
from policies.policy import Policy
from policies.reasons import Reason
from policies.units import Allowance
from policies.verdict import Denial


def has_reached(limit: Allowance | None, profit: Decimal, day_start_equity: Decimal) -> bool:
    # A share is of the equity at the start of the day, so a loss does not move its own limit.
    return limit is not None and profit < 0 and -profit >= limit.of(day_start_equity)


def daily_loss(facts: Facts, policy: Policy) -> Iterator[Denial]:
    if facts.funds is None:
        return
    day, base, currency = facts.day, facts.funds.day_start_equity, facts.standing.currency
    for whose, setting, profit, latched in (
        ("account", policy.loss.daily, day.profit, day.loss_limit_reached),
        (
            "strategy",
            policy.loss.strategy_daily,
            day.strategy_profit,
            day.strategy_loss_limit_reached,
        ),
    ):
        if latched or has_reached(setting, profit, base):
            limit = setting.of(base) if setting else None
            figure = "" if limit is None else f" of {money(limit, currency)}"
            yield Denial(
                code=Reason.DAILY_LOSS_LIMIT,
                message=f"The {whose} reached its daily loss limit{figure} today. "
                "Opens resume with the next trading day; closes still work.",
                limit=limit,
                observed=max(-profit, ZERO),
                retry_at=day.ends_at,
            )
