"""What an agent asks for. None of it is taken as a fact."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from brokers.instruments import Instrument
from brokers.protocol import OrderType, Side, Terms, TimeInForce
from guardrails_site.amounts import Amount, PositiveAmount
from guardrails_site.values import Value
from policies.units import Strategy, Switch, Symbol

_PRICES_NEEDED = {
    OrderType.MARKET: (),
    OrderType.LIMIT: ("limit_price",),
    OrderType.STOP: ("stop_price",),
    OrderType.STOP_LIMIT: ("limit_price", "stop_price"),
}


def _one_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must be printable text on one line")
    return text


Label = Annotated[str, StringConstraints(min_length=1, max_length=100), AfterValidator(_one_line)]
# PostgreSQL cannot store a NUL.
Prose = Annotated[
    str, StringConstraints(max_length=10_000), AfterValidator(lambda t: t.replace("\0", "\ufffd"))
]


class Leg(Value):
    symbol: Symbol
    side: Side


class Intent(Value):
    symbol: Symbol | None = Field(None, description="Such as AAPL or BTC/USD, in any letter case.")
    legs: tuple[Leg, Leg] | None = Field(None, description="In place of symbol, for a vertical.")
    side: Side
    size: PositiveAmount = Field(description="Shares, contracts or coins.")
    order_type: OrderType
    limit_price: PositiveAmount | None = None
    stop_price: PositiveAmount | None = None
    time_in_force: TimeInForce | None = None
    account: Label | None = Field(None, description="Needed when the key has several.")
    client_order_id: Label | None = Field(None, description="An idempotency key.")
    expected_position: Amount | None = Field(None, description="What the agent believes it holds.")
    reduce_only: Switch = Field(False, description="A claim, which the server checks.")
    allow_resize: Switch = Field(False, description="Accept a smaller order if size is at fault.")
    stop_loss: PositiveAmount | None = None
    take_profit: PositiveAmount | None = None
    leverage: PositiveAmount | None = None
    strategy: Strategy | None = None
    plan_id: Label | None = None
    rationale: Prose | None = Field(None, description="Stored and shown. No control reads it.")

    @model_validator(mode="after")
    def _is_one_order(self) -> Self:
        if (self.symbol is None) == (self.legs is None):
            raise ValueError("symbol: give either symbol or legs")
        for price in ("limit_price", "stop_price"):
            needed, given = price in _PRICES_NEEDED[self.order_type], getattr(self, price)
            if needed != (given is not None):
                verb = "is required for" if needed else "must be left out of"
                raise ValueError(f"{price}: {verb} a {self.order_type} order")
        return self

    @property
    def lead_symbol(self) -> str:
        """The symbol, or a spread's first leg."""
        return self.legs[0].symbol if self.legs else self.symbol or ""

    def terms(self, instrument: Instrument, wing: Instrument | None = None) -> Terms:
        shared = Terms.model_fields.keys() - {"instrument", "wing"}
        return Terms(
            instrument=instrument, wing=wing, **{name: getattr(self, name) for name in shared}
        )
