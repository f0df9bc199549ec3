"""What an option order may be, and whether the book can stand behind it."""

from datetime import timedelta

from brokers.market.calendars import closing_bell
from brokers.protocol import Side, TimeInForce
from guardrails_site.formats.amounts import ZERO, plain
from policies.controls.case import Case, Findings, Limit, WrongSize
from policies.controls.control import About, Topic, on_every_order, on_opens
from policies.facts.combination import shape_fault
from policies.vocabulary.reasons import Reason
from policies.vocabulary.verdict import Denial

_LAST_HOUR = timedelta(hours=1)


@on_every_order(
    About(
        Reason.LIMIT_REQUIRED,
        Topic.OPTIONS,
        "Limit price required",
        when="There is no limit price",
        stops="A fill across a wide spread",
        costs="An exit may rest unfilled",
    )
)
def limit_required(case: Case) -> Findings:
    if case.contract and case.intent.limit_price is None:
        yield Denial(code=Reason.LIMIT_REQUIRED, message="An option order needs a limit price.")


@on_every_order(
    About(
        Reason.SPREAD_INVALID,
        Topic.OPTIONS,
        "Shape of a spread",
        when="Two legs are neither a vertical nor a roll, the legs that open differ in expiry, "
        "`side` contradicts them, or the price reaches the width",
        stops="A credit sent as a debit",
        costs="Other shapes go leg by leg",
    ),
    proves_close=True,
)
def valid_spread(case: Case) -> Findings:
    if not case.intent.legs:
        return
    if legs := case.market.combination:
        fault = shape_fault(legs, case.intent.side)
        sold_whole = case.intent.side is Side.SELL and not any(leg.closes for leg in legs)
        if not fault and sold_whole and ZERO < case.width <= (case.intent.limit_price or ZERO):
            fault = f"its price must be under its width of {plain(case.width)}"
        if fault:
            message = f"This is not a valid combination: {fault}."
            yield Denial(code=Reason.SPREAD_INVALID, message=message)
        return
    fault, width, position = case.intent.spread_fault, case.intent.width, case.facts.position
    if fault is None and (case.intent.limit_price or ZERO) >= width:
        fault = f"its price must be under its width of {plain(width)}"
    elif fault is None and case.reduces != (position.wing_size * case.intent.side.sign > 0):
        fault = "it would close one leg and open the other, so send those separately"
    if fault:
        yield Denial(code=Reason.SPREAD_INVALID, message=f"This is not a valid vertical: {fault}.")


@on_opens(
    About(
        Reason.ADJUSTED_CONTRACT,
        Topic.OPTIONS,
        "Adjusted contract",
        when="The root has a digit, or the multiplier is not 100",
        stops="An unknown deliverable",
    )
)
def standard_contract(case: Case) -> Findings:
    for instrument, _ in case.market.legs:
        if instrument.is_adjusted:
            yield Denial(
                code=Reason.ADJUSTED_CONTRACT,
                message=f"{instrument.symbol} was adjusted and does not deliver 100 plain shares.",
            )


@on_opens(
    About(
        Reason.ORDER_IN_FLIGHT,
        Topic.OPTIONS,
        "One live order per contract",
        when="Another order on the contract is live",
        stops="Doubling up while waiting",
        costs="Cancel a take-profit before adding",
    )
)
def one_in_flight(case: Case) -> Findings:
    if case.contract and case.facts.options and case.facts.options.in_flight:
        yield Denial(
            code=Reason.ORDER_IN_FLIGHT,
            message="Another order on this contract is live. Wait for it, or cancel it.",
        )


@on_opens(
    About(
        Reason.GTC_OPEN,
        Topic.OPTIONS,
        "No good-till-cancelled opens",
        when="An open is good till cancelled",
        stops="A fill days later, unjudged",
        costs="Resend each day",
    )
)
def day_order(case: Case) -> Findings:
    if case.contract and case.intent.time_in_force is TimeInForce.GTC:
        yield Denial(
            code=Reason.GTC_OPEN, message="An option may not be opened good till cancelled."
        )


@on_opens(
    About(
        Reason.NOT_CASH_SECURED,
        Topic.OPTIONS,
        "Puts secured by cash",
        when="Free cash does not cover the collateral, with or without leverage",
        stops="Naked puts",
        costs="Idle cash",
    ),
    About(
        Reason.UNCOVERED_CALL,
        Topic.OPTIONS,
        "Calls covered by shares",
        when="A call would lack its shares or its wing",
        stops="Unlimited loss",
        costs="Buy the call back before selling the shares",
    ),
)
def covered(case: Case) -> Findings:
    change, funds = case.cover_change, case.facts.funds
    if change.uncovered > 0:
        yield WrongSize(
            Denial(
                code=Reason.UNCOVERED_CALL,
                message=f"This would leave short calls on {case.instrument.underlying} without "
                f"{plain(change.uncovered)} of the shares that cover them.",
                observed=change.uncovered,
            )
        )
    elif change.uncovered_in_account > 0:
        yield WrongSize(
            Denial(
                code=Reason.UNCOVERED_CALL,
                message=f"Another owner is short calls on {case.instrument.underlying} that have "
                "no other cover than this. A person must buy them back first.",
                observed=change.uncovered_in_account,
            )
        )
    if funds and change.cash_per_unit > 0:
        free = max(funds.free_cash, ZERO)
        yield Limit(
            Reason.NOT_CASH_SECURED,
            "cash",
            limit=free,
            used=ZERO,
            per_unit=change.cash_per_unit,
            explain=lambda total: (
                f"The order needs {case.money(total)} of collateral, and "
                f"{case.money(free)} of cash is free."
            ),
        )


@on_opens(
    About(
        Reason.REENTRY_SAME_DAY,
        Topic.OPTIONS,
        "Re-entry after the assignment guard",
        when="The guard closed this underlying today. Its own roll is exempt",
        stops="Undoing the guard",
        costs="A day's wait",
    )
)
def no_reentry(case: Case) -> Findings:
    options = case.facts.options
    if case.contract and options and options.guard_closed_today and not case.facts.rolling:
        yield Denial(
            code=Reason.REENTRY_SAME_DAY,
            message=f"The assignment guard closed a short on {case.instrument.underlying} today.",
            retry_at=case.facts.day.ends_at,
        )


@on_opens(
    About(
        Reason.EXPIRY_CUTOFF,
        Topic.OPTIONS,
        "Expiry-day cut-off",
        when="It is the last hour of expiry day; or, for shares too, an expired option on the "
        "underlying is unsettled",
        stops="Trading a position that is about to change",
        costs="A wait until the next trading day",
    )
)
def before_cutoff(case: Case) -> Findings:
    now, options = case.facts.now, case.facts.options
    if case.contract and now >= closing_bell(case.contract.expiry) - _LAST_HOUR:
        yield Denial(
            code=Reason.EXPIRY_CUTOFF,
            message=f"{case.instrument.symbol} has expired, or expires within the hour.",
        )
    elif options and any(now >= closing_bell(line.contract.expiry) for line in options.held):
        yield Denial(
            code=Reason.EXPIRY_CUTOFF,
            message=f"An option on {case.instrument.underlying} has expired, and the broker has "
            "not yet confirmed whether shares change hands.",
        )
