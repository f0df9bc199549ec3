"""What has happened to an agent's orders, and its halts, read from the audit log.

A chain's numbers have no gaps and commit in order, so a reader that follows them misses nothing.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from enum import StrEnum

from django.db.models import Exists, OuterRef, QuerySet

from brokers.models import Account
from guardrails_site.access.models import Agent
from guardrails_site.audit.chain import INSTALLATION
from guardrails_site.audit.models import Event
from orders.book.states import State
from orders.ledger.rebalances import ENDED
from orders.models import Halt, Order

ORDER_CHANGED = "order.changed"
HALT_KINDS = ("halt.started", "halt.lifted")
# How much of a chain one read walks, so that it costs the same in a log of any length.
_MOST_WALKED = 10_000

# By chain: the number of the last event read.
Cursor = dict[str, int]


class Kind(StrEnum):
    APPROVED = "approved"
    WORKING = "working"
    AMENDED = "amended"
    PARTIALLY_FILLED = "partially_filled"
    FILLED = "filled"
    CANCELED = "canceled"
    REJECTED = "rejected"
    EXPIRED = "expired"
    UNKNOWN = "unknown"
    # It is done, or has stopped.
    REBALANCED = "rebalanced"
    HALTED = "halted"
    RESUMED = "resumed"


@dataclass(frozen=True)
class Happening:
    kind: Kind
    at: datetime
    # As it stands now, which may be later than this.
    order: Order | None = None
    # For a fill: the order's total just after it.
    filled_size: Decimal | None = None
    note: str = ""


@dataclass(frozen=True)
class Page:
    happenings: list[Happening]
    next: Cursor
    # Whether the log goes on after `next`.
    more: bool


def cursor_now(accounts: Sequence[Account]) -> Cursor:
    last = Event.objects.order_by("-seq").values_list("seq", flat=True)
    return {log: last.filter(chain=log).first() or 0 for log in _numbered(accounts).values()}


def cursor_text(cursor: Cursor, accounts: Sequence[Account]) -> str:
    return ".".join(f"{number}-{cursor[log]}" for number, log in _numbered(accounts).items())


def read_cursor(text: str, accounts: Sequence[Account]) -> Cursor:
    """ "0" is the very beginning. Raises ValueError."""
    if not re.fullmatch(r"0|[0-9]{1,18}-[0-9]{1,18}(\.[0-9]{1,18}-[0-9]{1,18})*", text):
        raise ValueError("must be the `next` of an earlier reply, or 0")
    read = {int(number): int(seq) for number, seq in re.findall(r"(\d+)-(\d+)", text)}
    return {log: read.get(number, 0) for number, log in _numbered(accounts).items()}


def events_after(
    agent: Agent, accounts: Sequence[Account], after: Cursor | None, *, limit: int = 100
) -> Page:
    """Oldest first. Without a cursor, the most recent ones. It does not wait."""
    heads = cursor_now(accounts)
    reached, events = dict(heads), []
    for log, head in heads.items():
        since = head - _MOST_WALKED if after is None else min(after.get(log, 0), head)
        if since == head:
            continue
        reached[log] = min(head, since + _MOST_WALKED)
        span = Event.objects.filter(chain=log, seq__gt=since, seq__lte=reached[log])
        if after is None:
            # Not every change to an order is an event.
            found = _concerning(agent, span, "-seq", limit * 3)[::-1]
        elif len(found := _concerning(agent, span, "seq", limit)) == limit:
            reached[log] = found[-1].seq
        events += found
    happenings = _read(agent, accounts, sorted(events, key=lambda event: (event.at, event.pk)))
    return Page(happenings[-limit:] if after is None else happenings, reached, reached != heads)


def _numbered(accounts: Sequence[Account]) -> dict[int, str]:
    return {0: INSTALLATION} | {account.pk: account.chain for account in accounts}


def _concerning(agent: Agent, span: QuerySet[Event], by: str, most: int) -> list[Event]:
    its_own = Exists(Order.objects.filter(pk=OuterRef("subject"), agent=agent))
    events = [
        *span.filter(its_own, kind=ORDER_CHANGED).order_by(by)[:most],
        *span.filter(kind=ENDED, subject=agent.actor).order_by(by)[:most],
        *span.filter(kind__in=HALT_KINDS).order_by(by)[:most],
    ]
    return sorted(events, key=lambda event: event.seq, reverse=by == "-seq")[:most]


def _read(agent: Agent, accounts: Sequence[Account], events: list[Event]) -> list[Happening]:
    ids = {event.subject for event in events if event.kind == ORDER_CHANGED}
    orders = Order.objects.select_related("account").in_bulk(ids)
    read = (
        _of_order(event, orders[event.subject])
        if event.kind == ORDER_CHANGED
        else _of_rebalance(event)
        if event.kind == ENDED
        else _of_halt(event, agent, accounts)
        for event in events
    )
    return [happening for happening in read if happening]


def _of_order(event: Event, order: Order) -> Happening | None:
    changes, state = event.data, event.data.get("state")
    filled = changes.get("filled_size")
    if state in (State.AUTHORIZED, State.SUBMITTING):
        kind = Kind.APPROVED
    elif state:
        kind = Kind(state)
    elif filled:
        kind = Kind.PARTIALLY_FILLED
    elif "terms" in changes:
        kind = Kind.AMENDED
    else:
        return None
    # A cancel's reason is noted when it is asked for, which is an earlier change.
    note = changes.get("note") or (order.note if state == order.state else "")
    return Happening(kind, event.at, order, filled and Decimal(filled), note)


def _of_rebalance(event: Event) -> Happening:
    note = "{rebalance} is {state}. {note}".format_map(event.data).strip()
    return Happening(Kind.REBALANCED, event.at, note=note)


def _of_halt(event: Event, agent: Agent, accounts: Sequence[Account]) -> Happening | None:
    halt = Halt.objects.get(pk=event.data["halt"])
    if halt.agent_id not in (None, agent.pk):
        return None
    if halt.account_id not in (None, *(account.pk for account in accounts)):
        return None
    # The reason is another's free text, and may be another agent's.
    if event.kind == "halt.lifted":
        return Happening(Kind.RESUMED, event.at, note=f"A person lifted the halt on {halt.scope}.")
    note = f"Opens are halted for {halt.scope}, until a person resumes them. Closes still work."
    return Happening(Kind.HALTED, event.at, note=note)
