"""How US brokers spell stocks, indexes and options."""

import re
from decimal import Decimal

from brokers.market import listings
from brokers.market.instruments import AssetClass, Instrument, contract_of, underlying_of
from brokers.market.stand_in import stand_in

_STOCK = re.compile(r"[A-Z0-9][A-Z0-9.-]{0,29}")


def ours(symbol: str) -> str:
    """`BRK/B` is BRK.B, `$SPX` is SPX, and an option loses its padding."""
    return symbol.replace(" ", "").replace("/", ".").removeprefix("$")


def slashed(symbol: str) -> str:
    return symbol.replace(".", "/")


def padded_or_slashed(symbol: str) -> str:
    return listings.padded(symbol) if contract_of(symbol) else slashed(symbol)


def option(
    symbol: str,
    *,
    underlying: str | None = None,
    penny: bool = False,
    multiplier: Decimal = listings.STANDARD_CONTRACT,
    adjusted: bool = False,
) -> Instrument:
    """From the venue's spellings. Every class takes the wider ticks, so they are the default."""
    symbol = ours(symbol)
    # Schwab can give a root, such as SPXW, as the underlying.
    under = ours(underlying) if underlying and underlying != underlying_of(symbol) else None
    return listings.option(
        symbol,
        underlying=under,
        penny=penny,
        multiplier=multiplier,
        adjusted=adjusted,
    )


def security(
    symbol: str, *, underlying: str | None = None, multiplier: Decimal | None = None
) -> Instrument:
    """The stock or option that a position, order or transaction names."""
    if contract_of(ours(symbol)):
        multiplier = multiplier or listings.STANDARD_CONTRACT
        return option(symbol, underlying=underlying, multiplier=multiplier)
    return listings.stock(ours(symbol)) if _STOCK.fullmatch(ours(symbol)) else stand_in(symbol)


def is_option(instrument: Instrument) -> bool:
    return instrument.asset_class is AssetClass.OPTION
