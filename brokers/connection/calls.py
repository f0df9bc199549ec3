"""Collects the order-changing calls that an adapter makes, for the order's timeline."""

import json
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from urllib.parse import quote_plus

from brokers.connection.credentials import Credentials
from brokers.connection.recording import RecordedCall, being_recorded
from guardrails_site import clock
from guardrails_site.context import set_to
from guardrails_site.formats.values import Value

logger = logging.getLogger(__name__)

MOST_LETTERS = 4000
_MOST_RECORDED = 2**22
_TEXTS = ("request", "sent", "received")
REMOVED = "[removed]"
# A secret that the venue has only just issued is known by its name alone.
_NAMED_SECRET = re.compile(
    r"""((?:token|secret|password|passphrase|api_?key|signature|session)\\?["']?\s*[:=]\s*"""
    r"""\\?["']?)[^"'&\s,}\\]{9,}""",
    re.IGNORECASE,
)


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
    with set_to(_collected, calls):
        yield calls


def redact(text: str, secrets: Iterable[str], most: int = MOST_LETTERS) -> str:
    """Cut to length only afterwards, so that no half of a secret is left at the end."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        for spelling in (secret, quote_plus(secret), json.dumps(secret)[1:-1]):
            text = text.replace(spelling, REMOVED)
    text = _NAMED_SECRET.sub(rf"\1{REMOVED}", text[: most * 2])[:most]
    # Neither database nor the audit log's JSON can hold every character.
    return "".join(letter if letter.isprintable() else " " for letter in text)


def record_call(
    call: WireCall, *, credentials: Credentials, changes: bool, location: str = ""
) -> None:
    """Put an order-changing call on its order's timeline, and a read in the log if that is set."""
    account, recorded = credentials.account, being_recorded()
    if not (changes or account.settings.get("log_reads") or recorded is not None):
        return
    secrets = list(credentials.known_secrets())

    def cleaned(most: int) -> WireCall:
        texts = {name: redact(getattr(call, name), secrets, most) for name in _TEXTS}
        return WireCall(status=call.status, **texts)

    if recorded is not None:
        whole = dict(cleaned(_MOST_RECORDED))
        recorded.append(RecordedCall(at=clock.now(), changes=changes, location=location, **whole))
    if changes and (collected := _collected.get()) is not None:
        collected.append(cleaned(MOST_LETTERS))
    if not changes and account.settings.get("log_reads"):
        logger.info("%s read %s", account.name, cleaned(MOST_LETTERS).model_dump_json())
