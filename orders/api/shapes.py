"""The bodies of requests and replies, other than the intent. They also make the OpenAPI schema."""

from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, RootModel, WithJsonSchema, model_validator

from brokers.market.calendars import Session
from brokers.market.instruments import AssetClass, Instrument
from brokers.market.quotes import Quote
from brokers.protocol import OrderType, Side, TimeInForce
from guardrails_site.formats.amounts import Amount, Exact, PositiveAmount
from guardrails_site.formats.values import Value
from orders.book.states import State
from orders.models import Duty
from policies.defi import LoanIntent
from policies.facts import Drift, DriftKind, RegimeReading
from policies.vocabulary.intent import Intent, Label, Prose, Trail, check_prices
from policies.vocabulary.reasons import Reason
from policies.vocabulary.regimes import Barred
from policies.vocabulary.units import Strategy, Switch, Symbol
from policies.vocabulary.verdict import Denial, Effect, Outcome

Json = dict[str, Any]


class AccountQuery(Value):
    account: Label | None = Field(None, description="Needed when the key has several.")


class OrdersQuery(Value):
    account: Label | None = None
    state: State | None = None
    open: bool | None = Field(None, description="Whether it may yet trade.")
    symbol: Symbol | None = None
    client_order_id: Label | None = None
    before: Label | None = Field(None, description="The `next` of the page before.")
    limit: int = Field(100, ge=1, le=500)


class RiskQuery(AccountQuery):
    symbol: Symbol | None = None
    strategy: Strategy | None = None


class AuthorizeRequest(RootModel[Intent | LoanIntent]):
    pass


class CloseRequest(AccountQuery):
    symbol: Symbol
    size: PositiveAmount | None = Field(None, description="All of it, if left out.")
    client_order_id: Label | None = Field(None, description="An idempotency key.")


class ProtectRequest(CloseRequest):
    stop_loss: Amount | None = None
    take_profit: Amount | None = None

    @model_validator(mode="after")
    def _has_an_exit(self) -> Self:
        if self.stop_loss is None and self.take_profit is None:
            raise ValueError("stop_loss: give it, take_profit or both")
        check_prices(self.symbol, self)
        return self


class AmendRequest(Value):
    size: PositiveAmount | None = Field(None, description="The whole order's, fills included.")
    stop_price: Amount | None = None
    limit_price: Amount | None = None
    stop_loss: Amount | None = None
    take_profit: Amount | None = None
    trail: Trail | None = None

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not self.model_dump(exclude_none=True):
            raise ValueError("stop_price: give it, limit_price or size")
        return self


class CancelAllRequest(AccountQuery):
    symbol: Symbol | None = None
    opens_only: Switch = Field(False, description="Leave stops, targets and other closes alone.")


class ReportRequest(Value):
    broker_order_id: Label


class HaltRequest(Value):
    reason: Prose = "No reason was given."


class ConcernRequest(AccountQuery):
    message: Prose = Field(min_length=1)


class LegReply(Value):
    symbol: str
    side: Side
    ratio: int


class OrderReply(Value):
    id: str
    state: State
    size: Exact
    filled_size: Exact
    broker_client_order_id: str | None = Field(description="Send it with an order that you place.")
    account: str
    symbol: str
    wing: str | None = Field(description="A vertical's other leg, which trades the other way.")
    legs: list[LegReply] | None = Field(description="Every leg, if it has several.")
    parent_id: str | None = Field(description="For a bracket's stop or target, its entry.")
    side: Side
    order_type: OrderType | Literal["trailing_stop"]
    limit_price: Exact | None
    stop_price: Exact | None
    trail: str | None
    time_in_force: TimeInForce | None
    effect: Effect
    strategy: str | None
    average_price: Exact | None
    profit: Exact | None = Field(description="What a close has made, less its own fees.")
    client_order_id: str | None
    broker_order_id: str | None
    cancel_requested: bool
    note: str = Field(description="Why it is in this state, when there is something to say.")
    created_at: datetime
    expires_at: datetime | None = Field(description="For a held, authorized or shadow order.")


