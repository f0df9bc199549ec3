"""ProjectX's replies. Each comes with HTTP 200, whether it is a success or not."""

from enum import IntEnum

from pydantic import AwareDatetime, Field

from brokers.common.bars import WireBar
from brokers.connection.replies import Camel, Number


class Kind(IntEnum):
    """An order's type."""

    LIMIT = 1
    MARKET = 2
    STOP_LIMIT = 3
    STOP = 4
    TRAILING_STOP = 5
    JOIN_BID = 6
    JOIN_ASK = 7


class Outcome(Camel):
    success: bool
    # Each endpoint numbers these in its own way.
    error_code: int
    error_message: str | None = None

    def __str__(self) -> str:
        return f"code {self.error_code}: {self.error_message or 'no reason given'}"


class Login(Camel):
    token: str = Field(min_length=1)


class TradingAccount(Camel):
    id: int
    name: str
    balance: Number
    simulated: bool | None = None

    @property
    def practice(self) -> bool:
        """An evaluation or a funded account is `simulated` too, and has something at stake."""
        return self.name.upper().startswith("PRAC")


class Accounts(Camel):
    accounts: list[TradingAccount]


class Contract(Camel):
    id: str
    name: str
    tick_size: Number = Field(gt=0)
    tick_value: Number = Field(gt=0)
    active_contract: bool


class Contracts(Camel):
    contracts: list[Contract]


class OneContract(Camel):
    contract: Contract


class Position(Camel):
    contract_id: str
    type: int
    size: int = Field(ge=0)
    average_price: Number

    @property
    def signed_size(self) -> int:
        return self.size and self.size * {1: 1, 2: -1}[self.type]


class Positions(Camel):
    positions: list[Position]


class PriceBar(WireBar):
    t: AwareDatetime


class Bars(Camel):
    bars: list[PriceBar]


class Order(Camel):
    id: int
    contract_id: str
    creation_timestamp: AwareDatetime
    update_timestamp: AwareDatetime | None = None
    status: int
    type: int
    side: int
    size: int
    limit_price: Number | None = None
    stop_price: Number | None = None
    fill_volume: int | None
    filled_price: Number | None = None
    custom_tag: str | None = None
    parent_order_id: int | None = None


class Orders(Camel):
    orders: list[Order]


class OneOrder(Camel):
    order: Order


class Placed(Camel):
    order_id: int


class Trade(Camel):
    id: int
    order_id: int
    creation_timestamp: AwareDatetime | None = None
    price: Number
    size: int = Field(gt=0)
    fees: Number | None = None
    commissions: Number | None = None
    voided: bool


class Trades(Camel):
    trades: list[Trade]
