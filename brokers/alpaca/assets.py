"""Alpaca's assets as instruments, and what happens to an account as activity."""

from datetime import date, datetime, time
from decimal import Decimal

from brokers.alpaca import shapes
from brokers.market import listings
from brokers.market.calendars import NEW_YORK
from brokers.market.instruments import AssetClass, Instrument, contract_of
from brokers.market.stand_in import stand_in
from brokers.protocol import Activity, ActivityKind
from guardrails_site.formats.amounts import ONE, ZERO

FINEST_STEP = Decimal("0.000000001")
# The least that an order may be worth.
_LEAST_IN_STOCK, _LEAST_IN_COIN = Decimal(1), Decimal(10)
_OPTION_ENDS = {
    "OPEXP": ActivityKind.EXPIRY,
    "OPASN": ActivityKind.ASSIGNMENT,
    "OPEXC": ActivityKind.EXERCISE,
}
# OPTRD is left out: it is the shares of an assignment or exercise, which has its own row.
_CASH_MOVES = {
    ActivityKind.TRANSFER: ("CSD", "CSW", "TRANS", "ACATC", "JNL"),
    ActivityKind.FEE: ("FEE", "CFEE", "PTC", "DIVFEE"),
    ActivityKind.INCOME: ("DIV", "INT", "CGD", "PTR", "OPCSH"),
}


def named(symbol: str, asset_class: str, size: Decimal, fee_rate: Decimal) -> Instrument:
    """What an order or position is in, without a lookup."""
    if asset_class == "us_option" and contract_of(symbol):
        return listings.option(symbol)
    if asset_class == "crypto":
        return _coin(_pair(symbol), FINEST_STEP, FINEST_STEP, fee_rate)
    if asset_class != "us_equity":
        return stand_in(symbol)
    return listings.stock(symbol, lot=FINEST_STEP if size % 1 else ONE)


def from_asset(asset: shapes.Asset, fee_rate: Decimal) -> Instrument:
    if "/" not in asset.symbol:
        if not asset.fractionable:
            return listings.stock(asset.symbol)
        stock = listings.stock(asset.symbol, lot=FINEST_STEP)
        return stock.model_copy(update={"min_value": _LEAST_IN_STOCK})
    if not (asset.price_increment and asset.min_trade_increment):
        raise ValueError(f"{asset.symbol} has no increments.")
    return _coin(asset.symbol, asset.price_increment, asset.min_trade_increment, fee_rate)


def from_contract(contract: shapes.Contract) -> Instrument:
    return listings.option(
        contract.symbol,
        underlying=contract.underlying_symbol,
        penny=contract.ppind,
        multiplier=contract.multiplier,
        adjusted=contract.size != contract.multiplier,
    )


def from_activity(row: shapes.Activity) -> Activity | None:
    """None for what moves no cash and ends no option. A change of position shows as drift."""
    if row.status == "canceled":
        return None
    amount = row.net_amount or ZERO
    if kind := _OPTION_ENDS.get(row.activity_type):
        if not (row.symbol and row.qty):
            raise ValueError("The end of an option names no contracts.")
        option = listings.option(row.symbol)
        return Activity(
            id=row.id,
            kind=kind,
            at=_time_of(row),
            amount=amount,
            option=option,
            contracts=abs(row.qty),
            delivered=None if kind is ActivityKind.EXPIRY else listings.delivered_by(option),
        )
    for kind, prefixes in _CASH_MOVES.items():
        if amount and row.activity_type.startswith(prefixes):
            is_coin = row.symbol and row.activity_type == "CFEE"
            symbol = _pair(row.symbol or "") if is_coin else row.symbol or None
            return Activity(id=row.id, kind=kind, amount=amount, at=_time_of(row), symbol=symbol)
    return None


def _time_of(row: shapes.Activity) -> datetime:
    if row.created_at:
        return row.created_at
    return datetime.combine(date.fromisoformat((row.date or "")[:10]), time(), NEW_YORK)


def _pair(symbol: str) -> str:
    """A position or a fee is spelt BTCUSD."""
    return symbol if "/" in symbol else f"{symbol.removesuffix('USD')}/USD"


def _coin(pair: str, tick: Decimal, lot: Decimal, fee_rate: Decimal) -> Instrument:
    coin, currency = pair.split("/")
    return Instrument(
        symbol=pair,
        asset_class=AssetClass.CRYPTO,
        underlying=coin,
        currency=currency,
        tick=tick,
        lot=lot,
        min_value=_LEAST_IN_COIN,
        fee_rate=fee_rate,
        fee_in_kind=True,
    )
