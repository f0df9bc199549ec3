"""What the gate asks of a broker, in the gate's own terms. An adapter translates for one venue."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import StrEnum

from pydantic import AwareDatetime, Field

from brokers.errors import Cause
from brokers.market.calendars import Session, session_at
from brokers.market.history import Candle, LastTrade, Timeframe
from brokers.market.instruments import AssetClass, Instrument
from brokers.market.quotes import Quote
from guardrails_site.formats.amounts import ZERO, Exact, plain
from guardrails_site.formats.values import Value


class Side(StrEnum):
    BUY = "buy"
    SELL = "sell"

    @property
    def sign(self) -> int:
        return 1 if self is Side.BUY else -1

    @property
    def opposite(self) -> "Side":
        return Side.SELL if self is Side.BUY else Side.BUY

    def touch(self, quote: Quote) -> Decimal:
        """The price at which it could trade now."""
        return quote.ask if self is Side.BUY else quote.bid


class OrderType(StrEnum):
    MARKET = "market"
    LIMIT = "limit"
    STOP = "stop"
    STOP_LIMIT = "stop_limit"

    @classmethod
    def having(cls, *, limit: bool, stop: bool) -> "OrderType":
        if stop:
            return cls.STOP_LIMIT if limit else cls.STOP
        return cls.LIMIT if limit else cls.MARKET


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

    def with_fills(self, filled: Decimal | int) -> "Status":
        """Many venues call an order working whether or not some of it has filled."""
        return Status.PARTIALLY_FILLED if self is Status.WORKING and filled else self


class OrderLeg(Value):
    instrument: Instrument
    side: Side
    # Contracts for each unit of the order's size: 2 for a butterfly's body.
    ratio: int = Field(default=1, ge=1)
    # Whether it reduces a position, by the ledger. A broker's report leaves it out.
    closes: bool = False


class Terms(Value):
    """What an order asks for.

    In a vertical, `instrument` is the dearer leg and trades on `side`, and `wing` trades the other
    way. So a sell is a net credit and a buy a net debit, and the limit is positive in both.

    Any other order of two to four options on one underlying is a `combination`, which lists every
    leg. Side and limit mean the same, and `instrument` is the first leg that trades on `side`.
    """

    instrument: Instrument
    wing: Instrument | None = None
    combination: tuple[OrderLeg, ...] | None = None
    side: Side
    size: Exact = Field(gt=0)
    order_type: OrderType
    limit_price: Exact | None = None
    stop_price: Exact | None = None
    # None leaves it to the venue's usual: a day order, or good till cancelled for crypto.
    time_in_force: TimeInForce | None = None
    leverage: Exact | None = None
    # The prices of a bracket's exits.
    stop_loss: Exact | None = None
    take_profit: Exact | None = None

    @property
    def legs(self) -> tuple[OrderLeg, ...]:
        """What trades, for an order of any shape."""
        if self.combination:
            return self.combination
        lead = OrderLeg(instrument=self.instrument, side=self.side)
        if self.wing is None:
            return (lead,)
        return lead, OrderLeg(instrument=self.wing, side=self.side.opposite)

    def split_cost(
        self, net: Decimal, cost_of: Callable[[OrderLeg], Decimal]
    ) -> list[tuple[OrderLeg, Decimal]]:
        """Each leg's contracts times its price. The lead comes last, and takes what is left."""
        lead = next(leg for leg in self.legs if leg.instrument.symbol == self.instrument.symbol)
        others = [(leg, cost_of(leg)) for leg in self.legs if leg != lead]
        rest = sum(cost * leg.side.sign * self.side.sign for leg, cost in others)
        return [*others, (lead, net - rest)]

    def __str__(self) -> str:
        if self.combination:
            legs = (f"{leg.side} {leg.ratio} {leg.instrument.symbol}" for leg in self.combination)
            return f"{self.side} {plain(self.size)} of ({', '.join(legs)})"
        against = f" against {self.wing.symbol}" if self.wing else ""
        return f"{self.side} {plain(self.size)} {self.instrument.symbol}{against}"


class OrderRequest(Value):
    terms: Terms
    wire_id: str
    # Whether it reduces the position (in every leg), by the ledger.
    closes: bool
    # The mid when it was judged, for a venue that takes a bracket as distances.
    market_price: Exact | None = None
    extended_hours: bool = False

    def with_terms(self, terms: Terms) -> "OrderRequest":
        return self.model_copy(update={"terms": terms})


class BrokerOrder(Value):
    """An order as the broker has it.

    Fills are running totals, which every venue reports. The ledger books what is beyond the
    total it already has, so a report may come twice, late or out of order.
    """

    id: str = Field(min_length=1, max_length=100)
    wire_id: str | None = None
    # For a bracket's exit, the entry's id. An exit is reported only once it is active.
    parent_id: str | None = None
    # The id that it had before it was amended, at a venue that issues a new one.
    replaces: str | None = None
    terms: Terms
    status: Status
    filled_size: Exact = Field(default=ZERO, ge=0)
    # Size times price, summed over the fills, without the multiplier.
    filled_cost: Exact = ZERO
    # For a vertical `filled_cost` is net, and this is the wing's part if the venue gives it.
    wing_cost: Exact | None = None
    # For a combination it is net too: negative if a sell has paid, or a buy was paid. These are
    # the legs' contracts times prices, by symbol, if the venue gives them.
    leg_costs: dict[str, Exact] | None = None
    # In the account's currency.
    fees: Exact = ZERO
    # Taken out of the coins bought, in coins.
    fees_in_kind: Exact = ZERO
    placed_at: AwareDatetime
    changed_at: AwareDatetime
    note: str = ""
    # Why it was rejected, at a venue that accepts an order first and refuses it later.
    cause: Cause | None = None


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
    # Dividends, interest and a perpetual's funding, which may be negative.
    INCOME = "income"
    EXPIRY = "expiry"
    ASSIGNMENT = "assignment"
    EXERCISE = "exercise"


