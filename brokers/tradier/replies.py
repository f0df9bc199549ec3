"""Tradier's envelopes and errors."""

from typing import Any, TypeVar

from brokers.connection.replies import parse, readable
from brokers.connection.transport import Reply, judge_by_status
from brokers.errors import BrokerRefused, BrokerUnavailable, LoginExpired, Throttled
from brokers.retail.refusals import NotFound, cause_of

Row = TypeVar("Row")

# Said with a 200 or a 400, though the order may have gone through.
_FAULTS_BEHIND_THE_GATEWAY = (
    "omsunavailable",
    "omsinternalerror",
    "communicating with the backend",
    "could not be processed",
    "not available online",
)


def as_list(sent: Any) -> list[Any]:
    """One row comes bare, and none as null or as the string "null"."""
    if sent is None or sent == "null":
        return []
    return sent if isinstance(sent, list) else [sent]


@readable()
def rows(reply: Reply, outer: str, inner: str, shape: type[Row]) -> list[Row]:
    return [
        parse(shape, row)
        for holder in as_list(reply.json()[outer])
        # There is no `quote` when no symbol matched.
        for row in as_list(holder.get(inner) if "unmatched_symbols" in holder else holder[inner])
    ]


def error_text(errors: Any) -> str:
    listed = errors.get("error") if isinstance(errors, dict) else errors
    return " ".join(map(str, as_list(listed)))


def judge(reply: Reply) -> None:
    body = reply.parse_if(dict[str, Any]) or {}
    message = error_text(body.get("errors"))
    if reply.status < 300 and not message and "fault" not in body:
        return

    said = message or reply.text
    if "keymanagement.service." in said:
        raise LoginExpired("Tradier does not accept the access token. Enter a new one.")
    if reply.status < 500 and "quotaviolation" in said.lower().replace(" ", ""):
        raise Throttled("Tradier's request quota is used up for this minute.")
    failed_behind = any(sign in said.lower() for sign in _FAULTS_BEHIND_THE_GATEWAY)
    if failed_behind or ("fault" in body and reply.status not in (401, 403, 429)):
        raise BrokerUnavailable(f"Tradier reported a fault of its own: {said}")
    if reply.status == 404 and not reply.changes and "<html" not in said.lower():
        raise NotFound(f"Tradier has no such thing: {said}")
    judge_by_status(reply, message, cause_of(said))
    raise BrokerRefused(f"Tradier refused: {message}", cause_of(message))
