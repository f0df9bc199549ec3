"""What has happened to an agent's orders, as Alpaca's trade updates."""

from collections.abc import Iterator
from decimal import Decimal

from brokers.models import Account
from guardrails_site import clock
from guardrails_site.access.models import Agent
from guardrails_site.formats.amounts import ZERO, plain
from orders.api.alpaca.fills import Fill, fills_of
from orders.api.alpaca.names import stable_uuid, timestamp
from orders.api.alpaca.shown import ENDED, Shown, fill_fields, times
from orders.api.shapes import Json
from orders.events import feed
from orders.events.feed import Happening, Kind
from orders.ledger import sql
from orders.models import Entry, Order

_FILLS = {Kind.PARTIALLY_FILLED: "partial_fill", Kind.FILLED: "fill"}
_UNFILLED_ENDS = (Kind.CANCELED, Kind.REJECTED, Kind.EXPIRED)
_ENDS = (Kind.FILLED, *_UNFILLED_ENDS)


class Updates:
    """One listener's place in the log. It begins at the moment that it is made."""

    def __init__(self, agent: Agent, account: Account) -> None:
        self.agent, self.account = agent, account
        self._cursor, self._began = feed.cursor_now([account]), clock.now()
        # The live orders of which it has been told that they are new.
        self._announced: set[str] = set()

    def read(self) -> tuple[list[Json], bool]:
        """The next updates, and whether there are more."""
        page = feed.events_after(self.agent, [self.account], self._cursor)
        orders = [happening.order for happening in page.happenings if happening.order]
        shown, fills = Shown(orders), fills_of(orders)
        updates = [
            update
            for happening in page.happenings
            if (order := happening.order)
            for update in self._of(happening, order, shown, fills[order.id])
        ]
        self._cursor = page.next
        return updates, page.more

    def _of(self, what: Happening, order: Order, shown: Shown, fills: list[Fill]) -> Iterator[Json]:
        line, now = shown.lines[order.id], shown.one(order)
        kind = line.kind_of(order)
        served = line.sent[kind] if kind else [order]

        def update(event: str, status: str, **more: object) -> Json:
            then = now | times(status, what.at)
            if status in ("new", "pending_new") and order == served[0]:
                then |= fill_fields(ZERO, ZERO)
            return {"event": event, "timestamp": timestamp(what.at), "order": then, **more}

        # An order that fills at once was never `working` here, but is `new` first at Alpaca.
        is_new = now["id"] not in self._announced and served[0].created_at >= self._began
        if what.kind is Kind.WORKING or (what.kind in _FILLS and is_new):
            self._announced.add(now["id"])
            # A leg that is sent anew is the same order to the listener.
            yield update("new" if order == served[0] else "replaced", "new")
        if what.kind in (Kind.APPROVED, Kind.UNKNOWN):
            yield update("pending_new", "pending_new")
        elif what.kind is Kind.AMENDED and order.cleared:
            yield update("replaced", "partially_filled" if order.filled_size else "new")
        elif what.kind in _FILLS and what.filled_size:
            filled = update(_FILLS[what.kind], what.kind, **self._fill(what, fills))
            if len(order.terms.legs) == len(served) == 1:
                so_far = (f.size * f.price for f in fills if f.filled <= what.filled_size)
                filled["order"] |= fill_fields(what.filled_size, sum(so_far, ZERO))
            yield filled
        elif what.kind in _UNFILLED_ENDS and order == served[-1] and now["status"] in ENDED:
            yield update(now["status"], now["status"], reason=what.note)
        if what.kind in _ENDS and now["status"] in ENDED:
            self._announced.discard(now["id"])

    def _fill(self, what: Happening, fills: list[Fill]) -> Json:
        own = [fill for fill in fills if fill.filled == what.filled_size]
        if not own or what.filled_size is None:
            return {}
        size = what.filled_size - max(
            (f.filled for f in fills if f.filled < own[0].filled), default=0
        )
        fields = {"execution_id": stable_uuid("fill", own[0].entry.pk), "qty": plain(size)}
        if len(own) == 1:
            held = plain(self._position_after(own[0]))
            return fields | {"price": plain(own[0].price), "position_qty": held}
        net = sum((f.price * f.size.copy_sign(f.entry.size) for f in own), ZERO)
        return fields | {"price": plain(round(net / size, 10))}

    def _position_after(self, fill: Fill) -> Decimal:
        """The position now, less what has been booked since."""
        entry = fill.entry
        later = Entry.objects.filter(
            account=self.account, booked_at__gte=entry.booked_at, agent=self.agent, pk__gt=entry.pk
        )
        while True:
            since = list(later.all())
            held = sql.snapshot(self.account).book.part(fill.symbol, self.agent.pk)
            if later.count() == len(since):
                moves = (
                    e.size for e in since if e.instrument and e.instrument.symbol == fill.symbol
                )
                return held - sum(moves, ZERO)
