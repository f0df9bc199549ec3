"""Reads the log in bounded batches. The rows may have been tampered with, so none is trusted."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from django.conf import settings
from django.core.management import CommandError
from django.db import connection
from django.db.models import QuerySet

from guardrails_site.audit.models import Event

BATCH = 500


class Head(NamedTuple):
    """A chain's length, and the hash of its last row."""

    rows: int
    hash: str


class Row(NamedTuple):
    id: int
    chain: str
    seq: int
    at: datetime
    kind: str
    actor: str
    subject: str
    record: str
    hash: str
    # The record, parsed. Empty if it cannot be.
    fields: dict[str, Any]

    @property
    def data(self) -> dict[str, Any]:
        data = self.fields.get("data")
        return data if isinstance(data, dict) else {}


def read(events: QuerySet[Event]) -> list[Row]:
    names = Row._fields[:-1]
    position = names.index("record")
    return [Row._make((*row, _parsed(row[position]))) for row in events.values_list(*names)]


def batches(chain: str, *, after: int | None = None, last: int) -> Iterator[list[Row]]:
    """Each is a query of its own, so that no long read holds up the database."""
    events = Event.objects.filter(chain=chain, seq__lte=last).order_by("seq")
    while rows := read((events if after is None else events.filter(seq__gt=after))[:BATCH]):
        yield rows
        after = rows[-1].seq


def heads() -> dict[str, Head]:
    """Steps from chain to chain along the index, where DISTINCT would read all of it."""
    found: dict[str, Head] = {}
    names = Event.objects.order_by("chain").values_list("chain", flat=True)
    name = names.first()
    while name is not None:
        last = Event.objects.filter(chain=name).order_by("-seq").values_list("seq", "hash")
        found[name] = Head(*last[0])
        name = names.filter(chain__gt=name).first()
    return found


def require_log() -> None:
    """For commands: in the wrong data folder, a check of nothing must not pass."""
    if Event._meta.db_table not in connection.introspection.table_names():
        raise CommandError(
            f"There is no audit log here. The data folder is {settings.DATA_DIR}: "
            "set GUARDRAILS_DATA_DIR, and DATABASE_URL if the server has one."
        )


def _parsed(record: str) -> dict[str, Any]:
    try:
        fields = json.loads(record)
    except (ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}
