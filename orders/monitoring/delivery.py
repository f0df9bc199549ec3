"""Warns before a held future reaches its first notice or its last trading day."""

from brokers.market.calendars import next_trading_day
from brokers.market.delivery import delivery_day, trade_date
from brokers.models import Account
from guardrails_site import clock
from orders.ledger import sql
from orders.ledger.incidents import open_incident, open_subjects, resolve_incident
from orders.models import IncidentKind, Severity

_TRADING_DAYS_OF_NOTICE = 5


def warn_of_delivery(account: Account) -> None:
    today, kind, warned = trade_date(clock.now()), IncidentKind.DELIVERY, set()
    soon = next_trading_day(today, _TRADING_DAYS_OF_NOTICE)
    for symbol, holding in sql.snapshot(account).book.holdings.items():
        if holding.position and (day := delivery_day(holding.instrument)) and day <= soon:
            warned.add(symbol)
            open_incident(
                account,
                kind,
                symbol,
                title=f"{symbol} reaches first notice or its last trading day on {day}",
                detail="Close or roll it before then: the server does not. After that the broker "
                "may close it at any price, or it may be delivered.",
                severity=Severity.CRITICAL if day <= next_trading_day(today) else Severity.WARNING,
            )
    for symbol in open_subjects(account, kind) - warned:
        resolve_incident(account, kind, symbol, resolution="It is no longer held.")
