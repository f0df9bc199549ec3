"""tastytrade's envelopes and errors."""

from decimal import Decimal
from typing import Generic, Literal, TypeVar

from pydantic import ConfigDict

from brokers.connection.replies import Wire
from brokers.connection.transport import Reply
from brokers.market.instruments import Instrument
from brokers.market.stand_in import stand_in
from brokers.retail import symbols
from brokers.retail.refusals import judge_failure
from guardrails_site.formats.amounts import ONE

Body = TypeVar("Body")

Effect = Literal["Debit", "Credit", "None"]
STOCK, OPTION = "Equity", "Equity Option"


class Dashed(Wire):
    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"))


class One(Dashed, Generic[Body]):
    data: Body


class _Items(Dashed, Generic[Body]):
    items: list[Body]


class _Pagination(Dashed):
    total_pages: int


class Many(Dashed, Generic[Body]):
    data: _Items[Body]
    pagination: _Pagination | None = None


class Complaint(Dashed):
    code: str | None = None
    message: str | None = None
    domain: str | None = None
    reason: str | None = None
    errors: list["Complaint"] | None = None

    def __str__(self) -> str:
        # The outer code says only that a check failed.
        parts = self.errors or (self.code, self.domain, self.message, self.reason)
        return " ".join(str(part) for part in parts if part)


class _Failure(Dashed):
    error: Complaint


def judge(reply: Reply) -> None:
    if reply.status >= 300:
        failure = reply.parse_if(_Failure)
        judge_failure("tastytrade", reply, str(failure.error) if failure else "")


def signed(amount: Decimal, effect: Effect | None) -> Decimal:
    if amount and effect not in ("Debit", "Credit"):
        raise ValueError("An amount has no direction.")
    return -abs(amount) if effect == "Debit" else abs(amount)


def instrument_of(
    kind: str, symbol: str, underlying: str | None, multiplier: Decimal | None = None
) -> Instrument:
    if kind in (STOCK, OPTION):
        return symbols.security(symbol, underlying=underlying, multiplier=multiplier)
    return stand_in(symbol, multiplier=multiplier or ONE)
