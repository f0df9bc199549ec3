"""Builds activity from a broker's transactions."""

from datetime import datetime
from decimal import Decimal

from brokers.market.instruments import Instrument
from brokers.market.listings import delivered_by
from brokers.protocol import Activity, ActivityKind
from brokers.retail.symbols import ours
from guardrails_site.formats.amounts import ZERO


def money(
    name: str, kind: ActivityKind | None, amount: Decimal, at: datetime, symbol: str | None = None
) -> list[Activity]:
    """Money of no known kind never hides a loss: coming in it is a transfer, going out a fee."""
    kind = kind or (ActivityKind.TRANSFER if amount > 0 else ActivityKind.FEE)
    symbol = ours(symbol) if symbol and kind is not ActivityKind.TRANSFER else None
    return [Activity(id=name, kind=kind, amount=amount, at=at, symbol=symbol)] if amount else []


def commission(name: str, amount: Decimal, at: datetime, symbol: str | None) -> list[Activity]:
    """These brokers put no fees on an order, so this is the only report of them."""
    return money(f"{name} fee", ActivityKind.FEE, amount, at, symbol)


def option_ended(
    name: str,
    kind: ActivityKind,
    option: Instrument,
    contracts: Decimal,
    at: datetime,
    *,
    cash: Decimal = ZERO,
) -> Activity:
    in_shares = kind is not ActivityKind.EXPIRY and not cash
    return Activity(
        id=name,
        kind=kind,
        amount=cash,
        at=at,
        option=option,
        contracts=abs(contracts),
        delivered=delivered_by(option) if in_shares else None,
    )


def ending_in(words: str) -> ActivityKind | None:
    """How an option ended, by the broker's words for it."""
    stems = {
        "assign": ActivityKind.ASSIGNMENT,
        "exercis": ActivityKind.EXERCISE,
        "expir": ActivityKind.EXPIRY,
    }
    return next((kind for stem, kind in stems.items() if stem in words.lower()), None)
