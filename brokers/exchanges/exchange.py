"""What the adapter needs of one exchange.

Lists are read through ccxt's raw endpoints, because its unified calls return a single page and
fill in what a reply leaves out.
"""

from abc import abstractmethod
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from math import ceil
from typing import Annotated, Any

from pydantic import AfterValidator, PlainValidator

from brokers.common.bars import between
from brokers.common.legs import awaiting_price
from brokers.common.times import from_milliseconds, milliseconds
from brokers.connection.replies import MaybeNumber
from brokers.exchanges.connection import Connection
from brokers.exchanges.markets import Market, Markets
from brokers.market.history import Candle, LastTrade, Timeframe
from brokers.market.quotes import Quote
from brokers.protocol import Activity, BrokerOrder, OrderRequest, OrderType, Side, Status, Terms
from guardrails_site.formats.amounts import ZERO, plain

_BARS_A_PAGE = 250
_PRICES = ("open", "high", "low", "close")

Moment = Annotated[datetime, PlainValidator(from_milliseconds)]
# An exchange writes "" or 0 for a price that an order does not have.
Price = Annotated[MaybeNumber, AfterValidator(lambda price: price or None)]


@dataclass(frozen=True)
class Coin:
    name: str
    # With what open orders hold, less what is borrowed.
    balance: Decimal
    # With the open profit of the perpetuals that settle in it.
    equity: Decimal
    worth_usd: Decimal | None


@dataclass(frozen=True)
class Contracts:
    """A position in something other than a coin."""

    market_id: str
    size: Decimal
    price: Decimal | None
    # Why it cannot be followed, if the exchange's row shows a reason.
    oddity: str = ""


@dataclass(frozen=True)
class OrderRow:
    id: str
    wire_id: str
    market_id: str
    spot: bool
    side: Side
    # None if the order names an amount of money, or a share of a position.
    size: Decimal | None
    limit_price: Decimal | None
    stop_price: Decimal | None
    status: Status
    filled_size: Decimal
    filled_cost: Decimal
    # By coin. A rebate is negative.
    fees: dict[str, Decimal]
    placed_at: datetime
    changed_at: datetime
    note: str = ""


@dataclass(frozen=True)
class Ticker:
    quote: Quote | None
    last: LastTrade | None


class Exchange(Connection):
    @cached_property
    def markets(self) -> Markets:
        return Markets(self)

    @abstractmethod
    def key_can_withdraw(self) -> bool: ...

    @abstractmethod
    def coins(self) -> list[Coin]: ...

    @abstractmethod
    def contracts(self, only: Market | None) -> list[Contracts]:
        """One perpetual's position, or every one in a derivative or on margin, of any kind."""

    @abstractmethod
    def other_live_orders(self) -> list[str]:
        """Names each live order of a kind that `orders` does not list."""

    @abstractmethod
    def orders(self, since: datetime) -> list[OrderRow]:
        """An order may be listed twice. The later row is the newer."""

    @abstractmethod
    def order(self, order_id: str) -> OrderRow | None: ...

    @abstractmethod
    def activity(self, since: datetime) -> list[Activity]:
        """In the account's currency only."""

    @abstractmethod
    def tickers(self, *, spot: bool, only: str | None) -> dict[str, Ticker]:
        """By market id: one market's, or those of all of that kind."""

    @abstractmethod
    def set_leverage(self, market: Market, leverage: Decimal) -> None: ...

    def require_cross_margin(self) -> None:
        """For an exchange where the account, and not the order, chooses how it is margined."""

    @abstractmethod
    def extras(self, request: OrderRequest) -> dict[str, Any]:
        """The parameters that this exchange needs beyond ccxt's common ones."""

    @abstractmethod
    def send(self, body: dict[str, Any]) -> str:
        """Place what ccxt's `create_order_request` built, and return its id."""

    @abstractmethod
    def cancel(self, order_id: str) -> None: ...

    def candles(
        self, market: Market, timeframe: Timeframe, start: datetime, end: datetime
    ) -> list[Candle]:
        found, page = [], timeframe.length * _BARS_A_PAGE
        for number in range(ceil((end - start) / page)):
            first = milliseconds(start + number * page)
            until = {"until": milliseconds(start + (number + 1) * page) - 1}
            asked = (market.instrument.symbol, timeframe.value, first, _BARS_A_PAGE, until)
            for began, *prices, coins in self.call(self.client.fetch_ohlcv, *asked):
                figures = {n: Decimal(str(p)) for n, p in zip(_PRICES, prices, strict=True)}
                volume = Decimal(str(coins)) / market.instrument.multiplier
                found.append(Candle(at=from_milliseconds(began), volume=volume, **figures))
        return between(found, start, end)

    def perpetual_named(self, market_id: str) -> str | None:
        market = self.markets.with_id(market_id, spot=False) if market_id else None
        return market.instrument.symbol if market else None

    def coin_named(self, sent: str) -> str:
        """ccxt renames a few coins, in symbols too."""
        return str(self.client.safe_currency_code(sent))

    def report(self, row: OrderRow) -> BrokerOrder | None:
        """None if it cannot be put in the gate's terms."""
        market = self.markets.with_id(row.market_id, spot=row.spot)
        size = row.size or row.filled_size
        if market is None or market.instrument.currency != self.account.currency or not size:
            return None
        instrument, fees = market.instrument, dict(row.fees)
        in_kind = fees.pop(instrument.underlying, ZERO) if row.side is Side.BUY else ZERO
        in_cash = fees.pop(self.account.currency, ZERO)
        unbooked = [f"Its fee was {plain(fee)} {coin}." for coin, fee in fees.items() if fee]
        report = BrokerOrder(
            id=row.id,
            wire_id=row.wire_id or None,
            terms=Terms(
                instrument=instrument,
                side=row.side,
                size=size,
                order_type=OrderType.having(limit=bool(row.limit_price), stop=bool(row.stop_price)),
                limit_price=row.limit_price,
                stop_price=row.stop_price,
            ),
            status=row.status,
            filled_size=row.filled_size,
            filled_cost=row.filled_cost,
            fees=in_cash,
            fees_in_kind=in_kind,
            placed_at=row.placed_at,
            changed_at=row.changed_at,
            note=" ".join([row.note, *unbooked]).strip(),
        )
        return awaiting_price(report) if row.filled_size and not row.filled_cost else report
