"""The guard's round: record advice on each short, and carry it out or call a person."""

import logging
from contextlib import suppress
from datetime import timedelta

from brokers.connection.budget import urgently
from brokers.market.calendars import Phase, closing_bell
from brokers.models import Account
from brokers.protocol import Broker
from brokers.venues import connect
from guardrails_site import clock
from guardrails_site.formats.amounts import plain
from orders.book.book import Book
from orders.book.exits import Kind
from orders.book.holding import Holding
from orders.book.owner import Owner
from orders.book.records import GuardWork
from orders.ledger import sql
from orders.ledger.incidents import open_incident, open_subjects, resolve_incident
from orders.ledger.ledger import Ledger, open_ledger
from orders.ledger.marks import has_expired
from orders.market.company_dates import ask_broker_for_dates
from orders.models import Incident, IncidentKind, Severity
from orders.protection.assignment.closing import CannotAct, attempt_close, roll
from orders.protection.assignment.longs import warn_of_exercise
from orders.protection.assignment.orders import send, take_profit_intent
from orders.protection.assignment.shorts import (
    OptionPrices,
    QuotedShort,
    look_at_shorts,
    option_holdings,
    read_prices,
    roll_candidates,
)
from orders.protection.assignment.wings import sell_wings
from policies.advice.assignment import Advice, Assignment, Candidate, advise
from policies.history.decisions import Route
from policies.policy import FALLBACK, Policy

logger = logging.getLogger(__name__)

ESCALATES_AT_ATTEMPT = 3
_LAST_HOUR = timedelta(hours=1)
_TAKE_PROFIT_TRIED_AGAIN_AFTER = timedelta(minutes=10)


def assignment_guard(account: Account) -> None:
    snapshot = sql.snapshot(account)
    book, policy = snapshot.book, snapshot.policy or FALLBACK
    broker, options = connect(account), option_holdings(book)
    ask_broker_for_dates(
        account, broker, {h.instrument.underlying for h in options if h.position < 0}
    )
    with urgently():
        prices, shorts = _look_twice(account, broker, book, policy.assignment)
        worried = {
            quoted.short.symbol for quoted in shorts if not _guard(account, broker, quoted, policy)
        }
        with_wings = sell_wings(account, broker, prices)
    with open_ledger(account) as ledger:
        exercising = warn_of_exercise(ledger, prices)
        _stand_down(ledger, IncidentKind.ASSIGNMENT_RISK, worried | with_wings)
        _stand_down(ledger, IncidentKind.EXERCISE_RISK, exercising)
        finished = _take_finished(ledger, but=with_wings)
    for symbol, work in finished.items():
        outcome = roll(account, broker, symbol, work, policy.assignment)
        with open_ledger(account) as ledger:
            ledger.record("guard.rolled", {"to": work.roll_to, "outcome": outcome}, subject=symbol)


def _look_twice(
    account: Account, broker: Broker, book: Book, rules: Assignment
) -> tuple[OptionPrices, list[QuotedShort]]:
    """A buy-back cannot be undone, so it begins only if two reads of the market call for it."""

    def look() -> tuple[OptionPrices, list[QuotedShort]]:
        prices = read_prices(account, broker, book, rules)
        return prices, look_at_shorts(account, book, prices, clock.now())

    def would_begin(quoted: QuotedShort) -> bool:
        work = book.guard.get(quoted.short.symbol)
        # A crash is reported when its short's turn comes.
        with suppress(Exception):
            return advise(quoted.short, rules).acts and not (work and work.attempts)
        return False

    prices, first = look()
    if not any(map(would_begin, first)):
        return prices, first
    prices, second = look()
    pairs = zip(first, second, strict=True)
    return prices, [new if would_begin(old) else old for old, new in pairs]


