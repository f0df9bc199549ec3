"""What can be traded. Everything about an instrument comes from the venue, never from an agent."""

import re
from dataclasses import dataclass, replace
from datetime import date
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from enum import StrEnum
from functools import lru_cache

from pydantic import Field

from brokers.market.futures import family_of
from guardrails_site.formats.amounts import ONE, ZERO, Exact
from guardrails_site.formats.values import Value


class AssetClass(StrEnum):
    STOCK = "stock"
    OPTION = "option"
    CRYPTO = "crypto"
    PERPETUAL = "perpetual"
    FUTURE = "future"


# A future's letter for each month, from January.
MONTH_CODES = "FGHJKMNQUVXZ"
# Tried in order; the first group is the underlying.
_SHAPES = {
    AssetClass.OPTION: re.compile(r"([A-Z][A-Z0-9.]{0,5})[0-9]{6}[CP][0-9]{8}"),
    AssetClass.PERPETUAL: re.compile(r"([A-Z0-9]{1,20})/[A-Z0-9]{1,10}:[A-Z0-9]{1,10}"),
    AssetClass.CRYPTO: re.compile(r"([A-Z0-9]{1,20})/[A-Z0-9]{1,10}"),
    AssetClass.FUTURE: re.compile(rf"([A-Z0-9]{{1,4}})[{MONTH_CODES}][0-9]{{2}}"),
    AssetClass.STOCK: re.compile(r"([A-Z0-9][A-Z0-9.-]{0,29})"),
}
_OCC_PADDING = re.compile(r" {1,5}(?=[0-9]{6}[CP][0-9]{8}$)")


class Right(StrEnum):
    CALL = "C"
    PUT = "P"


@dataclass(frozen=True)
class Contract:
    """An option's terms, which its OCC symbol spells out."""

    root: str
    expiry: date
    right: Right
    strike: Decimal

    @property
    def symbol(self) -> str:
        return f"{self.root}{self.expiry:%y%m%d}{self.right}{int(self.strike * 1000):08}"

    def makes_vertical_with(self, other: "Contract") -> bool:
        return self != other and replace(self, strike=other.strike) == other

    def is_dearer_than(self, other: "Contract") -> bool:
        """Of a vertical's two legs."""
        return (self.strike > other.strike) == (self.right is Right.PUT)


@lru_cache(maxsize=4096)
def contract_of(symbol: str) -> Contract | None:
    """None for anything but an option."""
    if not _SHAPES[AssetClass.OPTION].fullmatch(symbol):
        return None
    root, day, right, strike = symbol[:-15], symbol[-15:-9], symbol[-9], symbol[-8:]
    return Contract(root, date.fromisoformat(f"20{day}"), Right(right), Decimal(strike) / 1000)


