"""ProjectX's contracts as instruments. Ids are looked up, since their roots are not CME's."""

import re
from datetime import timedelta
from decimal import Decimal

from brokers.errors import BrokerRefused, Cause
from brokers.market.instruments import (
    MONTH_CODES,
    AssetClass,
    Instrument,
    asset_class_of,
    underlying_of,
)
from brokers.market.stand_in import stand_in
from brokers.projectx import shapes
from brokers.projectx.api import Api
from guardrails_site.formats.amounts import ONE, ZERO

# The exchange's fees and Topstep's commission for one contract, each way.
_FEES = dict.fromkeys(("MES", "MNQ", "M2K", "MYM"), Decimal("0.61"))
_FEES |= dict.fromkeys(("ES", "NQ", "RTY", "YM"), Decimal("1.89"))
_FEES |= {"CL": Decimal("2.01"), "MCL": Decimal("0.76")}
_LIST_KEPT_FOR = timedelta(minutes=15)
# Long enough to close a position in a month that is no longer listed.
_CONTRACT_KEPT_FOR = timedelta(days=7)
_MONTH = f"[{MONTH_CODES}]"


def symbol_of(contract: shapes.Contract) -> str | None:
    """The name ESZ6 has the exchange's root, and the id CON.F.US.EP.Z26 has the whole year."""
    name = re.fullmatch(rf"([A-Z0-9]{{1,4}}){_MONTH}[0-9]{{1,2}}", contract.name)
    month = re.fullmatch(rf"CON\.F\..+\.({_MONTH}[0-9]{{2}})", contract.id)
    return name[1] + month[1] if name and month else None


class Contracts:
    def __init__(self, api: Api) -> None:
        self.api = api
        self._by_id: dict[str, Instrument] = {}

    def available(self) -> list[shapes.Contract]:
        return self._listed("/api/Contract/available")

    def find(self, symbol: str) -> shapes.Contract | None:
        if asset_class_of(symbol) is not AssetClass.FUTURE:
            return None
        if known := self.api.memory.recall(f"symbol:{symbol}", shapes.Contract):
            return known
        contract = _named(symbol, self.available()) or _named(
            symbol, self._listed("/api/Contract/search", searchText=underlying_of(symbol))
        )
        return contract and self._keep(contract)

    def require(self, instrument: Instrument) -> shapes.Contract:
        if contract := self.find(instrument.symbol):
            return contract
        raise BrokerRefused(f"ProjectX does not list {instrument.symbol}.", Cause.BAD_ORDER)

    def by_id(self, contract_id: str) -> Instrument:
        if contract_id not in self._by_id:
            contract = self.api.memory.recall(f"contract:{contract_id}", shapes.Contract)
            if contract is None:
                reply = self.api.read("/api/Contract/searchById", contractId=contract_id)
                contract = self._keep(reply.parse(shapes.OneContract).contract)
            self._by_id[contract_id] = self.instrument(contract)
        return self._by_id[contract_id]

    def instrument(self, contract: shapes.Contract) -> Instrument:
        point_value = round(contract.tick_value / contract.tick_size, 10)
        symbol = symbol_of(contract)
        if symbol is None:
            return stand_in(contract.id, multiplier=point_value)
        root = underlying_of(symbol)
        fees = _FEES | {name.upper(): fee for name, fee in self.api.settings.fees.items()}
        return Instrument(
            symbol=symbol,
            asset_class=AssetClass.FUTURE,
            underlying=root,
            tick=contract.tick_size,
            lot=ONE,
            multiplier=point_value,
            fee_per_unit=fees.get(root, ZERO),
        )

    def _listed(self, path: str, **more: str) -> list[shapes.Contract]:
        def ask() -> shapes.Contracts:
            return self.api.read(path, live=False, **more).parse(shapes.Contracts)

        key = " ".join([path, *more.values()])
        return self.api.memory.recall_or(key, shapes.Contracts, _LIST_KEPT_FOR, ask).contracts

    def _keep(self, contract: shapes.Contract) -> shapes.Contract:
        self.api.memory.keep(f"contract:{contract.id}", contract, _CONTRACT_KEPT_FOR)
        if symbol := symbol_of(contract):
            self.api.memory.keep(f"symbol:{symbol}", contract, _CONTRACT_KEPT_FOR)
        return contract


def _named(symbol: str, contracts: list[shapes.Contract]) -> shapes.Contract | None:
    return next((contract for contract in contracts if symbol_of(contract) == symbol), None)
