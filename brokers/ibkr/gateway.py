"""The way to one account through IBKR's Client Portal Gateway: its session, limits and errors."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from typing import Any

from brokers.connection import budget
from brokers.connection.budget import Limit
from brokers.connection.credentials import Credentials, may_refresh
from brokers.connection.memory import Memory
from brokers.connection.transport import Reply, Transport, judge_by_status
from brokers.errors import (
    BadRequest,
    BrokerRefused,
    BrokerUnavailable,
    Cause,
    LoginExpired,
    before_sending,
    cause_in,
)
from brokers.ibkr import shapes
from brokers.ibkr.venue import IbkrSettings
from guardrails_site import clock
from guardrails_site.formats.values import printable
from guardrails_site.storage.locks import only_runner

GENERAL = Limit("general", 9, 1, reserved=2, wait_seconds=2)
ORDER_LIST = Limit("order list", 1, 5.1, wait_seconds=6)
TRADES = Limit("trade list", 1, 5.1, wait_seconds=6)
HISTORY = Limit("price history", 45, 60)
_PORTFOLIO = Limit("account list", 1, 5.1, wait_seconds=6)
_TICKLE = Limit("keep-alive", 1, 1.1, wait_seconds=3)

# The session ends after five idle minutes. Order sync comes by far more often than this.
_KEEP_ALIVE_EVERY = timedelta(seconds=50)
# IBKR blocks the address of a client that keeps asking after a 429.
_HOLD_OFF_SECONDS = 60
_DIALOGUE_WAIT_SECONDS = 10

_SESSION_LOST = ("no bridge", "not authenticated", "query /accounts")
_NOT_LISTED = ("no symbol found", "no contracts")
_IN_DOUBT = ("already registered", "timeout", "timed out")
_CAUSES = {
    # It halts the account. "Closing-only" and "no trading permission" are said of one product.
    Cause.RESTRICTED: "pattern day|account is restricted|account is closing",
    Cause.BUYING_POWER: "insufficient|margin requirement|available funds|buying power",
    Cause.MARKET_CLOSED: "exchange is closed|market is closed",
    Cause.CONFLICTING_ORDER: "both sides of the same|would cross",
    Cause.BAD_ORDER: "minimum price variation|invalid|does not conform",
}


class NotListed(BadRequest):
    """A search found nothing, which IBKR reports as an error."""


class NotServed(BrokerUnavailable):
    """HTTP 503. For an order's status it may mean only that the order is from another session."""


