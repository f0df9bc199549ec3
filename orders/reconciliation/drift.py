"""Compares the broker's positions with the ledger's."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import accumulate

from django.db.models import Q

from brokers.protocol import Activity, BrokerPosition
from guardrails_site.formats.amounts import ZERO, plain
from guardrails_site.formats.ids import new_id
from orders.book.book import Book
from orders.book.holding import Holding, OpenDrift
from orders.ledger.incidents import open_incident, resolve_incident
from orders.ledger.ledger import Ledger
from orders.ledger.marks import mark_from_position
from orders.ledger.splits import notice_split
from orders.models import Entry, EntryKind, IncidentKind, Severity
from orders.reconciliation.coin_fees import book_as_coin_fee
from orders.reconciliation.settlement import settle_options
from policies.facts import DriftKind

# How long a venue may take to show a fill in its positions.
VENUE_LAG = timedelta(seconds=120)
_MAY_LAG = (EntryKind.FILL, EntryKind.ASSIGNMENT, EntryKind.EXERCISE)


@dataclass(frozen=True)
class BrokerRead:
    began: datetime
    # The newest entry when it began.
    last_entry: int
    positions: Sequence[BrokerPosition]
    activity: Sequence[Activity]
    # The symbols that differed then, or had no quote. A large book's others need no second look.
    doubtful: set[str]
    # Those with fills that the broker has reported, and that cannot be booked yet.
    pending: set[str]


def compare_positions(ledger: Ledger, read: BrokerRead) -> Decimal:
    """Open drift for whatever cannot be explained.

    Returns the cost of earlier buys that the broker does not show yet, which its cash figure may
    not show either.
    """
    sizes = _sizes(read.positions)
    drifting, holdings = ledger.book.drifting(), ledger.book.in_hand
    ledger.book.holdings_in(read.doubtful)
    recent = _recent_entries(ledger, read)
    for position in read.positions:
        if position.instrument.symbol in holdings or position.instrument.symbol in read.doubtful:
            mark_from_position(ledger, position, read.began)
    # What may have been lag is judged afresh by each read.
    in_doubt = [
        held
        for held in drifting
        if held.drift and held.drift.may_be_lag
        if not _has_followed_our_closes(held, sizes, recent[held.instrument.symbol])
    ]
    doubted = {holding.instrument.symbol for holding in in_doubt}
    for holding in in_doubt:
        holding.drift = None

    def unshown_in(symbol: str) -> list[Entry] | None:
        held, reported, entries = holdings[symbol].position, sizes[symbol], recent[symbol]
        if symbol in doubted and held != reported:
            # A later fill may match the gap by chance. Only agreement ends the doubt.
            return None
        agreed = ledger.book.last_agreed.get(symbol, 0)
        # Where it shows less than we hold, a wrong guess would send an exit through zero.
        shows_less = (held - reported) * held > 0
        if shows_less or not _cancel_out([entry for entry in entries if entry.pk <= agreed]):
            entries = [entry for entry in entries if entry.pk > agreed]
        return _unshown(holdings[symbol], reported, entries, read)

    # An option that is assigned just after it was sold looks like a sale that does not show yet.
    reported = {item.option.symbol for item in read.activity if item.option}
    gaps = {
        symbol: sizes[symbol] - holding.position
        for symbol, holding in holdings.items()
        if symbol not in read.pending
        if symbol in reported or unshown_in(symbol) is None
    }
    waiting: set[str] = set()
    if any(holdings[symbol].instrument.contract for symbol in gaps):
        waiting, recent = settle_options(ledger, gaps, read.activity), _recent_entries(ledger, read)

    unshown_cost = ZERO
    for symbol, holding in list(holdings.items()):
        unshown = unshown_in(symbol)
        if unshown is None and symbol not in waiting and symbol not in read.pending:
            _differs(ledger, holding, sizes, recent[symbol], read.last_entry)
        elif unshown and not holding.instrument.margined:
            buys = [fill.cost for fill in unshown if fill.size > 0 and fill.pk <= read.last_entry]
            unshown_cost += sum(buys, ZERO) * holding.instrument.point_value
        if unshown == [] and holding.size == sizes[symbol]:
            _note_shown(ledger.book, symbol, recent[symbol])
        if holding.drift:
            notice_split(ledger, holding)
            _raise_incident(ledger, holding)
    for holding in in_doubt:
        if holding.drift is None:
            symbol, resolution = holding.instrument.symbol, "The broker was slow to show our fills."
            resolve_incident(ledger.account, IncidentKind.DRIFT, symbol, resolution=resolution)
    return unshown_cost


def symbols_that_differ(book: Book, positions: Sequence[BrokerPosition]) -> list[str]:
    sizes = _sizes(positions)
    return [symbol for symbol in {*book.holdings, *sizes} if sizes[symbol] != book.position(symbol)]


def _sizes(positions: Sequence[BrokerPosition]) -> dict[str, Decimal]:
    sizes: dict[str, Decimal] = defaultdict(Decimal)
    for position in positions:
        sizes[position.instrument.symbol] += position.size
    return sizes


def _has_followed_our_closes(
    holding: Holding, sizes: dict[str, Decimal], recent: list[Entry]
) -> bool:
    """Then the difference stands, even if lag could by now add up to the same figure."""
    reported = sizes[holding.instrument.symbol]
    found = holding.drift.read_after if holding.drift else 0
    closed = any(entry.pk > found and entry.size * holding.size <= 0 for entry in recent)
    return closed and holding.position == reported != holding.size


def _note_shown(book: Book, symbol: str, recent: list[Entry]) -> None:
    """The broker agrees. After buys and sales that may be chance, so a later gap is then in doubt,
    and not yet drift for good."""
    if ways := {entry.size > 0 for entry in recent if entry.kind in _MAY_LAG}:
        (book.last_shown if len(ways) == 1 else book.last_agreed)[symbol] = recent[0].pk


def _cancel_out(recent: list[Entry]) -> bool:
    """Whether the newest fills do, so that the broker may have agreed without showing them."""
    return not all(accumulate(entry.size for entry in recent if entry.kind in _MAY_LAG))


def _recent_entries(ledger: Ledger, read: BrokerRead) -> dict[str, list[Entry]]:
    """By symbol, newest first. One that the broker has shown cannot explain a later gap."""
    entries = Entry.objects.filter(account=ledger.account, booked_at__gte=read.began - VENUE_LAG)
    entries = entries.filter(Q(kind__in=_MAY_LAG) | Q(pk__gt=read.last_entry))
    recent: dict[str, list[Entry]] = defaultdict(list)
    book = ledger.book
    for entry in sorted(entries, key=lambda entry: -entry.pk):
        if entry.instrument and entry.size:
            recent[book.holding(entry.instrument).instrument.symbol].append(entry)
    book.last_shown = {symbol: pk for symbol, pk in book.last_shown.items() if symbol in recent}
    book.last_agreed = {symbol: pk for symbol, pk in book.last_agreed.items() if symbol in recent}
    for symbol, last in book.last_shown.items():
        recent[symbol] = [entry for entry in recent[symbol] if entry.pk > last]
    return recent


def _unshown(
    holding: Holding, reported: Decimal, recent: list[Entry], read: BrokerRead
) -> list[Entry] | None:
    """The newest fills, if they add up to the gap between our figure and the broker's."""
    gap, fills = holding.position - reported, [entry for entry in recent if entry.kind in _MAY_LAG]
    if not gap:
        return []
    for count, fill in enumerate(fills, start=1):
        # A fill booked during the read may be several at the venue, of which the read saw some.
        partly_seen = fill.pk > read.last_entry and 0 < gap / fill.size < 1
        gap -= fill.size
        if not gap or partly_seen:
            return fills[:count]
    return None


