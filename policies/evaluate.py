"""The decision: a pure function of an intent, the facts and a policy."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal

from guardrails_site.formats.amounts import LARGEST, ZERO, floor_to, plain
from policies import controls
from policies.controls.case import Case, Limit, WrongSize
from policies.controls.control import Control, Room
from policies.controls.giveaway import given_away
from policies.controls.loss_room import unaided_loss
from policies.controls.review import liquidation_unit_value
from policies.facts import Facts
from policies.own_limits import own_limits
from policies.policy import FALLBACK, Policy
from policies.vocabulary.intent import Intent
from policies.vocabulary.reasons import Reason
from policies.vocabulary.verdict import Denial, Effect, Outcome, Verdict, outcome_of

logger = logging.getLogger(__name__)

# Raise this with any change that can alter a verdict. Each decision records it.
RULES_VERSION = 1

MET_BY_SLICING = (Reason.ORDER_OVER_CAP, Reason.RATE_LIMIT)

NO_POLICY = Denial(
    code=Reason.NO_POLICY, message="This account has no policy in force. A person must set one."
)
SHADOW = Denial(
    code=Reason.SHADOW_MODE,
    message="The account is in shadow mode, so nothing is traded. Do not place this order.",
)


@dataclass
class _Tally:
    """What the controls found about one order."""

    reasons: list[Denial] = field(default_factory=list)
    usage: dict[str, tuple[Decimal, Decimal]] = field(default_factory=dict)
    crashed: list[str] = field(default_factory=list)
    max_size: Decimal | None = None
    # What a unit commits of the agent's own sub-account, where only its own legs cover it.
    own_unit_value: Decimal = ZERO

    @property
    def outcome(self) -> Outcome:
        return outcome_of(self.reasons)

    def deny(self, denial: Denial) -> None:
        self.reasons.append(denial)
        self.max_size = ZERO

    def apply(self, limit: Limit, case: Case) -> None:
        total = limit.used + case.intent.size * limit.per_unit
        if total >= self.usage.get(limit.setting, (total,))[0]:
            self.usage[limit.setting] = (total, limit.limit)
        if limit.per_unit:
            lot = case.instrument.lot
            fits = max(limit.limit - limit.used, ZERO) // (limit.per_unit * lot) * lot
            self.max_size = fits if self.max_size is None else min(self.max_size, fits)
        if total > limit.limit:
            self.reasons.append(
                Denial(
                    code=limit.code,
                    message=limit.explain(total),
                    limit=limit.limit,
                    observed=total,
                    # No wait helps an order that is over the limit by itself.
                    retry_at=limit.retry_at if total - limit.used <= limit.limit else None,
                )
            )


def evaluate(
    intent: Intent, facts: Facts, policy: Policy | None, *, find_max_size: bool = True
) -> Verdict:
    """Run every control and report every failure."""
    if facts.market is None:
        return refusal(
            _unknown_instrument(intent, facts), Effect.OPEN, shadow=facts.standing.shadow
        )

    case = Case(intent, facts, (policy or FALLBACK).for_order(facts), facts.market)
    tally = _run_controls(case)
    tally.max_size = _largest_size(case, tally) if find_max_size else None

    resizable = intent.allow_resize and tally.outcome is Outcome.BLOCKED
    resized_to = _resize(case, tally) if resizable else None
    finding = Outcome.ALLOWED if resized_to else tally.outcome
    if finding is Outcome.REVIEW and facts.amends:
        # A change to a live order cannot wait for a person.
        finding = Outcome.BLOCKED
    judged = _with_size(case, resized_to) if resized_to else case

    shadow = facts.standing.shadow
    return Verdict(
        finding=finding,
        shadow=shadow,
        effect=Effect.CLOSE if judged.closes else Effect.OPEN,
        reasons=(SHADOW, *tally.reasons) if shadow else tuple(tally.reasons),
        message=_message(case, tally, finding, resized_to),
        max_size=tally.max_size,
        resized_to=resized_to,
        unit_value=liquidation_unit_value(judged)
        if judged.closes
        else max(judged.unit_value, tally.own_unit_value),
        unit_risk=judged.unit_risk,
        unit_loss=given_away(judged) if judged.closes else unaided_loss(judged),
        usage=tally.usage,
        crashed=tuple(tally.crashed),
    )


def bars_on_opens(facts: Facts, policy: Policy | None) -> list[Denial]:
    """What would block any open, whatever its size."""
    if policy is None:
        return [NO_POLICY, *_bars(controls.CONTROLS, facts, FALLBACK)]
    bars = _bars(controls.CONTROLS, facts, policy)
    if own := own_limits(facts, policy):
        bars += [own.denial(d) for d in _bars(own.controls, own.facts, own.policy) if d not in bars]
    return bars


def room_left(facts: Facts, policy: Policy) -> list[Room]:
    """How much is left under each limit, before any order is named."""
    rooms = _rooms(controls.CONTROLS, facts, policy.for_order(facts))
    if own := own_limits(facts, policy):
        return [*map(own.room, _rooms(own.controls, own.facts, own.policy)), *rooms]
    return rooms


def _bars(chosen: Iterable[Control], facts: Facts, policy: Policy) -> list[Denial]:
    return [denial for each in chosen if each.bars for denial in each.bars(facts, policy)]


def _rooms(chosen: Iterable[Control], facts: Facts, policy: Policy) -> list[Room]:
    return [room for each in chosen if each.room for room in each.room(facts, policy)]


def refusal(denial: Denial, effect: Effect, *, shadow: bool = False) -> Verdict:
    """The verdict on a request that the controls cannot even look at."""
    return Verdict(
        finding=Outcome.BLOCKED,
        shadow=shadow,
        effect=effect,
        reasons=(SHADOW, denial) if shadow else (denial,),
        message=f"Blocked: {denial.message}",
        max_size=ZERO,
    )


def _run_controls(case: Case) -> _Tally:
    tally = _run(controls.CONTROLS, case, closes=case.closes)
    if case.policy is FALLBACK and not case.closes:
        tally.deny(NO_POLICY)
    assert isinstance(case.policy, Policy)
    if own := own_limits(case.facts, case.policy):
        own_case = Case(case.intent, own.facts, own.policy, case.market)
        found = _run(own.controls, own_case, closes=case.closes)
        tally.reasons += [own.denial(each) for each in found.reasons if each not in tally.reasons]
        tally.usage |= {own.setting(name): figures for name, figures in found.usage.items()}
        tally.crashed += [name for name in found.crashed if name not in tally.crashed]
        sizes = [size for size in (tally.max_size, found.max_size) if size is not None]
        tally.max_size, tally.own_unit_value = min(sizes, default=None), own_case.unit_value
    return tally


def _run(chosen: Iterable[Control], case: Case, *, closes: bool) -> _Tally:
    tally = _Tally()
    for control in chosen:
        if closes and not control.judges_closes:
            continue
        try:
            for finding in control.check(case):
                if case.facts.sliced and getattr(finding, "code", None) in MET_BY_SLICING:
                    continue
                if isinstance(finding, Limit):
                    tally.apply(finding, case)
                elif isinstance(finding, WrongSize):
                    tally.reasons.append(finding.denial)
                else:
                    tally.deny(finding)
        except Exception:
            logger.exception("The control %s crashed.", control.name)
            tally.crashed.append(control.name)
            if not closes or control.proves_close:
                message = f"The control {control.name} crashed. The team has been told."
                tally.deny(Denial(code=Reason.CONTROL_FAILED, message=message))
    return tally


def _largest_size(case: Case, tally: _Tally) -> Decimal | None:
    """The limits give it directly, unless an order's value per unit changes with its size."""
    estimate, lot = tally.max_size, case.instrument.lot
    if case.facts.options is None and case.facts.conduct.plan is None:
        # The most that the caps allow may be under the venue's minimum.
        return ZERO if estimate and tally.reasons and not _passes(case, estimate) else estimate
    if estimate and _passes(case, estimate) and not _passes(case, estimate + lot):
        return estimate
    passing, failing = ZERO, lot
    while _passes(case, failing):
        if failing > LARGEST:
            return None
        passing, failing = failing, failing * 8
    while failing - passing > lot:
        middle = floor_to((passing + failing) / 2, lot)
        passing, failing = (middle, failing) if _passes(case, middle) else (passing, middle)
    return passing


