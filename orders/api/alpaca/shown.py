"""Our orders as Alpaca shows them."""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal

from brokers.market.instruments import Instrument
from brokers.protocol import OrderType, Side, TimeInForce
from guardrails_site.formats.amounts import ZERO, plain
from orders.api.alpaca.fills import fills_of
from orders.api.alpaca.lines import Line, lines_of
from orders.api.alpaca.names import ASSET_CLASSES, Part, asset_id, order_uuid, timestamp
from orders.api.shapes import Json
from orders.book.exits import Kind
from orders.book.states import State
from orders.models import Order
from orders.trading.notional import notionals_of

ENDED = ("filled", "canceled", "expired", "rejected")
_ENDED_AT = dict(zip(ENDED, ("filled_at", "canceled_at", "expired_at", "failed_at"), strict=True))
_STATUSES = {
    State.HELD: "pending_new",
    State.AUTHORIZED: "pending_new",
    State.SUBMITTING: "pending_new",
    State.UNKNOWN: "pending_new",
    State.WORKING: "new",
    State.SHADOW: "rejected",
}


class Shown:
    """Some of one agent's orders, with whatever else it takes to show them, read at once."""

    def __init__(
        self, orders: Sequence[Order], notionals: dict[str, Decimal] | None = None
    ) -> None:
        self.lines = lines_of(orders)
        self._notionals = notionals_of(orders) if notionals is None else notionals
        spreads = [order for order in orders if order.is_spread]
        self._fills = fills_of(spreads) if spreads else {}

    def whole(self, line: Line) -> Json:
        head, *legs = self.flat(line)
        return head | {"legs": legs} if legs else head

    def one(self, order: Order) -> Json:
        line = self.lines[order.id]
        return self.named(line, line.kind_of(order))

    def named(self, line: Line, kind: Kind | None) -> Json:
        """As `member`, with the legs if it is the line's head."""
        return self.whole(line) if kind is line.head else self.member(line, kind)

    def flat(self, line: Line) -> list[Json]:
        return [self.member(line, kind) for kind in dict.fromkeys([line.head, *line.kinds])]

    def member(self, line: Line, kind: Kind | None) -> Json:
        """One of a line's exits, or with None its first order."""
        first, its_id = line.first, line.uuid(kind)
        shown = _exit(line, kind) if kind else _own_fields(first)
        given = first.client_order_id if kind is line.head else None
        aliases = [order.alias for order in (line.sent.get(kind, []) if kind else [first])]
        renamed = next(filter(None, reversed(aliases)), None)
        shown |= {"id": its_id, "client_order_id": renamed or given or its_id}
        shown |= {"order_class": line.order_class}
        shown |= dict.fromkeys(("created_at", "submitted_at"), timestamp(first.created_at))
        if kind is line.head:
            shown["notional"] = _figure(self._notionals.get(first.id))
        return self._spread(first, shown) if line.order_class == "mleg" else shown

    def _spread(self, order: Order, shown: Json) -> Json:
        legs = []
        for number, leg in enumerate(order.terms.legs):
            fills = [f for f in self._fills.get(order.id, ()) if f.symbol == leg.instrument.symbol]
            filled, cost = sum(f.size for f in fills), sum(f.size * f.price for f in fills)
            leg_id = order_uuid(order.id, Part.FIRST_LEG + number)
            closes = leg.closes if order.terms.combination else order.reduces
            legs.append(
                shown
                | _traded(leg.instrument, leg.side, closes=closes)
                | {"id": leg_id, "client_order_id": leg_id, "limit_price": None}
                | {"qty": plain(order.terms.size * leg.ratio), "ratio_qty": str(leg.ratio)}
                | fill_fields(filled or ZERO, cost or ZERO)
            )
        # A credit is negative.
        sign, terms = order.terms.side.sign, order.terms
        net = fill_fields(order.filled_size, order.filled_cost * sign)
        net["limit_price"] = _figure(terms.limit_price and terms.limit_price * sign)
        of_one_leg = _traded(terms.instrument, terms.side, closes=False)
        return {k: v for k, v in shown.items() if k not in of_one_leg} | net | {"legs": legs}


def uuids_of(orders: Sequence[Order]) -> dict[str, str]:
    lines = lines_of(orders)
    return {order.id: lines[order.id].uuid(lines[order.id].kind_of(order)) for order in orders}


