"""Takes in what a feed posts about an external account."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Self

from pydantic import Field, model_validator

from brokers.external.models import ExternalFill, ExternalMarket, ExternalState
from brokers.external.state import FedAccount, FedMarket
from brokers.market.defaults import usual_instrument
from brokers.market.instruments import AssetClass, Instrument
from brokers.market.quotes import Quote
from brokers.models import Account
from brokers.protocol import (
    Balances,
    Bar,
    BrokerOrder,
    BrokerPosition,
    OrderType,
    Side,
    Status,
    Terms,
)
from guardrails_site import clock
from guardrails_site.audit import chain
from guardrails_site.errors import Refused
from guardrails_site.formats.amounts import ZERO, Amount, PositiveAmount
from guardrails_site.formats.values import Value
from guardrails_site.storage.locks import locked
from orders.market.quotes import forget_unlisted
from orders.models import Listing
from orders.schedule.jobs import run_job
from policies.vocabulary.intent import Label
from policies.vocabulary.units import Day, Figure, Moment, Symbol

_CLOCK_SKEW = timedelta(minutes=1)
_BARS_KEPT = 400
# A wallet's coins have no tick or lot to speak of.
_FINEST = Decimal("1e-18")


class PostedPosition(Value):
    symbol: Symbol
    size: Amount
    price: PositiveAmount | None = None


class PostedFill(Value):
    """One whole trade, which uses one authorization."""

    id: Label
    broker_client_order_id: Label | None = None
    symbol: Symbol
    side: Side
    size: PositiveAmount
    price: PositiveAmount
    fee: Figure = ZERO
    at: Moment


class PostedState(Value):
    as_of: Moment = Field(description="When the feed began reading the account.")
    cash: Amount
    equity: Amount
    positions: list[PostedPosition] = Field(description="All of them.")
    fills: list[PostedFill] = Field([], description="Repeating one does no harm.")


class PostedClose(Value):
    day: Day
    close: PositiveAmount


class PostedMarket(Value):
    symbol: Symbol
    bid: Figure | None = None
    ask: PositiveAmount | None = None
    at: Moment | None = Field(None, description="The quote's own time. Now, if left out.")
    closes: list[PostedClose] = Field([], description="Of completed UTC days.")
    multiplier: PositiveAmount | None = Field(None, description="Required for a perpetual.")

    @model_validator(mode="after")
    def _has_both_sides(self) -> Self:
        if (self.bid is None) != (self.ask is None):
            raise ValueError("give both bid and ask")
        return self


def post_state(*, account: Account, posted: PostedState, actor: str) -> int:
    """Returns how many fills were new. The account is reconciled against it at once."""
    _require_external(account)
    as_of = _not_future("as_of", posted.as_of)
    with locked(account.chain):
        positions = tuple(
            BrokerPosition(instrument=_instrument(account, p.symbol), size=p.size, price=p.price)
            for p in posted.positions
        )
        state = FedAccount(
            as_of=as_of,
            balances=Balances(cash=posted.cash, equity=posted.equity),
            positions=positions,
        )
        last = ExternalState.objects.filter(account=account).first()
        if last and as_of < last.state.as_of:
            raise Refused("as_of: is earlier than that of the last posting.")
        ExternalState.objects.update_or_create(account=account, defaults={"state": state})
        new = [fill for fill in posted.fills if _store_fill(account, fill)]
        sizes = {p.instrument.symbol: p.size for p in positions}
        if (
            new
            or last is None
            or sizes != {p.instrument.symbol: p.size for p in last.state.positions}
        ):
            data = posted.model_copy(update={"fills": new}).document()
            chain.append(account.chain, "external.posted", actor=actor, data=data)
    run_job("reconcile", account)
    return len(new)


def post_markets(*, account: Account, posted: Sequence[PostedMarket]) -> None:
    _require_external(account)
    with locked(f"listings:{account.pk}"):
        for item in posted:
            market = _market(account, item.symbol, item.multiplier)
            if item.multiplier not in (None, market.instrument.multiplier):
                raise Refused(f"{item.symbol} already has another multiplier.")
            bars = {
                bar.day: bar
                for bar in (*market.bars, *(Bar(day=c.day, close=c.close) for c in item.closes))
            }
            changes: dict[str, object] = {
                "bars": tuple(bars[day] for day in sorted(bars)[-_BARS_KEPT:])
            }
            if item.bid is not None and item.ask:
                at = _not_future("at", item.at or clock.now())
                changes["quote"] = Quote(bid=item.bid, ask=item.ask, quoted_at=at, fetched_at=at)
            defaults = {"market": market.model_copy(update=changes)}
            ExternalMarket.objects.update_or_create(
                account=account, symbol=item.symbol, defaults=defaults
            )
        # The gate's own copy is now the older one.
        forget_unlisted()
        Listing.objects.filter(
            account=account, symbol__in=[item.symbol for item in posted]
        ).delete()


def _store_fill(account: Account, fill: PostedFill) -> bool:
    # A limit order at its own price, so that a worse price matches no authorization.
    terms = Terms(
        instrument=_instrument(account, fill.symbol),
        side=fill.side,
        size=fill.size,
        order_type=OrderType.LIMIT,
        limit_price=fill.price,
    )
    order = BrokerOrder(
        id=fill.id,
        wire_id=fill.broker_client_order_id,
        terms=terms,
        status=Status.FILLED,
        filled_size=fill.size,
        filled_cost=fill.size * fill.price,
        fees=fill.fee,
        placed_at=fill.at,
        changed_at=fill.at,
    )
    row, new = ExternalFill.objects.get_or_create(
        account=account, fill_id=fill.id, defaults={"order": order, "posted_at": clock.now()}
    )
    if row.order != order:
        raise Refused(f"The fill {fill.id} was posted before with other figures.")
    return new


def _instrument(account: Account, symbol: str) -> Instrument:
    return _market(account, symbol, None).instrument


def _market(account: Account, symbol: str, multiplier: Decimal | None) -> FedMarket:
    row = ExternalMarket.objects.filter(account=account, symbol=symbol).first()
    return row.market if row else FedMarket(instrument=_new_instrument(symbol, multiplier))


def _new_instrument(symbol: str, multiplier: Decimal | None) -> Instrument:
    instrument = usual_instrument(symbol)
    if instrument is None or instrument.asset_class is AssetClass.OPTION:
        raise Refused(f"An external account cannot hold {symbol}.")
    if instrument.asset_class is AssetClass.PERPETUAL and multiplier is None:
        raise Refused(f"Post {symbol} to /feed/markets first, with its multiplier.")
    changes = {"tick": _FINEST, "lot": _FINEST} if instrument.is_crypto else {}
    return instrument.model_copy(
        update=changes | {"multiplier": multiplier or instrument.multiplier}
    )


def _require_external(account: Account) -> None:
    if account.venue != "external":
        raise Refused(
            "This account is read from its broker, so nothing may be posted in its place."
        )


def _not_future(field: str, at: datetime) -> datetime:
    if at > clock.now() + _CLOCK_SKEW:
        raise Refused(f"{field}: is in the future.")
    return min(at, clock.now())
