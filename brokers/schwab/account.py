"""Schwab's balances, positions and transactions."""

from pydantic import AliasChoices, AwareDatetime, Field

from brokers.connection.replies import Camel, MaybeNumber, Number
from brokers.market.listings import ALL_INDEXES
from brokers.protocol import Activity, ActivityKind, Balances, BrokerPosition
from brokers.retail import symbols
from brokers.retail.activity import commission, ending_in, money, option_ended
from brokers.schwab.replies import Security
from guardrails_site.formats.amounts import MOST_DECIMALS, ZERO

_TRANSFERS = (
    "ACH_RECEIPT",
    "ACH_DISBURSEMENT",
    "CASH_RECEIPT",
    "CASH_DISBURSEMENT",
    "ELECTRONIC_FUND",
    "WIRE_IN",
    "WIRE_OUT",
    "JOURNAL",
)
# The other types are memos and sweeps, which move no money in or out.
TRANSACTION_TYPES = (*_TRANSFERS, "TRADE", "RECEIVE_AND_DELIVER", "DIVIDEND_OR_INTEREST")


class AccountNumber(Camel):
    account_number: str
    hash_value: str = Field(pattern=r"^[A-Za-z0-9]+$")


class _Balances(Camel):
    cash: Number = Field(validation_alias=AliasChoices("cashBalance", "totalCash"))
    # Money that is borrowed shows here, below zero, while the cash stays at zero.
    margin_balance: Number = ZERO
    # `equity` leaves out options.
    liquidation_value: Number


class _Position(Camel):
    instrument: Security
    long_quantity: Number
    short_quantity: Number
    market_value: MaybeNumber = None

    def read(self) -> BrokerPosition:
        held, size = self.instrument.instrument(), self.long_quantity - self.short_quantity
        price = abs((self.market_value or ZERO) / size / held.multiplier)
        return BrokerPosition(instrument=held, size=size, price=round(price, MOST_DECIMALS) or None)


class _Account(Camel):
    current_balances: _Balances
    # Absent when there are none.
    positions: list[_Position] = []


class AccountReply(Camel):
    securities_account: _Account

    def balances(self) -> Balances:
        found = self.securities_account.current_balances
        cash = found.cash + min(found.margin_balance, ZERO)
        return Balances(cash=cash, equity=found.liquidation_value)

    def positions(self) -> list[BrokerPosition]:
        # The sweep fund is the account's cash. It changes with every trade, and would be drift.
        return [
            each.read()
            for each in self.securities_account.positions
            if each.long_quantity != each.short_quantity and each.instrument.type != "SWEEP_VEHICLE"
        ]


class _Item(Camel):
    instrument: Security | None = None
    amount: Number = ZERO
    cost: Number = ZERO
    fee_type: str | None = None


class Transaction(Camel):
    activity_id: int
    time: AwareDatetime
    type: str
    status: str = "VALID"
    description: str | None = None
    net_amount: Number
    transfer_items: list[_Item] = []

    def activity(self) -> list[Activity]:
        name, words = str(self.activity_id), (self.description or "").upper().split()
        if self.status in ("INVALID", "PENDING"):
            return []
        if self.type in ("TRADE", "RECEIVE_AND_DELIVER"):
            return self._of_securities()
        if self.type == "DIVIDEND_OR_INTEREST":
            return money(name, ActivityKind.INCOME, self.net_amount, self.time, self._symbol())
        # Charges such as an ADR's fee or foreign tax are journalled like a transfer.
        is_charge = self.type == "JOURNAL" and {"FEE", "FEES", "TAX"} & set(words)
        kind = ActivityKind.FEE if is_charge else ActivityKind.TRANSFER
        return money(name, kind, self.net_amount, self.time, self._symbol())

    def _symbol(self) -> str | None:
        named = [item.instrument for item in self.transfer_items if item.instrument]
        return next((each.symbol for each in named if each.asset_type != "CURRENCY"), None)

    def _of_securities(self) -> list[Activity]:
        name, at = str(self.activity_id), self.time
        fees = sum((item.cost for item in self.transfer_items if item.fee_type), ZERO)
        found = commission(name, fees, at, self._symbol())
        # Only the description says how it ended: "Removed due to Assignment PUT ...".
        kind = ending_in(" ".join((self.description or "").split()[:5]))
        for item in self.transfer_items:
            option = item.instrument.instrument() if item.instrument else None
            if kind and option and symbols.is_option(option):
                cash = self.net_amount - fees if option.underlying in ALL_INDEXES else ZERO
                return [option_ended(name, kind, option, item.amount, at, cash=cash), *found]
        return found
