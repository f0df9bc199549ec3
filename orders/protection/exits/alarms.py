"""Tells a person what the keeper has had to put right, and what it cannot."""

from datetime import timedelta
from decimal import Decimal

from brokers.models import Account
from guardrails_site.formats.amounts import ZERO, floor_to, plain
from orders.book.exits import Exit, Keeping, Kind
from orders.book.states import State
from orders.ledger.incidents import open_incident, resolve_incident
from orders.ledger.ledger import Ledger
from orders.models import Incident, IncidentKind, Severity
from orders.protection.exits.parts import GRACE, Part

# A close that has not filled by then protects nothing.
CLOSED_WITHIN = timedelta(seconds=30)
_FAILURES_FORGOTTEN_AFTER = timedelta(minutes=1)
_AT_BROKER = (State.WORKING, State.PARTIALLY_FILLED)


def watch(part: Part) -> None:
    for wish in part.exits:
        _follow_order_of(part, wish)
    _watch_stop(part)
    _watch_close(part)
    part.holding.keeping.pop(part.agent or 0, None)
    if part.size and part.keeping != Keeping():
        part.holding.keeping[part.agent or 0] = part.keeping


def stand_down(ledger: Ledger, bare: set[str]) -> None:
    """Only once a person has seen it: a stop that went missing must not pass unnoticed."""
    kind = IncidentKind.UNPROTECTED
    seen = Incident.objects.filter(account=ledger.account, kind=kind, resolved_at=None)
    for symbol in set(seen.exclude(acknowledged_at=None).values_list("subject", flat=True)) - bare:
        resolve_incident(ledger.account, kind, symbol, resolution="It is protected or closed.")


def report_failed_close(account: Account, symbol: str, detail: str) -> None:
    title = f"The position in {symbol} was to be closed, and may still be open"
    kind, severity = IncidentKind.CLOSE_FAILED, Severity.CRITICAL
    open_incident(account, kind, symbol, title=title, detail=detail, severity=severity)


def why_not_sold(lent: Decimal) -> str:
    return (
        f"Another owner's short calls have no other cover than {plain(lent)} of these. "
        "A person must buy them back first."
    )


def _follow_order_of(part: Part, wish: Exit) -> None:
    ledger, orders = part.ledger, part.serving(wish)
    resting = sum((order.remaining for order in orders if order.state in _AT_BROKER), ZERO)
    if resting >= floor_to(min(wish.size, part.size), part.instrument.lot) > 0:
        wish.awaited_until, wish.lost = None, ""
    required = wish.kind is Kind.STOP and ledger.policy.needs_stops
    out_of_time = wish.last_day and wish.last_day < ledger.today and not orders
    ends = not required and (out_of_time or (wish.lost and wish.ends_with_order))
    if ends:
        part.holding.exits.remove(wish)
        ledger.record("exit.ended", {"exit": wish.id, "kind": wish.kind}, subject=part.symbol)
    if wish.kind is Kind.STOP and part.size and (ends or wish.lost):
        next_step = "The server places it again." if not ends else "The position has no stop now."
        open_incident(
            ledger.account,
            IncidentKind.CLOSE_CANCELED,
            wish.id,
            title=f"The stop on {part.symbol} has ended at the broker",
            detail=f"It was at {plain(wish.price)}, and is {wish.lost or 'expired'}. {next_step}",
        )


def without_stop(part: Part) -> Decimal:
    """What should have a stop, and has neither one nor a close that can be expected to fill."""
    now = part.ledger.now
    stops = [wish for wish in part.exits if wish.kind is Kind.STOP]
    wanted = sum((w.size for w in stops if not (w.awaited_until and now < w.awaited_until)), ZERO)
    covered = [
        order.remaining
        for order in part.orders
        if order.state in _AT_BROKER and part.faces(order)
        if order.terms.stop_price is not None
        or (order.leaves_now and (now - order.created_at < CLOSED_WITHIN or not part.is_open))
    ]
    covered += [reach for order, reach in part.outside if not order.rests_as_limit]
    bare = (part.size if part.requires_stop else min(wanted, part.size)) - sum(covered, ZERO)
    return max(floor_to(bare, part.instrument.lot), ZERO)


def _watch_stop(part: Part) -> None:
    keeping, now = part.keeping, part.ledger.now
    if not (bare := without_stop(part)):
        keeping.bare_since = None
        if keeping.exit_failed_at and now - keeping.exit_failed_at >= _FAILURES_FORGOTTEN_AFTER:
            keeping.exits_failed, keeping.exit_failed_at = 0, None
        return
    keeping.bare_since = keeping.bare_since or now
    if not part.has_been_bare_for(GRACE):
        return
    what = "The server keeps trying to place its stop, or else to close it."
    if not part.can_trade or not (part.overdue or any(w.kind is Kind.STOP for w in part.exits)):
        what = "A person must act."
    elif not part.is_open:
        what = "The market is shut. The server puts it right when it opens."
    open_incident(
        part.ledger.account,
        IncidentKind.UNPROTECTED,
        part.symbol,
        title=f"{plain(bare)} {part.symbol} has no stop",
        detail=f"{what} {_trouble(part)}".strip(),
        severity=Severity.CRITICAL,
        size=bare,
    )


def _watch_close(part: Part) -> None:
    keeping, now = part.keeping, part.ledger.now
    if not (part.to_close or part.due_exits or part.overdue):
        if not (keeping.bare_since or part.closes_under_way):
            keeping.closing_since, keeping.closes_tried, keeping.close_tried_at = None, 0, None
        if not (keeping.bare_since or keeping.exits_failed):
            keeping.trouble = ""
        return
    keeping.closing_since = keeping.closing_since or now
    if not part.is_open:
        why = (
            "The market is shut. The server closes it when it opens, and leaves its stop till then."
        )
    elif now - keeping.closing_since >= CLOSED_WITHIN:
        resting = part.closes_under_way and "The broker has its close, and has not filled it."
        blocked = part.refuses_opposing and part.in_the_way and "A resting open is in the way."
        why = f"{resting or blocked or _trouble(part)} The server keeps trying.".strip()
    else:
        return
    report_failed_close(part.ledger.account, part.symbol, why)


def _trouble(part: Part) -> str:
    return why_not_sold(part.lent) if part.lent else part.keeping.trouble
