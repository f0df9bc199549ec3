"""How much is left under each limit, before any order is named."""

from collections.abc import Iterator
from typing import Literal

from guardrails_site.amounts import ZERO, Exact
from guardrails_site.values import Value
from policies.evaluate import NO_POLICY
from policies.facts import Facts
from policies.guards import ACCOUNT_GUARDS
from policies.guards.caps import caps_in_force
from policies.policy import FALLBACK, Policy
from policies.reasons import Reason
from policies.verdict import Denial


class Room(Value):
    code: Reason
    setting: str
    subject: str
    unit: Literal["money", "orders"]
    limit: Exact
    used: Exact
    remaining: Exact


def bars_on_opens(facts: Facts, policy: Policy | None) -> list[Denial]:
    """What would block any open, whatever its size."""
    bars = [denial for guard in ACCOUNT_GUARDS for denial in guard(facts, policy or FALLBACK)]
    return bars if policy else [NO_POLICY, *bars]


def room_left(facts: Facts, policy: Policy) -> Iterator[Room]:
    for cap in caps_in_force(facts, policy):
        yield _room(cap.code, cap.setting, cap.subject, cap.limit, cap.used)
    if funds := facts.funds:
        gross = max(funds.equity, ZERO) * policy.mandate.max_leverage
        exposure = facts.exposure.portfolio
        yield _room(
            Reason.LEVERAGE_OVER_MAX, "mandate.max_leverage", "Gross exposure", gross, exposure
        )
        for setting, subject, allowance, profit in (
            ("loss.daily", "Today's loss", policy.loss.daily, facts.day.profit),
            (
                "loss.strategy_daily",
                "The strategy's loss today",
                policy.loss.strategy_daily,
                facts.day.strategy_profit,
            ),
        ):
            if allowance:
                limit = allowance.of(funds.day_start_equity)
                yield _room(Reason.DAILY_LOSS_LIMIT, setting, subject, limit, max(-profit, ZERO))
        if policy.review.above:
            limit = policy.review.above.of(funds.equity)
            yield _room(
                Reason.REVIEW_REQUIRED, "review.above", "One order without a review", limit, ZERO
            )
    for setting, subject, pace, window in (
        (
            "rate.per_symbol",
            "Recent opens in the symbol",
            policy.rate.per_symbol,
            facts.recent.opens_in_symbol,
        ),
        (
            "rate.per_account",
            "Recent opens",
            policy.rate.per_account,
            facts.recent.opens_in_account,
        ),
    ):
        if pace and window:
            yield _room(
                Reason.RATE_LIMIT,
                setting,
                subject,
                ZERO + pace.count,
                ZERO + window.count,
                "orders",
            )


def _room(
    code: Reason,
    setting: str,
    subject: str,
    limit: Exact,
    used: Exact,
    unit: Literal["money", "orders"] = "money",
) -> Room:
    remaining = max(limit - used, ZERO)
    return Room(
        code=code,
        setting=setting,
        subject=subject,
        unit=unit,
        limit=limit,
        used=used,
        remaining=remaining,
    )
