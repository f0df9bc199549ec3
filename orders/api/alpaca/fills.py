"""Each fill by itself, which Alpaca shows and an order's running totals do not."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

from guardrails_site.formats.amounts import ZERO
from orders.models import Entry, EntryKind, Order


@dataclass(frozen=True)
class Fill:
    entry: Entry
    symbol: str
    # How much of the order had filled with it. A spread counts as a whole.
    filled: Decimal
    size: Decimal
    price: Decimal


def fills_of(orders: Iterable[Order]) -> dict[str, list[Fill]]:
    """By order, oldest first. A spread has one for each leg."""
    filled = {order.id: order for order in orders if order.filled_size}
    found: dict[str, list[Fill]] = defaultdict(list)
    before: dict[tuple[str, str], Decimal] = {}
    for entry in Entry.objects.filter(order__in=filled, kind=EntryKind.FILL).order_by("pk"):
        assert entry.order_id
        assert entry.instrument
        order, symbol = filled[entry.order_id], entry.instrument.symbol
        # An entry's size is less any fee taken in the coin. Its identity has the broker's total.
        total = Decimal(entry.identity.split()[1])
        size = total - before.get((order.id, symbol), ZERO)
        before[order.id, symbol] = total
        if order.is_spread:
            size = abs(entry.size)
        if size > 0:
            price = round(abs(entry.cost) / size, 10)
            found[order.id].append(Fill(entry, symbol, total, size, price))
    return found
