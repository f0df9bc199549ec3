"""Plays an account's last decisions in order under a draft, so that each changes what follows."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal

from django.db import transaction
from pydantic import Field

from guardrails_site import clock
from guardrails_site.formats.amounts import ZERO, Exact, floor_to
from guardrails_site.formats.values import Value
from guardrails_site.storage.locks import locked
from orders.book.states import State
from orders.drill.whatif.past import (
    AskedClose,
    AskedLoan,
    AskedOrder,
    Changed,
    Decided,
    Moved,
    Past,
)
from orders.drill.whatif.play import NOTHING_TO_CLOSE
from orders.drill.whatif.replay import Baseline, Replay
from orders.drill.whatif.shift import shifted
from orders.drill.whatif.steps import Leg
from policies.changes.missing_facts import facts_lacking
from policies.defi import evaluate_loan
from policies.evaluate import evaluate
from policies.facts import Facts
from policies.history.decisions import Route
from policies.policy import FALLBACK, Policy
from policies.vocabulary.reasons import Reason
from policies.vocabulary.verdict import Effect, Outcome, Verdict, outcome_of

_ONLY_ASKS = (Route.PREVIEW, Route.AMEND)


class Rehearse(Value):
    past: Past
    draft: Policy
    in_force: Policy | None


class Finding(Value):
    outcome: Outcome
    resized_to: Exact | None = None
    why: str = ""
    # Facts that the policy needs, and that were not stored.
    lacking: list[str] = Field(default_factory=list)

    def is_like(self, other: "Finding") -> bool:
        return (self.outcome, self.resized_to) == (other.outcome, other.resized_to)


class Replayed(Value):
    decision: str
    at: datetime
    # Such as "buy 10 AAPL" or "borrow 500 USDC".
    asked: str
    then: Finding
    under_draft: Finding
    # It flips, but an earlier change or shadow mode is the cause.
    same_in_force: bool = False


class Rehearsal(Value):
    # Newest first.
    replayed: list[Replayed]
    # How much more would have been made, at the last prices seen.
    gain: Exact

    @property
    def flips(self) -> list[Replayed]:
        return [each for each in self.replayed if not each.then.is_like(each.under_draft)]

    @property
    def unsure(self) -> list[Replayed]:
        """Those that seem unchanged, but lack a fact that the draft needs."""
        alike = (each for each in self.replayed if each.then.is_like(each.under_draft))
        return [each for each in alike if each.under_draft.lacking]

    @property
    def lacking(self) -> list[tuple[str, int]]:
        facts = (fact for each in self.replayed for fact in each.under_draft.lacking)
        return Counter(facts).most_common()


def rehearse(asked: Rehearse) -> Rehearsal:
    """It stops the clock and adds an account, so it needs a process and a database of its own."""
    past, draft, in_force, baseline = asked.past, asked.draft, asked.in_force, Baseline()
    decided = {n: step for n, step in enumerate(past.steps) if isinstance(step, Decided)}
    with _replaying(past, draft, baseline) as replay:
        _as_it_was(replay)
    with _replaying(past, draft, baseline) as replay:
        found = dict(_under_policy(replay, draft))
        gain = round(replay.trial.book.lifetime_profit() - baseline.profit, 2)

    then, otherwise = {n: _finding(step.verdict) for n, step in decided.items()}, {}
    flipped = {n for n in decided if not then[n].is_like(found[n])}
    if in_force and flipped and not all(_was_under(past, s, in_force) for s in decided.values()):
        with _replaying(past, in_force, baseline) as replay:
            otherwise = dict(_under_policy(replay, draft))
    replayed = [
        Replayed(
            decision=step.id,
            at=step.at,
            asked=str(step),
            then=then[n],
            under_draft=found[n],
            same_in_force=n in flipped and n in otherwise and otherwise[n].is_like(found[n]),
        )
        for n, step in reversed(decided.items())
    ]
    return Rehearsal(replayed=replayed, gain=gain)


@contextmanager
def _replaying(past: Past, policy: Policy, baseline: Baseline) -> Iterator[Replay]:
    """Nothing is kept, so that each pass finds the same empty tables."""
    with clock.stopped(past.steps[0].at), locked("rehearsal"), transaction.atomic():
        yield Replay(past, policy, baseline)
        transaction.set_rollback(True)


def _was_under(past: Past, step: Decided, policy: Policy) -> bool:
    if step.verdict.shadow or isinstance(step, AskedLoan):
        return False
    return not isinstance(step, AskedOrder) or _policy_then(past, step) == policy


def _policy_then(past: Past, step: AskedOrder) -> Policy:
    return past.policies.get(step.policy_version or 0, FALLBACK)


def _as_it_was(replay: Replay) -> None:
    past, trial, baseline = replay.past, replay.trial, replay.baseline
    orders = (step for step in past.steps if isinstance(step, AskedOrder))
    trial.follow(next((_policy_then(past, step) for step in orders), replay.policy))
    for number, step in replay.steps(day_of=replay.policy):
        if isinstance(step, Changed):
            replay.change(step)
        elif isinstance(step, Moved):
            baseline.held[number] = replay.held(step)
            replay.move(step, was_held=baseline.held[number])
        elif isinstance(step, AskedClose):
            baseline.held[number] = trial.book.part(step.symbol, replay.owner(step.agent).agent)
        elif isinstance(step, AskedOrder) and step.facts.market:
            trial.follow(_policy_then(past, step))
            replay.see_market(step.facts.market)
            baseline.unseen[number] = _unseen(replay, step)
            replay.earn(baseline.unseen[number])
            trial.catch_up()
            if trial.book.flattens:
                trial.book.flattens = []
                baseline.flattened.add(number)
            baseline.facts[number] = replay.facts(step, step.intent)
            if step.state:
                size = step.verdict.resized_to or step.intent.size
                replay.follow(step, step.facts, step.verdict, size)
    baseline.profit = trial.book.lifetime_profit()


def _unseen(replay: Replay, step: AskedOrder) -> dict[str, Decimal]:
    book, day, own = replay.trial.book, step.facts.day, step.facts.own
    in_all = day.profit - book.total_profit_today()
    if not (step.agent and own):
        return {"": in_all}
    seen = book.of_agent(replay.owner(step.agent).agent).total_profit_today()
    its_own = (own.day or day).profit - seen
    return {step.agent: its_own, "": in_all - its_own}


def _under_policy(replay: Replay, draft: Policy) -> Iterator[tuple[int, Finding]]:
    for number, step in replay.steps(day_of=draft):
        if isinstance(step, Changed):
            replay.change(step)
        elif isinstance(step, Moved):
            replay.move(step, was_held=replay.baseline.held[number])
        elif isinstance(step, AskedLoan):
            # A loan is at the protocol and not in the ledger, so it is judged alone.
            yield number, _finding(evaluate_loan(step.intent, step.facts, replay.policy))
        elif isinstance(step, AskedClose):
            yield number, _close(replay, step, replay.baseline.held[number])
        elif step.facts.market is None:
            yield number, _finding(step.verdict)
        else:
            replay.see_market(step.facts.market)
            yield number, _order(replay, number, step)


def _close(replay: Replay, step: AskedClose, was_held: Decimal) -> Finding:
    """`was_held` is what the ledger had, and the broker did not."""
    owner, holding = replay.owner(step.agent), replay.trial.book.holdings.get(step.symbol)
    held = holding.part(owner.agent) - was_held if holding else ZERO
    if not (holding and floor_to(abs(held), holding.instrument.lot) and held * holding.size > 0):
        return _finding(step.verdict)
    replay.trial.post(Leg(holding.instrument, -held, holding.mark or ZERO), owner=owner)
    return Finding(outcome=Outcome.ALLOWED)


def _order(replay: Replay, number: int, step: AskedOrder) -> Finding:
    trial, baseline, intent = replay.trial, replay.baseline, step.intent
    replay.earn(baseline.unseen[number])
    trial.catch_up()
    if number in baseline.flattened:
        trial.book.flattens = []
    else:
        trial.flatten_if_due()
    here = replay.facts(step, intent)
    facts = shifted(step.facts, as_it_was=baseline.facts[number], with_policy=here)

    most = _closable(step, facts)
    if most == 0:
        replay.refuse(step.order)
        return Finding(outcome=Outcome.BLOCKED, why=NOTHING_TO_CLOSE.message)
    intent = intent.model_copy(update={"size": most or intent.size})
    verdict = evaluate(intent, facts, replay.policy, find_max_size=intent.allow_resize)
    lacking = facts_lacking(
        intent,
        facts,
        closes=verdict.effect is Effect.CLOSE,
        then=_policy_then(replay.past, step),
        draft=replay.policy,
    )
    found = _finding(verdict, lacking)
    size = verdict.resized_to or intent.size

    if found.outcome is Outcome.BLOCKED:
        if step.route not in _ONLY_ASKS:
            replay.refuse(step.order)
        return found
    if step.state and (
        step.cleared or (step.state is State.HELD and found.outcome is Outcome.REVIEW)
    ):
        replay.follow(step, facts, verdict, size)
    elif step.route not in _ONLY_ASKS and (step.state or not step.order) and _was_final(step):
        order = replay.imagine(step, facts, verdict, size)
        if found.outcome is Outcome.REVIEW:
            trial.ledger.update(order, reviewed_by="rehearsal")
    return found.model_copy(update={"resized_to": verdict.resized_to or most})


def _was_final(step: AskedOrder) -> bool:
    """One that was allowed and made no order only cleared the way for the next decision."""
    return step.state is not None or step.verdict.finding is Outcome.BLOCKED


def _closable(step: AskedOrder, facts: Facts) -> Decimal | None:
    """For a close of more than the policy let be held, what is held. Otherwise None."""
    before, held = step.facts.position.size, facts.position.size
    if not step.facts.reduces(step.intent.side) or held == before:
        return None
    assert facts.market is not None
    most = floor_to(abs(held), facts.market.instrument.lot) if held * before > 0 else ZERO
    return most if most < step.intent.size <= abs(before) else None


def _finding(verdict: Verdict, lacking: dict[str, frozenset[Reason]] | None = None) -> Finding:
    """Shadow mode aside. A control that lacks its fact blocks nothing."""
    ignored = {code for codes in (lacking or {}).values() for code in codes}
    reasons = [each for each in verdict.reasons if each.code not in {Reason.SHADOW_MODE, *ignored}]
    blocks = [reason for reason in reasons if reason.code is not Reason.REVIEW_REQUIRED]
    return Finding(
        outcome=outcome_of(reasons) if ignored & set(verdict.codes) else verdict.finding,
        resized_to=verdict.resized_to,
        why=" ".join(reason.message for reason in blocks or reasons),
        lacking=list(lacking or ()),
    )
