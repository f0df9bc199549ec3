"""The parts of Alpaca's replies that we read."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, BeforeValidator, Field

from brokers.common.bars import WireBar
from brokers.connection.replies import MaybeNumber, Number, Wire

# Alpaca sends "" or null for a word that does not apply.
Word = Annotated[str, BeforeValidator(lambda sent: sent or "")]


class Account(Wire):
    status: str
    cash: Number
    equity: Number
    trading_blocked: bool = False
    account_blocked: bool = False
    trade_suspended_by_user: bool = False


class Clock(Wire):
    timestamp: AwareDatetime


class Position(Wire):
    symbol: str
    asset_class: str
    side: Literal["long", "short"]
    qty: Number
    current_price: MaybeNumber = None


class Asset(Wire):
    symbol: str
    fractionable: bool
    tradable: bool = True
    min_trade_increment: MaybeNumber = None
    price_increment: MaybeNumber = None


class Contract(Wire):
    symbol: str
    underlying_symbol: str
    multiplier: Number
    size: Number
    tradable: bool
    ppind: bool = False


class Page(Wire):
    next_page_token: str | None = None


class Contracts(Page):
    option_contracts: list[Contract]


class Order(Wire):
    id: str = Field(min_length=1)
    client_order_id: str | None = None
    replaces: str | None = None
    status: str
    order_class: Word = ""
    # A spread has none of these three, and its legs have no type.
    symbol: Word = ""
    asset_class: Word = ""
    side: Word = ""
    type: Word
    position_intent: Word = ""
    time_in_force: str
    # An order for a dollar amount has `notional` and no `qty`.
    qty: MaybeNumber = None
    notional: MaybeNumber = None
    limit_price: MaybeNumber = None
    stop_price: MaybeNumber = None
    filled_qty: Number
    filled_avg_price: MaybeNumber = None
    created_at: AwareDatetime
    submitted_at: AwareDatetime | None = None
    updated_at: AwareDatetime | None = None
    legs: list["Order"] | None = None

    @property
    def stands_alone(self) -> bool:
        return self.order_class in ("", "simple")


class Update(Wire):
    """What the stream says: an answer to a key, an answer to `listen`, or a changed order."""

    status: str = ""
    streams: list[str] = []
    order: Order | None = None


class Message(Wire):
    data: Update


class Activity(Wire):
    id: str
    activity_type: str
    status: str = "executed"
    symbol: str | None = None
    qty: MaybeNumber = None
    net_amount: MaybeNumber = None
    date: str | None = None
    created_at: AwareDatetime | None = None


class Quote(Wire):
    """By the names that `usable_quote` takes."""

    quoted_at: AwareDatetime = Field(alias="t")
    bid: MaybeNumber = Field(alias="bp")
    ask: MaybeNumber = Field(alias="ap")
    bid_size: MaybeNumber = Field(alias="bs")
    ask_size: MaybeNumber = Field(alias="as")


class Quotes(Wire):
    quotes: dict[str, Quote | None]


class Trade(Wire):
    at: AwareDatetime = Field(alias="t")
    price: Number = Field(alias="p")
    size: Number = Field(alias="s")


class Trades(Wire):
    trades: dict[str, Trade | None]


class Greeks(Wire):
    delta: MaybeNumber = None


class Snapshot(Wire):
    quote: Quote | None = Field(default=None, alias="latestQuote")
    greeks: Greeks | None = None


class Snapshots(Page):
    snapshots: dict[str, Snapshot | None]


class Bar(WireBar):
    at: AwareDatetime = Field(alias="t")


class Bars(Page):
    bars: dict[str, list[Bar]] | None
