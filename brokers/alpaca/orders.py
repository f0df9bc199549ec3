"""Orders, to Alpaca's wire format and back."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import ROUND_UP, Decimal
from typing import Any

from brokers.alpaca import shapes
from brokers.alpaca.assets import FINEST_STEP, named
from brokers.common.legs import Leg, VenueOrder, awaiting_price
from brokers.common.wire import on_the_grid
from brokers.errors import BrokerRefused, Cause
from brokers.market.instruments import AssetClass, Instrument
from brokers.protocol import (
    BrokerOrder,
    OrderRequest,
    OrderType,
    Side,
    Status,
    Terms,
    TimeInForce,
)
from guardrails_site.formats.amounts import ONE, ZERO, plain

_WORKING = (
    "new accepted pending_new accepted_for_bidding held pending_cancel pending_replace "
    "pending_review stopped done_for_day calculated"
)
STATUSES = dict.fromkeys(_WORKING.split(), Status.WORKING) | {
    "partially_filled": Status.PARTIALLY_FILLED,
    "filled": Status.FILLED,
    "canceled": Status.CANCELED,
    "replaced": Status.CANCELED,
    "rejected": Status.REJECTED,
    "expired": Status.EXPIRED,
    # It cannot trade, and may come back. A person must look.
    "suspended": Status.UNKNOWN,
}
_DAY_IS_OVER = ("done_for_day", "calculated")
WITH_EXITS = ("bracket", "oto")
_TYPES = {str(kind): kind for kind in OrderType} | {"trailing_stop": OrderType.STOP}
_TIMES_IN_FORCE = {str(kind): kind for kind in TimeInForce}


def time_in_force(terms: Terms) -> TimeInForce:
    is_coin = terms.instrument.asset_class is AssetClass.CRYPTO
    # Exits last only as long as their entry would, and one at market does not rest.
    for_its_exits = terms.order_type is OrderType.MARKET and (terms.stop_loss or terms.take_profit)
    return terms.time_in_force or (TimeInForce.GTC if is_coin or for_its_exits else TimeInForce.DAY)


def new_order(request: OrderRequest) -> dict[str, Any]:
    terms = on_the_grid(request.terms)
    body: dict[str, Any] = _size_and_prices(terms) | {
        "client_order_id": request.wire_id,
        "type": terms.order_type,
        "time_in_force": time_in_force(terms),
    }
    if len(terms.legs) > 1:
        legs = [
            _leg(leg.instrument, leg.side, leg.closes or request.closes)
            | {"ratio_qty": str(leg.ratio)}
            for leg in terms.legs
        ]
        return body | {"order_class": "mleg", "legs": legs}

    if terms.stop_loss:
        body["stop_loss"] = {"stop_price": plain(terms.stop_loss)}
    if terms.take_profit:
        body["take_profit"] = {"limit_price": plain(terms.take_profit)}
    if terms.stop_loss or terms.take_profit:
        body["order_class"] = "bracket" if terms.stop_loss and terms.take_profit else "oto"
    elif request.extended_hours and _may_trade_after_hours(terms):
        body["extended_hours"] = True
    return body | _leg(terms.instrument, terms.side, request.closes)


def replacement(order: shapes.Order, wanted: Terms) -> dict[str, str]:
    """What to send so that the order, as it now stands, has these terms."""
    if order.filled_qty:
        # Alpaca does not say whether the new order's size and fills would count the old one's.
        raise BrokerRefused("It has partly filled, and cannot be changed.", Cause.NOT_AMENDABLE)
    body = _size_and_prices(on_the_grid(wanted))
    if Decimal(body["qty"]) == order.qty:
        # Even an unchanged size is refused for a bracket, or a fraction of a share.
        del body["qty"]
    if order.type == "stop_limit" and wanted.stop_price and not wanted.limit_price:
        # Alpaca gave this buy stop a limit, which must keep its distance.
        above = (order.limit_price or ZERO) - (order.stop_price or ZERO)
        body["limit_price"] = plain(Decimal(body["stop_price"]) + above)
    return body


def _size_and_prices(terms: Terms) -> dict[str, str]:
    fields = {"qty": plain(terms.size)}
    if terms.limit_price:
        # A spread's credit is negative. Sent positive, it would be an offer to pay.
        sign = terms.side.sign if len(terms.legs) > 1 else 1
        fields["limit_price"] = plain(terms.limit_price * sign)
    if terms.stop_price:
        fields["stop_price"] = plain(terms.stop_price)
    return fields


def _leg(instrument: Instrument, side: Side, closes: bool) -> dict[str, str]:
    leg = {"symbol": instrument.symbol, "side": side}
    if instrument.asset_class is AssetClass.OPTION:
        leg["position_intent"] = f"{side}_to_{'close' if closes else 'open'}"
    return leg


def _may_trade_after_hours(terms: Terms) -> bool:
    return (
        terms.instrument.asset_class is AssetClass.STOCK
        and terms.order_type is OrderType.LIMIT
        and time_in_force(terms) in (TimeInForce.DAY, TimeInForce.GTC)
    )


@dataclass(frozen=True)
class OrderReader:
    crypto_fee_rate: Decimal
    # For sizing a live order that someone placed by hand for a dollar amount.
    price_of: Callable[[Instrument], Decimal | None]

    def read(self, order: shapes.Order) -> list[BrokerOrder]:
        """The order, then its active exits. A spread that `Terms` lacks is one order a leg."""
        legs = order.legs or []
        if order.order_class == "mleg" and not order.symbol:
            if not legs:
                raise ValueError("A spread has no legs.")
            whole = self._spread(order, legs)
            return [whole] if whole else [self._single(leg) for leg in legs]
        if order.order_class not in WITH_EXITS:
            return [self._single(each) for each in (order, *legs)]
        # The stop stays "held" even when it is armed, so the entry's status is what tells.
        active = [leg for leg in legs if order.status == "filled" or leg.filled_qty]
        return [self._single(order), *(self._single(leg, parent_id=order.id) for leg in active)]

    def _single(self, order: shapes.Order, parent_id: str | None = None) -> BrokerOrder:
        instrument = self._instrument(order)
        terms = Terms(
            instrument=instrument,
            side=Side(order.side),
            size=order.qty or self._size_for_dollars(order, instrument),
            order_type=_TYPES.get(order.type, OrderType.MARKET),
            limit_price=order.limit_price or None,
            stop_price=order.stop_price or None,
            time_in_force=_TIMES_IN_FORCE.get(order.time_in_force),
        )
        filled, in_kind = order.filled_qty, ZERO
        if instrument.fee_in_kind and terms.side is Side.BUY:
            # Rounded up, so that a close never asks for more coins than are there.
            in_kind = (filled * instrument.fee_rate).quantize(FINEST_STEP, ROUND_UP)
        status = _status(order)
        report = BrokerOrder(
            id=order.id,
            wire_id=order.client_order_id,
            parent_id=parent_id,
            replaces=order.replaces,
            terms=terms,
            status=status.with_fills(filled),
            filled_size=filled,
            filled_cost=_cost(order),
            fees_in_kind=in_kind,
            placed_at=order.created_at,
            changed_at=order.updated_at or order.created_at,
            note=_note(order),
        )
        # A worthless leg does trade at nothing.
        priced = order.filled_avg_price or (
            order.order_class == "mleg" and order.filled_avg_price == 0
        )
        fills_missing = status is Status.FILLED and filled < terms.size
        return awaiting_price(report) if (filled and not priced) or fills_missing else report

    def _spread(self, order: shapes.Order, legs: list[shapes.Order]) -> BrokerOrder | None:
        first, *others = VenueOrder(
            id=order.id,
            wire_id=order.client_order_id,
            # From the legs, since the sign of the whole's average price is not documented.
            legs=[self._leg(leg) for leg in legs],
            status=_status(order),
            order_type=_TYPES.get(order.type, OrderType.MARKET),
            price=order.limit_price,
            credit=(order.limit_price or ZERO) < 0,
            stop_price=None,
            time_in_force=_TIMES_IN_FORCE.get(order.time_in_force),
            placed_at=order.created_at,
            changed_at=order.updated_at or order.created_at,
            note=_note(order),
            fills_missing=order.filled_qty > min(leg.filled_qty for leg in legs),
        ).reports()
        return None if others else first.model_copy(update={"replaces": order.replaces})

    def _leg(self, leg: shapes.Order) -> Leg:
        closes = leg.position_intent.endswith("close") if leg.position_intent else None
        return Leg(
            self._instrument(leg), Side(leg.side), leg.qty, leg.filled_qty, _cost(leg), closes
        )

    def _instrument(self, order: shapes.Order) -> Instrument:
        if not order.symbol:
            raise ValueError("An order has no symbol.")
        size = order.qty or FINEST_STEP
        return named(order.symbol, order.asset_class, size, self.crypto_fee_rate)

    def _size_for_dollars(self, order: shapes.Order, instrument: Instrument) -> Decimal:
        if not order.notional:
            raise ValueError("An order has no size.")
        if order.status == "filled" and order.filled_qty:
            return order.filled_qty
        live = STATUSES.get(order.status, Status.UNKNOWN).live
        price = order.filled_avg_price or order.limit_price or (live and self.price_of(instrument))
        return max(round(order.notional / (price or ONE), 9), order.filled_qty + FINEST_STEP)


def _cost(order: shapes.Order) -> Decimal:
    return order.filled_qty * (order.filled_avg_price or ZERO)


def _status(order: shapes.Order) -> Status:
    if order.status in _DAY_IS_OVER and order.time_in_force == "day":
        return Status.FILLED if order.filled_qty == order.qty else Status.EXPIRED
    return STATUSES.get(order.status, Status.UNKNOWN)


def _note(order: shapes.Order) -> str:
    notes = {
        Status.REJECTED: "Alpaca rejected it.",
        Status.UNKNOWN: f"Alpaca calls it {order.status[:40]!r}.",
    }
    return notes.get(_status(order), "")
