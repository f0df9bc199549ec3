"""Keeps every call to a broker whole, for a report that its sender can safely pass on."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any
from urllib.parse import urlsplit

import simplejson
from pydantic import AwareDatetime

from guardrails_site.context import set_to
from guardrails_site.formats.values import Value

# A field that says whose account it is, in any venue's spelling.
_WHOSE = re.compile(
    r".*(account|acct|customer|user)[_-]?(s|number|id|no|code|alias|name|title|van)?"
    r"|hashValue|(main|parent)?uid|email|displayName|nickname",
    re.IGNORECASE,
)
# In a list of accounts, a plain id or name is one too.
_LISTS_ACCOUNTS = re.compile(r"accounts?(/search)?$", re.IGNORECASE)
_IN_A_PATH = re.compile(r"/accounts?/(\w*\d\w*)")
_SHORTEST = 3


class RecordedCall(Value):
    at: AwareDatetime
    changes: bool
    request: str
    sent: str = ""
    # None if there was no reply.
    status: int | None = None
    received: str = ""
    # The header in which a venue may name a new order.
    location: str = ""


_calls: ContextVar[list[RecordedCall] | None] = ContextVar("recorded", default=None)


@contextmanager
def recording() -> Iterator[list[RecordedCall]]:
    calls: list[RecordedCall] = []
    with set_to(_calls, calls):
        yield calls


def being_recorded() -> list[RecordedCall] | None:
    return _calls.get()


def account_numbers(calls: Iterable[RecordedCall], settings: Mapping[str, Any]) -> set[str]:
    found = set(_naming(settings, plainly=False))
    for call in calls:
        path = urlsplit(call.request.partition(" ")[2]).path
        found.update(_IN_A_PATH.findall(path))
        for body in (call.sent, call.received):
            with suppress(ValueError):
                plainly = bool(_LISTS_ACCOUNTS.search(path))
                found.update(_naming(simplejson.loads(body), plainly=plainly))
    return {name for name in found if len(name) >= _SHORTEST}


def disguised(text: str, numbers: Iterable[str]) -> str:
    """Each becomes another of the same shape, so that an adapter can still read the text."""
    stand_ins = {}
    for count, number in enumerate(sorted(numbers), start=1):
        # Such as the DU or PRAC- of a paper account.
        kind = re.match(r"[A-Z]{2,4}-|[A-Z]{0,2}(?=\d)|", number)
        prefix = kind[0] if kind else ""
        stand_ins[number] = f"{prefix}9{count:0{max(len(number) - len(prefix) - 1, 1)}}"
    longest_first = "|".join(map(re.escape, sorted(stand_ins, key=len, reverse=True)))
    # Not where it is only some of the digits of a figure.
    whole = rf"(?<!\d)(?<!\d\.)({longest_first})(?!\.?\d)"
    return re.sub(whole, lambda found: stand_ins[found[0]], text) if stand_ins else text


def _naming(node: object, *, plainly: bool, key: str = "") -> Iterator[str]:
    if isinstance(node, Mapping):
        for name, each in node.items():
            yield from _naming(each, plainly=plainly, key=name)
    elif isinstance(node, list):
        for each in node:
            yield from _naming(each, plainly=plainly, key=key)
    elif type(node) in (str, int) and (
        _WHOSE.fullmatch(key) or (plainly and key in ("id", "name"))
    ):
        yield str(node)
