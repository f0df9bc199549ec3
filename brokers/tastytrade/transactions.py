"""tastytrade's transactions, as activity."""

from collections.abc import Sequence

from pydantic import AwareDatetime

from brokers.connection.replies import MaybeNumber, Number
from brokers.market.listings import ALL_INDEXES
from brokers.protocol import Activity, ActivityKind
from brokers.retail import symbols
from brokers.retail.activity import commission, ending_in, money, option_ended
from brokers.tastytrade.replies import OPTION, Dashed, Effect, signed

_KINDS = {
    "Deposit": ActivityKind.TRANSFER,
    "Withdrawal": ActivityKind.TRANSFER,
    "Transfer": ActivityKind.TRANSFER,
    "Fee": ActivityKind.FEE,
    "Balance Adjustment": ActivityKind.FEE,
    "Dividend": ActivityKind.INCOME,
    "Credit Interest": ActivityKind.INCOME,
    "Debit Interest": ActivityKind.INCOME,
}
_CASH_SETTLED = "Cash Settled"


class Transaction(Dashed):
    id: int
    transaction_type: str
    transaction_sub_type: str = ""
    executed_at: AwareDatetime
    value: Number
    value_effect: Effect | None = None
    net_value: Number
    net_value_effect: Effect | None = None
    instrument_type: str | None = None
    symbol: str | None = None
    underlying_symbol: str | None = None
    quantity: MaybeNumber = None
    reverses_id: int | None = None

    def activity(self, cash_settled: set[str | None]) -> list[Activity]:
        name, at = str(self.id), self.executed_at
        net = signed(self.net_value, self.net_value_effect)
        if self.transaction_type in ("Trade", "Receive Deliver"):
            fee = net - signed(self.value, self.value_effect)
            return self._ending(cash_settled) + commission(name, fee, at, self.symbol)
        if self.transaction_sub_type == "Mark to Market":
            # A future's daily settlement, which its position's price has already shown.
            return []
        kind = _KINDS.get(self.transaction_sub_type) or _KINDS.get(self.transaction_type)
        return money(name, kind, net, at, self.symbol)

    def _ending(self, cash_settled: set[str | None]) -> list[Activity]:
        kind = ending_in(self.transaction_sub_type)
        if not (kind and self.instrument_type == OPTION and self.symbol and self.quantity):
            return []
        option = symbols.option(self.symbol, underlying=self.underlying_symbol)
        # A cash settlement has a second row, which removes the same contracts and can come first.
        on_an_index = option.underlying in ALL_INDEXES and kind is not ActivityKind.EXPIRY
        in_cash = on_an_index or self.symbol in cash_settled
        if self.reverses_id or (in_cash and _CASH_SETTLED not in self.transaction_sub_type):
            return []
        cash = signed(self.value, self.value_effect)
        return [
            option_ended(str(self.id), kind, option, self.quantity, self.executed_at, cash=cash)
        ]


def activity_in(transactions: Sequence[Transaction]) -> list[Activity]:
    # A row can come on two pages.
    rows = {row.id: row for row in transactions}.values()
    cash_settled = {row.symbol for row in rows if _CASH_SETTLED in row.transaction_sub_type}
    return [item for row in rows for item in row.activity(cash_settled)]
