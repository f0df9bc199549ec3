"""What every call shares: Alpaca's way of sending a key, its query strings and its errors."""

import re
from datetime import UTC, date, datetime, time
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field
from rest_framework.request import Request
from rest_framework.response import Response

from brokers.models import Account
from guardrails_site.access.keys import hash_key
from guardrails_site.audit import tally
from guardrails_site.formats.values import Value
from orders.api import body
from orders.api.alpaca.names import our_symbol
from orders.api.base import AgentView, KeyAuthentication
from orders.api.body import Shape
from orders.api.errors import ApiError, ErrorCode
from orders.api.market_shapes import MOST_SYMBOLS
from orders.ledger import sql
from orders.models import Duty, Order
from orders.trading.answers import Answer, IdReused
from policies.vocabulary.verdict import Outcome

FIRST_DAY, LAST_DAY = date(1970, 1, 1), date(2039, 12, 31)
# Bad input, and an order in no state for what was asked, are both 422 at Alpaca.
_STATUSES = {400: 422, 409: 422}
_EARLIEST, _LATEST = datetime(1970, 1, 2, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC)


def _in_utc(at: datetime) -> datetime:
    return min(max(at if at.tzinfo else at.replace(tzinfo=UTC), _EARLIEST), _LATEST).astimezone(UTC)


def _to_the_days_end(text: Any) -> Any:
    is_a_day = isinstance(text, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", text)
    return f"{text}T{time.max}" if is_a_day else text


Moment = Annotated[datetime, AfterValidator(_in_utc)]
# A date alone includes that day.
LastMoment = Annotated[Moment, BeforeValidator(_to_the_days_end)]
Day = Annotated[
    date,
    BeforeValidator(lambda text: text[:10]),
    AfterValidator(lambda day: min(max(day, FIRST_DAY), LAST_DAY)),
]
Symbol = Annotated[str, AfterValidator(our_symbol)]
Commas = BeforeValidator(lambda text: [part for part in text.split(",") if part.strip()])
Symbols = Annotated[list[Symbol], Field(min_length=1, max_length=MOST_SYMBOLS), Commas]
Direction = Literal["asc", "desc"]


class NoQuery(Value):
    pass


class Declined(Exception):
    """An answer that is an error to Alpaca, and adds nothing to our log."""

    status: int

    def __init__(self, message: str, **more: Any) -> None:
        self.body = error_body(self.status, message, **more)


class Forbidden(Declined):
    """The gate or the broker said no."""

    status = 403


class Absent(Declined):
    """It is how a bot learns that it is flat, on every turn of its loop."""

    status = 404


def error_body(status: int, message: str, **more: Any) -> dict[str, Any]:
    return {"code": status * 100_000 + 10_000, "message": message, **more}


def require_allowed(answer: Answer) -> None:
    if (verdict := answer.verdict).outcome is Outcome.BLOCKED:
        message = f"{', '.join(verdict.codes)}: {verdict.message}"
        raise Forbidden(message, reason_codes=verdict.codes, decision_id=answer.decision_id)


def order_from(answer: Answer) -> Order:
    """The order that a decision led to. A held or unknown one is pending, and no error."""
    require_allowed(answer)
    if (order := answer.order) is None:
        raise Forbidden(answer.verdict.message, decision_id=answer.decision_id)
    if order.state == "rejected":
        raise Forbidden(f"The broker rejected it. {order.note}", decision_id=answer.decision_id)
    return order


def holder_of(secret: str) -> sql.KeyHolder:
    holder = sql.key_holder(hash_key(secret.strip()))
    if holder is None:
        tally.count("requests.unauthenticated", "anonymous")
        message = "Send the agent's key as the secret, in APCA-API-SECRET-KEY."
        raise ApiError(ErrorCode.UNAUTHENTICATED, message)
    return holder


def account_name(holder: sql.KeyHolder, key_id: str) -> str | None:
    """The key id names the account, where there is a choice."""
    return key_id.strip() or None if len(holder.accounts) > 1 else None


class SecretAuthentication(KeyAuthentication):
    def authenticate(self, request: Request) -> tuple[Any, sql.KeyHolder]:
        if "Authorization" in request.headers and "APCA-API-SECRET-KEY" not in request.headers:
            return super().authenticate(request)
        return None, holder_of(request.headers.get("APCA-API-SECRET-KEY", ""))


class AlpacaView(AgentView):
    authentication_classes = [SecretAuthentication]
    # Alpaca publishes the schema.
    schema = None

    def named_account(self, *duties: Duty) -> Account:
        key_id = self.request.headers.get("APCA-API-KEY-ID", "")
        return self.choose_account(account_name(self.holder, key_id), *duties)

    def parse_query(self, shape: type[Shape], **from_the_path: str) -> Shape:
        given = {name: ",".join(values) for name, values in self.request.query_params.lists()}
        fields = {name: text for name, text in given.items() if text} | from_the_path
        return body.validate(shape, fields, self.invalid)

    def handle_exception(self, exc: Exception) -> Response:
        if isinstance(exc, Declined):
            return Response(exc.body, status=exc.status)
        if isinstance(exc, IdReused):
            # Bots look for these words.
            exc = ApiError(ErrorCode.CLIENT_ORDER_ID_REUSED, "client_order_id must be unique")
        response = super().handle_exception(exc)
        response.status_code = _STATUSES.get(response.status_code, response.status_code)
        message, codes = response.data["message"], response.data["reason_codes"]
        response.data = error_body(response.status_code, message, reason_codes=codes)
        return response

    def http_method_not_allowed(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        # A 404 would be read as "there is none", where the truth is "not here".
        message = "The gate does not offer this call of Alpaca's, and never passes it on."
        raise ApiError(ErrorCode.DUTY_FORBIDS, message)
