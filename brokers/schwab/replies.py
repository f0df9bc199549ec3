"""Schwab's spellings and errors."""

from brokers.connection.replies import Camel, MaybeNumber
from brokers.connection.transport import Reply
from brokers.market.instruments import Instrument
from brokers.market.listings import ALL_INDEXES
from brokers.market.stand_in import stand_in
from brokers.retail import symbols
from brokers.retail.refusals import judge_failure

# An exchange-traded fund reads back as a collective investment.
_MODELLED = ("EQUITY", "COLLECTIVE_INVESTMENT", "OPTION")


class Security(Camel):
    asset_type: str
    type: str | None = None
    symbol: str | None = None
    cusip: str | None = None
    instrument_id: str | None = None
    underlying_symbol: str | None = None
    option_multiplier: MaybeNumber = None

    def instrument(self) -> Instrument:
        if self.symbol and self.asset_type in _MODELLED:
            return symbols.security(
                self.symbol, underlying=self.underlying_symbol, multiplier=self.option_multiplier
            )
        return stand_in(self.symbol or self.cusip or self.instrument_id or self.asset_type)


def spelled(symbol: str) -> str:
    return f"${symbol}" if symbol in ALL_INDEXES else symbols.padded_or_slashed(symbol)


class _Detail(Camel):
    title: str | None = None
    detail: str | None = None

    def __str__(self) -> str:
        return self.detail or self.title or ""


class _Failure(Camel):
    message: str | None = None
    # Plain text from the trading host, and objects from the data host.
    errors: list[str | _Detail] | None = None

    def __str__(self) -> str:
        return " ".join(str(part) for part in (self.message, *(self.errors or ())) if part)


def judge(reply: Reply) -> None:
    if reply.status >= 300:
        judge_failure("Schwab", reply, str(reply.parse_if(_Failure) or ""))
