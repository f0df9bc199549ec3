"""How far an account's jobs have got. It is stored in the book, so that the two change together."""

from datetime import datetime

from pydantic import BaseModel, Field

from orders.book.records import Flatten, GuardWork
from policies.facts import Check


class JobProgress(BaseModel):
    # When the ledger took over the broker's positions.
    opened_at: datetime | None = None
    synced_at: datetime | None = None
    reconcile: Check | None = None
    activity_read_at: datetime | None = None
    selftest: Check | None = None
    fill_audit: Check | None = None
    login_expires_at: datetime | None = None

    flattens: list[Flatten] = Field(default_factory=list)
    guard: dict[str, GuardWork] = Field(default_factory=dict)
    # A person has stopped the server from closing anything unasked.
    paused: bool = False

    # No held or shadow order lapses before this.
    next_lapse: datetime | None = None
    rejections_in_a_row: int = 0
    # When the broker last refused an order, until its orders have been read since.
    refused_at: datetime | None = None
    # By symbol, for recent entries: the last one that the broker's positions have shown.
    last_shown: dict[str, int] = Field(default_factory=dict)
    # The same, where buys and sales are mixed and so the figures may have agreed by chance.
    last_agreed: dict[str, int] = Field(default_factory=dict)
    # Orders with a lower id are older than the last position that grew with no room reserved.
    crowded_before: str = ""
    # The rules that the resting opens were last judged by, and `crowded_before` at the time.
    resting_judged_under: str = ""
    # By agent: when it was lately blocked.
    blocks: dict[int, list[datetime]] = Field(default_factory=dict)