def has_options_to_guard(account: Account) -> bool:
    book = sql.snapshot(account).book
    kinds = (IncidentKind.ASSIGNMENT_RISK, IncidentKind.EXERCISE_RISK)
    standing = Incident.objects.filter(account=account, kind__in=kinds, resolved_at=None)
    return bool(option_holdings(book) or book.guard or standing.exists())


def why_not_armed(ledger: Ledger, broker: Broker, symbol: str) -> str | None:
    """Why the guard would only raise the alarm about this short."""
    holding = ledger.book.holdings[symbol]
    if ledger.shadow:
        return "The account is in shadow mode."
    if ledger.book.paused:
        return "A person has paused the server's closes."
    if holding.instrument.is_adjusted:
        return "The contract was adjusted."
    if not broker.capabilities.takes_orders:
        return "The server cannot trade this account."
    if not ledger.book.managed_size(holding):
        return "It was not opened through the gate, and nobody has handed it over."
    return "It has expired." if has_expired(ledger, holding) else None


def _guard(account: Account, broker: Broker, quoted: QuotedShort, policy: Policy) -> bool:
    """Whether all is well with it. One short's trouble must not keep the guard from the next."""
    try:
        return _handle(account, broker, quoted, policy)
    except CannotAct as error:
        _alarm(account, quoted, f"must be closed, and the guard cannot. {error}", Severity.CRITICAL)
    except Exception:
        logger.exception("The assignment guard crashed on %s.", quoted.short.symbol)
        _alarm(account, quoted, "could not be checked: the guard crashed.", Severity.CRITICAL)
    return False


def _handle(account: Account, broker: Broker, quoted: QuotedShort, policy: Policy) -> bool:
    rules, symbol = policy.assignment, quoted.short.symbol
    advice, candidates = advise(quoted.short, rules), []
    if advice.acts and rules.roll and quoted.wing is None:
        candidates = roll_candidates(account, broker, quoted, rules)
        advice = advise(quoted.short, rules, candidates)
    with open_ledger(account) as ledger:
        holding = ledger.book.holdings.get(symbol)
        if holding is None or holding.position >= 0:
            return True
        work = _note_advice(ledger, quoted, advice, candidates)
        unarmed = why_not_armed(ledger, broker, symbol)
        managed = ledger.book.managed_size(holding)
        is_open = broker.session(holding.instrument, ledger.now).phase is Phase.REGULAR
        bell = closing_bell(quoted.contract.expiry)

    # Once begun, a close is finished, though the price may have drawn back from the rule's edge.
    if not (advice.acts or work.attempts):
        if is_open and not unarmed and policy.options.take_profit:
            _rest_take_profit(account, broker, quoted, policy)
        return _is_watched(account, quoted, is_open, adjusted=holding.instrument.is_adjusted)
    if unarmed:
        would = f"would {advice.move}" if advice.acts else "was closing"
        _alarm(
            account,
            quoted,
            f"needs a person. The guard {would} it: {advice.why} {unarmed}",
            Severity.CRITICAL,
        )
        return False
    if not is_open:
        _alarm(
            account, quoted, f"will be closed when the market opens. {advice.why}", Severity.WARNING
        )
        return False

    attempted = attempt_close(account, broker, quoted)
    if managed < abs(holding.position):
        raise CannotAct(f"It may close only the {plain(managed)} that came through the gate.")
    late, attempts = clock.now() >= bell - _LAST_HOUR, work.attempts + attempted
    if (late or attempts >= ESCALATES_AT_ATTEMPT) and sql.snapshot(account).book.position(symbol):
        why = "It expires within the hour." if late else f"This is attempt {attempts}."
        _alarm(account, quoted, f"is still open. {why} The guard keeps trying.", Severity.CRITICAL)
        return False
    return True


def _is_watched(account: Account, quoted: QuotedShort, is_open: bool, *, adjusted: bool) -> bool:
    if adjusted:
        _alarm(account, quoted, "was adjusted, so the guard will never trade it.", Severity.WARNING)
    elif is_open and (quoted.short.spot is None or not quoted.is_quoted):
        _alarm(
            account,
            quoted,
            "cannot be watched: it or its underlying has no price.",
            Severity.WARNING,
        )
    else:
        return True
    return False


