"""A history as it happened, worked out into steps that can be played again."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal

from brokers.market.calendars import closing_bell
from brokers.market.defaults import usual_instrument
from brokers.market.instruments import (
    AssetClass,
    Instrument,
    Right,
    asset_class_of,
    contract_of,
    underlying_of,
)
from brokers.protocol import Side
from brokers.statements.read import History, Kind, PastTrade
from guardrails_site.formats.amounts import ZERO

_FINEST_LOT = Decimal("1e-9")


@dataclass(frozen=True)
class Leg:
    instrument: Instrument
    # Negative for a sale.
    size: Decimal
    price: Decimal
    fees: Decimal = ZERO
    # What was held before it, of what the history itself opened.
    held: Decimal = ZERO
    # The part of `size` that closes something from before the history began.
    older: Decimal = ZERO

    @property
    def side(self) -> Side:
        return Side.BUY if self.size > 0 else Side.SELL

    @property
    def closing(self) -> Decimal:
        return closed_by(self.size, self.held).copy_sign(self.size)

    @property
    def opening(self) -> Decimal:
        return self.size - self.closing - self.older


@dataclass(frozen=True)
class Step:
    row: int
    at: datetime
    kind: Kind
    # Two for a vertical spread, the dearer leg first.
    legs: tuple[Leg, ...]
    order: str = ""


def closed_by(size: Decimal, held: Decimal) -> Decimal:
    """How much of a position a trade of that size closes. Both are signed, and the answer not."""
    return min(abs(size), abs(held)) if size * held < 0 else ZERO


def steps_of(history: History) -> list[Step]:
    held: dict[str, Decimal] = {}
    instruments: dict[str, Instrument] = {}
    steps: list[Step] = []
    for trade in sorted([*history.trades, *_expiries(history)], key=_in_order):
        if trade.symbol not in instruments:
            instruments[trade.symbol] = _instrument(trade)
        leg = _leg(trade, instruments[trade.symbol], held.get(trade.symbol, ZERO))
        if not leg.size:
            continue
        held[trade.symbol] = leg.held + leg.size - leg.older
        step = Step(trade.row, trade.at, trade.kind, (leg,), trade.order)
        if steps and _are_a_spread(steps[-1], step):
            first = steps.pop()
            step = replace(first, legs=tuple(sorted((*first.legs, leg), key=_dearer_first)))
        steps.append(step)
    return steps


def _in_order(trade: PastTrade) -> tuple[datetime, bool]:
    """An option's end comes before the shares that it delivers."""
    return trade.at, trade.kind is Kind.SETTLEMENT and not contract_of(trade.symbol)


def _expiries(history: History) -> Iterator[PastTrade]:
    """An option that the history never ends is taken to have expired worthless."""
    end = max(trade.at for trade in history.trades)
    for symbol, last in {trade.symbol: trade for trade in history.trades}.items():
        contract = contract_of(symbol)
        if contract and (bell := closing_bell(contract.expiry)) < end:
            worthless = {"side": None, "size": ZERO, "price": ZERO, "fees": ZERO}
            at = max(bell, last.at)
            yield last.model_copy(update={"kind": Kind.SETTLEMENT, "at": at, **worthless})


def _leg(trade: PastTrade, instrument: Instrument, held: Decimal) -> Leg:
    if trade.side is None:
        size = min(trade.size or abs(held), abs(held)).copy_sign(-held)
        return Leg(instrument, size, trade.price, trade.fees, held)
    leg = Leg(instrument, trade.size * trade.side.sign, trade.price, trade.fees, held)
    if trade.kind is Kind.SPLIT:
        return leg if held else replace(leg, size=ZERO)
    # Options and futures are often sold first. Shares and coins seldom are, unless it says so.
    is_owned = instrument.asset_class in (AssetClass.STOCK, AssetClass.CRYPTO)
    sells_older = trade.opens is None and trade.side is Side.SELL and is_owned and held >= 0
    ends_option = trade.kind is Kind.SETTLEMENT and instrument.contract
    if trade.opens is False or sells_older or ends_option:
        return replace(leg, older=leg.opening)
    return leg


def _instrument(trade: PastTrade) -> Instrument:
    symbol = trade.symbol
    usual = usual_instrument(symbol) or Instrument(
        symbol=symbol,
        asset_class=asset_class_of(symbol),
        underlying=underlying_of(symbol),
        tick=Decimal("0.01"),
        lot=Decimal(1),
    )
    whole = usual.asset_class in (AssetClass.OPTION, AssetClass.FUTURE)
    terms = {"multiplier": trade.multiplier, "currency": "USD"}
    return usual.model_copy(update=terms if whole else {**terms, "lot": _FINEST_LOT})


def _are_a_spread(one: Step, other: Step) -> bool:
    if len(one.legs) > 1 or (one.at, one.order) != (other.at, other.order):
        return False
    [a], [b] = one.legs, other.legs
    first, second = a.instrument.contract, b.instrument.contract
    if not (first and second and one.kind is other.kind is Kind.TRADE) or a.size != -b.size:
        return False
    lead, wing = sorted((a, b), key=_dearer_first)
    together = (a.size, b.size) in ((a.opening, b.opening), (a.closing, b.closing))
    return first.makes_vertical_with(second) and together and lead.price > wing.price


def _dearer_first(leg: Leg) -> Decimal:
    contract = leg.instrument.contract
    assert contract is not None
    return -contract.strike if contract.right is Right.PUT else contract.strike