class OrderPage(Value):
    results: list[OrderReply]
    next: str | None


class DecisionReply(Value):
    allowed: bool
    would_allow: bool = Field(
        description="What the controls found, in a preview or shadow mode too."
    )
    outcome: Outcome
    effect: Effect
    reason_codes: list[Reason]
    reasons: list[Denial]
    message: str
    max_size: Annotated[Decimal, WithJsonSchema({"type": "number"})] | None
    modified_intent: Intent | None
    decision_id: str
    policy_version: int | None
    replayed: bool
    order: OrderReply | None
    needs_server: list[str] = Field(
        description="The exits that are placed, watched or moved only while this server runs."
    )


class Decisions(Value):
    results: list[DecisionReply]


class CancelReply(RootModel[OrderReply | DecisionReply]):
    pass


class CancelAllReply(Value):
    message: str
    results: list[OrderReply]
    kept: list[OrderReply] = Field(description="The stops that the policy requires.")


class ErrorReply(Value):
    model_config = Value.model_config | {"extra": "allow"}

    allowed: Literal[False]
    reason_codes: list[str]
    message: str


class AccountReply(Value):
    account: str
    paper: bool
    currency: str
    agent: str | None = Field(description="Whose sub-account it is. Null for the whole account.")
    budget: Exact | None = Field(description="Without one, the funds below are the account's.")
    equity: Exact | None = Field(description="Null until the broker has been read.")
    cash: Exact | None
    buying_power: Exact | None = Field(description="After live opens. A cap may allow less.")
    profit_today: Exact
    profit_in_all: Exact


class PositionReply(Value):
    symbol: str
    size: Exact = Field(description="A short is negative. Under drift, the broker's figure.")
    asset_class: AssetClass
    average_price: Exact | None
    mark: Exact | None
    value: Exact | None
    open_profit: Exact | None
    closing: Exact = Field(description="How much live orders are already closing.")
    drift: DriftKind | None
    owners: dict[str, Exact] | None = Field(
        default=None,
        description="Each owner's size, for a key that sees the whole account.",
        exclude_if=lambda owners: owners is None,
    )


class CheckReply(Value):
    at: datetime
    age_seconds: int
    problem: str | None


class PositionsReply(Value):
    account: str
    results: list[PositionReply]
    reconcile: CheckReply | None = Field(description="The last check of these against the broker.")


class HealthReply(Value):
    reconcile: CheckReply | None
    selftest: CheckReply | None
    fill_audit: CheckReply | None
    drift: list[Drift]
    unknown_orders: int
    login_expires_at: datetime | None


class HaltState(Value):
    scope: Literal["this agent", "this account", "every account"]
    code: Reason


class SymbolState(Value):
    instrument: Instrument
    session: Session
    quote: Quote | None
    in_mandate: bool
    position: Exact
    closing: Exact


class Room(Value):
    model_config = ConfigDict(from_attributes=True)

    code: Reason
    setting: str
    subject: str
    unit: Literal["money", "orders"]
    limit: Exact
    used: Exact
    remaining: Exact


class RiskStateReply(Value):
    account: str
    mode: Literal["shadow", "paper", "live"]
    currency: str
    policy_version: int | None
    trading_day: date
    can_open: bool = Field(description="False if anything would block every open.")
    halted: bool
    halts: list[HaltState]
    reason_codes: list[Reason]
    reasons: list[Denial]
    health: HealthReply
    regime: list[RegimeReading] = Field(
        description="For the symbol, or else for each coin watched."
    )
    regime_bars: list[Barred] = Field(description="What the symbol's regime bars now.")
    equity: Exact | None
    free_cash: Exact | None
    profit_today: Exact
    limits: list[Room]
    symbol: SymbolState | None


class HaltReply(Value):
    halted: Literal[True] = True
    message: str
    unconfirmed_cancels: list[str] = Field(description="Your opens that are still live.")


class ConcernReply(Value):
    incident_id: int
    message: str


class GrantReply(Value):
    name: str
    paper: bool
    duty: Duty


class MeReply(Value):
    agent: str
    accounts: list[GrantReply]
