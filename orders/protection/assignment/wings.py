"""Sells the wing of a vertical whose short went alone, at a venue that takes no spreads."""

from contextlib import suppress
from datetime import timedelta
from decimal import Decimal

from brokers.market.calendars import Phase
from brokers.market.prices import flaw_in
from brokers.models import Account
from brokers.protocol import Broker
from guardrails_site import clock
from guardrails_site.errors import Refused
from orders.book.book import Book
from orders.book.cover import lent_in
from orders.book.records import GuardWork
from orders.ledger import sql
from orders.ledger.incidents import open_incident
from orders.models import IncidentKind, Severity
from orders.protection.assignment.shorts import OptionPrices
from orders.protection.close import close_position
from orders.protection.exits.alarms import why_not_sold
from policies.history.decisions import Requester

_SOLD_WITHIN = timedelta(seconds=90)


def _wing_left(book: Book, work: GuardWork) -> dict[int | None, Decimal]:
    """By owner, what is still to be sold."""
    wing = book.holdings.get(work.wing or "")
    if wing is None or wing.position <= 0:
        return {}
    sizes = {n or None: book.managed_part(wing, n or None) - kept for n, kept in work.kept.items()}
    return {agent: size for agent, size in sizes.items() if size > 0}


def sell_wings(account: Account, broker: Broker, prices: OptionPrices) -> set[str]:
    """At the bid, afresh in each round. Returns the shorts whose wings are still held."""
    book, waiting = sql.snapshot(account).book, set()
    for symbol, work in book.guard.items():
        if not (work.wing and book.position(symbol) >= 0 and (left := _wing_left(book, work))):
            continue
        wing, quote = book.holdings[work.wing], prices.quotes.get(work.wing)
        option, lent = wing.instrument, {agent: lent_in(book, wing, agent) for agent in left}
        sound = flaw_in(quote, option, clock.now()) is None
        if quote and sound and not quote.bid:
            # Nobody will buy it, and it can lose no more.
            continue
        waiting.add(symbol)
        if sound and broker.session(option, clock.now()).phase is Phase.REGULAR:
            for agent, size in left.items():
                if spare := min(size, wing.part(agent) - lent[agent]):
                    with suppress(Refused):
                        by = Requester.server_for(agent)
                        close_position(account=account, by=by, symbol=work.wing, size=spare)
        if work.tried_at and clock.now() - work.tried_at > _SOLD_WITHIN:
            needed = max(lent.values())
            open_incident(
                account,
                IncidentKind.ASSIGNMENT_RISK,
                symbol,
                title=f"The short {symbol} is closed, and its wing {work.wing} is still held",
                detail=why_not_sold(needed) if needed else "The guard keeps trying to sell it.",
                severity=Severity.CRITICAL,
            )
    return waiting
