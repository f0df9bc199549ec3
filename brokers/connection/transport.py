"""The one way to a REST venue. It sends an order once, and says what each failure means."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any, TypedDict, TypeVar, Unpack

import httpx
import simplejson

from brokers.connection import budget
from brokers.connection.calls import WireCall, record_call, redact
from brokers.connection.credentials import Credentials
from brokers.connection.descriptor import is_loopback
from brokers.connection.replies import parse, read_json
from brokers.errors import (
    BadRequest,
    BrokerError,
    BrokerRefused,
    BrokerUnavailable,
    Cause,
    LoginExpired,
    Throttled,
    before_sending,
)

Shape = TypeVar("Shape")

# The gate waits 30 s for the answer to an order, which can take a few calls.
TIMEOUT = httpx.Timeout(8, connect=3, write=3, pool=2)
WHOLE_REPLY_SECONDS = 10
LARGEST_REPLY_BYTES = 16 * 2**20
_HEADERS = {"Accept": "application/json", "User-Agent": "trading-guardrails/1"}
_NEVER_CONNECTED = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)


class Options(TypedDict, total=False):
    params: Mapping[str, Any]
    # A Decimal in here goes out as an exact JSON number.
    json: Any
    form: Mapping[str, str]
    # In place of the transport's own.
    limits: Sequence[budget.Limit]


@dataclass(frozen=True)
class Reply:
    status: int
    headers: httpx.Headers
    text: str
    # Whether it answers a call that changes an order.
    changes: bool

    def json(self) -> Any:
        return read_json(self.text)

    def parse(self, shape: type[Shape]) -> Shape:
        return parse(shape, self.json())

    def parse_if(self, shape: type[Shape]) -> Shape | None:
        """For a failure's body, which may come from anything in between."""
        with suppress(BrokerUnavailable):
            return self.parse(shape)
        return None


def judge_by_status(reply: Reply, message: str = "", cause: Cause = Cause.OTHER) -> None:
    """Raise what the status usually means. `message` is the venue's own, if it can be found."""
    said = f"HTTP {reply.status}: {message or reply.text}"
    if 200 <= reply.status < 300:
        return
    if reply.status in (401, 403):
        raise LoginExpired(f"The broker does not accept the login ({said}).")
    if reply.status == 429:
        raise Throttled(f"The broker is throttling requests ({said}).")
    if 400 <= reply.status < 500 and reply.status != 408:
        refusal = BrokerRefused if reply.changes else BadRequest
        raise refusal(f"The broker refused ({said}).", cause)
    raise BrokerUnavailable(f"The broker gave no usable answer ({said}).")


@cache
def client(*, loopback: bool) -> httpx.Client:
    """Shared by all accounts, so it keeps no cookies. A local gateway is self-signed."""
    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
    return httpx.Client(cookies=no_cookies, verify=not loopback, trust_env=not loopback)


@dataclass(frozen=True)
class Transport:
    credentials: Credentials
    base_url: str
    # Called before each request. It may refresh a token.
    headers: Callable[[], Mapping[str, str]] = dict
    limits: Sequence[budget.Limit] = ()
    # Raises for a reply that is a failure. Replace it where a venue's codes mislead.
    # Raise Throttled only if the venue surely did not act.
    judge: Callable[[Reply], None] = judge_by_status

    def read(self, path: str, *, method: str = "GET", **options: Unpack[Options]) -> Reply:
        """A call that changes nothing, whatever its method."""
        try:
            return self._send(self._prepare(method, path, options), options, changes=False)
        except LoginExpired:
            if not self.credentials.discard_token():
                raise
        return self._send(self._prepare(method, path, options), options, changes=False)

    def change(self, method: str, path: str, **options: Unpack[Options]) -> Reply:
        """Place, amend or cancel, once. BrokerRefused means that the venue surely did not act."""
        with before_sending():
            request = self._prepare(method, path, options)
        try:
            return self._send(request, options, changes=True)
        except Throttled as error:
            raise BrokerRefused(str(error), Cause.THROTTLED) from None
        except LoginExpired:
            self.credentials.discard_token()
            raise

    def log_in(self, path: str, **options: Unpack[Options]) -> Reply:
        """A POST that trades credentials for a token. It is neither repeated nor recorded."""
        request = self._prepare("POST", path, options)
        return self._judged(_exchange(request, changes=False), options)

    def _prepare(self, method: str, path: str, options: Options) -> httpx.Request:
        url = self.base_url + path
        if not (url.startswith("https://") or is_loopback(url)):
            raise BrokerRefused("Credentials are sent only over https, or within this machine.")
        headers, content = _HEADERS | dict(self.headers()), None
        if "json" in options:
            headers["Content-Type"] = "application/json"
            content = simplejson.dumps(options["json"])
        budget.spend(self.credentials.account, options.get("limits", self.limits))
        return httpx.Request(
            method,
            url,
            params=options.get("params"),
            headers=headers,
            content=content,
            data=options.get("form"),
            extensions={"timeout": TIMEOUT.as_dict()},
        )

    def _send(self, request: httpx.Request, options: Options, *, changes: bool) -> Reply:
        reply = None
        try:
            reply = _exchange(request, changes=changes)
        finally:
            call = WireCall(
                request=f"{request.method} {request.url}",
                sent=request.content.decode(),
                status=reply.status if reply else None,
                received=reply.text if reply else "",
            )
            location = reply.headers.get("Location", "") if reply else ""
            record_call(call, credentials=self.credentials, changes=changes, location=location)
        return self._judged(reply, options)

    def _judged(self, reply: Reply, options: Options) -> Reply:
        try:
            self.judge(reply)
        except BrokerError as error:
            error.args = (redact(str(error), self.credentials.known_secrets(), most=300),)
            if isinstance(error, Throttled):
                seconds = budget.HELD_OFF_SECONDS
                with suppress(ValueError):
                    seconds = int(reply.headers.get("Retry-After", ""))
                limits = options.get("limits", self.limits)
                budget.hold_off(self.credentials.account, limits, seconds)
            raise
        return reply


def _exchange(request: httpx.Request, *, changes: bool) -> Reply:
    deadline, body = time.monotonic() + WHOLE_REPLY_SECONDS, bytearray()
    try:
        response = client(loopback=is_loopback(str(request.url))).send(request, stream=True)
        try:
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > LARGEST_REPLY_BYTES or time.monotonic() > deadline:
                    raise BrokerUnavailable("The broker's reply was too large or too slow.")
        finally:
            response.close()
    # An httpx error can quote a header, so only its kind is passed on.
    except _NEVER_CONNECTED as error:
        failure = BrokerRefused if changes else BrokerUnavailable
        kind = type(error).__name__
        raise failure(f"The broker could not be reached ({kind}). Nothing was sent.") from None
    except httpx.HTTPError as error:
        raise BrokerUnavailable(f"The broker did not answer ({type(error).__name__}).") from None
    return Reply(response.status_code, response.headers, body.decode(errors="replace"), changes)
