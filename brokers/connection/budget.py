"""Keeps all our processes together inside a venue's request limits, with room for the way out."""

from bisect import insort
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from math import inf
from time import sleep as sleep

from brokers.connection.windows import request_window
from brokers.errors import Throttled
from brokers.models import Account, RequestWindow
from guardrails_site import clock
from guardrails_site.context import set_to
from guardrails_site.storage.locks import forbid_under_lock
from guardrails_site.turnstile import step_aside

HELD_OFF_SECONDS = 5
LONGEST_HOLD_SECONDS = 120
_AGENTS = "agents'"

_urgent: ContextVar[bool] = ContextVar("urgent", default=False)
# Whose queue a request that gives way waits in.
_browsing: ContextVar[str] = ContextVar("browsing", default="")
_drawn_on: ContextVar["set[Limit] | None"] = ContextVar("drawn on", default=None)


@dataclass(frozen=True)
class Limit:
    """At most `requests` in any `seconds`."""

    name: str
    requests: int
    seconds: float
    # How many of them only closes and cancels may use.
    reserved: int = 0
    # How long a request may wait for its turn before it fails as throttled.
    wait_seconds: float = 1
    # Whether the venue counts all our accounts together.
    shared: bool = False

    def key(self, account: Account) -> str:
        return f"{account.venue}:{'all' if self.shared else account.pk}:{self.name}"

    @property
    def for_browsing(self) -> "Limit":
        """The third of the unreserved requests that agents' reading of market data may use."""
        share = max(1, (self.requests - self.reserved) // 3)
        return replace(
            self, name=f"{_browsing.get() or _AGENTS} {self.name}", requests=share, reserved=0
        )


@contextmanager
def urgently(urgent: bool = True) -> Iterator[None]:
    """Every request made inside serves a close or a cancel, and may use the reserve."""
    with set_to(_urgent, urgent or _urgent.get()):
        yield


@contextmanager
def browsing(whose: str = _AGENTS) -> Iterator[None]:
    """Every request made inside only informs an agent, and gives way to all others."""
    with set_to(_browsing, _browsing.get() or whose), set_to(_urgent, False):
        yield


@contextmanager
def paced() -> Iterator[None]:
    """For a long run of requests, which calls `wait_for_room` between its steps."""
    drawn_on: set[Limit] = set()
    with set_to(_drawn_on, drawn_on):
        yield


def wait_for_room(account: Account) -> None:
    """Until each limit that the run has drawn on is at least half free."""
    now, wait = clock.now().timestamp(), 0.0
    with _windows(account, list(_drawn_on.get() or ())) as windows:
        for limit, window in windows.items():
            half = max((limit.requests - limit.reserved) // 2, 1)
            if len(window.sent_at) >= half:
                wait = max(wait, window.sent_at[-half] + limit.seconds - now)
    if wait > 0:
        sleep(min(wait, LONGEST_HOLD_SECONDS))


def spend(account: Account, limits: Sequence[Limit]) -> None:
    """Take one request from each limit, waiting briefly for a turn, or raise Throttled."""
    forbid_under_lock()
    if (drawn_on := _drawn_on.get()) is not None:
        drawn_on.update(limits)
    if limits and _browsing.get():
        # It waits in its own queue, and never holds a place in the one that orders and jobs use.
        _take_turn(account, [limit.for_browsing for limit in limits])
        limits = [_while_quiet(limit) for limit in limits]
    if limits:
        _take_turn(account, limits)
    step_aside()


def _while_quiet(limit: Limit) -> Limit:
    left_to_others = (limit.requests - limit.reserved) // 4
    return replace(limit, reserved=limit.reserved + left_to_others, wait_seconds=0)


def _take_turn(account: Account, limits: Sequence[Limit]) -> None:
    with _windows(account, limits) as windows:
        now = clock.now().timestamp()
        turn = now
        for limit, window in windows.items():
            _keep_current(window, limit, now)
            next_turn = _next_turn(limit, window)
            if next_turn - now > limit.wait_seconds:
                raise Throttled(
                    f"The broker's limit on {limit.name} requests is used up for the next "
                    f"{next_turn - now:.0f} s."
                )
            turn = max(turn, next_turn)
        for window in windows.values():
            insort(window.sent_at, turn)
    if turn > now:
        step_aside()
        sleep(turn - now)


def hold_off(account: Account, limits: Sequence[Limit], seconds: float = HELD_OFF_SECONDS) -> None:
    """The venue has throttled us. For a while, send only closes and cancels."""
    if _browsing.get():
        limits = [limit.for_browsing for limit in limits]
    with _windows(account, limits) as windows:
        until = clock.now().timestamp() + min(seconds, LONGEST_HOLD_SECONDS)
        for window in windows.values():
            window.held_until = max(window.held_until, until)


def shut_out(account: Account, limit: Limit, seconds: float) -> None:
    """The venue has banned us, and any request would prolong it. Send none, not even a close."""
    with _windows(account, [limit]) as windows:
        last_turn = clock.now().timestamp() + seconds - limit.seconds
        windows[limit].sent_at = [last_turn] * limit.requests


def _keep_current(window: RequestWindow, limit: Limit, now: float) -> None:
    """Turns far ahead are from before the clock was set back, unless they are a ban's."""
    banned = len(window.sent_at) == limit.requests and len(set(window.sent_at)) == 1
    latest = inf if banned else now + LONGEST_HOLD_SECONDS
    window.sent_at = [at for at in window.sent_at if now - limit.seconds < at <= latest]
    window.held_until = min(window.held_until, now + LONGEST_HOLD_SECONDS)


def _next_turn(limit: Limit, window: RequestWindow) -> float:
    urgent = _urgent.get()
    room = limit.requests - (0 if urgent else limit.reserved)
    free_at: float = window.sent_at[-room] + limit.seconds if len(window.sent_at) >= room else 0
    return free_at if urgent else max(free_at, window.held_until)


@contextmanager
def _windows(account: Account, limits: Sequence[Limit]) -> Iterator[dict[Limit, RequestWindow]]:
    keys = {limit: limit.key(account) for limit in limits}
    with ExitStack() as held:
        windows = {key: held.enter_context(request_window(key)) for key in sorted({*keys.values()})}
        yield {limit: windows[key] for limit, key in keys.items()}
