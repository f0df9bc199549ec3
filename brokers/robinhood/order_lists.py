"""Finds Robinhood's orders in few calls.

It lists stocks and options apart, and live orders only one state at a time. Order sync runs every
two seconds, so it asks only for the states in which older orders were last seen.
"""

import uuid
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from brokers.common.times import utc_stamp
from brokers.connection.memory import Memory
from brokers.robinhood import shapes
from brokers.robinhood.account import agentic_account
from guardrails_site import clock
from guardrails_site.formats.values import Value

if TYPE_CHECKING:
    from brokers.robinhood.tools import Tools

ORDER_SHAPES: dict[str, type[shapes.Order]] = {
    "equity": shapes.StockOrder,
    "option": shapes.OptionOrder,
}
# An order leaves the other live states within moments. An option rests as "unconfirmed".
_LASTING_STATES = ("queued", "unconfirmed", "confirmed", "partially_filled")
_RECENT = timedelta(minutes=5)
_SURVEYED_EVERY = timedelta(minutes=2)


class _Survey(Value):
    """The live orders placed before a moment. That set can only shrink."""

    before: datetime
    states: dict[str, str]


def list_orders(tools: "Tools", since: datetime) -> list[shapes.Order]:
    return [order for kind in ORDER_SHAPES for order in _of_kind(tools, kind, since).values()]


def find_order(tools: "Tools", order_id: str) -> shapes.Order | None:
    try:
        uuid.UUID(order_id)
    except ValueError:
        # An agent can report any id, and Robinhood would call this one a bad request.
        return None
    lists = (_read(tools, kind, order_id=order_id) for kind in ORDER_SHAPES)
    return next((found[order_id] for found in lists if order_id in found), None)


def _of_kind(tools: "Tools", kind: str, since: datetime) -> dict[str, shapes.Order]:
    memory = Memory(tools.account, agentic_account(tools).account_number)
    survey = memory.recall(kind, _Survey)
    found: dict[str, shapes.Order] = {}
    for state in set(survey.states.values()) if survey else ():
        found |= _read(tools, kind, state=state)

    if survey is None or survey.states.keys() - found.keys():
        before = clock.now() - _RECENT
        for state in _LASTING_STATES:
            found |= _read(tools, kind, state=state)
        older = {order.id: order.state for order in found.values() if order.created_at < before}
        survey = _Survey(before=before, states=older)
        memory.keep(kind, survey, _SURVEYED_EVERY)

    return found | _read(tools, kind, created_at_gte=utc_stamp(min(since, survey.before)))


def _read(tools: "Tools", kind: str, **filters: str) -> dict[str, shapes.Order]:
    filters["account_number"] = agentic_account(tools).account_number
    rows = tools.read_all(f"get_{kind}_orders", "orders", ORDER_SHAPES[kind], **filters)
    return {row.id: row for row in rows}