def status_of(order: Order) -> str:
    state = State(order.state)
    if state is State.EXPIRED and not order.cleared:
        return "rejected"
    if state.live and order.cancel_requested_at:
        return "pending_cancel"
    return _STATUSES.get(state, state.value)


def fill_fields(size: Decimal, cost: Decimal) -> Json:
    price = round(cost / size, 10) if size else None
    return {"filled_qty": plain(size), "filled_avg_price": _figure(price)}


def times(status: str, at: datetime) -> Json:
    """When it last changed, which is also when it ended."""
    ended = {name: timestamp(at) if status == end else None for end, name in _ENDED_AT.items()}
    return {"status": status, "updated_at": timestamp(at), **ended}


def _own_fields(order: Order) -> Json:
    terms = order.terms
    usual = TimeInForce.GTC if terms.instrument.is_crypto else TimeInForce.DAY
    return {
        **times(status_of(order), _changed_at(order)),
        **dict.fromkeys(("replaced_at", "replaced_by", "replaces", "notional", "legs")),
        **_traded(terms.instrument, terms.side, closes=order.reduces),
        "qty": plain(terms.size),
        **fill_fields(order.filled_size, order.filled_cost),
        **_priced(terms.order_type, terms.limit_price, terms.stop_price),
        "time_in_force": terms.time_in_force or usual,
        "extended_hours": False,
        **dict.fromkeys(("trail_percent", "trail_price", "hwm")),
    }


def _exit(line: Line, kind: Kind) -> Json:
    """All the orders that have served it, as one."""
    first, wish, last = line.first, line.wishes.get(kind), line.latest(kind)
    sent, basis = line.sent.get(kind, []), last or first
    filled, cost = (
        sum((getattr(o, n) for o in sent), ZERO) for n in ("filled_size", "filled_cost")
    )
    shown = _own_fields(basis) | fill_fields(filled, cost)
    if last and (wish is None or (last.live and not last.cancel_requested_at)):
        shown["qty"] = plain(filled - last.filled_size + last.terms.size)
    else:
        # It has no order just now. A stop is then between two, and a target may be only watched.
        waits = first.live and not first.exit_kind
        status = "partially_filled" if filled else "new"
        shown |= times(status if wish else "held" if waits else "canceled", _changed_at(basis))
        side = first.terms.side if first.exit_kind else first.terms.side.opposite
        shown |= _traded(first.terms.instrument, side, closes=True)
        shown["qty"] = plain(filled + wish.size if wish else first.terms.size)
        price, limit = (wish.price, wish.limit) if wish else (line.asked[kind], None)
        if kind is Kind.TARGET:
            shown |= _priced(OrderType.LIMIT, price, None)
        else:
            shown |= _priced(
                OrderType.STOP if limit is None else OrderType.STOP_LIMIT, limit, price
            )
    trail = wish.trail if wish else last.trail if last else ""
    return shown | _trailing(trail, shown) if trail and shown["stop_price"] else shown


def _trailing(trail: str, shown: Json) -> Json:
    """The best price is not stored, so it is worked back from the stop."""
    figure, percent, _ = trail.partition("%")
    stop, distance = Decimal(shown["stop_price"]), Decimal(figure) * Side(shown["side"]).sign
    best = round(stop / (1 + distance / 100), 8) if percent else stop - distance
    fields = {"trail_percent" if percent else "trail_price": figure, "hwm": plain(best)}
    return _priced("trailing_stop", None, stop) | fields


def _changed_at(order: Order) -> datetime:
    lapsed_at = order.expires_at if order.state == State.EXPIRED and not order.cleared else None
    moments = [order.cancel_requested_at, order.broker_changed_at, order.filled_at, lapsed_at]
    return max([order.created_at, *filter(None, moments)])


def _traded(instrument: Instrument, side: Side, *, closes: bool) -> Json:
    return {
        "asset_id": asset_id(instrument.symbol),
        "symbol": instrument.symbol,
        "asset_class": ASSET_CLASSES[instrument.asset_class],
        "side": side,
        "position_intent": f"{side}_to_{'close' if closes else 'open'}",
    }


def _priced(kind: str, limit: Decimal | None, stop: Decimal | None) -> Json:
    prices = {"limit_price": _figure(limit), "stop_price": _figure(stop)}
    return {"type": kind, "order_type": kind, **prices}


def _figure(amount: Decimal | None) -> str | None:
    return None if amount is None else plain(amount)