def _within_reach(holding: Holding, reported: Decimal, recent: list[Entry]) -> bool:
    """Whether some part of the recent fills makes up the gap.

    Several fills at the venue may have been booked as one, and in another order.
    """
    sizes = [entry.size for entry in recent if entry.kind in _MAY_LAG]
    sold, bought = sum(n for n in sizes if n < 0), sum(n for n in sizes if n > 0)
    return sold <= holding.position - reported <= bought


def _differs(
    ledger: Ledger, holding: Holding, sizes: dict[str, Decimal], recent: list[Entry], last: int
) -> None:
    instrument, reported = holding.instrument, sizes[holding.instrument.symbol]
    difference = reported - holding.size
    if not holding.drift:
        if book_as_coin_fee(ledger, holding, difference):
            return
        # A nearly worthless option is still a whole obligation.
        if (
            holding.mark
            and not instrument.contract
            and abs(holding.value(difference)) < ledger.policy.health.dust
        ):
            ledger.adjust(instrument, difference, "Dust: the broker's figure was taken.")
            return
    elif abs(reported) > abs(holding.position):
        since = [entry for entry in recent if entry.pk > holding.drift.read_after]
        if _within_reach(holding, reported, since):
            # The figure may be from before our latest closes.
            return
    may_be_lag = not holding.drift and _within_reach(holding, reported, recent)
    over = reported * holding.size < 0 or abs(reported) > abs(holding.size)
    # Drift never heals by itself, so it never softens from OVER to UNDER either.
    was_over = holding.drift is not None and holding.drift.kind is DriftKind.OVER
    kind = DriftKind.OVER if over or was_over else DriftKind.UNDER
    if _was_adjusted(ledger, holding, sizes):
        kind = DriftKind.ADJUSTED
    holding.drift = OpenDrift(
        kind=kind, broker_size=reported, may_be_lag=may_be_lag, read_after=last
    )
    if over and not may_be_lag:
        ledger.book.crowded_before = new_id("ord")
    data = {"kind": kind, "ledger": holding.size, "broker": reported}
    ledger.record("drift.found", data, subject=instrument.symbol)