def _resize(case: Case, tally: _Tally) -> Decimal | None:
    size = floor_to(case.intent.size, case.instrument.lot)
    if tally.max_size is not None:
        size = min(size, tally.max_size)
    if not size:
        return None
    smaller = _run_controls(_with_size(case, size))
    if smaller.outcome is Outcome.ALLOWED:
        tally.usage, tally.own_unit_value = smaller.usage, smaller.own_unit_value
        return size
    for reason in smaller.reasons:
        if reason.code is Reason.DUPLICATE_ORDER:
            tally.deny(reason)
    return None


def _with_size(case: Case, size: Decimal) -> Case:
    return Case(case.intent.model_copy(update={"size": size}), case.facts, case.policy, case.market)


def _passes(case: Case, size: Decimal) -> bool:
    reasons = _run_controls(_with_size(case, size)).reasons
    # Twins are looked up only for a size that may be sent, so they cannot bound max_size.
    return all(reason.code is Reason.DUPLICATE_ORDER for reason in reasons)


def _unknown_instrument(intent: Intent, facts: Facts) -> Denial:
    symbol = " or ".join(filter(None, (intent.lead_symbol, *intent.other_symbols)))
    if facts.lookup_failed:
        message = f"The broker could not be asked about {symbol}. Try again shortly."
    else:
        message = f"The broker does not list {symbol}. Check the symbol."
    return Denial(code=Reason.UNKNOWN_INSTRUMENT, message=message)


def _message(case: Case, tally: _Tally, finding: Outcome, resized_to: Decimal | None) -> str:
    intent = case.intent
    order = f"{intent.side} {plain(resized_to or intent.size)} {case.instrument.symbol}"
    if case.market.combination:
        order = f"{order.removesuffix(case.instrument.symbol)}of this combination"
    # A review is beside the point when the order is blocked anyway.
    told = [r for r in tally.reasons if r.code is not Reason.REVIEW_REQUIRED] or tally.reasons
    why = " ".join(reason.message for reason in told)
    if resized_to:
        text = f"Allowed at a smaller size: {order}. {why}"
    elif finding is Outcome.ALLOWED:
        text = f"Allowed: {order}."
    else:
        text = f"{'Held for review' if finding is Outcome.REVIEW else 'Blocked'}: {why}"
        # An agent is not told how to get round a review of what it opens.
        hints = finding is Outcome.BLOCKED or case.closes or case.facts.predate_loss_room
        if hints and tally.max_size and tally.max_size < intent.size:
            at_once = (
                " without a review"
                if len(told) < len(tally.reasons) or finding is Outcome.REVIEW
                else ""
            )
            text += f" The most you can {intent.side}{at_once} is {plain(tally.max_size)}."
    if case.facts.standing.shadow:
        return f"{SHADOW.message} Otherwise the answer would be: {text}"
    return text
