"""The simulated broker's listings, cash and positions."""

import math
import zlib
from datetime import datetime, timedelta
from decimal import Decimal
from enum import StrEnum

from pydantic import BaseModel, Field

from brokers.market.calendars import closing_bell
from brokers.market.instruments import Instrument, Right
from brokers.market.prices import is_possible
from brokers.market.quotes import Quote
from brokers.protocol import (
    Activity,
    ActivityKind,
    Bar,
    BrokerOrder,
    CompanyDates,
    Loan,
    Side,
    Status,
)
from guardrails_site.formats.amounts import ZERO, floor_to, share_of
from guardrails_site.formats.ids import new_id
from guardrails_site.formats.values import Value


class Call(StrEnum):
    PLACE = "place"
    CANCEL = "cancel"
    AMEND = "amend"
    ORDERS = "orders"
    POSITIONS = "positions"
    ACCOUNT = "account"
    QUOTES = "quotes"


class FaultKind(StrEnum):
    TIMEOUT = "timeout"
    ERROR = "error"
    MALFORMED = "malformed"
    AUTH_EXPIRED = "auth_expired"
    REJECTED = "rejected"
    TIMEOUT_AFTER_ACCEPT = "timeout_after_accept"
    REJECTED_BUT_FILLED = "rejected_but_filled"
    # On a cancel: the order fills first.
    FILLED_FIRST = "filled_first"
    # The call is carried out, and its answer takes a minute.
    STALL = "stall"


class Fault(Value):
    call: Call
    kind: FaultKind


class Listed(BaseModel):
    instrument: Instrument
    # A feed can send NaN, so the simulator can too.
    bid: Decimal = Field(allow_inf_nan=True)
    ask: Decimal = Field(allow_inf_nan=True)
    delta: Decimal | None = None
    # What trades in a day.
    volume: Decimal | None = None
    # None keeps the quote fresh as the clock moves.
    quoted_at: datetime | None = None
    # A frozen feed repeats one quote under fresh timestamps.
    frozen: bool = False
    delayed: bool = False


class Trade(Value):
    symbol: str
    size: Decimal
    at: datetime


