"""How a call to a broker can fail. A message never holds a credential."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from enum import StrEnum

logger = logging.getLogger(__name__)


class Cause(StrEnum):
    """Why a broker refused."""

    THROTTLED = "throttled"
    BUYING_POWER = "buying power"
    QUANTITY_HELD = "quantity held"
    MARKET_CLOSED = "market closed"
    CONFLICTING_ORDER = "conflicting order"
    # Day trading, closing only, option level and the like. The gate halts the account's opens.
    RESTRICTED = "account restricted"
    # The order stands and cannot be changed. It can be cancelled, and another sent.
    NOT_AMENDABLE = "not amendable"
    BAD_ORDER = "bad order"
    # Of an order whose status is unknown: the venue is not working it, and yet may. The gate
    # cancels its own, so that it surely ends.
    INACTIVE = "inactive"
    # Of a live order: it has fills that cannot be booked yet, and that the positions may show.
    FILLS_PENDING = "fills pending"
    OTHER = "other"


def cause_in(said: str, signs: Mapping[Cause, str], otherwise: Cause = Cause.OTHER) -> Cause:
    """The first cause whose pattern is found in a broker's words."""
    return next((cause for cause, sign in signs.items() if re.search(sign, said, re.I)), otherwise)


class BrokerError(Exception):
    """The call gave no usable answer. It is never to be read as an empty one."""


class BrokerUnavailable(BrokerError):
    """A timeout, a server fault or an unreadable reply. An order may have been taken."""


class BrokerRefused(BrokerError):
    """The broker understood the call and said no. An order was not taken."""

    def __init__(self, message: str, cause: Cause = Cause.OTHER) -> None:
        super().__init__(message)
        self.cause = cause


class LoginExpired(BrokerRefused):
    """The broker no longer accepts the account's credentials."""


class Throttled(BrokerUnavailable):
    """The venue, or our own budget for it, takes no more requests for now."""


class BadRequest(BrokerRefused):
    """The venue refused a read. Asking again would not help."""


class WrongMode(BrokerRefused):
    """A paper account has a live login, or the reverse."""


class KeyCanWithdraw(BrokerRefused):
    """Whoever took the key from this server could empty the account."""


@contextmanager
def before_sending() -> Iterator[None]:
    """Around all that comes before an order is sent, when no failure can have placed it."""
    try:
        yield
    except BrokerRefused:
        raise
    except BrokerError as error:
        cause = Cause.THROTTLED if isinstance(error, Throttled) else Cause.OTHER
        raise BrokerRefused(f"Nothing was sent. {error}", cause) from error
    except Exception as error:
        logger.exception("A request to a broker could not be prepared.")
        raise BrokerRefused("Nothing was sent. The server's log has the cause.") from error


@contextmanager
def after_sending() -> Iterator[None]:
    """Around reading back an order just taken. A refusal of that read is no refusal of it."""
    try:
        yield
    except BrokerRefused as error:
        raise BrokerUnavailable(f"The order was sent, but not read back. {error}") from error
