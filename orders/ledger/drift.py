"""Compares the broker's positions with the ledger's."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import Decimal

from brokers.protocol import BrokerPosition
from guardrails_site.amounts import ZERO, plain
from orders.incidents import open_incident
from orders.ledger.book import Holding, OpenDrift
from orders.ledger.ledger import Ledger
from orders.models import Entry, EntryKind, IncidentKind, Severity
from policies.facts import DriftKind

# How long a venue may take to show a fill in its positions.
VENUE_LAG = timedelta(seconds=120)
# Until a mark is this old, a quote's mid is a better price than the one beside a position.
_MARK_PREFERRED = timedelta(minutes=1)


def compare_positions(
    ledger: Ledger, positions: Sequence[BrokerPosition], *, began: datetime, last_entry: int
) -> Decimal:
    """Open drift for whatever cannot be explained.

    The read began at `began`, when `last_entry` was the newest entry. Returns the cost of earlier
    buys that the broker does not show yet, which its cash figure may not show either.
    """
    sizes: dict[str, Decimal] = {}
    for position in positions:
        holding = ledger.book.holding(position.instrument)
        sizes[holding.instrument.symbol] = (
            sizes.get(holding.instrument.symbol, ZERO) + position.size
        )
        if position.price and (
            not holding.marked_at or began - holding.marked_at > _MARK_PREFERRED
        ):
            holding.set_mark(position.price, began)

    recent = Entry.objects.filter(account=ledger.account, booked_at__gte=began - VENUE_LAG)
    fills: dict[str, list[Entry]] = {}
    for fill in sorted(recent.filter(kind=EntryKind.FILL), key=lambda entry: -entry.pk):
        assert fill.instrument is not None
        fills.setdefault(ledger.book.holding(fill.instrument).instrument.symbol, []).append(fill)

    unshown_cost = ZERO
    for symbol, holding in ledger.book.holdings.items():
        reported = sizes.get(symbol, ZERO)
        unshown = _unshown(holding.position - reported, fills.get(symbol, []), last_entry)
        if unshown is None:
            _differs(ledger, holding, reported)
        else:
            earlier_buys = [
                fill.cost for fill in unshown if fill.size > 0 and fill.pk <= last_entry
            ]
            unshown_cost += sum(earlier_buys, ZERO) * holding.instrument.point_value
        if holding.drift:
            _raise_incident(ledger, holding)
    return unshown_cost


def _unshown(gap: Decimal, newest_first: list[Entry], last_entry: int) -> list[Entry] | None:
    """The newest fills, if they add up to the gap between our figure and the broker's."""
    if not gap:
        return []
    for count, fill in enumerate(newest_first, start=1):
        # A fill booked during the read may be several at the venue, of which the read saw some.
        partly_seen = fill.pk > last_entry and 0 < gap / fill.size < 1
        gap -= fill.size
        if not gap or partly_seen:
            return newest_first[:count]
    return None


def _differs(ledger: Ledger, holding: Holding, reported: Decimal) -> None:
    difference = reported - holding.size
    is_dust = holding.mark and abs(holding.value(difference)) < ledger.rules.health.dust
    if is_dust and not holding.drift:
        ledger.adjust(holding.instrument, difference, "Dust: the broker's figure was taken.")
        return
    over = reported * holding.size < 0 or abs(reported) > abs(holding.size)
    # Drift never heals by itself, so it never softens from OVER to UNDER either.
    was_over = holding.drift is not None and holding.drift.kind is DriftKind.OVER
    kind = DriftKind.OVER if over or was_over else DriftKind.UNDER
    holding.drift = OpenDrift(kind=kind, broker_size=reported)
    data = {"kind": kind, "ledger": holding.size, "broker": reported}
    ledger.record("drift.found", data, subject=holding.instrument.symbol)


def _raise_incident(ledger: Ledger, holding: Holding) -> None:
    assert holding.drift is not None
    instrument, over = holding.instrument, holding.drift.kind is DriftKind.OVER
    open_incident(
        ledger.account,
        IncidentKind.DRIFT,
        instrument.symbol,
        title=f"The broker holds {plain(holding.position)} {instrument.symbol} and the ledger "
        f"has {plain(holding.size)}",
        detail=f"{'All opens' if over else f'Opens in {instrument.underlying}'} are blocked until "
        "a person accepts the broker's figure.",
        severity=Severity.CRITICAL if over else Severity.WARNING,
    )
