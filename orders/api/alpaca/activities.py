"""The ledger's entries as Alpaca's account activities."""

import re
from datetime import datetime, time, timedelta
from itertools import islice
from typing import Annotated, Literal

from django.db.models import Q
from pydantic import AfterValidator, Field
from rest_framework.request import Request
from rest_framework.response import Response

from brokers.market.calendars import NEW_YORK, new_york_day
from guardrails_site.formats.amounts import ZERO, plain
from guardrails_site.formats.values import Value
from orders.api.alpaca.account import SubAccountView
from orders.api.alpaca.base import Commas, Day, Direction, Moment
from orders.api.alpaca.fills import Fill, fills_of
from orders.api.alpaca.names import stable_uuid, timestamp
from orders.api.alpaca.shown import uuids_of
from orders.api.shapes import Json
from orders.models import Entry, EntryKind

_TYPES = {
    EntryKind.FILL: "FILL",
    EntryKind.FEE: "FEE",
    EntryKind.SPLIT: "SPLIT",
    EntryKind.EXPIRY: "OPEXP",
    EntryKind.ASSIGNMENT: "OPASN",
    EntryKind.EXERCISE: "OPEXC",
}
_ENDS_OPTIONS = (EntryKind.EXPIRY, EntryKind.ASSIGNMENT, EntryKind.EXERCISE)


def _read_token(text: str) -> str:
    if not (match := re.fullmatch(r"[0-9]{17}::([0-9]{1,18})", text)):
        raise ValueError("must be the id of an activity")
    return match[1]


class ActivitiesQuery(Value):
    activity_types: Annotated[list[str], Commas] = []
    category: Literal["trade_activity", "non_trade_activity"] | None = None
    date: Day | None = None
    after: Moment | None = None
    until: Moment | None = None
    direction: Direction = "desc"
    page_size: Annotated[int, Field(ge=1), AfterValidator(lambda size: min(size, 100))] = 100
    page_token: Annotated[str, AfterValidator(_read_token)] | None = None

    @property
    def narrowing(self) -> Q:
        bounds: Json = {"booked_at__gt": self.after, "booked_at__lt": self.until}
        if self.date:
            began = datetime.combine(self.date, time(), NEW_YORK)
            bounds["booked_at__range"] = (began, began + timedelta(days=1, microseconds=-1))
        wanted = Q(**{name: bound for name, bound in bounds.items() if bound})
        if self.category == "trade_activity" or self.activity_types == ["FILL"]:
            wanted &= Q(kind=EntryKind.FILL)
        if self.category == "non_trade_activity" or "FILL" not in (self.activity_types or ["FILL"]):
            wanted &= ~Q(kind=EntryKind.FILL)
        return wanted

    def takes(self, entry: Entry) -> bool:
        its_type = _type_of(entry)
        names = {its_type, "TRANS" if its_type in ("CSD", "CSW") else its_type}
        return not self.activity_types or bool(names.intersection(self.activity_types))


class Activities(SubAccountView):
    def get(self, request: Request, **path: str) -> Response:
        account, query = self.named_account(), self.parse_query(ActivitiesQuery, **path)
        by, beyond = ("pk", "pk__gt") if query.direction == "asc" else ("-pk", "pk__lt")
        entries = self.entries(account).filter(query.narrowing).order_by(by)
        if query.page_token:
            entries = entries.filter(**{beyond: query.page_token})
        wanted = filter(query.takes, entries.select_related("order").iterator(query.page_size))
        page = list(islice(wanted, query.page_size))
        orders = list({entry.order for entry in page if entry.order})
        uuids = uuids_of(orders)
        fills = {fill.entry.pk: fill for own in fills_of(orders).values() for fill in own}
        whose = {"account_id": stable_uuid("account", account.pk, self.holder.agent.pk)}
        return Response(
            [whose | _activity_json(entry, fills.get(entry.pk), uuids) for entry in page]
        )


def _type_of(entry: Entry) -> str:
    if entry.kind in (EntryKind.TRANSFER, EntryKind.BUDGET):
        return "CSD" if entry.cash > 0 else "CSW"
    if entry.kind == EntryKind.INCOME:
        return "DIV" if entry.instrument else "INT"
    if entry.kind in _ENDS_OPTIONS and entry.instrument and not entry.instrument.contract:
        return "OPTRD"
    # A position that came or went with no trade, such as a handover, is a journal of shares.
    return _TYPES.get(EntryKind(entry.kind), "JNLS")


def _activity_json(entry: Entry, fill: Fill | None, uuids: dict[str, str]) -> Json:
    at, order, instrument = entry.booked_at, entry.order, entry.instrument
    row = {"id": f"{at:%Y%m%d%H%M%S}{at.microsecond // 1000:03}::{entry.pk:012}"}
    row["activity_type"] = _type_of(entry)
    if fill and order:
        left = max(order.terms.size - fill.filled, ZERO)
        return row | {
            "transaction_time": timestamp(at),
            "type": "partial_fill" if left else "fill",
            "order_status": "partially_filled" if left else "filled",
            "order_id": uuids[order.id],
            "symbol": fill.symbol,
            "side": "buy" if entry.size > 0 else "sell",
            "price": plain(fill.price),
            "qty": plain(fill.size),
            "cum_qty": plain(fill.filled),
            "leaves_qty": plain(left),
        }
    if instrument:
        row["symbol"] = instrument.symbol
    if entry.size:
        row["qty"] = plain(entry.size)
    paid = entry.cost if row["activity_type"] == "OPTRD" else ZERO
    return row | {
        "date": str(new_york_day(at)),
        "created_at": timestamp(at),
        "net_amount": plain(entry.cash - paid),
        "description": entry.get_kind_display(),
        "status": "executed",
    }
