"""The prices at which positions are counted, and the loss limits that follow from them."""

from collections.abc import Mapping
from datetime import timedelta
from decimal import Decimal

from brokers.calendars import Phase
from brokers.protocol import Broker
from brokers.quotes import Quote
from guardrails_site.amounts import ZERO, money
from orders.incidents import open_incident
from orders.ledger.cancels import cancel_barred_opens
from orders.ledger.ledger import Ledger
from orders.models import IncidentKind, Severity
from policies.guards.loss import has_reached

UNPRICED_AFTER = timedelta(minutes=5)
# Out of hours, a spread wider than this is an empty market and not a price.
_WIDEST_SPREAD = Decimal("0.02")


def mark_positions(ledger: Ledger, broker: Broker, quotes: Mapping[str, Quote]) -> None:
    for symbol, quote in quotes.items():
        holding = ledger.book.holdings.get(symbol)
        if holding is None or quote.crossed:
            continue
        price = quote.mid
        wide = quote.ask - quote.bid > price * _WIDEST_SPREAD
        if wide and broker.session(holding.instrument, ledger.now).phase is not Phase.REGULAR:
            price = holding.mark or price
        holding.set_mark(price, quote.fetched_at)


def unpriced(ledger: Ledger) -> list[str]:
    return [
        symbol
        for symbol, holding in ledger.book.holdings.items()
        if holding.size
        and (not holding.marked_at or ledger.now - holding.marked_at > UNPRICED_AFTER)
    ]


def latch_loss_limits(ledger: Ledger) -> None:
    """A limit that has been reached holds until the next day, whatever prices do."""
    book, loss = ledger.book, ledger.rules.loss
    if book.day_start_equity is None or not (loss.daily or loss.strategy_daily):
        return
    profits = book.profit_today()
    total = sum(profits.values(), ZERO)
    if not book.loss_limit_reached and has_reached(loss.daily, total, book.day_start_equity):
        book.loss_limit_reached = True
        _announce(ledger, "The account", total)
    for strategy, profit in profits.items():
        if not strategy or strategy in book.strategies_at_loss_limit:
            continue
        if has_reached(loss.strategy_daily, profit, book.day_start_equity):
            book.strategies_at_loss_limit.append(strategy)
            _announce(ledger, f"The strategy {strategy}", profit)


def _announce(ledger: Ledger, who: str, profit: Decimal) -> None:
    ledger.record("loss_limit.reached", {"who": who, "loss": -profit, "day": ledger.today})
    open_incident(
        ledger.account,
        IncidentKind.LOSS_LIMIT,
        f"{who} {ledger.today}",
        title=f"{who} has lost {money(-profit, ledger.account.currency)} today, reaching its limit",
        detail="Its working opens are being cancelled. Opens resume with the next trading day.",
        severity=Severity.CRITICAL,
    )
    cancel_barred_opens(ledger)