class Activity(Value):
    """Something that happened without an order. A fee that its order reports is not one."""

    id: str = Field(min_length=1, max_length=100)
    kind: ActivityKind
    # Money leaving the account is negative.
    amount: Exact = ZERO
    at: AwareDatetime
    # The position that a fee or income is for.
    symbol: str | None = None
    # For an expiry, assignment or exercise: the option, and how many contracts ended.
    option: Instrument | None = None
    contracts: Exact = Field(default=ZERO, ge=0)
    # The shares that change hands at the strike. None if it settles in cash, as `amount`.
    delivered: Instrument | None = None


class Bar(Value):
    """A completed day. For crypto, the UTC day."""

    day: date
    close: Exact = Field(gt=0)


class CompanyDates(Value):
    earnings: date | None = None
    ex_dividend: date | None = None
    dividend: Exact | None = None


class Loan(Value):
    """A wallet's standing at a lending protocol, in the account's currency."""

    collateral: Exact
    debt: Exact
    # A fraction of the collateral.
    liquidation_threshold: Exact


class Capabilities(Value):
    asset_classes: frozenset[AssetClass]
    # False for a venue that can only be read, whose agents use /authorize.
    takes_orders: bool = True
    order_types: frozenset[OrderType] = frozenset(OrderType)
    times_in_force: frozenset[TimeInForce] = frozenset(TimeInForce)
    spreads: bool = False
    combinations: bool = False
    # The asset classes in which an open can carry a linked stop and target.
    brackets: frozenset[AssetClass] = frozenset()
    amends: bool = False
    # False where an amendment can change the prices of a bracket's exits, and not their size.
    resizes_brackets: bool = True
    # Where it refuses an order that could trade with one of the account's own, a stop included.
    refuses_opposing: frozenset[AssetClass] = frozenset()
    option_chains: bool = False
    daily_bars: bool = False
    # The lengths of bar that `candles` gives.
    timeframes: frozenset[Timeframe] = frozenset()
    last_trades: bool = False
    company_dates: bool = False
    # How each is worked out, where the venue does not give it.
    derives_quotes: str | None = None
    derives_equity: str | None = None
    # How far behind its list of orders may be.
    orders_lag: timedelta = timedelta(0)
    # Whether an order comes back with the wire id that it was sent with.
    echoes_wire_id: bool = True


class Broker(ABC):
    """One account at one venue. A call that cannot answer in full raises a BrokerError."""

    capabilities: Capabilities

    # These three make no call, so they may be used under the account's lock.

    def wire_id(self, order_id: str) -> str:
        """Our order id in a form that the venue accepts. The same id always gives the same one."""
        return order_id.replace("_", "-")

    def session(self, instrument: Instrument, now: datetime) -> Session:
        return session_at(instrument.asset_class, now, instrument.underlying)

    def unsupported(self, terms: Terms) -> str | None:
        """What the order asks that the venue cannot do. It ends "This account cannot take ..."."""
        can, asset_class = self.capabilities, terms.instrument.asset_class
        if asset_class not in can.asset_classes:
            return f"{asset_class} orders"
        if terms.wing and not can.spreads:
            return "spreads"
        if terms.combination and not can.combinations:
            return "orders of several legs, other than a vertical"
        if terms.order_type not in can.order_types:
            return f"{terms.order_type} orders"
        if terms.time_in_force and terms.time_in_force not in can.times_in_force:
            return f"the time in force {terms.time_in_force}"
        # Dropping them silently would leave a position that its sender believes is protected.
        if (terms.stop_loss or terms.take_profit) and asset_class not in can.brackets:
            return "an attached stop_loss or take_profit; send the stop as an order of its own"
        return None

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

    def positions_in(self, instruments: Sequence[Instrument]) -> list[BrokerPosition]:
        """At least those, where they are held."""
        return self.positions()

    def catalogue(self, asset_class: AssetClass) -> list[Instrument] | None:
        """All the stocks or coins that it lists. None if it can only look one up."""
        return None

    def login_expires_at(self) -> datetime | None:
        """When a person must log in again, if ever."""
        return None

    def as_of(self) -> datetime | None:
        """When its records were last true, if they are a copy and not the venue's own."""
        return None

    def loan(self) -> Loan | None:
        """What the venue itself knows of the account's borrowing, if anything."""
        return None

    # Each of the rest is called only if the capabilities offer it.

    def amend(self, order_id: str, terms: Terms) -> BrokerOrder:
        """Give a live order a new size, limit or stop, keeping its link to a bracket."""
        raise NotImplementedError

    def option_chain(self, underlying: str, first: date, last: date) -> list[Instrument]:
        """The contracts that expire on or between these days."""
        raise NotImplementedError

    def daily_bars(self, instrument: Instrument, since: date) -> list[Bar]:
        """Oldest first, without the day in progress."""
        raise NotImplementedError

    def candles(
        self, instrument: Instrument, timeframe: Timeframe, start: datetime, end: datetime
    ) -> list[Candle]:
        """Those that began from `start` and before `end`, oldest first, with one in progress.

        Raises BadRequest, saying so, if the venue has none for this kind of instrument.
        """
        raise NotImplementedError

    def last_trades(self, instruments: Sequence[Instrument]) -> dict[str, LastTrade]:
        """By symbol. An instrument without one is left out."""
        raise NotImplementedError

    def company_dates(self, symbol: str) -> CompanyDates:
        raise NotImplementedError
