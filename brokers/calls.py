"""Collects the order-changing calls that an adapter makes, for the order's timeline."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from guardrails_site.values import Value


class WireCall(Value):
    """With every secret already removed, and each body cut to a few kilobytes."""

    request: str
    sent: str = ""
    # None if there was no reply.
    status: int | None = None
    received: str = ""


_collected: ContextVar[list[WireCall] | None] = ContextVar("collected", default=None)


@contextmanager
def collecting_calls() -> Iterator[list[WireCall]]:
    calls: list[WireCall] = []
    token = _collected.set(calls)
    try:
        yield calls
    finally:
        _collected.reset(token)


def note_call(call: WireCall) -> None:
    if (calls := _collected.get()) is not None:
        calls.append(call)
