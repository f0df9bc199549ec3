"""Builds US stocks and options, and quotes, from what venues say of them."""

from datetime import datetime
from decimal import Decimal

from brokers.market.instruments import AssetClass, Instrument, contract_of, underlying_of
from brokers.market.quotes import Quote
from guardrails_site import clock
from guardrails_site.formats.amounts import ONE, ZERO

PENNY, NICKEL, DIME = Decimal("0.01"), Decimal("0.05"), Decimal("0.10")
STANDARD_CONTRACT = Decimal(100)
# Their options can be exercised only at expiry.
EUROPEAN_INDEXES = {"SPX", "XSP", "NDX", "RUT", "VIX", "DJX", "XND", "MRUT", "XEO", "NANOS"}
# Any index has a price but no shares, and its options settle in cash.
ALL_INDEXES = EUROPEAN_INDEXES | {"OEX"}
_QUOTED_IN_PENNIES_AT_ANY_PRICE = {"SPY", "QQQ", "IWM"}
_UNDERLYING_OF_ROOT = {"BRKB": "BRK.B", "BFB": "BF.B", "SPXW": "SPX", "NDXP": "NDX"}
_UNDERLYING_OF_ROOT |= {"RUTW": "RUT", "VIXW": "VIX"}


def stock(symbol: str, *, lot: Decimal = ONE) -> Instrument:
    return Instrument(
        symbol=symbol,
        asset_class=AssetClass.STOCK,
        underlying=symbol,
        tick=Decimal("0.0001"),
        coarse_tick=PENNY,
        coarse_from=ONE,
        lot=lot,
    )


def option(
    symbol: str,
    *,
    underlying: str | None = None,
    penny: bool = True,
    multiplier: Decimal = STANDARD_CONTRACT,
    adjusted: bool = False,
) -> Instrument:
    """`symbol` is unpadded OCC. `penny` is whether its class is in the penny program."""
    if contract_of(symbol) is None:
        raise ValueError(f"{symbol!r} is not an option.")
    root = underlying_of(symbol)
    all_pennies = penny and root in _QUOTED_IN_PENNIES_AT_ANY_PRICE
    return Instrument(
        symbol=symbol,
        asset_class=AssetClass.OPTION,
        underlying=underlying or _UNDERLYING_OF_ROOT.get(root) or root,
        tick=PENNY if penny else NICKEL,
        coarse_tick=None if all_pennies else NICKEL if penny else DIME,
        coarse_from=None if all_pennies else Decimal(3),
        lot=ONE,
        multiplier=multiplier,
        adjusted=adjusted or multiplier != STANDARD_CONTRACT,
    )


def delivered_by(ended: Instrument) -> Instrument | None:
    """None for an index, and for an adjusted option, whose deliverable then shows as drift."""
    unknown = ended.is_adjusted or ended.underlying in ALL_INDEXES
    return None if unknown else stock(ended.underlying)


def padded(symbol: str) -> str:
    """An option's 21-letter OCC symbol. `instruments.read_symbol` undoes it."""
    return f"{symbol[:-15]:<6}{symbol[-15:]}"


def usable_quote(
    bid: Decimal | None,
    ask: Decimal | None,
    quoted_at: datetime | None,
    *,
    bid_size: Decimal | None = None,
    ask_size: Decimal | None = None,
    delayed: bool = False,
    delta: Decimal | None = None,
    may_lack_bid: bool = False,
    future: bool = False,
) -> Quote | None:
    """None if a side is empty, since half the ask is no price. A worthless option has no bid,
    and a future can trade at or below zero."""
    if future:
        if bid is None or ask is None or not (bid or ask):
            return None
    else:
        bid = bid or ZERO
        if not ask or ask < 0 or bid < 0 or not (bid or may_lack_bid):
            return None
    return Quote(
        bid=bid,
        ask=ask,
        quoted_at=quoted_at,
        fetched_at=clock.now(),
        bid_size=bid_size,
        ask_size=ask_size,
        delayed=delayed,
        delta=delta,
    )
