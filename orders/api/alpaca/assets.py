"""Assets, option contracts and a chain's snapshots."""

from contextlib import suppress
from datetime import date, timedelta
from typing import Literal

from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response

from brokers.market.calendars import new_york_day
from brokers.market.instruments import AssetClass, Instrument
from brokers.market.listings import EUROPEAN_INDEXES
from brokers.models import Account
from guardrails_site import clock
from guardrails_site.formats.amounts import Amount, plain
from guardrails_site.formats.values import Value
from orders.api.alpaca.base import NoQuery, Symbol, Symbols
from orders.api.alpaca.market_data import DataQuery, DataView, quote_json
from orders.api.alpaca.names import ASSET_CLASSES, asset_id, our_symbol
from orders.api.errors import ApiError
from orders.api.market_shapes import RIGHTS, RightName
from orders.api.shapes import Json
from orders.ledger import sql
from orders.market import browse, chains
from orders.market.catalogue import known_instruments
from policies.policy import Policy


class AssetsQuery(Value):
    status: Literal["active", "inactive"] = "active"
    asset_class: Literal["us_equity", "crypto"] = "us_equity"


class ContractFilters(Value):
    type: RightName | None = None
    expiration_date: date | None = None
    expiration_date_gte: date | None = None
    expiration_date_lte: date | None = None
    strike_price_gte: Amount | None = None
    strike_price_lte: Amount | None = None
    root_symbol: Symbol | None = None
    limit: int = Field(100, ge=1, le=10_000)
    # The last symbol of the page before.
    page_token: Symbol | None = None

    def page(
        self, account: Account, underlyings: list[str], *, usual_last: date | None = None
    ) -> tuple[list[Instrument], str | None]:
        first = self.expiration_date or self.expiration_date_gte
        wanted = chains.Narrowing(
            min_expiry=first,
            max_expiry=self.expiration_date or self.expiration_date_lte or usual_last,
            right=RIGHTS[self.type] if self.type else None,
            min_strike=self.strike_price_gte,
            max_strike=self.strike_price_lte,
        )
        found = [
            option
            for underlying in set(underlyings)
            for option in chains.list_contracts(account, underlying, wanted)
            if option.symbol > (self.page_token or "")
            and self.root_symbol in (None, option.symbol[:-15])
        ]
        page = sorted(found, key=lambda option: option.symbol)[: self.limit]
        return page, page[-1].symbol if len(found) > len(page) else None


class ContractsQuery(ContractFilters):
    underlying_symbols: Symbols | None = None
    status: Literal["active"] = "active"
    style: Literal["american", "european"] | None = None


class ChainQuery(ContractFilters, DataQuery):
    underlying_symbol: Symbol


class Assets(DataView):
    def get(self, request: Request) -> Response:
        account, query = self.named_account(), self.parse_query(AssetsQuery)
        classes = [ours for ours, theirs in ASSET_CLASSES.items() if theirs == query.asset_class]
        found = known_instruments(account, classes) if query.status == "active" else []
        policy = sql.snapshot(account).policy
        return Response([_asset_json(instrument, policy) for instrument in found])


class Asset(DataView):
    def get(self, request: Request, name: str) -> Response:
        self.parse_query(NoQuery)
        account = self.named_account()
        return Response(_asset_json(_named(account, name), sql.snapshot(account).policy))


class Contracts(DataView):
    def get(self, request: Request) -> Response:
        account, query = self.named_account(), self.parse_query(ContractsQuery)
        if not (underlyings := query.underlying_symbols or [*filter(None, [query.root_symbol])]):
            raise ApiError(self.invalid, "underlying_symbols: is required here.")
        # Alpaca's own default.
        today = new_york_day(clock.now())
        weekend = (
            None if query.expiration_date_gte else today + timedelta((5 - today.weekday()) % 7)
        )
        options, token = query.page(account, underlyings, usual_last=weekend)
        rows = [row for row in map(_contract_json, options) if query.style in (None, row["style"])]
        return Response({"option_contracts": rows, "next_page_token": token})


class Contract(DataView):
    def get(self, request: Request, name: str) -> Response:
        self.parse_query(NoQuery)
        if (option := _named(self.named_account(), name)).contract is None:
            raise browse.NotOffered(f"{option.symbol} is not an option.")
        return Response(_contract_json(option))


class ChainSnapshots(DataView):
    def get(self, request: Request, **path: str) -> Response:
        account, query = self.named_account(), self.parse_query(ChainQuery, **path)
        query = query.model_copy(update={"limit": min(query.limit, chains.MOST_QUOTED)})
        options, token = query.page(account, [query.underlying_symbol])
        quotes = browse.read_quotes(account, options)
        rows = {
            symbol: {"latestQuote": quote_json(browse.Price(symbol, quote, None))}
            for symbol, quote in quotes.items()
            if quote
        }
        return Response({"snapshots": rows, "next_page_token": token})


def _named(account: Account, name: str) -> Instrument:
    """By its symbol, or by its id if the account has met it."""
    with suppress(ValueError):
        return browse.read_instrument(account, our_symbol(name))
    for instrument in known_instruments(account, list(AssetClass)):
        if asset_id(instrument.symbol) == name.lower():
            return instrument
    raise browse.NotOffered("asset not found")


def _asset_json(instrument: Instrument, policy: Policy | None) -> Json:
    is_stock = instrument.asset_class is AssetClass.STOCK
    shortable = instrument.asset_class is not AssetClass.CRYPTO and bool(
        policy and policy.mandate.allow_short
    )
    steps = {"min_order_size": instrument.lot, "min_trade_increment": instrument.lot}
    steps["price_increment"] = instrument.tick
    return {
        "id": asset_id(instrument.symbol),
        "class": ASSET_CLASSES[instrument.asset_class],
        # The schema requires one of a list, and brokers do not say which.
        "exchange": "NYSE",
        "symbol": instrument.symbol,
        "name": instrument.symbol,
        "status": "active",
        "tradable": True,
        "marginable": False,
        "shortable": shortable,
        "easy_to_borrow": shortable,
        "fractionable": instrument.lot < 1,
        "attributes": [],
        **({} if is_stock else {name: plain(step) for name, step in steps.items()}),
    }


def _contract_json(option: Instrument) -> Json:
    contract = option.contract
    assert contract is not None
    right, strike = contract.right.name.title(), plain(contract.strike)
    return {
        "id": asset_id(option.symbol),
        "symbol": option.symbol,
        "name": f"{contract.root} {contract.expiry:%b %d %Y} {strike} {right}",
        "status": "active",
        "tradable": True,
        "expiration_date": str(contract.expiry),
        "root_symbol": contract.root,
        "underlying_symbol": option.underlying,
        "underlying_asset_id": asset_id(option.underlying),
        "type": right.lower(),
        "style": "european" if option.underlying in EUROPEAN_INDEXES else "american",
        "strike_price": strike,
        "multiplier": plain(option.multiplier),
        "size": plain(option.multiplier),
    }
