"""Everything that a decision may know, besides the intent and the policy. It is stored whole."""

from enum import StrEnum

from pydantic import AwareDatetime, Field

from brokers.calendars import Session
from brokers.instruments import Instrument
from brokers.quotes import Quote
from guardrails_site.amounts import ZERO, Exact
from guardrails_site.values import Value


class Sender(StrEnum):
    AGENT = "agent"
    PERSON = "person"
    SERVER = "server"


class Check(Value):
    """The last run of a job that reads the broker."""

    at: AwareDatetime
    problem: str | None = None


class DriftKind(StrEnum):
    OVER = "OVER"
    UNDER = "UNDER"


class Drift(Value):
    symbol: str
    underlying: str
    kind: DriftKind


class Standing(Value):
    """The account's condition, whatever the order."""

    currency: str = "USD"
    paper: bool = False
    shadow: bool = False
    # Whose opens a kill switch has stopped: "this agent", "this account" or "every account".
    halted: str | None = None
    suspended: bool = False
    reconcile: Check | None = None
    selftest: Check | None = None
    drift: tuple[Drift, ...] = ()
    unknown_orders: int = 0
    login_expires_at: AwareDatetime | None = None
    # Positions that have had no price for too long to be counted.
    unpriced: tuple[str, ...] = ()


class Funds(Value):
    # As the broker last reported them.
    equity: Exact
    cash: Exact
    # Cash less what has been spent since, reserved or pledged.
    free_cash: Exact
    day_start_equity: Exact


class Market(Value):
    instrument: Instrument
    session: Session
    quote: Quote | None = None
    # Since when the feed has shown this same quote.
    unchanged_since: AwareDatetime | None = None
    # The last good price, for judging a close without a quote.
    mark: Exact | None = None
    # What the order asks of the venue that it cannot do.
    unsupported: str | None = None


class Position(Value):
    """The holding in the order's symbol: the broker's figure while drift is open on it."""

    size: Exact = ZERO
    # The size of the live closes.
    closing: Exact = ZERO
    # What this agent's own orders opened and are not already closing.
    own_closable: Exact = ZERO


class Exposure(Value):
    """Positions at the mid plus live opens, for each scope that the order falls in."""

    underlying: Exact = ZERO
    strategy: Exact = ZERO
    factors: dict[str, Exact] = Field(default_factory=dict)
    portfolio: Exact = ZERO
    # One of the live opens in this symbol, to name in a refusal.
    live_order: str | None = None


class Day(Value):
    ends_at: AwareDatetime
    spent: Exact = ZERO
    spent_in_week: Exact = ZERO
    spent_in_month: Exact = ZERO
    profit: Exact = ZERO
    strategy_profit: Exact = ZERO
    # A loss limit that was reached earlier today holds, whatever prices do next.
    loss_limit_reached: bool = False
    strategy_loss_limit_reached: bool = False


class Twin(Value):
    """An order with the same symbol, side and prices that is live or lately filled."""

    size: Exact
    id: str
    state: str


class Window(Value):
    seconds: int
    count: int = 0
    value: Exact = ZERO
    oldest: AwareDatetime | None = None


class Recent(Value):
    """Looked up only for the windows that the policy in force has."""

    twins: tuple[Twin, ...] = ()
    opens_in_symbol: Window | None = None
    opens_in_account: Window | None = None
    closes_by_agent: Window | None = None


class Facts(Value):
    now: AwareDatetime
    sender: Sender
    # A person, or an earlier step of the same request, has already cleared it for review.
    reviewed: bool = False
    standing: Standing
    # None until the broker has been read.
    funds: Funds | None = None
    # None if the symbol could not be resolved; `lookup_failed` if the broker could not be asked.
    market: Market | None = None
    lookup_failed: bool = False
    position: Position = Position()
    exposure: Exposure = Exposure()
    day: Day
    recent: Recent = Recent()