class Gateway:
    def __init__(self, credentials: Credentials) -> None:
        self.account = credentials.account
        self.settings = IbkrSettings.of(self.account)
        self.account_id = self.settings.account_id.upper()
        self.memory = Memory(self.account, self.account_id)
        self._dialogue = f"ibkr:{self.settings.gateway_url}"
        self._in_dialogue = False
        self._transport = Transport(
            credentials, f"{self.settings.gateway_url}/v1/api", judge=self._judge
        )

    def session(self) -> shapes.Accounts:
        """Starts the brokerage session, or keeps it alive."""
        return self.memory.recall_or("session", shapes.Accounts, _KEEP_ALIVE_EVERY, self._start)

    def get(self, path: str, **params: Any) -> Reply:
        self.session()
        return self._read("GET", path, params=params)

    def get_in_turn(self, path: str, ration: Limit, **params: Any) -> tuple[datetime, Reply]:
        """For a path with a limit of its own. Returns when the turn came, too."""
        self.session()
        budget.spend(self.account, [GENERAL, ration])
        return clock.now(), self._send_read("GET", path, params=params)

    def ask(self, path: str, **body: Any) -> Reply:
        """A POST that changes no order."""
        self.session()
        return self._read("POST", path, json=body)

    def order_status(self, order_id: str) -> shapes.OrderStatus:
        return self.get(f"/iserver/account/order/status/{order_id}").parse(shapes.OrderStatus)

    def portfolio(self) -> str:
        """The path of the account's portfolio, which answers only once accounts were listed."""
        self.session()
        if not self.memory.is_marked("portfolio"):
            _, reply = self.get_in_turn("/portfolio/accounts", _PORTFOLIO)
            reply.parse(list[object])
            self.memory.mark("portfolio", _KEEP_ALIVE_EVERY)
        return f"/portfolio/{self.account_id}"

    def select_account(self) -> bool:
        """Orders and trades are listed for the selected account. Returns whether ours was."""
        selected = self.get("/iserver/accounts").parse(shapes.Accounts).selected_account
        if selected != self.account_id:
            self.ask("/iserver/account", acctId=self.account_id)
        return selected == self.account_id

    @contextmanager
    def dialogue(self) -> Iterator[None]:
        """Keeps all our other requests back, since any would void a warning's question."""
        with only_runner(self._dialogue, wait_seconds=_DIALOGUE_WAIT_SECONDS) as alone:
            if not alone:
                message = "Nothing was sent. Another order is still being sent to IBKR."
                raise BrokerRefused(message, Cause.THROTTLED)
            self._in_dialogue = True
            try:
                yield
            finally:
                self._in_dialogue = False

    def change(self, method: str, path: str, **options: Any) -> Reply:
        """Only inside `dialogue`."""
        with before_sending():
            budget.spend(self.account, [GENERAL])
        return self._transport.change(method, path, **options)

    def _read(self, method: str, path: str, **options: Any) -> Reply:
        budget.spend(self.account, [GENERAL])
        return self._send_read(method, path, **options)

    def _send_read(self, method: str, path: str, **options: Any) -> Reply:
        if not self._in_dialogue:
            # Passing through, so that a slow read never holds up an order.
            with only_runner(self._dialogue, wait_seconds=_DIALOGUE_WAIT_SECONDS) as clear:
                if not clear:
                    raise BrokerUnavailable("An order is still being sent to IBKR.")
        return self._transport.read(path, method=method, **options)

    def _start(self) -> shapes.Accounts:
        budget.spend(self.account, [GENERAL, _TICKLE])
        status = self._send_read("POST", "/tickle", json={}).parse(shapes.Tickle).status
        if status.connected and not status.authenticated and not status.competing and may_refresh():
            # Competing would throw a person out of their own trading screen.
            body = {"publish": True, "compete": False}
            self._read("POST", "/iserver/auth/ssodh/init", json=body)
            status = self._read("POST", "/iserver/auth/status", json={}).parse(shapes.AuthStatus)
            self._forget_session()
        if not status.authenticated:
            self._forget_session()
            if status.competing:
                raise LoginExpired("This IBKR username is in use elsewhere. Log out there.")
            raise LoginExpired(f"Log in to IBKR's gateway at {self.settings.gateway_url}.")
        accounts = self._read("GET", "/iserver/accounts").parse(shapes.Accounts)
        if self.account_id not in accounts.accounts:
            offered = ", ".join(printable(each) for each in accounts.accounts[:10])
            raise BrokerRefused(f"Set the account id to one of this login's: {offered or 'none'}.")
        return accounts

    def _forget_session(self) -> None:
        for key in ("session", "portfolio", "warm", "trades"):
            self.memory.forget(key)

    def _judge(self, reply: Reply) -> None:
        error = _error_in(reply)
        said = error.lower()
        if reply.status in (401, 403) or any(words in said for words in _SESSION_LOST):
            self._forget_session()
        if reply.status == 401:
            raise LoginExpired(f"Log in to IBKR's gateway at {self.settings.gateway_url}.")
        if reply.status == 429:
            budget.hold_off(self.account, [GENERAL], _HOLD_OFF_SECONDS)
        if reply.changes and any(words in said for words in _IN_DOUBT):
            raise BrokerUnavailable(f"IBKR may have taken the order: {error}")
        if not reply.changes and any(words in said for words in _NOT_LISTED):
            raise NotListed(error)
        if reply.status == 503:
            raise NotServed(f"IBKR gave no usable answer (HTTP 503: {error}).")
        judge_by_status(reply, error, cause_of(error))
        if error and reply.changes:
            raise BrokerRefused(f"IBKR refused: {error}", cause_of(error))
        if error:
            raise BrokerUnavailable(f"IBKR gave no usable answer: {error}")


def cause_of(refusal: str) -> Cause:
    return cause_in(refusal, _CAUSES)


def _error_in(reply: Reply) -> str:
    """A failure often comes with HTTP 200, and an order's may come as a list of choices."""
    with suppress(BrokerUnavailable):
        match reply.json():
            case {"error": str(error)} | [{"error": str(error)}] if error:
                return error
            case {"text": str(error), "prompt": True}:
                return error
    return ""
