"""How a call to a broker can fail. A message never holds a credential."""

from enum import StrEnum


class Cause(StrEnum):
    """Why a broker refused."""

    THROTTLED = "throttled"
    BUYING_POWER = "buying power"
    QUANTITY_HELD = "quantity held"
    MARKET_CLOSED = "market closed"
    CONFLICTING_ORDER = "conflicting order"
    # Day trading, closing only, option level and the like. The gate halts the account's opens.
    RESTRICTED = "account restricted"
    BAD_ORDER = "bad order"
    OTHER = "other"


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
