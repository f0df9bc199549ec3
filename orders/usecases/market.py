"""What a decision needs from the broker, fetched before the account is locked."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from brokers.instruments import Instrument
from brokers.models import Account
from brokers.protocol import Broker
from brokers.quotes import Quote
from guardrails_site import clock
from guardrails_site.locks import locked, only_runner
from orders import sql
from orders.jobs.reconcile import reconcile
from orders.ledger.book import Book
from orders.models import Listing
from orders.models.ledger import Listed
from orders.problems import describe_problem

QUOTE_REUSED_FOR = timedelta(seconds=2)
INSTRUMENT_REUSED_FOR = timedelta(hours=12)
_RECONCILE_WAIT_SECONDS = 10


@dataclass(frozen=True)
class Prices:
    # None if the symbol could not be resolved.
    listed: Listed | None = None
    lookup_failed: bool = False
    # Fetched just now, for the traded symbol and every position.
    quotes: dict[str, Quote] = field(default_factory=dict)


def fetch_prices(account: Account, broker: Broker, symbol: str, hint: sql.Snapshot) -> Prices:
    now, last = clock.now(), hint.listed
    if last and last.quote and now - last.quote.fetched_at < _reused_for(hint):
        return Prices(last)

    holding = hint.book.holdings.get(symbol)
    instrument, resolved_at = (last.instrument, last.resolved_at) if last else (None, now)
    lookup_failed = False
    if last is None or now - resolved_at > INSTRUMENT_REUSED_FOR:
        try:
            instrument, resolved_at = broker.instrument(symbol), now
        except Exception as error:
            describe_problem(error)
            lookup_failed = True
    if instrument is None and holding and holding.position:
        # A position can be closed whatever the lookup says.
        instrument = holding.instrument
    if instrument is None:
        return Prices(lookup_failed=lookup_failed)

    others = [held for held in held_instruments(hint.book) if held.symbol != symbol]
    quotes = fetch_quotes(broker, [instrument, *others])
    quote, unchanged_since = quotes.get(symbol), now
    if quote and last and last.quote and quote.shows_same_market(last.quote):
        unchanged_since = last.unchanged_since or now
    listed = Listed(
        instrument=instrument, resolved_at=resolved_at, quote=quote, unchanged_since=unchanged_since
    )
    with locked(f"listings:{account.pk}"):
        Listing.objects.bulk_create(
            [Listing(account=account, symbol=symbol, listed=listed)],
            update_conflicts=True,
            unique_fields=["account", "symbol"],
            update_fields=["listed"],
        )
    return Prices(listed, quotes=quotes)


def fetch_quotes(broker: Broker, instruments: Sequence[Instrument]) -> dict[str, Quote]:
    """A failed read leaves the quotes missing, which blocks opens and nothing else."""
    try:
        return broker.quotes(instruments) if instruments else {}
    except Exception as error:
        describe_problem(error)
        return {}


def held_instruments(book: Book) -> list[Instrument]:
    return [holding.instrument for holding in book.holdings.values()]


def reconcile_before_entry(account: Account, hint: sql.Snapshot) -> None:
    if _reconcile_is_due(hint):
        with only_runner(f"reconcile:{account.pk}", wait_seconds=_RECONCILE_WAIT_SECONDS) as alone:
            # Whoever held the lock has probably just done it.
            if alone and _reconcile_is_due(sql.snapshot(account)):
                reconcile(account)


def _reconcile_is_due(snapshot: sql.Snapshot) -> bool:
    max_age = snapshot.policy.health.reconcile_before_entry if snapshot.policy else None
    if max_age is None:
        return False
    last = snapshot.book.reconcile
    return last is None or not max_age or clock.now() - last.at > max_age


def _reused_for(hint: sql.Snapshot) -> timedelta:
    max_age = hint.policy.health.quote_max_age if hint.policy else QUOTE_REUSED_FOR * 2
    return min(QUOTE_REUSED_FOR, max_age / 2)
