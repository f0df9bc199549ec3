"""The simulated broker's listings, cash and positions."""

import math
import zlib
from datetime import datetime, timedelta
from decimal import Decimal
from enum import StrEnum

from pydantic import BaseModel, Field

from brokers.instruments import AssetClass, Instrument, asset_class_of, underlying_of
from brokers.protocol import Activity, BrokerOrder, Status
from brokers.quotes import Quote
from guardrails_site.amounts import ZERO, floor_to
from guardrails_site.values import Value


class Call(StrEnum):
    PLACE = "place"
    CANCEL = "cancel"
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
    listed: dict[str, Listed] = {}
    positions: dict[str, Decimal] = {}
    activity: list[Activity] = []
    faults: list[Fault] = []
    login_expires_at: datetime | None = None
    # Whether prices wander and marketable orders fill by themselves.
    lively: bool = False
    # How long a fill takes to show in the positions.
    position_lag: timedelta = timedelta(0)
    lagging: list[Trade] = []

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
        if listed.bid < 0 or listed.ask <= 0:
            return None
        move = _wander(listed, now) if self.lively else ZERO
        depth = Decimal(100 if listed.frozen else 100 + int(now.timestamp()) % 99991)
        return Quote(
            bid=listed.bid + move,
            ask=listed.ask + move,
            bid_size=depth,
            ask_size=depth,
            delta=listed.delta,
            delayed=listed.delayed,
            quoted_at=listed.quoted_at or now,
            fetched_at=now,
        )

    def mid(self, symbol: str, now: datetime) -> Decimal | None:
        quote = self.quote(symbol, now)
        return quote.mid if quote else None

    def equity(self, now: datetime) -> Decimal:
        return self.cash + sum(
            self.listed[symbol].instrument.value_of(size, self.mid(symbol, now) or ZERO)
            for symbol, size in self.positions.items()
        )

    def reported_positions(self, now: datetime) -> dict[str, Decimal]:
        self.lagging = [trade for trade in self.lagging if now < trade.at + self.position_lag]
        sizes = dict(self.positions)
        for trade in self.lagging:
            sizes[trade.symbol] -= trade.size
        return {symbol: size for symbol, size in sizes.items() if size}

    def fill(self, order: BrokerOrder, size: Decimal, price: Decimal, now: datetime) -> BrokerOrder:
        instrument, signed = order.terms.instrument, size * order.terms.side.sign
        fee = instrument.value_of(size, price) * instrument.fee_rate
        self.cash -= instrument.value_of(signed, price) + fee
        self.positions[instrument.symbol] = self.positions.get(instrument.symbol, ZERO) + signed
        if self.position_lag:
            self.lagging.append(Trade(symbol=instrument.symbol, size=signed, at=now))
        filled = order.filled_size + size
        return order.model_copy(
            update={
                "filled_size": filled,
                "filled_cost": order.filled_cost + size * price,
                "fees": order.fees + fee,
                "status": Status.FILLED if filled >= order.terms.size else Status.PARTIALLY_FILLED,
                "changed_at": now,
            }
        )


def default_instrument(symbol: str) -> Instrument:
    asset_class = asset_class_of(symbol)
    is_coin = asset_class in (AssetClass.CRYPTO, AssetClass.PERPETUAL)
    return Instrument(
        symbol=symbol,
        asset_class=asset_class,
        underlying=underlying_of(symbol),
        tick=Decimal("0.01"),
        lot=Decimal("0.00000001" if is_coin else 1),
        multiplier=Decimal(100 if asset_class is AssetClass.OPTION else 1),
        currency=symbol.partition("/")[2].partition(":")[0] if is_coin else "USD",
    )


def sample_exchange(cash: Decimal = Decimal(100_000)) -> Exchange:
    """A market to try things on. The prices are made up."""
    prices = {"AAPL": 200, "MSFT": 400, "NVDA": 150, "SPY": 600, "QQQ": 520, "TSLA": 300}
    prices |= {"BTC/USD": 60_000, "ETH/USD": 3_000, "SOL/USD": 150}
    listed = {
        symbol: Listed(
            instrument=default_instrument(symbol),
            bid=price - Decimal("0.01"),
            ask=price + Decimal("0.01"),
        )
        for symbol, price in prices.items()
    }
    return Exchange(cash=cash, listed=listed, lively=True)


def _wander(listed: Listed, now: datetime) -> Decimal:
    """Up to 0.5% either way, as a function of the time, so every process sees one price."""
    moment = now.timestamp() + zlib.crc32(listed.instrument.symbol.encode())
    swing = 0.004 * math.sin(moment / 600) + 0.001 * math.sin(moment / 17)
    return floor_to(listed.bid * Decimal(swing), listed.instrument.tick)
