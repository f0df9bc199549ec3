"""A symbol as a broker's file spells it, in our spelling."""

import re
from contextlib import suppress
from datetime import date
from decimal import Decimal

from dateutil import parser as dates

from brokers.market.instruments import MONTH_CODES, Contract, Right, read_symbol

_ROOT, _STRIKE = r"(?P<root>[A-Z][A-Z0-9.]{0,5})", r"\$?(?P<strike>\d[\d,]{0,6}(\.\d{1,3})?)"
_SLASHED = r"(?P<day>\d\d?/\d\d?/\d{2,4})"
_OPTIONS = [
    # Schwab, then Robinhood's description, IBKR and Fidelity.
    re.compile(rf"^{_ROOT} {_SLASHED} {_STRIKE} (?P<right>[CP])(ALL|UT)?$"),
    re.compile(rf"\b{_ROOT} {_SLASHED} (?P<right>[CP])(ALL|UT) {_STRIKE}"),
    re.compile(rf"^{_ROOT} (?P<day>\d\d[A-Z]{{3}}\d\d) {_STRIKE} (?P<right>[CP])$"),
    re.compile(rf"^-?{_ROOT}(?P<day>\d{{6}})(?P<right>[CP])(?P<strike>\d{{1,5}}(\.\d{{1,3}})?)$"),
]
_FUTURE = re.compile(rf"/?([A-Z0-9]{{1,4}}[{MONTH_CODES}])(\d)")
_CUSIP = re.compile(r"\d{3}[A-Z0-9]{5}\d")


def option_in(text: str) -> str | None:
    for shape in _OPTIONS:
        if match := shape.search(text.upper()):
            with suppress(ValueError, OverflowError):
                day = dates.parse(match["day"], yearfirst=match["day"].isdigit()).date()
                strike = Decimal(match["strike"].replace(",", ""))
                return read_symbol(
                    Contract(match["root"], day, Right(match["right"]), strike).symbol
                )
    return None


def symbol_in(text: str, *, is_future: bool, traded: date) -> str | None:
    """None for what the gate does not trade, such as a bond or an option on a future."""
    text = text.upper()
    if option := option_in(text):
        return option
    if (is_future or text.startswith("/")) and (future := _FUTURE.fullmatch(text)):
        # Its year is one digit.
        return f"{future[1]}{(traded.year + (int(future[2]) - traded.year) % 10) % 100:02}"
    if _CUSIP.fullmatch(text):
        return None
    try:
        return read_symbol(re.sub(r"^([A-Z]{1,4})[ /]([A-C])$", r"\1.\2", text).removeprefix("/"))
    except ValueError:
        return None
