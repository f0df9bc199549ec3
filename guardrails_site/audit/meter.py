"""Lets whoever serves a request see, and refuse, each event that the request would log."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

from guardrails_site.context import set_to

# Given an event's kind, actor, data and size in bytes. To refuse it, raise.
Meter = Callable[[str, str, Mapping[str, Any], int], None]

current_meter: ContextVar[Meter | None] = ContextVar("meter", default=None)


def metered(meter: Meter) -> AbstractContextManager[None]:
    return set_to(current_meter, meter)
