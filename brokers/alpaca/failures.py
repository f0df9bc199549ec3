"""What Alpaca's errors mean. It answers most refused orders with 403, as it does a bad key."""

import re

from brokers.connection.replies import Wire
from brokers.connection.transport import Reply, judge_by_status
from brokers.errors import (
    BadRequest,
    BrokerRefused,
    BrokerUnavailable,
    Cause,
    LoginExpired,
    cause_in,
)

# Only the message tells them apart. The first match wins.
_CAUSES = {
    Cause.NOT_AMENDABLE: r"cannot replace|cannot be (changed|replaced)|qty must be an integer",
    Cause.QUANTITY_HELD: r"insufficient qty|insufficient balance for (?!USD\b)",
    Cause.BUYING_POWER: r"buying power|insufficient balance",
    Cause.CONFLICTING_ORDER: r"wash trade|cannot open a (long|short)",
    Cause.MARKET_CLOSED: r"market hours|market is closed",
    # Only what is said of the whole account. "Not allowed to short" is about one order.
    Cause.RESTRICTED: r"day trading|account (is )?not authorized to trade\W*$|liquidation only"
    r"|(trading|account) (is )?(blocked|suspended|restricted)|rejected by user request",
}
_ABOUT_A_FEED = re.compile(r"subscription|agreement", re.I)
_ABOUT_THE_KEY = re.compile(r"forbidden|unauthorized|request is not authorized|access key", re.I)


class _Failure(Wire):
    code: int | None = None
    message: str = ""


def judge(reply: Reply) -> None:
    if 200 <= reply.status < 300:
        return
    failure = _failure_in(reply)
    said = failure.message
    if "client_order_id must be unique" in said:
        raise BrokerUnavailable("Alpaca already has an order with this id.")
    if reply.status == 403 and not reply.changes and _ABOUT_A_FEED.search(said):
        raise BadRequest(f"Alpaca refused: {said}. Choose another feed on the connection page.")
    about_the_order = failure.code and not _ABOUT_THE_KEY.match(said)
    if reply.status == 403 and reply.changes and about_the_order:
        raise BrokerRefused(f"Alpaca refused: {said}", cause_in(said, _CAUSES))
    if reply.status in (401, 403):
        raise LoginExpired("Alpaca does not accept the key. Its paper and live keys differ.")
    judge_by_status(reply, said, cause_in(said, _CAUSES, Cause.BAD_ORDER))


def is_absent(reply: Reply) -> bool:
    """Alpaca's own "no such thing". A proxy's 404 page proves nothing."""
    return reply.status in (404, 422) and _failure_in(reply).code is not None


def judge_unless_absent(reply: Reply) -> None:
    if not is_absent(reply):
        judge(reply)


def _failure_in(reply: Reply) -> _Failure:
    return reply.parse_if(_Failure) or _Failure()
