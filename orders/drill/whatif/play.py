"""Plays a history through a policy in order, so that a blocked buy changes what follows."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from itertools import groupby

from brokers.statements.read import Kind
from guardrails_site import clock
from guardrails_site.formats.amounts import ZERO, floor_to
from guardrails_site.storage.locks import locked
from orders.book.book import Book
from orders.book.owner import Owner
from orders.drill.whatif.judged import judged_codes, not_judged
from orders.drill.whatif.steps import Leg, Step, closed_by, steps_of
from orders.drill.whatif.trial import Trial
from orders.models.whatif import Findings, PlayedOrder, Point, Profit, Question
from policies.trading_day import trading_day
from policies.vocabulary.reasons import Reason
from policies.vocabulary.verdict import Denial, Effect, Outcome, outcome_of

NOTHING_TO_CLOSE = Denial(
    code=Reason.NO_POSITION, message="Under the policy there is no position to close."
)
_LIMITS = (
    "Positions are valued at the last price in the history. A day's loss counts only the moves "
    "between that day's trades, and a drawdown is seen only at trades."
)


def play(question: Question, progress: Callable[[int], None] = lambda percent: None) -> Findings:
    """It stops the clock and adds an account, so it needs a process and a database of its own."""
    steps, sessions, done = steps_of(question.history), question.policy.sessions, 0
    with clock.stopped(steps[0].at):
        run = _Run(question)
        with locked(run.trial.account.chain):
            for _, of_day in groupby(steps, key=lambda step: trading_day(step.at, sessions)):
                run.begin_day(today := list(of_day))
                for step in today:
                    run.take(step)
                    progress((done := done + 1) * 100 // len(steps))
    return run.findings()


class _Run:
    def __init__(self, question: Question) -> None:
        self.question, self.actual = question, Book()
        self.trial = Trial(question.policy, question.cash)
        self.judged = judged_codes(has_times=question.history.has_times)
        if question.always_open:
            self.judged -= {Reason.MARKET_CLOSED}
        self.orders: list[PlayedOrder] = []
        self.curve: list[Point] = []
        self.notes: Counter[str] = Counter()
        # By underlying: the share of its last settled option that the policy held too.
        self.settled: dict[str, Decimal] = {}

    def begin_day(self, steps: list[Step]) -> None:
        """A move since an earlier day's trade could have come on any day between, so it is booked
        before this one begins, and sets off no daily limit."""
        seen = set()
        for step in steps:
            for leg in step.legs:
                if leg.instrument.symbol not in seen and step.kind is not Kind.SPLIT:
                    self.trial.mark(leg.instrument, leg.price)
                    self.actual.set_mark(
                        self.actual.holding(leg.instrument), leg.price, clock.now()
                    )
                seen.add(leg.instrument.symbol)
        self.trial.take_balances()
        self.settled.clear()

    def take(self, step: Step) -> None:
        clock.advance(step.at - clock.now())
        trial = self.trial
        trial.act_as(self.question.agents.get(step.row, ""))
        for leg in () if step.kind is Kind.SPLIT else step.legs:
            trial.mark(leg.instrument, leg.price)
        self._catch_up()
        for leg in step.legs:
            self._as_it_was(step, leg)
        if step.kind is Kind.TRADE:
            self.orders.append(self._order(step))
        elif step.kind is Kind.SPLIT:
            self._split(step.legs[0])
        else:
            self._settle(step.legs[0])
        self._catch_up()
        profits = (round(book.lifetime_profit(), 2) for book in (self.actual, trial.book))
        self.curve.append(Point(at=step.at, actual=next(profits), with_policy=next(profits)))

    def _catch_up(self) -> None:
        self.trial.catch_up()
        if self.trial.flatten_if_due():
            self.notes["Times that the server closed everything at a loss limit"] += 1

    def _as_it_was(self, step: Step, leg: Leg) -> None:
        book, size = self.actual, leg.size - leg.older
        holding = book.holding(leg.instrument)
        if step.kind is Kind.SPLIT:
            holding.mark = holding.mark and holding.mark * leg.held / (leg.held + size or 1)
            book.split(leg.instrument, size)
        else:
            book.set_mark(holding, leg.price, step.at)
            book.trade(leg.instrument, size, size * leg.price, Owner())
            book.earn(-_part(leg, size).fees, Owner())
        book.tidy()
        if leg.older:
            # What it cost is not known, so its money is like a deposit.
            paid = ZERO if leg.instrument.margined else leg.older * leg.price
            self.trial.deposit(-paid * leg.instrument.point_value)
            self.notes["Closes of positions from before the history, left out of both profits"] += 1

    def _order(self, step: Step) -> PlayedOrder:
        """One that goes through zero is judged as a close and then an open."""
        lead, reasons = step.legs[0], []
        traded, closable = abs(lead.older), min(abs(self._closable(leg)) for leg in step.legs)
        if lead.closing and not (closable or lead.opening or lead.older):
            reasons.append(NOTHING_TO_CLOSE)
        for size in filter(None, (closable, abs(lead.opening))):
            legs = [_part(leg, size.copy_sign(leg.size)) for leg in step.legs]
            intent, verdict = self.trial.judge(legs)
            found = [reason for reason in verdict.reasons if reason.code in self.judged]
            if verdict.effect is Effect.CLOSE and not self.question.history.has_times:
                found = [each for each in found if each.code is not Reason.REVIEW_REQUIRED]
            outcome = outcome_of(found)
            if outcome is Outcome.ALLOWED or (
                outcome is Outcome.REVIEW and self.question.approve_held
            ):
                # With no times, nothing shows that two opens fell in one review window.
                reviewed = outcome is Outcome.REVIEW or not self.question.history.has_times
                self.trial.fill(legs, intent, verdict, reviewed=reviewed)
                traded += size
            reasons += found
        return PlayedOrder(
            row=step.row,
            at=step.at,
            symbol=" / ".join(leg.instrument.symbol for leg in step.legs),
            side=lead.side,
            size=abs(lead.size),
            price=lead.price - sum(leg.price for leg in step.legs[1:]),
            outcome=outcome_of(reasons),
            reason_codes=list(dict.fromkeys(reason.code.value for reason in reasons)),
            message=" ".join(reason.message for reason in reasons),
            traded=traded,
        )

    def _closable(self, leg: Leg) -> Decimal:
        return closed_by(leg.closing, self.trial.held(leg.instrument)).copy_sign(leg.size)

    def _split(self, leg: Leg) -> None:
        held = self.trial.book.position(leg.instrument.symbol)
        self.trial.split(leg.instrument, round(leg.size * held / leg.held, 9))

    def _settle(self, leg: Leg) -> None:
        """It is no order. It happens to as much as the policy let be held."""
        instrument, size = leg.instrument, self._closable(leg)
        if instrument.contract:
            self.settled[instrument.underlying] = size / leg.size
        else:
            share = self.settled.get(instrument.symbol, Decimal(1))
            most = min(abs(leg.size - leg.older) * share, abs(size + leg.opening))
            size = floor_to(most, instrument.lot).copy_sign(leg.size)
        if size:
            self.trial.post(_part(leg, size))

    def findings(self) -> Findings:
        history, last = self.question.history, self.curve[-1]
        outcomes = Counter(order.outcome for order in self.orders)
        held = "approved" if self.question.approve_held else "rejected"
        notes = [f"{what}: {count:,}." for what, count in self.notes.items()]
        notes += [f"Held orders are taken to have been {held}."] * bool(outcomes[Outcome.REVIEW])
        reasons = Counter(code for order in self.orders for code in order.reason_codes)
        return Findings(
            source=history.source,
            orders=self.orders,
            outcomes={outcome: outcomes[outcome] for outcome in Outcome},
            reasons=dict(reasons.most_common()),
            profit=Profit(actual=last.actual, with_policy=last.with_policy),
            curve=self.curve,
            not_judged=not_judged(self.question.policy, has_times=history.has_times),
            skipped=history.skipped,
            notes=[*notes, _LIMITS],
        )


def _part(leg: Leg, size: Decimal) -> Leg:
    return replace(leg, size=size, fees=round(leg.fees * size / leg.size, 8))
