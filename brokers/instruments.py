"""What can be traded. Everything about an instrument comes from the venue, never from an agent."""

import re
from decimal import Decimal
from enum import StrEnum

from pydantic import Field

from guardrails_site.amounts import ONE, ZERO, Exact
from guardrails_site.values import Value


class AssetClass(StrEnum):
    STOCK = "stock"
    OPTION = "option"
    CRYPTO = "crypto"
    PERPETUAL = "perpetual"
    FUTURE = "future"


# Tried in order; the first group is the underlying.
_SHAPES = {
    AssetClass.OPTION: re.compile(r"([A-Z][A-Z0-9.]{0,5})[0-9]{6}[CP][0-9]{8}"),
    AssetClass.PERPETUAL: re.compile(r"([A-Z0-9]{1,20})/[A-Z0-9]{1,10}:[A-Z0-9]{1,10}"),
    AssetClass.CRYPTO: re.compile(r"([A-Z0-9]{1,20})/[A-Z0-9]{1,10}"),
    AssetClass.FUTURE: re.compile(r"([A-Z0-9]{1,4})[FGHJKMNQUVXZ][0-9]{2}"),
    AssetClass.STOCK: re.compile(r"([A-Z0-9][A-Z0-9.-]{0,29})"),
}
_OCC_PADDING = re.compile(r" {1,5}(?=[0-9]{6}[CP][0-9]{8}$)")


class Instrument(Value):
    symbol: str
    asset_class: AssetClass
    underlying: str
    tick: Exact = Field(gt=0)
    lot: Exact = Field(gt=0)
    # Units of the underlying in one unit of size.
    multiplier: Exact = Field(default=ONE, gt=0)
    currency: str = "USD"
    # The smallest opening order that the venue takes, in its currency.
    min_value: Exact = Field(default=ZERO, ge=0)
    # The venue's fee, as a fraction of an order's value.
    fee_rate: Exact = Field(default=ZERO, ge=0)

    def value_of(self, size: Decimal, price: Decimal) -> Decimal:
        return size * price * self.multiplier


def read_symbol(text: str) -> str:
    """The one spelling of a symbol: upper case, and an option without its padding."""
    symbol = _OCC_PADDING.sub("", text.strip().upper())
    # Some other letters turn into ASCII ones when upper-cased.
    if not text.isascii() or not any(shape.fullmatch(symbol) for shape in _SHAPES.values()):
        raise ValueError(
            "must be a symbol such as AAPL, TQQQ261120P00080000, BTC/USD, BTC/USDT:USDT or MNQZ26"
        )
    return symbol


def asset_class_of(symbol: str) -> AssetClass:
    """The class that a symbol's spelling names. Only a venue can say that it exists."""
    return _parse(symbol)[0]


def underlying_of(symbol: str) -> str:
    """The stock under an option, the coin of a pair or the root of a future."""
    return _parse(symbol)[1]


def _parse(symbol: str) -> tuple[AssetClass, str]:
    for asset_class, shape in _SHAPES.items():
        if match := shape.fullmatch(symbol):
            return asset_class, match[1]
    raise ValueError(f"{symbol!r} is not a symbol.")
