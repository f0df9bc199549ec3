"""Requests turned away unread are logged as counts per minute, so a loop cannot fill the disk."""

import atexit
import logging
import threading
import time
from collections import Counter
from datetime import datetime

from django.db import DatabaseError, close_old_connections

from guardrails_site import clock
from guardrails_site.audit import chain

logger = logging.getLogger(__name__)

_counts: Counter[tuple[datetime, str, str]] = Counter()
_guard = threading.Lock()


def count(kind: str, actor: str) -> None:
    with _guard:
        _counts[_this_minute(), kind, actor] += 1


def flush(*, everything: bool = False) -> None:
    """Write the minutes that have ended. A count that cannot be written is kept for next time."""
    with _guard:
        due = {key: n for key, n in _counts.items() if everything or key[0] < _this_minute()}
    for key, requests in due.items():
        minute, kind, actor = key
        data = {"minute": chain.timestamp(minute), "count": requests}
        chain.append(chain.INSTALLATION, kind, actor=actor, data=data)
        with _guard:
            _counts[key] -= requests
            if not _counts[key]:
                del _counts[key]


def flush_in_background() -> None:
    def attempt(*, everything: bool) -> None:
        try:
            flush(everything=everything)
        except DatabaseError as error:
            logger.warning("Could not log refused requests: %s", error)
        finally:
            close_old_connections()

    def loop() -> None:
        while True:
            time.sleep(5)
            attempt(everything=False)

    threading.Thread(target=loop, daemon=True, name="tally").start()
    atexit.register(attempt, everything=True)


def _this_minute() -> datetime:
    return clock.now().replace(second=0, microsecond=0)
