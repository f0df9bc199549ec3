"""Schwab's quotes, chains, bars and dividends."""

from datetime import datetime

from pydantic import AliasChoices, AwareDatetime, Field

from brokers.common.bars import WireBar
from brokers.common.times import from_milliseconds, next_of
from brokers.connection.replies import Camel, MaybeNumber, Number
from brokers.market import listings
from brokers.market.history import LastTrade
from brokers.market.instruments import Instrument
from brokers.market.quotes import Quote
from brokers.protocol import CompanyDates
from brokers.retail import symbols


class _Prices(Camel):
    bid_price: MaybeNumber = None
    ask_price: MaybeNumber = None
    last_price: MaybeNumber = None
    last_size: MaybeNumber = None
    bid_size: MaybeNumber = None
    ask_size: MaybeNumber = None
    quote_time: int | None = None
    trade_time: int | None = None
    security_status: str | None = None
    delta: MaybeNumber = None


class _Reference(Camel):
    underlying: str | None = None
    multiplier: Number = listings.STANDARD_CONTRACT
    is_penny_pilot: bool = False


class _Fundamental(Camel):
    div_ex_date: datetime | None = None
    next_div_ex_date: datetime | None = None
    # One payment. `divAmount` is a year's.
    div_pay_amount: MaybeNumber = None


class Listing(Camel):
    """Unknown symbols come as one more of these, under `errors` and with none of its fields."""

    asset_main_type: str | None = None
    realtime: bool = False
    prices: _Prices = Field(default=_Prices(), validation_alias="quote")
    reference: _Reference = _Reference()
    fundamental: _Fundamental = _Fundamental()

    def instrument(self, symbol: str) -> Instrument | None:
        if self.asset_main_type == "OPTION":
            return symbols.option(
                symbol,
                underlying=self.reference.underlying,
                penny=self.reference.is_penny_pilot,
                multiplier=self.reference.multiplier,
            )
        return listings.stock(symbol) if self.asset_main_type in ("EQUITY", "INDEX") else None

    def quote(self) -> Quote | None:
        shown = self.prices
        bid, ask, stamp = shown.bid_price, shown.ask_price, shown.quote_time
        if self.asset_main_type == "INDEX":
            bid, ask, stamp = shown.last_price, shown.last_price, shown.trade_time
        if not stamp or shown.security_status == "Halted":
            return None
        return listings.usable_quote(
            bid,
            ask,
            from_milliseconds(stamp),
            bid_size=shown.bid_size,
            ask_size=shown.ask_size,
            delayed=not self.realtime,
            # -999 stands for a figure that Schwab lacks.
            delta=shown.delta if shown.delta is not None and abs(shown.delta) <= 1 else None,
            may_lack_bid=self.asset_main_type == "OPTION",
        )

    def last_trade(self) -> LastTrade | None:
        shown = self.prices
        if not shown.last_price:
            return None
        at = from_milliseconds(shown.trade_time) if shown.trade_time else None
        return LastTrade(price=shown.last_price, size=shown.last_size, at=at)

    def company_dates(self) -> CompanyDates:
        known = self.fundamental
        ex_date = next_of(at.date() for at in (known.div_ex_date, known.next_div_ex_date) if at)
        return CompanyDates(ex_dividend=ex_date, dividend=known.div_pay_amount if ex_date else None)


class _Contract(Camel):
    symbol: str
    multiplier: Number
    # Real replies drop the "is" that the specification has.
    penny: bool | None = Field(None, validation_alias=AliasChoices("pennyPilot", "isPennyPilot"))
    adjusted: bool | None = Field(
        None, validation_alias=AliasChoices("nonStandard", "isNonStandard")
    )


class Chain(Camel):
    is_chain_truncated: bool = False
    # By expiry and then by strike.
    call_exp_date_map: dict[str, dict[str, list[_Contract]]]
    put_exp_date_map: dict[str, dict[str, list[_Contract]]]

    def contracts(self, underlying: str) -> list[Instrument]:
        return [
            symbols.option(
                contract.symbol,
                underlying=underlying,
                penny=bool(contract.penny),
                multiplier=contract.multiplier,
                adjusted=bool(contract.adjusted),
            )
            for expiries in (self.call_exp_date_map, self.put_exp_date_map)
            for strikes in expiries.values()
            for contracts in strikes.values()
            for contract in contracts
        ]


class _Candle(WireBar):
    at: AwareDatetime = Field(validation_alias="datetime")


class History(Camel):
    candles: list[_Candle]
