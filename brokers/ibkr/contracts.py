"""IBKR's contracts as instruments. Orders and quotes take a contract's id, never its symbol."""

from collections.abc import Iterator
from datetime import date, timedelta
from decimal import Decimal

from brokers.connection.replies import readable
from brokers.errors import BrokerError, BrokerRefused, BrokerUnavailable, Cause
from brokers.ibkr import shapes
from brokers.ibkr.gateway import Gateway, NotListed
from brokers.market import listings
from brokers.market.instruments import (
    MONTH_CODES,
    AssetClass,
    Contract,
    Instrument,
    Right,
    asset_class_of,
    contract_of,
    month_of,
    read_symbol,
)
from brokers.market.stand_in import is_stand_in, stand_in
from guardrails_site.formats.amounts import ONE, plain
from guardrails_site.formats.values import Value

MOST_STRIKES_IN_A_CHAIN = 400
_KEPT_FOR = timedelta(hours=12)
_OUTLASTS_TRADES = timedelta(days=9)
_MONTH_NAMES = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_US_EXCHANGES = {"NYSE", "NASDAQ", "ISLAND", "ARCA", "AMEX", "BATS", "IEX", "CBOE", "PINK"}
_CME_EXCHANGES = {"CME", "CBOT", "NYMEX", "COMEX"}
# Where IBKR files a future under another name than the exchange's.
_FILED_UNDER = {"6A": "AUD", "6B": "GBP", "6C": "CAD", "6E": "EUR", "6J": "JPY", "6M": "MXP"}
_FILED_UNDER |= {"6N": "NZD", "6S": "CHF", "SIL": "SI", "BTC": "BRR", "ETH": "ETHUSDRR"}


class Known(Value):
    conid: int
    instrument: Instrument
    # The order types that may work outside regular hours, which our own names match.
    types_after_hours: tuple[str, ...] = ()


class _Chain(Value):
    options: list[Instrument]