class Exchange(BaseModel):
    cash: Decimal
    currency: str = "USD"
    listed: dict[str, Listed] = {}
    positions: dict[str, Decimal] = {}
    # Those two are stored apart, a row for each symbol.
    shelved: bool = False
    # For futures and perpetuals, which pay no price: size times the price that each was opened at.
    entered_at: dict[str, Decimal] = {}
    activity: list[Activity] = []
    faults: list[Fault] = []
    login_expires_at: datetime | None = None
    # By underlying.
    bars: dict[str, list[Bar]] = {}
    dates: dict[str, CompanyDates] = {}
    loan: Loan | None = None
    # Whether prices wander, marketable orders fill and options expire by themselves.
    lively: bool = False
    # Whether marketable orders fill by themselves, though prices stay still.
    fills: bool = False
    # How long a fill takes to show in the positions.
    position_lag: timedelta = timedelta(0)
    lagging: list[Trade] = []

    @property
    def matches(self) -> bool:
        return self.lively or self.fills

    def take_fault(self, call: Call) -> FaultKind | None:
        for fault in self.faults:
            if fault.call is call:
                self.faults.remove(fault)
                return fault.kind
        return None

    def quote(self, symbol: str, now: datetime) -> Quote | None:
        listed = self.listed.get(symbol)
        if not listed or not (listed.bid.is_finite() and listed.ask.is_finite()):
            return None
        move = _wander(listed, now) if self.lively else ZERO
        depth = Decimal(100 if listed.frozen else 100 + int(now.timestamp()) % 99991)
        quote = Quote(
            bid=listed.bid + move,
            ask=listed.ask + move,
            bid_size=depth,
            ask_size=depth,
            delta=listed.delta,
            delayed=listed.delayed,
            quoted_at=listed.quoted_at or now,
            fetched_at=now,
        )
        return quote if is_possible(quote, listed.instrument) else None

    def mid(self, symbol: str, now: datetime) -> Decimal | None:
        quote = self.quote(symbol, now)
        return quote.mid if quote else None

    def equity(self, now: datetime) -> Decimal:
        equity = self.cash
        for symbol, size in self.positions.items():
            mid, paid = self.mid(symbol, now), self.entered_at.get(symbol, ZERO)
            if mid is not None:
                equity += self._money(self.listed[symbol].instrument, size * mid - paid, now)
        return equity

    def reported_positions(
        self, now: datetime, symbols: list[str] | None = None
    ) -> dict[str, Decimal]:
        self.lagging = [trade for trade in self.lagging if now < trade.at + self.position_lag]
        sizes = {symbol: self.positions.get(symbol, ZERO) for symbol in symbols or self.positions}
        for trade in self.lagging:
            sizes[trade.symbol] = sizes.get(trade.symbol, ZERO) - trade.size
        return {symbol: size for symbol, size in sizes.items() if size}

    def set_position(self, symbol: str, size: Decimal, now: datetime) -> None:
        """Without a trade, so no price is paid."""
        instrument, change = self.listed[symbol].instrument, size - self.positions.get(symbol, ZERO)
        self._trade(
            instrument,
            change,
            (self.mid(symbol, now) or ZERO) if instrument.margined else ZERO,
            now,
        )

    def fill(self, order: BrokerOrder, size: Decimal, price: Decimal, now: datetime) -> BrokerOrder:
        terms, instrument = order.terms, order.terms.instrument
        legs = terms.split_cost(
            size * price,
            lambda leg: size * leg.ratio * (self.mid(leg.instrument.symbol, now) or ZERO),
        )
        costs = {leg.instrument.symbol: cost for leg, cost in legs}
        fee = instrument.fee_on(size, self._money(instrument, size * price, now))
        in_kind = ZERO
        if instrument.fee_in_kind and terms.side is Side.BUY:
            fee, in_kind = ZERO, floor_to(size * instrument.fee_rate, instrument.lot)
        self.cash -= fee
        for leg, cost in legs:
            signed = size * leg.ratio * leg.side.sign
            self._trade(leg.instrument, signed, round(cost / abs(signed), 18), now)
            if self.position_lag:
                self.lagging.append(Trade(symbol=leg.instrument.symbol, size=signed, at=now))
        # Like several exchanges, it says nothing of a fee that it takes in the coin.
        if in_kind:
            self.positions[instrument.symbol] -= in_kind
        filled = order.filled_size + size
        return order.model_copy(
            update={
                "filled_size": filled,
                "filled_cost": order.filled_cost + size * price,
                "wing_cost": (order.wing_cost or ZERO) + costs[terms.wing.symbol]
                if terms.wing
                else None,
                "fees": order.fees + fee,
                "status": Status.FILLED if filled >= terms.size else Status.PARTIALLY_FILLED,
                "changed_at": now,
            }
        )

    def settle(self, symbol: str, contracts: Decimal, *, delivers: bool, now: datetime) -> None:
        """End that many of an option: assigned or exercised if it delivers, and else expired."""
        option, held = self.listed[symbol].instrument, self.positions[symbol]
        assert option.contract is not None
        ended, stock, kind = contracts.copy_sign(held), None, ActivityKind.EXPIRY
        self._trade(option, -ended, ZERO, now)
        if delivers:
            stock = self.listed[option.underlying].instrument
            shares = ended * option.multiplier * (1 if option.contract.right is Right.CALL else -1)
            self._trade(stock, shares, option.contract.strike, now)
            kind = ActivityKind.EXERCISE if held > 0 else ActivityKind.ASSIGNMENT
        self.activity.append(
            Activity(
                id=new_id("act"),
                kind=kind,
                at=now,
                option=option,
                contracts=contracts,
                delivered=stock,
            )
        )

    def settle_expired(self, now: datetime) -> None:
        for symbol, size in list(self.positions.items()):
            option = self.listed[symbol].instrument
            if (contract := option.contract) and now >= closing_bell(contract.expiry):
                spot = self.mid(option.underlying, now) or contract.strike
                delivers = (
                    spot > contract.strike
                    if contract.right is Right.CALL
                    else spot < contract.strike
                )
                self.settle(symbol, abs(size), delivers=delivers, now=now)

    def _trade(self, instrument: Instrument, size: Decimal, price: Decimal, now: datetime) -> None:
        symbol, paid = instrument.symbol, size * price
        held = self.positions.pop(symbol, ZERO)
        if held + size:
            self.positions[symbol] = held + size
        if instrument.margined:
            # Only the profit or loss on what it closes changes hands.
            closed = min(abs(size), abs(held)).copy_sign(held) if held * size < 0 else ZERO
            entered = self.entered_at.pop(symbol, ZERO)
            released = share_of(entered, closed, held) if closed else ZERO
            if held + size:
                self.entered_at[symbol] = entered - released + (size + closed) * price
            paid = released - closed * price
        self.cash -= self._money(instrument, paid, now)

    def _money(self, instrument: Instrument, points: Decimal, now: datetime) -> Decimal:
        rate = self.mid(f"{instrument.currency}/{self.currency}", now)
        return points * instrument.multiplier * (rate or 1)


def _wander(listed: Listed, now: datetime) -> Decimal:
    """Up to 0.5% either way, as a function of the time, so every process sees one price."""
    moment = now.timestamp() + zlib.crc32(listed.instrument.symbol.encode())
    swing = 0.004 * math.sin(moment / 600) + 0.001 * math.sin(moment / 17)
    return floor_to(listed.bid * Decimal(swing), listed.instrument.tick)
