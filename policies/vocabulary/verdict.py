from collections.abc import Sequence
from enum import StrEnum

from pydantic import AwareDatetime, Field

from guardrails_site.formats.amounts import ZERO, Exact
from guardrails_site.formats.values import Value
from policies.vocabulary.reasons import Reason


class Outcome(StrEnum):
    ALLOWED = "allowed"
    BLOCKED = "blocked"
    REVIEW = "review"


class Effect(StrEnum):
    OPEN = "open"
    CLOSE = "close"


class Denial(Value):
    code: Reason
    message: str
    limit: Exact | None = None
    observed: Exact | None = None
    retry_at: AwareDatetime | None = None
    # Whose own limit it was, if not the account's.
    agent: str | None = Field(default=None, exclude_if=lambda name: name is None)


class Verdict(Value):
    # What the controls found. In shadow mode the order is blocked whatever this says.
    finding: Outcome
    shadow: bool = False
    effect: Effect
    reasons: tuple[Denial, ...] = ()
    message: str
    # The largest size that the controls would allow at once. None if nothing bounds it.
    max_size: Exact | None = None
    resized_to: Exact | None = None
    # What each unit of size commits, or for a close what it counts toward a liquidation.
    unit_value: Exact = ZERO
    # What each unit loses at its stop.
    unit_risk: Exact = ZERO
    # What each unit can lose with no help from the market, or for a close what it gives away.
    unit_loss: Exact = ZERO
    # For each limit that applied, by setting: the figure with this order, and the limit.
    usage: dict[str, tuple[Exact, Exact]] = Field(default_factory=dict)
    crashed: tuple[str, ...] = ()

    @property
    def outcome(self) -> Outcome:
        return Outcome.BLOCKED if self.shadow else self.finding

    @property
    def codes(self) -> list[Reason]:
        return list(dict.fromkeys(reason.code for reason in self.reasons))


def outcome_of(reasons: Sequence[Denial]) -> Outcome:
    if any(reason.code is not Reason.REVIEW_REQUIRED for reason in reasons):
        return Outcome.BLOCKED
    return Outcome.REVIEW if reasons else Outcome.ALLOWED