class Contracts:
    def __init__(self, gateway: Gateway) -> None:
        self.gateway, self.memory = gateway, gateway.memory
        self._by_conid: dict[int, Known] = {}

    @readable()
    def by_conid(self, conid: int) -> Known:
        if conid not in self._by_conid:
            recent = self.memory.recall(f"conid:{conid}", Known)
            self._by_conid[conid] = recent or self._look_up(conid)
        return self._by_conid[conid]

    @readable()
    def find(self, symbol: str) -> Known | None:
        if known := self.memory.recall(f"symbol:{symbol}", Known):
            return known
        try:
            found = (self.by_conid(conid) for conid in self._candidates(symbol))
            return next((known for known in found if known.instrument.symbol == symbol), None)
        except NotListed:
            return None

    def require(self, instrument: Instrument) -> Known:
        if known := self.find(instrument.symbol):
            return known
        raise BrokerRefused(f"IBKR does not list {instrument.symbol}.", Cause.BAD_ORDER)

    @readable()
    def chain(self, underlying: str, first: date, last: date) -> list[Instrument]:
        try:
            conid, months = self._option_months(underlying)
        except NotListed:
            return []
        wanted = [month for month in months if first.replace(day=1) <= month <= last]
        options = [each for month in wanted for each in self._month(underlying, conid, month)]
        return [each for each in options if each.contract and first <= each.contract.expiry <= last]

    def _look_up(self, conid: int) -> Known:
        try:
            known = self._describe(conid)
        except BrokerError:
            # An option that has expired stays in the list of trades for a week.
            if old := self.memory.recall(f"was:{conid}", Known):
                return old
            raise
        self.memory.keep(f"conid:{conid}", known, _KEPT_FOR)
        self.memory.keep(f"was:{conid}", known, _OUTLASTS_TRADES)
        if not is_stand_in(known.instrument):
            self.memory.keep(f"symbol:{known.instrument.symbol}", known, _KEPT_FOR)
        return known

    def _candidates(self, symbol: str) -> Iterator[int]:
        if contract := contract_of(symbol):
            yield from self._option_conids(contract)
        elif asset_class_of(symbol) is AssetClass.FUTURE:
            yield from self._future_conids(symbol)
        elif asset_class_of(symbol) is AssetClass.STOCK:
            name = _spaced(symbol)
            reply = self.gateway.get("/trsrv/stocks", symbols=name)
            for company in reply.parse(dict[str, list[shapes.Company]]).get(name, []):
                yield from (listed.conid for listed in company.contracts if listed.is_us)

    def _future_conids(self, symbol: str) -> list[int]:
        name = _FILED_UNDER.get(symbol[:-3], symbol[:-3])
        month = month_of(symbol)
        reply = self.gateway.get("/trsrv/futures", symbols=name)
        futures = reply.parse(dict[str, list[shapes.Future]]).get(name, [])
        expiring = {f.conid: divmod(f.expiration_date // 100, 100) for f in futures}
        # Crude oil ends in the month before the one it is named for, and SOFR three months after.
        gaps = {c: abs((y - month.year) * 12 + m - month.month) for c, (y, m) in expiring.items()}
        return sorted((conid for conid in gaps if gaps[conid] <= 3), key=gaps.__getitem__)

    def _option_conids(self, contract: Contract) -> list[int]:
        conid, months = self._option_months(listings.option(contract.symbol).underlying)
        month = contract.expiry.replace(day=1)
        if month not in months or contract.strike not in self._strikes(conid, month):
            return []
        options = self._options(conid, month, contract.strike, right=contract.right.value)
        return [option.conid for option in options if _occ(option) == contract.symbol]

    def _option_months(self, underlying: str) -> tuple[str, list[date]]:
        """IBKR lists no strikes for an underlying that was not searched for in this session."""
        name = _spaced(underlying)
        reply = self.gateway.get("/iserver/secdef/search", symbol=name)
        for match in reply.parse(list[shapes.Match]):
            if match.conid and match.symbol == name and match.description in _US_EXCHANGES:
                for section in match.sections or []:
                    if section.sec_type == "OPT" and section.months:
                        return match.conid, list(map(_read_month, section.months.split(";")))
        raise NotListed(f"IBKR lists no options on {underlying}.")

    def _strikes(self, conid: str, month: date) -> set[Decimal]:
        reply = self.gateway.get("/iserver/secdef/strikes", **_in_month(conid, month))
        strikes = reply.parse(shapes.Strikes)
        if not (strikes.call or strikes.put):
            raise BrokerUnavailable("IBKR gave no strikes for a month that it lists.")
        return {*strikes.call, *strikes.put}

    def _options(self, conid: str, month: date, at: Decimal, **more: str) -> list[shapes.Option]:
        params = {**_in_month(conid, month), "strike": plain(at), **more}
        return self.gateway.get("/iserver/secdef/info", **params).parse(list[shapes.Option])

    def _month(self, underlying: str, conid: str, month: date) -> list[Instrument]:
        def ask() -> _Chain:
            strikes = sorted(self._strikes(conid, month))
            if len(strikes) > MOST_STRIKES_IN_A_CHAIN:
                raise BrokerRefused(
                    f"IBKR takes one request for each strike, and {underlying} has {len(strikes)} "
                    f"in {month:%Y-%m}. The most that are read is {MOST_STRIKES_IN_A_CHAIN}."
                )
            return _Chain(
                options=[
                    listings.option(_occ(each), underlying=underlying, multiplier=each.multiplier)
                    for strike in strikes
                    for each in self._options(conid, month, strike)
                ]
            )

        return self.memory.recall_or(f"chain:{conid}:{month}", _Chain, _KEPT_FOR, ask).options

    def _describe(self, conid: int) -> Known:
        details = self.gateway.get(f"/iserver/contract/{conid}/info").parse(shapes.Details)
        symbol = _our_symbol(details)
        if symbol is None:
            name = f"{details.instrument_type}-{details.symbol}-{conid}"
            other = stand_in(name, multiplier=details.multiplier or ONE, currency=details.currency)
            return Known(conid=conid, instrument=other)
        if details.instrument_type == "STK":
            types = ("limit", "stop_limit")
            return Known(conid=conid, instrument=listings.stock(symbol), types_after_hours=types)

        reply = self.gateway.ask("/iserver/contract/rules", conid=conid, isBuy=True)
        rules = reply.parse(shapes.Rules)
        if details.multiplier is None:
            raise BrokerUnavailable(f"IBKR gave no multiplier for {symbol}.")
        if details.instrument_type == "OPT":
            underlying = details.symbol.replace(" ", ".")
            listed = listings.option(symbol, underlying=underlying, multiplier=details.multiplier)
        else:
            listed = Instrument(
                symbol=symbol,
                asset_class=AssetClass.FUTURE,
                underlying=symbol[:-3],
                tick=rules.increment,
                lot=ONE,
                multiplier=details.multiplier / (rules.price_magnifier or ONE),
            )
        return Known(
            conid=conid,
            instrument=_with_ticks(listed, rules),
            types_after_hours=tuple(rules.order_types_outside or ()),
        )


def _our_symbol(details: shapes.Details) -> str | None:
    """None for all but US stocks, their options and CME's futures. Tickers repeat abroad."""
    exchanges = {details.exchange, *(details.valid_exchanges or "").split(",")}
    month, root = details.contract_month, details.trading_class
    if details.instrument_type == "STK" and exchanges & _US_EXCHANGES:
        spelling, asset_class = details.symbol.replace(" ", "."), AssetClass.STOCK
    elif details.instrument_type == "OPT":
        spelling, asset_class = details.local_symbol or "", AssetClass.OPTION
    elif details.instrument_type == "FUT" and exchanges & _CME_EXCHANGES and month and root:
        spelling = f"{root}{MONTH_CODES[int(month[4:6]) - 1]}{month[2:4]}"
        asset_class = AssetClass.FUTURE
    else:
        return None
    try:
        symbol = read_symbol(spelling)
    except ValueError:
        return None
    return symbol if details.currency == "USD" and asset_class_of(symbol) is asset_class else None


def _with_ticks(listed: Instrument, rules: shapes.Rules) -> Instrument:
    steps = sorted(rules.increment_rules or [], key=lambda step: step.lower_edge)
    if len(steps) > 1:
        return listed.with_ticks(steps[0].increment, steps[1].increment, steps[1].lower_edge)
    return listed.with_ticks(steps[0].increment if steps else rules.increment)


def _spaced(symbol: str) -> str:
    """BRK.B is BRK B."""
    return symbol.replace(".", " ")


def _read_month(name: str) -> date:
    return date(2000 + int(name[3:]), _MONTH_NAMES.index(name[:3]) + 1, 1)


def _in_month(conid: str, month: date) -> dict[str, str]:
    return {"conid": conid, "sectype": "OPT", "month": f"{_MONTH_NAMES[month.month - 1]}{month:%y}"}


def _occ(option: shapes.Option) -> str:
    expiry = date.fromisoformat(option.maturity_date)
    return Contract(option.trading_class, expiry, Right(option.right), option.strike).symbol