def _was_adjusted(ledger: Ledger, holding: Holding, sizes: dict[str, Decimal]) -> bool:
    """It is an adjusted contract, or the one that such a contract has replaced."""
    contract = holding.instrument.contract
    return contract is not None and any(
        other.instrument.is_adjusted
        and (other is holding or (sizes[other.instrument.symbol] and not sizes[contract.symbol]))
        and (theirs := other.instrument.contract) is not None
        and (theirs.expiry, theirs.right) == (contract.expiry, contract.right)
        for other in ledger.book.options_on(holding.instrument.underlying)
    )


def _raise_incident(ledger: Ledger, holding: Holding) -> None:
    assert holding.drift is not None
    instrument, kind = holding.instrument, holding.drift.kind
    blocked = "All opens" if kind is DriftKind.OVER else f"Opens in {instrument.family}"
    why = "A corporate action has adjusted this option. " if kind is DriftKind.ADJUSTED else ""
    ours = holding.size
    if holding.drift.split:
        ours, why = holding.drift.split[0], "Its price shows a split, so it is counted as one. "
    unless = ", or it catches up with our recent fills" if holding.drift.may_be_lag else ""
    open_incident(
        ledger.account,
        IncidentKind.DRIFT,
        instrument.symbol,
        title=f"The broker holds {plain(holding.drift.broker_size)} {instrument.symbol} and the "
        f"ledger {'had' if holding.drift.split else 'has'} {plain(ours)}",
        detail=f"{why}{blocked} are blocked until a person accepts the broker's figure{unless}.",
        severity=Severity.WARNING if kind is DriftKind.UNDER else Severity.CRITICAL,
        size=abs(holding.drift.broker_size - holding.size),
        parts=[kind],
    )
