"""What the gate asks of a broker, in the gate's own terms. An adapter translates for one venue."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum

from pydantic import AwareDatetime, Field

from brokers.calendars import Session, session_at
from brokers.instruments import AssetClass, Instrument
from brokers.quotes import Quote
from guardrails_site.amounts import ZERO, Exact, plain
from guardrails_site.values import Value


class Side(StrEnum):
    BUY = "buy"
    SELL = "sell"

    @property
    def sign(self) -> int:
        return 1 if self is Side.BUY else -1


class OrderType(StrEnum):
    MARKET = "market"
    LIMIT = "limit"
    STOP = "stop"
    STOP_LIMIT = "stop_limit"


class TimeInForce(StrEnum):
    DAY = "day"
    GTC = "gtc"
    IOC = "ioc"
    FOK = "fok"


class Status(StrEnum):
    """An order's status at the broker. One whose cancel is pending is still working."""

    WORKING = "working"
    PARTIALLY_FILLED = "partially_filled"
    FILLED = "filled"
    CANCELED = "canceled"
    REJECTED = "rejected"
    EXPIRED = "expired"
    # The venue used a word that the adapter does not know.
    UNKNOWN = "unknown"

    @property
    def live(self) -> bool:
        return self in (Status.WORKING, Status.PARTIALLY_FILLED, Status.UNKNOWN)


class Terms(Value):
    """What an order asks for."""

    instrument: Instrument
    side: Side
    size: Exact = Field(gt=0)
    order_type: OrderType
    limit_price: Exact | None = None
    stop_price: Exact | None = None
    # None leaves it to the venue's usual: a day order, or good till cancelled for crypto.
    time_in_force: TimeInForce | None = None
    leverage: Exact | None = None

    def __str__(self) -> str:
        return f"{self.side} {plain(self.size)} {self.instrument.symbol}"


class OrderRequest(Value):
    terms: Terms
    wire_id: str
    # The gate's own finding, not the agent's claim.
    closes: bool
    extended_hours: bool = False


class BrokerOrder(Value):
    """An order as the broker has it.

    Fills are running totals, which every venue reports. The ledger books what is beyond the
    total it already has, so a report may come twice, late or out of order.
    """

    id: str = Field(min_length=1, max_length=100)
    wire_id: str | None = None
    terms: Terms
    status: Status
    filled_size: Exact = Field(default=ZERO, ge=0)
    # Size times price, summed over the fills, without the multiplier.
    filled_cost: Exact = ZERO
    # In the account's currency.
    fees: Exact = ZERO
    placed_at: AwareDatetime
    changed_at: AwareDatetime
    note: str = ""


class BrokerPosition(Value):
    instrument: Instrument
    # A short is negative.
    size: Exact
    price: Exact | None = None


class Balances(Value):
    cash: Exact
    equity: Exact


class ActivityKind(StrEnum):
    TRANSFER = "transfer"
    FEE = "fee"
    INCOME = "income"


class Activity(Value):
    """Cash that moved without an order."""

    id: str = Field(min_length=1, max_length=100)
    kind: ActivityKind
    # Money leaving the account is negative.
    amount: Exact
    at: AwareDatetime


class Capabilities(Value):
    asset_classes: frozenset[AssetClass]
    order_types: frozenset[OrderType] = frozenset(OrderType)
    times_in_force: frozenset[TimeInForce] = frozenset(TimeInForce)
    spreads: bool = False
    brackets: bool = False
    # Whether an order comes back with the wire id that it was sent with.
    echoes_wire_id: bool = True


class Broker(ABC):
    """One account at one venue. A call that cannot answer in full raises a BrokerError."""

    capabilities: Capabilities

    # These two make no call, so they may be used under the account's lock.

    def wire_id(self, order_id: str) -> str:
        """Our order id in a form that the venue accepts. The same id always gives the same one."""
        return order_id.replace("_", "-")

    def session(self, instrument: Instrument, now: datetime) -> Session:
        return session_at(instrument.asset_class, now)

    @abstractmethod
    def balances(self) -> Balances: ...

    @abstractmethod
    def positions(self) -> list[BrokerPosition]: ...

    @abstractmethod
    def activity(self, since: datetime) -> list[Activity]: ...

    @abstractmethod
    def instrument(self, symbol: str) -> Instrument | None:
        """None if the venue does not list the symbol."""

    @abstractmethod
    def canary(self) -> Instrument | None:
        """Something listed today, for the self-test to quote."""

    @abstractmethod
    def quotes(self, instruments: Sequence[Instrument]) -> dict[str, Quote]:
        """By symbol. An instrument without a usable quote is left out."""

    @abstractmethod
    def place(self, request: OrderRequest) -> BrokerOrder:
        """Send the order exactly once. Raise BrokerRefused only if it was surely not taken."""

    @abstractmethod
    def cancel(self, order_id: str) -> None:
        """Ask for a cancel. Only the order's status says whether it won."""

    @abstractmethod
    def order(self, order_id: str) -> BrokerOrder | None:
        """None if the venue says that it has no such order."""

    @abstractmethod
    def orders(self, since: datetime) -> list[BrokerOrder]:
        """Every live order and every order placed since then, whoever placed it."""

    def login_expires_at(self) -> datetime | None:
        """When a person must log in again, if ever."""
        return None
