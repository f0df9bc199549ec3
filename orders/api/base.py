"""What every call does: authenticate, spend from a budget, parse, and put refusals on record."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

import simplejson
from django.db import DatabaseError
from django.http import HttpRequest, HttpResponseBase
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from brokers.models import Account
from guardrails_site.access.keys import hash_key, without_keys
from guardrails_site.access.models import Agent
from guardrails_site.audit import chain, tally
from guardrails_site.audit.meter import metered
from guardrails_site.formats.values import printable
from guardrails_site.processes.threads import NoThread
from orders.api import body
from orders.api.body import Shape
from orders.api.errors import ApiError, ErrorCode, as_api_error
from orders.api.shapes import Json
from orders.api.throttle import Budget, lanes, seconds_to_wait
from orders.api.waiting import waiters
from orders.api.writing import Writing
from orders.events.watch import Found, wait_for
from orders.ledger import sql
from orders.ledger.incidents import chain_of
from orders.models import Duty
from policies.history.decisions import Requester


class KeyAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[Any, sql.KeyHolder]:
        scheme, _, key = request.headers.get("Authorization", "").partition(" ")
        holder = sql.key_holder(hash_key(key.strip())) if scheme.lower() == "bearer" else None
        if holder is None:
            tally.count("requests.unauthenticated", "anonymous")
            message = "Send a valid key as Authorization: Bearer KEY."
            raise ApiError(ErrorCode.UNAUTHENTICATED, message, {"WWW-Authenticate": "Bearer"})
        return None, holder


class KeyScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = KeyAuthentication
    name = "agentKey"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class ExactJson(BaseRenderer):
    """Writes a Decimal as a JSON number with all its digits."""

    media_type = "application/json"
    format = "json"
    charset = None

    def render(self, data: Any, *_: Any, **__: Any) -> bytes:
        return simplejson.dumps(data, use_decimal=True).encode()


class AlwaysJson(BaseContentNegotiation):
    def select_parser(self, request: Request, parsers: Any) -> None:
        return None

    def select_renderer(self, request: Request, renderers: Any, *_: Any, **__: Any) -> Any:
        return renderers[0], renderers[0].media_type


class AgentView(APIView):
    authentication_classes = [KeyAuthentication]
    permission_classes = []
    renderer_classes = [ExactJson]
    content_negotiation_class = AlwaysJson
    metadata_class = None

    # None if the view spends it itself, once it knows which.
    budget: Budget | None = Budget.GENERAL
    # For the methods that spend from another.
    budget_by_method: Mapping[str, Budget | None] = {}
    invalid = ErrorCode.INVALID_REQUEST

    holder: sql.KeyHolder
    # Set once known, so that a refusal goes into the right account's log.
    account: Account | None = None
    raw = b""
    _spent: Budget | None = None
    _chosen: Account | None = None

    @property
    def actor(self) -> str:
        return self.holder.agent.actor

    @property
    def requester(self) -> Requester:
        return Requester(self.holder.agent)

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        with ExitStack() as self._metering, ExitStack() as self._turn:
            return super().dispatch(request, *args, **kwargs)

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        assert isinstance(request.auth, sql.KeyHolder)
        self.holder = request.auth
        self.writing = Writing(self.holder)
        self._metering.callback(self.writing.settle)
        self._metering.enter_context(metered(self.writing.meter))
        if len(self.holder.accounts) == 1:
            self.account = self.holder.accounts[0]
        if budget := self.budget_by_method.get(request.method or "", self.budget):
            self.spend(budget)

    def spend(self, budget: Budget) -> None:
        self._spent = budget
        if wait := seconds_to_wait(self.holder.key_id, budget):
            tally.count("requests.throttled", self.actor)
            message = f"This key has sent too many requests. Wait {wait} s."
            raise ApiError(ErrorCode.THROTTLED, message, {"Retry-After": str(wait)})
        self._take_turn()

    def parse(self, shape: type[Shape]) -> Shape:
        return body.validate(shape, self.read_json(), self.invalid)

    def read_json(self) -> Any:
        self.raw = body.read_bytes(self.request._request)
        document = body.parse_json(self.raw, self.invalid)
        if isinstance(document, dict) and (named := self._granted(document.get("account"))):
            self.account = named
        return document

    def parse_query(self, shape: type[Shape], **from_the_path: str) -> Shape:
        return body.validate(shape, self.request.query_params.dict() | from_the_path, self.invalid)

    def own_agent(self, account: Account) -> Agent | None:
        """A trader sees its sub-account. Any other key sees the whole account, which is None."""
        return self.holder.agent if self.holder.duties[account.pk] == Duty.TRADER else None

    def choose_account(self, name: str | None, *duties: Duty) -> Account:
        """With no duties named, any will do."""
        names = ", ".join(sorted(account.name for account in self.holder.accounts)) or "none"
        if name is None and len(self.holder.accounts) > 1:
            raise ApiError(self.invalid, f"account: is required, since this key has {names}.")
        account = self._granted(name) if name else next(iter(self.holder.accounts), None)
        if account is None:
            message = f"This key may not use that account. It has: {names}."
            raise ApiError(ErrorCode.ACCOUNT_NOT_GRANTED, message)
        self.account = self._chosen = account
        if duties and (duty := self.holder.duties[account.pk]) not in duties:
            message = f"That takes a {' or '.join(duties)} key, and this is a {duty} key."
            raise ApiError(ErrorCode.DUTY_FORBIDS, message)
        if self._spent:
            self._take_turn()
        return account

    def wait(
        self,
        seconds: float,
        look: Callable[[], Found],
        enough: Callable[[Found], object],
        order_id: str | None = None,
    ) -> Found:
        """It leaves its lane first, so that no number of waiters holds up any other call."""
        agent, accounts = self.holder.agent, self.holder.accounts
        self._turn.close()
        try:
            self._turn.enter_context(waiters.turn(agent.pk))
        except NoThread:
            message = "Too many requests are waiting. One wait for events covers every order."
            raise ApiError(ErrorCode.THROTTLED, message, {"Retry-After": "1"}) from None
        return wait_for(
            look, enough, agent=agent, accounts=accounts, seconds=seconds, order_id=order_id
        )

    def handle_exception(self, exc: Exception) -> Response:
        error = as_api_error(exc)
        if error.status in (401, 429, 503) or not hasattr(self, "holder"):
            return error.response()
        try:
            if not self._spent:
                # Recording a refusal needs no broker, so it does not queue behind the account.
                self._chosen = None
                self.spend(Budget.GENERAL)
            return error.response(**self.record_refusal(error))
        except (ApiError, DatabaseError) as second:
            return as_api_error(second).response()

    def record_refusal(self, error: ApiError) -> Json:
        """Returns anything more that the reply should say."""
        data = {"code": str(error.code), "message": error.message, "request": self.what_was_sent()}
        chain.append(chain_of(self.account), "request.refused", actor=self.actor, data=data)
        return {}

    def what_was_sent(self) -> Json:
        call = without_keys(f"{self.request.method} {self.request.path}")
        return {"call": printable(call, most=200), **body.excerpt(self.raw)}

    def _take_turn(self) -> None:
        """An account's opens, its exits and its reads each have a lane of their own. Until a call
        has named an account, and a halt never does, it is in its agent's lane for that call."""
        whose = self._chosen.pk if self._chosen else (self.holder.agent.pk, type(self).__name__)
        self._turn.close()
        try:
            self._turn.enter_context(lanes.turn((whose, self._spent, self.request.method)))
        except NoThread:
            tally.count("requests.throttled", self.actor)
            message = (
                "Too many earlier requests like this one are unanswered, so this one was not "
                "carried out. The account's broker may be slow. Wait 1 s."
            )
            raise ApiError(ErrorCode.THROTTLED, message, {"Retry-After": "1"}) from None

    def _granted(self, name: object) -> Account | None:
        return next((account for account in self.holder.accounts if account.name == name), None)
