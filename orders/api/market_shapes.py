"""The queries and replies of the market data calls."""

from datetime import date, datetime
from typing import Annotated, Literal, Self

from pydantic import AliasChoices, BeforeValidator, Field, model_validator

from brokers.market.calendars import Phase
from brokers.market.history import Timeframe
from brokers.market.instruments import AssetClass, Right
from guardrails_site.formats.amounts import Amount, Exact, PositiveAmount
from guardrails_site.formats.values import Value
from orders.api.shapes import AccountQuery
from orders.market.chains import Narrowing
from policies.vocabulary.units import Day, Moment, Symbol

MOST_SYMBOLS = 100
RightName = Literal["call", "put"]
RIGHTS: dict[RightName, Right] = {"call": Right.CALL, "put": Right.PUT}


def _split(text: str) -> list[str]:
    symbols = [symbol for symbol in text.split(",") if symbol.strip()]
    if not 0 < len(symbols) <= MOST_SYMBOLS:
        raise ValueError(f"must be 1 to {MOST_SYMBOLS} symbols, with commas between")
    return symbols


def _right(text: str) -> str:
    return {"c": "call", "p": "put"}.get(text.lower(), text.lower())


def _day_or_time(text: str) -> str:
    return f"{text}T00:00:00Z" if len(text) == len("2026-01-31") else text


DayOrTime = Annotated[Moment, BeforeValidator(_day_or_time)]


class QuotesQuery(AccountQuery):
    symbols: Annotated[list[Symbol], BeforeValidator(_split, json_schema_input_type=str)]


class BarsQuery(AccountQuery):
    symbol: Symbol
    timeframe: Timeframe = Timeframe.DAY
    limit: int = Field(100, ge=1, le=1000)
    start: DayOrTime | None = Field(None, description="Left out, the latest bars are given.")
    end: DayOrTime | None = Field(None, description="Only bars that began before it.")


class ChainQuery(AccountQuery):
    symbol: Symbol = Field(validation_alias=AliasChoices("symbol", "underlying"))
    expiry: Day | None = None
    min_expiry: Day | None = None
    max_expiry: Day | None = Field(None, description="60 days after the first, if left out.")
    right: Annotated[RightName, BeforeValidator(_right)] | None = None
    strike: PositiveAmount | None = None
    min_strike: PositiveAmount | None = None
    max_strike: PositiveAmount | None = None
    min_delta: Amount | None = Field(None, description="Its sign is ignored.")
    max_delta: Amount | None = None
    limit: int = Field(40, ge=1, le=500)

    @model_validator(mode="after")
    def _bounds_agree(self) -> Self:
        for name in ("expiry", "strike", "delta"):
            least, most = getattr(self, f"min_{name}"), getattr(self, f"max_{name}")
            if getattr(self, name, None) and (least or most):
                raise ValueError(f"{name}: give it or its range, not both")
            if least is not None and most is not None and least > most:
                raise ValueError(f"min_{name}: must not be above max_{name}")
        return self

    @property
    def narrowing(self) -> Narrowing:
        least, most = self.min_delta, self.max_delta
        # A put's delta is negative, so a range of them runs the other way.
        if (least or 0) < 0 or (most or 0) < 0:
            least, most = most and abs(most), least and abs(least)
        return Narrowing(
            min_expiry=self.expiry or self.min_expiry,
            max_expiry=self.expiry or self.max_expiry,
            right=RIGHTS[self.right] if self.right else None,
            min_strike=self.strike or self.min_strike,
            max_strike=self.strike or self.max_strike,
            min_delta=least,
            max_delta=most,
        )


class InstrumentQuery(AccountQuery):
    symbol: Symbol


class ClockQuery(AccountQuery):
    asset_class: AssetClass | None = Field(None, description="Stocks, if the venue has them.")


class QuoteReply(Value):
    symbol: str
    bid: Exact | None = None
    ask: Exact | None = None
    quoted_at: datetime | None = None
    last: Exact | None = Field(None, description="The last trade, where the venue gives it.")
    last_at: datetime | None = None
    delayed: bool = False
    note: str = ""


class QuotesReply(Value):
    results: list[QuoteReply]


class BarReply(Value):
    time: datetime = Field(description="When it began. The last may be in progress.")
    open: Exact
    high: Exact
    low: Exact
    close: Exact
    volume: Exact | None


class BarsReply(Value):
    symbol: str
    timeframe: Timeframe
    results: list[BarReply] = Field(description="Oldest first.")
    next: datetime | None = Field(description="The `start` of the next page.")


class OptionReply(Value):
    symbol: str
    expiry: date
    right: RightName
    strike: Exact
    bid: Exact | None
    ask: Exact | None
    delta: Exact | None


class ChainReply(Value):
    symbol: str
    price: Exact | None = Field(description="The underlying's mid.")
    expiries: list[date] = Field(description="All that are listed within the dates asked for.")
    results: list[OptionReply]
    left_out: int = Field(description="Matches beyond `limit`, furthest from the money.")


class InstrumentReply(Value):
    symbol: str
    asset_class: AssetClass
    underlying: str
    currency: str
    tick: Exact
    coarse_tick: Exact | None = Field(description="The tick from the price `coarse_from` up.")
    coarse_from: Exact | None
    lot: Exact = Field(description="Every size is a multiple of it.")
    multiplier: Exact
    min_value: Exact
    fee_rate: Exact
    fee_per_unit: Exact


class ClockReply(Value):
    now: datetime
    asset_class: AssetClass
    is_open: bool = Field(description="Whether the regular session is.")
    phase: Phase
    next_open: datetime | None
    next_close: datetime | None