def _note_advice(
    ledger: Ledger, quoted: QuotedShort, advice: Advice, candidates: list[Candidate]
) -> GuardWork:
    symbol = quoted.short.symbol
    last = ledger.book.guard.get(symbol)
    if last is None or (last.day, last.advice) != (ledger.today, advice):
        data = {
            "short": quoted.short.compact(),
            "advice": advice.compact(),
            "shadow": ledger.shadow,
        }
        data |= {
            "candidates": [c.compact() for c in candidates],
            "policy_version": ledger.policy_version,
        }
        ledger.record("guard.advised", data, subject=symbol)
    if last is None or last.day != ledger.today:
        last = GuardWork(
            advice=advice,
            advised_at=ledger.now,
            day=ledger.today,
            owner=_main_owner(ledger, quoted.holding),
            wing=last.wing if last else None,
            kept=last.kept if last else {},
        )
    last.advice, last.advised_at = advice, ledger.now
    last.spot, last.spot_at = quoted.short.spot, quoted.spot_at
    if advice.acts:
        last.roll_to = advice.roll_to
    ledger.book.guard[symbol] = last
    return last


def _main_owner(ledger: Ledger, holding: Holding) -> Owner:
    """Of those whose part the guard may close, whoever has the most. The roll is for that one."""
    managed = [s for s in holding.sleeves if ledger.book.managed_part(holding, s.owner.agent)]
    return max(managed, key=lambda sleeve: abs(sleeve.size)).owner if managed else holding.owner


def _rest_take_profit(
    account: Account, broker: Broker, quoted: QuotedShort, policy: Policy
) -> None:
    assert policy.options.take_profit is not None
    with open_ledger(account) as ledger:
        holding, work = (
            ledger.book.holdings[quoted.short.symbol],
            ledger.book.guard[quoted.short.symbol],
        )
        agent = work.owner.agent
        wished = sum(wish.size for wish in holding.exits_of(agent) if wish.kind is Kind.TARGET)
        size = ledger.book.managed_part(holding, agent) - max(holding.closing_by(agent), wished)
        tried_at = work.take_profit_tried_at
        if size <= 0 or (tried_at and ledger.now - tried_at < _TAKE_PROFIT_TRIED_AGAIN_AFTER):
            return
        if (
            intent := take_profit_intent(quoted, broker, size, policy.options.take_profit, agent)
        ) is None:
            return
        work.take_profit_tried_at = ledger.now
    send(account, work.owner, intent, Route.ORDERS)


def _take_finished(ledger: Ledger, *, but: set[str]) -> dict[str, GuardWork]:
    """Flat shorts are forgotten first, so a crash can lose a roll but never repeat it."""
    book = ledger.book
    flat = {
        symbol: book.guard.pop(symbol)
        for symbol in book.guard.keys() - but
        if book.position(symbol) >= 0
    }
    may_roll = ledger.policy.assignment.roll and not book.paused
    return {
        s: w
        for s, w in flat.items()
        if may_roll and w.roll_to and w.order_ids and w.day == ledger.today
    }


def _alarm(account: Account, quoted: QuotedShort, trouble: str, severity: Severity) -> None:
    title = f"The short {quoted.short.symbol} {trouble.partition('.')[0]}"
    detail = f"The short {trouble}"
    kind = IncidentKind.ASSIGNMENT_RISK
    open_incident(account, kind, quoted.short.symbol, title=title, detail=detail, severity=severity)


def _stand_down(ledger: Ledger, kind: IncidentKind, still: set[str]) -> None:
    for symbol in open_subjects(ledger.account, kind) - still:
        resolve_incident(
            ledger.account, kind, symbol, resolution="It is closed, or no longer at risk."
        )
