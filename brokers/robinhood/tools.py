"""Calls Robinhood's tools: within the budget, an order only once, and each failure told apart."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import parse_qs, urlsplit

import simplejson

from brokers.connection import budget, oauth
from brokers.connection.calls import WireCall, record_call, redact
from brokers.connection.credentials import Credentials
from brokers.connection.replies import every_page, parse, read_json, readable
from brokers.errors import (
    BrokerError,
    BrokerRefused,
    BrokerUnavailable,
    Cause,
    LoginExpired,
    Throttled,
    before_sending,
)
from brokers.robinhood import sessions
from brokers.robinhood.failures import failure
from brokers.robinhood.sessions import Session
from brokers.robinhood.venue import FLOW, RobinhoodSettings

Shape = TypeVar("Shape")

# Robinhood publishes no limit. Four calls a second is reported to hold.
LIMITS = [budget.Limit("tool", requests=40, seconds=10, reserved=8, wait_seconds=10)]


class Tools:
    """Tools are known by their usual names. The settings may send them to others."""

    def __init__(self, credentials: Credentials) -> None:
        self.credentials, self.account = credentials, credentials.account
        self.settings = RobinhoodSettings.of(self.account)
        self._session: Session | None = None
        self._depth = 0
        self._deadline = float("inf")

    def name_of(self, tool: str) -> str:
        return self.settings.tool_names.get(tool, tool)

    def token(self) -> str:
        return oauth.access_token(FLOW, self.credentials)

    @contextmanager
    def together(self, seconds: float = float("inf")) -> Iterator[None]:
        """The calls inside share one session, and none is begun after `seconds`."""
        before = self._deadline
        self._deadline, self._depth = min(before, time.monotonic() + seconds), self._depth + 1
        try:
            with readable():
                yield
        finally:
            self._deadline, self._depth = before, self._depth - 1
            if self._session and not self._depth:
                sessions.keep(self.account.pk, self._session)
                self._session = None

    def offered(self) -> set[str]:
        """The tools that Robinhood offers this login, by their names there."""
        return {tool.name for tool in self._reading(Session.tools)}

    def read(self, tool: str, shape: type[Shape], **arguments: Any) -> Shape:
        data = self._reading(lambda session: self._call(session, tool, arguments, changes=False))
        return parse(shape, data)

    def read_all(self, tool: str, key: str, shape: type[Shape], **arguments: Any) -> list[Shape]:
        def read(cursor: str | None) -> tuple[list[Shape], str | None]:
            page = self.read(tool, dict, **arguments, **({"cursor": cursor} if cursor else {}))
            following = page.get("next") or ""
            # It has been both a cursor and an address that holds one.
            if "://" in following:
                following = parse_qs(urlsplit(following).query)["cursor"][0]
            # A list, and any of its members, may be null. Only a missing one is a fault.
            return [parse(shape, row) for row in page[key] or [] if row is not None], following

        with self.together():
            return every_page(read)

    def change(self, tool: str, **arguments: Any) -> Any:
        """Place or cancel, once. BrokerRefused means that Robinhood surely did not act."""
        with self.together():
            with before_sending():
                # A kept session may have lapsed, and an order gets only one try.
                session = self._reading(lambda session: session, reuse=False)
            try:
                with self._watched():
                    return self._call(session, tool, arguments, changes=True)
            except Throttled as error:
                raise BrokerRefused(str(error), Cause.THROTTLED) from None
            except sessions.NeverConnected as error:
                raise BrokerRefused(f"{error} Nothing was sent.") from None
            except LoginExpired:
                self.credentials.discard_token()
                raise

    def _reading(self, work: Callable[[Session], Shape], *, reuse: bool = True) -> Shape:
        with self.together():
            try:
                with self._watched():
                    return work(self._turn(reuse=reuse))
            except LoginExpired:
                if not self.credentials.discard_token():
                    raise
            except sessions.SessionLost:
                pass
            with self._watched():
                return work(self._turn(reuse=False))

    def _turn(self, *, reuse: bool) -> Session:
        """A session, once the budget allows another call."""
        token = self.token()
        try:
            budget.spend(self.account, LIMITS)
        except Throttled as error:
            raise _OverBudget(str(error)) from None
        if self._session is None and reuse:
            self._session = sessions.take(self.account.pk, token)
        if self._session is None and time.monotonic() < self._deadline:
            self._session = Session(token)
        if self._session is None or time.monotonic() > self._deadline:
            raise BrokerUnavailable("Robinhood is answering too slowly.")
        return self._session

    @contextmanager
    def _watched(self) -> Iterator[None]:
        try:
            yield
        except BrokerError as error:
            error.args = (redact(str(error), self.credentials.known_secrets(), most=300),)
            if isinstance(error, Throttled) and not isinstance(error, _OverBudget):
                budget.hold_off(self.account, LIMITS)
            if self._session and isinstance(error, LoginExpired | BrokerUnavailable):
                self._session.close()
                self._session = None
            raise

    def _call(
        self, session: Session, tool: str, arguments: dict[str, Any], *, changes: bool
    ) -> Any:
        name, received = self.name_of(tool), ""
        try:
            result = session.call(name, arguments)
            received = "".join(part.text for part in result.content if part.type == "text")
            if result.is_error:
                raise failure(received, changes=changes)
            with readable():
                # Beside the data is a guide, which is prose aimed at a model.
                data = (result.structured_content or read_json(received))["data"]
            received = simplejson.dumps(data)
            return data
        finally:
            call = WireCall(
                request=f"tools/call {name}",
                sent=simplejson.dumps(arguments),
                status=session.status,
                received=received,
            )
            record_call(call, credentials=self.credentials, changes=changes)


class _OverBudget(Throttled):
    """By our own count, which is no reason to hold off for longer."""
