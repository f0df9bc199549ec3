"""IBKR's replies. Ids, sizes and prices come as strings or as numbers, by endpoint."""

from typing import Annotated

from pydantic import AliasChoices, AliasPath, BeforeValidator, Field

from brokers.common.bars import WireBar
from brokers.connection.replies import Camel, MaybeNumber, Number, Wire

# A number that IBKR may have formatted for display.
Shown = Annotated[
    MaybeNumber,
    BeforeValidator(lambda sent: sent.replace(",", "") if isinstance(sent, str) else sent),
]


class AuthStatus(Wire):
    authenticated: bool
    connected: bool
    competing: bool = False


class Tickle(Wire):
    status: AuthStatus = Field(validation_alias=AliasPath("iserver", "authStatus"))


class Accounts(Camel):
    accounts: list[str]
    selected_account: str
    is_paper: bool


class Figure(Wire):
    amount: Number
    currency: str


class Summary(Wire):
    totalcashvalue: Figure
    netliquidation: Figure


class Position(Camel):
    conid: int
    position: Number
    mkt_price: MaybeNumber = None
    mkt_value: MaybeNumber = None


class Listed(Camel):
    conid: int
    is_us: bool = Field(alias="isUS")


class Company(Camel):
    asset_class: str
    contracts: list[Listed]


class Future(Camel):
    conid: int
    expiration_date: int


class Section(Camel):
    sec_type: str
    months: str | None = None


class Match(Camel):
    """A result of a search by symbol. One for bonds has none of these."""

    conid: str | None = None
    symbol: str | None = None
    # The exchange that lists it.
    description: str | None = None
    sections: list[Section] | None = None


class Strikes(Wire):
    call: list[Number]
    put: list[Number]


class Option(Camel):
    conid: int
    maturity_date: str
    right: str
    strike: Number
    trading_class: str
    multiplier: Number


class Details(Wire):
    instrument_type: str
    symbol: str
    currency: str
    exchange: str | None = None
    valid_exchanges: str | None = None
    local_symbol: str | None = None
    trading_class: str | None = None
    contract_month: str | None = None
    multiplier: MaybeNumber = None


class Increment(Camel):
    lower_edge: Number
    increment: Number


class Rules(Camel):
    increment: Number
    increment_rules: list[Increment] | None = None
    # 100 for a contract that is quoted in cents.
    price_magnifier: MaybeNumber = None
    order_types_outside: list[str] | None = None


class Snapshot(Wire):
    conid: int
    updated: int | None = Field(default=None, alias="_updated")
    last: str = Field(default="", alias="31")
    bid: str = Field(default="", alias="84")
    ask: str = Field(default="", alias="86")
    bid_size: str = Field(default="", alias="88")
    ask_size: str = Field(default="", alias="85")
    delta: str = Field(default="", alias="7308")
    availability: str = Field(default="", alias="6509")


class PriceBar(WireBar):
    t: int


class History(Wire):
    data: list[PriceBar]
    # 100 where a volume is in round lots.
    volume_factor: MaybeNumber = Field(default=None, alias="volumeFactor")


class Order(Camel):
    order_id: str
    acct: str
    conid: int | None = None
    conidex: str | None = None
    order_ref: str | None = Field(default=None, alias="order_ref")
    parent_id: str | None = None
    status: str
    side: str
    order_type: str = ""
    orig_order_type: str = ""
    time_in_force: str = ""
    outside_rth: bool | None = Field(default=None, alias="outsideRTH")
    price: Shown = None
    aux_price: Shown = None
    stop_price: Shown = Field(default=None, alias="stop_price")
    total_size: MaybeNumber = None
    filled_quantity: Number
    remaining_quantity: MaybeNumber = None
    avg_price: Shown = None
    last_event: int | None = Field(default=None, alias="lastExecutionTime_r")
    reason: str | None = Field(default=None, alias="order_cancellation_by_system_reason")


class Orders(Wire):
    orders: list[Order]


class OrderStatus(Wire):
    order_status: str
    # Recorded replies use the second names. One with neither is unreadable, not unfilled.
    filled: Number = Field(validation_alias=AliasChoices("cum_fill", "filled_quantity"))
    average_price: Shown = Field(
        default=None, validation_alias=AliasChoices("average_price", "avg_fill_price")
    )
    order_time: str | None = None


class Trade(Wire):
    execution_id: str
    account: str
    order_id: str | None = None
    order_ref: str | None = None
    conid: int
    sec_type: str
    side: str
    size: Number
    price: Shown
    commission: Shown = None
    trade_time_r: int


class Answer(Wire):
    """One row of the answer to an order: it was taken, it failed, or there is a warning."""

    order_id: str | None = None
    order_status: str = ""
    parent_order_id: str | None = None
    text: str = ""
    id: str | None = Field(default=None, pattern=r"^[A-Za-z0-9-]{1,100}$")
    message: list[str] = []
    message_ids: list[str] = Field(default=[], alias="messageIds")


class Cancelling(Wire):
    msg: str