class Instrument(Value):
    symbol: str
    asset_class: AssetClass
    underlying: str
    tick: Exact = Field(gt=0)
    # A wider tick that applies from a price upward: for many options, 0.05 from 3.
    coarse_tick: Exact | None = None
    coarse_from: Exact | None = None
    lot: Exact = Field(gt=0)
    # Units of the underlying in one unit of size.
    multiplier: Exact = Field(default=ONE, gt=0)
    currency: str = "USD"
    # The smallest opening order that the venue takes, in its currency.
    min_value: Exact = Field(default=ZERO, ge=0)
    # The venue's fee, as a fraction of an order's value.
    fee_rate: Exact = Field(default=ZERO, ge=0)

    # The fee for each contract, each way.
    fee_per_unit: Exact = Field(default=ZERO, ge=0)
    # Whether a buy's fee may come out of the coins bought.
    fee_in_kind: bool = False
    # An option whose deliverable was changed by a corporate action.
    adjusted: bool = False
    # The account's currency for one of `currency`. The gate sets this; an adapter leaves it.
    exchange_rate: Exact = Field(default=ONE, gt=0)

    @property
    def contract(self) -> Contract | None:
        return contract_of(self.symbol) if self.asset_class is AssetClass.OPTION else None

    @property
    def is_adjusted(self) -> bool:
        contract = self.contract
        return bool(
            contract and (self.adjusted or self.multiplier != 100 or contract.root[-1].isdigit())
        )

    @property
    def is_crypto(self) -> bool:
        return self.asset_class in (AssetClass.CRYPTO, AssetClass.PERPETUAL)

    @property
    def family(self) -> str:
        """What its exposure is counted under: the underlying, with a micro under its mini."""
        is_future = self.asset_class is AssetClass.FUTURE
        return family_of(self.underlying) if is_future else self.underlying

    @property
    def point_value(self) -> Decimal:
        """What a price move of 1 is worth on one unit, in the account's currency."""
        return self.multiplier * self.exchange_rate

    @property
    def margined(self) -> bool:
        """Whether it is held against margin, so that buying it pays out no cash."""
        return self.asset_class in (AssetClass.FUTURE, AssetClass.PERPETUAL)

    def value_of(self, size: Decimal, price: Decimal) -> Decimal:
        return size * price * self.point_value

    def fee_on(self, size: Decimal, value: Decimal) -> Decimal:
        return value * self.fee_rate + size * self.fee_per_unit

    def tick_at(self, price: Decimal) -> Decimal:
        coarse = self.coarse_tick and self.coarse_from is not None and price >= self.coarse_from
        return self.coarse_tick if coarse and self.coarse_tick else self.tick

    def with_ticks(
        self, tick: Decimal, coarse_tick: Decimal | None = None, coarse_from: Decimal | None = None
    ) -> "Instrument":
        """Validated, since the figures are a venue's."""
        ticks = {"tick": tick, "coarse_tick": coarse_tick, "coarse_from": coarse_from}
        return Instrument.model_validate(dict(self) | ticks)

    def on_tick(self, price: Decimal, *, up: bool) -> Decimal:
        """Never zero, which venues take for "no price". Only a future's can be below it."""
        tick = self.tick_at(price)
        rounded = (price / tick).to_integral_value(ROUND_CEILING if up else ROUND_FLOOR) * tick
        if self.asset_class is AssetClass.FUTURE:
            return rounded or (tick if up else -tick)
        return max(rounded, self.tick)


def read_symbol(text: str) -> str:
    """The one spelling of a symbol: upper case, and an option without its padding."""
    symbol = _OCC_PADDING.sub("", text.strip().upper())
    # Some other letters turn into ASCII ones when upper-cased.
    if not text.isascii() or not any(shape.fullmatch(symbol) for shape in _SHAPES.values()):
        raise ValueError(
            "must be a symbol such as AAPL, TQQQ261120P00080000, BTC/USD, BTC/USDT:USDT or MNQZ26"
        )
    try:
        contract_of(symbol)
    except ValueError:
        raise ValueError("must name an expiry date that exists") from None
    return symbol


def asset_class_of(symbol: str) -> AssetClass:
    """The class that a symbol's spelling names. Only a venue can say that it exists."""
    return _parse(symbol)[0]


def underlying_of(symbol: str) -> str:
    """The stock under an option, the coin of a pair or the root of a future."""
    return _parse(symbol)[1]


def month_of(future: str) -> date:
    """The first day of the month that a future's symbol names."""
    return date(2000 + int(future[-2:]), MONTH_CODES.index(future[-3]) + 1, 1)


def _parse(symbol: str) -> tuple[AssetClass, str]:
    for asset_class, shape in _SHAPES.items():
        if match := shape.fullmatch(symbol):
            # An adjusted contract's root is its underlying and a digit.
            is_option = asset_class is AssetClass.OPTION
            return asset_class, match[1].rstrip("0123456789") if is_option else match[1]
    raise ValueError(f"{symbol!r} is not a symbol.")
