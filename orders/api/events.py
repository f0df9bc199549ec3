"""An agent's fills, reviews, cancels and halts, which it may wait for."""

from datetime import datetime
from functools import partial

from pydantic import Field

from guardrails_site.formats.amounts import Exact
from guardrails_site.formats.values import Value
from orders.api.base import AgentView
from orders.api.errors import ApiError
from orders.api.replies import order_reply
from orders.api.schema import documented
from orders.api.shapes import OrderReply
from orders.api.waiting import Wait
from orders.events import feed


class EventsQuery(Value):
    after: str = Field("", description="The last reply's `next`. Left out, the latest are given.")
    wait: Wait = 0
    limit: int = Field(100, ge=1, le=500, description="For each account.")


class EventReply(Value):
    kind: feed.Kind
    at: datetime
    order_id: str | None
    filled_size: Exact | None = Field(description="For a fill, the order's total just after it.")
    note: str
    order: OrderReply | None = Field(description="As it stands now.")


class EventsReply(Value):
    results: list[EventReply] = Field(description="Oldest first.")
    next: str
    more: bool = Field(description="Whether to ask again at once.")


class Events(AgentView):
    @documented("get_events", query=EventsQuery, reply=EventsReply)
    def get(self) -> EventsReply:
        """What has happened since `after`. If nothing has, it waits up to `wait` seconds."""
        query, accounts = self.parse_query(EventsQuery), self.holder.accounts
        try:
            after = feed.read_cursor(query.after, accounts) if query.after else None
        except ValueError as error:
            raise ApiError(self.invalid, f"after: {error}.") from None
        read = partial(feed.events_after, self.holder.agent, accounts, limit=query.limit)
        page = read(after)

        def read_on() -> feed.Page:
            nonlocal page
            return (page := read(page.next))

        if query.wait and not _has_news(page):
            self.wait(query.wait, read_on, _has_news)
        return EventsReply(
            results=[_event_reply(happening) for happening in page.happenings],
            next=feed.cursor_text(page.next, accounts),
            more=page.more,
        )


def _has_news(page: feed.Page) -> bool:
    return bool(page.happenings or page.more)


def _event_reply(happening: feed.Happening) -> EventReply:
    order = happening.order
    return EventReply(
        kind=happening.kind,
        at=happening.at,
        order_id=order.id if order else None,
        filled_size=happening.filled_size,
        note=happening.note,
        order=order_reply(order) if order else None,
    )
