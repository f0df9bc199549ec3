"""An account's options as a trader reads them, from the book and the guard's last advice."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from brokers.market.calendars import new_york_day
from brokers.market.instruments import Instrument, Right
from brokers.venues import connect
from guardrails_site.formats.amounts import ZERO
from orders.book.book import Book
from orders.book.holding import Holding
from orders.book.records import GuardWork
from orders.book.totals import exposure_by_family, line_of, totals_of
from orders.ledger.incidents import open_subjects
from orders.ledger.ledger import Ledger
from orders.ledger.marks import unpriced
from orders.market.company_dates import next_reports
from orders.models import IncidentKind
from orders.protection.assignment.job import why_not_armed
from orders.protection.assignment.shorts import option_holdings, pair_shorts
from policies.facts.collateral import Line, requirement
from policies.vocabulary import cadence

_ADVICE_IS_OLD_AFTER = 4 * cadence.ASSIGNMENT_GUARD


@dataclass(frozen=True)
class Backing:
    """What stands behind a series: one underlying, expiry and right."""

    cash: Decimal
    # How many of the book's shorts share it.
    shorts: int
    shares: Decimal
    uncovered: bool


@dataclass(frozen=True)
class ShortRow:
    holding: Holding
    wing: Instrument | None
    days_left: int
    backing: Backing
    # A report that falls on or before expiry.
    earnings: date | None
    work: GuardWork | None
    advice_is_old: bool
    # It or its underlying has no price, so advice to leave it alone proves nothing.
    unpriced: bool
    alarmed: bool
    unarmed: str | None
    managed: Decimal

    @property
    def size(self) -> Decimal:
        return -self.holding.position

    @property
    def percent_clear(self) -> Decimal | None:
        """How far spot is out of the money, against the strike. In the money, it is negative."""
        if self.work is None or self.work.spot is None:
            return None
        contract = _line(self.holding).contract
        above = (self.work.spot - contract.strike) * 100 / contract.strike
        return above if contract.right is Right.PUT else -above

    @property
    def percent_away(self) -> Decimal:
        return abs(self.percent_clear or ZERO)


@dataclass(frozen=True)
class LongRow:
    holding: Holding
    days_left: int
    is_wing: bool

    @property
    def value(self) -> Decimal | None:
        return None if self.holding.mark is None else self.holding.value(self.holding.position)


@dataclass(frozen=True)
class Factor:
    name: str
    collateral: Decimal
    # What its cap counts: shares and premium too.
    exposure: Decimal


def short_rows(ledger: Ledger) -> list[ShortRow]:
    """The nearest expiry comes first."""
    book, broker, today = ledger.book, connect(ledger.account), new_york_day(ledger.now)
    follows = ledger.policy.options.earnings_follow
    names = {holding.instrument.underlying for holding in option_holdings(book)}
    reports = next_reports(ledger.account, {follows.get(name, name) for name in names}, ledger.now)
    alarmed = open_subjects(ledger.account, IncidentKind.ASSIGNMENT_RISK)
    rows, blind = [], unpriced(ledger)
    for holding, wing in pair_shorts(book):
        symbol, underlying = holding.instrument.symbol, holding.instrument.underlying
        expiry, work = _line(holding).contract.expiry, book.guard.get(symbol)
        report = reports.get(follows.get(underlying, underlying))
        rows.append(
            ShortRow(
                holding,
                wing.instrument if wing else None,
                days_left=(expiry - today).days,
                backing=_backing(book, holding),
                earnings=report if report and report <= expiry else None,
                work=work,
                advice_is_old=bool(work and ledger.now - work.advised_at > _ADVICE_IS_OLD_AFTER),
                unpriced=symbol in blind or bool(work and work.spot is None),
                alarmed=symbol in alarmed,
                unarmed=why_not_armed(ledger, broker, symbol),
                managed=book.managed_size(holding),
            )
        )
    return sorted(rows, key=lambda row: row.days_left)


def long_rows(ledger: Ledger) -> list[LongRow]:
    today = new_york_day(ledger.now)
    wings = {wing.instrument.symbol for _, wing in pair_shorts(ledger.book) if wing}
    rows = [
        LongRow(held, (_line(held).contract.expiry - today).days, held.instrument.symbol in wings)
        for held in option_holdings(ledger.book)
        if held.position > 0
    ]
    return sorted(rows, key=lambda row: row.days_left)


def collateral_by_expiry(book: Book) -> list[tuple[date, Decimal]]:
    return sorted(item for item in book.totals().collateral_by_expiry.items() if item[1])


def collateral_by_factor(ledger: Ledger) -> list[Factor]:
    """The most collateral comes first. A symbol in two factors counts in both."""
    book = ledger.book
    collateral: dict[str, Decimal] = defaultdict(Decimal)
    exposure: dict[str, Decimal] = defaultdict(Decimal)
    for family, amount in exposure_by_family(book.holdings.values()).items():
        pledged = sum(totals_of(book.options_on(family), None).collateral_by_expiry.values(), ZERO)
        for name in ledger.policy.factors_of(family):
            collateral[name] += pledged
            exposure[name] += amount
    factors = [Factor(name, cash, exposure[name]) for name, cash in collateral.items() if cash]
    return sorted(factors, key=lambda factor: -factor.collateral)


def _backing(book: Book, short: Holding) -> Backing:
    underlying, series = short.instrument.underlying, _line(short).series
    lines = [_line(holding) for holding in book.options_on(underlying) if holding.position]
    own = [line for line in lines if line.series == series]
    alone = requirement(own, shares=ZERO)
    lacking = requirement(lines, shares=book.position(underlying)).uncovered
    return Backing(
        cash=alone.cash,
        shorts=sum(line.size < 0 for line in own),
        shares=alone.uncovered,
        uncovered=bool(alone.uncovered and lacking),
    )


def _line(holding: Holding) -> Line:
    return line_of(holding, holding.position)
