"""IBKR's orders and trades as our reports."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal

from brokers.common.legs import Leg, VenueOrder, as_ours, awaiting_price, cost_of, whole_order_id
from brokers.common.times import from_milliseconds
from brokers.connection.replies import readable
from brokers.errors import Cause
from brokers.ibkr import shapes, tickets
from brokers.ibkr.blotter import Blotter, current_blotter, current_trades, last_blotter, last_trades
from brokers.ibkr.contracts import Contracts
from brokers.ibkr.gateway import NotServed, cause_of
from brokers.ibkr.tickets import SPREAD_CONID
from brokers.market.instruments import Instrument
from brokers.market.stand_in import stand_in
from brokers.protocol import BrokerOrder, OrderType, Side, Status, TimeInForce
from guardrails_site import clock
from guardrails_site.formats.amounts import ZERO
from guardrails_site.formats.values import printable

# Each can be a rejected order, or one that IBKR may yet send on. Only a cancel settles which.
_NOT_AT_THE_EXCHANGE = ("Inactive", "WarnState")
# A new order can show as one of those on its way.
_SENT_ON_WITHIN = timedelta(seconds=2)
_STATUSES = dict.fromkeys(
    ("PendingSubmit", "PreSubmitted", "Submitted", "PendingCancel", "PreCancelled"), Status.WORKING
) | {"Filled": Status.FILLED, "Cancelled": Status.CANCELED}
_SIDES = {"B": Side.BUY, "BUY": Side.BUY, "S": Side.SELL, "SELL": Side.SELL, "SSHORT": Side.SELL}
_TYPES = dict.fromkeys(("LIMIT", "LMT"), OrderType.LIMIT)
_TYPES |= dict.fromkeys(("STOP", "STP"), OrderType.STOP)
_TYPES |= dict.fromkeys(("STOPLIMIT", "STPLMT"), OrderType.STOP_LIMIT)
_TIMES = {"CLOSE": TimeInForce.DAY} | {each.upper(): each for each in TimeInForce}
_SENT_KEPT_FOR = timedelta(days=7)
# A trade this much older than a list that lacks its order is from an earlier session.
_LISTED_WITHIN = timedelta(seconds=30)

Trades = Sequence[shapes.Trade]


def status_of(word: str, *, filled: Decimal) -> Status:
    return _STATUSES.get(word, Status.UNKNOWN).with_fills(filled)


class Reports:
    def __init__(self, contracts: Contracts) -> None:
        self.contracts, self.gateway = contracts, contracts.gateway

    @readable()
    def since(self, since: datetime) -> list[BrokerOrder]:
        blotter, trades = current_blotter(self.gateway), _by_order(current_trades(self.gateway))
        reports = []
        for row in blotter.orders:
            wanted = _status(row).live or _changed_at(row, blotter) >= since
            if wanted and not _dormant(row, blotter):
                reports += self._listed(row, blotter, trades.get(row.order_id, []))
        # Only a client id proves that a trade is not one of those above under another number.
        # Any other trade of an earlier session shows as drift.
        named = {row.order_ref for row in blotter.orders}
        for own in trades.values():
            if own[0].order_ref and own[0].order_ref not in named and _last(own) >= since:
                reports += self._of_an_earlier_session(own, blotter)
        return reports

    @readable()
    def one(self, order_id: str) -> BrokerOrder | None:
        known = self.last_known(order_id)
        if known and not self._reported_by_leg(order_id):
            with suppress(NotServed):
                return self.with_status(known)
        whole, blotter = whole_order_id(order_id), current_blotter(self.gateway)
        own = _by_order(current_trades(self.gateway)).get(whole, [])
        row = _row(blotter, whole)
        if row:
            reports = self._listed(row, blotter, own)
        else:
            reports = self._of_an_earlier_session(own, blotter)
        return next((report for report in reports if report.id == order_id), None)

    def remember(self, sent: BrokerOrder) -> None:
        """An order's status has no prices or client id, and the list may not show it yet."""
        self.gateway.memory.keep(f"sent:{sent.id}", sent, _SENT_KEPT_FOR)

    def note_cancel(self, order_id: str) -> None:
        """IBKR took a cancel for it, or said that there was nothing to cancel."""
        self.gateway.memory.mark(f"cancelled:{order_id}", _SENT_KEPT_FOR)

    @readable()
    def last_known(self, order_id: str) -> BrokerOrder | None:
        sent, blotter = self._sent(order_id), last_blotter(self.gateway)
        row = blotter and _row(blotter, order_id)
        if not (blotter and row) or (sent and sent.changed_at >= blotter.read_at):
            return sent
        return self._listed(row, blotter, [])[0]

    def works_after_hours(self, order_id: str) -> bool:
        blotter = last_blotter(self.gateway)
        row = blotter and _row(blotter, order_id)
        return bool(row and row.outside_rth)

    def with_status(self, known: BrokerOrder) -> BrokerOrder:
        """Its status and fills as they are now."""
        asked_at = clock.now()
        now = self.gateway.order_status(known.id)
        status = status_of(now.order_status, filled=now.filled)
        if status is Status.FILLED and now.filled < known.terms.size:
            # Its fills lag, or its size was changed. The list will say which.
            status = Status.WORKING.with_fills(now.filled)
        changes = {
            "status": known.status if known.status is Status.REJECTED else status,
            "filled_size": now.filled,
            "filled_cost": _cost(now.filled, now.average_price, known.terms.instrument),
            "wing_cost": None,
            "leg_costs": None,
            "cause": known.cause if known.status is Status.REJECTED else None,
            "fees": _fees(_by_order(last_trades(self.gateway)).get(known.id, [])),
            "changed_at": asked_at,
        }
        report = known.model_copy(update=changes)
        if now.filled and (not now.average_price or self._has_unlisted_exits(known)):
            return awaiting_price(report)
        return self._unless_inactive(report, now.order_status)

    def _has_unlisted_exits(self, order: BrokerOrder) -> bool:
        """Only the list has them. Booked without them, its fill would look free to be sold."""
        if not (order.terms.stop_loss or order.terms.take_profit):
            return False
        blotter = last_blotter(self.gateway)
        return not (blotter and blotter.read_at - order.placed_at > _LISTED_WITHIN)

    def _unless_inactive(self, report: BrokerOrder, word: str) -> BrokerOrder:
        if word not in _NOT_AT_THE_EXCHANGE or not report.status.live:
            return report
        if not self.gateway.memory.is_marked(f"cancelled:{report.id}"):
            stuck = clock.now() - report.placed_at >= _SENT_ON_WITHIN
            return report.model_copy(update={"cause": Cause.INACTIVE if stuck else None})
        status = Status.CANCELED if report.filled_size else Status.REJECTED
        note = report.note or "IBKR left it inactive, and gave no reason."
        ended = {"status": status, "note": note, "cause": cause_of(note)}
        return report.model_copy(update=ended)

    def _sent(self, order_id: str) -> BrokerOrder | None:
        return self.gateway.memory.recall(f"sent:{order_id}", BrokerOrder)

    def _reported_by_leg(self, order_id: str) -> bool:
        blotter = last_blotter(self.gateway)
        row = blotter and _row(blotter, order_id)
        return bool(blotter and row and len(self._listed(row, blotter, [])) > 1)

    def _listed(self, row: shapes.Order, blotter: Blotter, trades: Trades) -> list[BrokerOrder]:
        spelling = (row.orig_order_type or row.order_type).upper()
        order_type = _TYPES.get(spelling.replace("_", "").replace(" ", ""), OrderType.MARKET)
        order = VenueOrder(
            id=row.order_id,
            legs=self._legs(row, trades),
            status=_status(row),
            order_type=order_type,
            price=row.price,
            stop_price=row.stop_price or row.aux_price or row.price,
            time_in_force=_TIMES.get(row.time_in_force),
            placed_at=blotter.first_seen[row.order_id],
            changed_at=_changed_at(row, blotter),
            wire_id=None if row.parent_id else row.order_ref or None,
            note=printable(row.reason or "", 300),
            credit=(row.price or ZERO) * _SIDES[row.side].sign < 0,
        )
        first, *others = order.reports()
        parent = _parent(row, blotter)
        changes: dict[str, object] = {
            "parent_id": parent.order_id if parent else row.parent_id or None,
            "fees": _fees(trades),
            "cause": cause_of(order.note) if order.status is Status.REJECTED else None,
        }
        if len(first.terms.legs) > 1:
            # The order's own figures are net and up to date. Its legs' trades are read less often.
            filled = row.filled_quantity
            changes |= {
                "filled_size": filled,
                "filled_cost": _cost(filled, row.avg_price, first.terms.instrument),
                "leg_costs": first.leg_costs if first.filled_size == filled else None,
                "wing_cost": first.wing_cost if first.filled_size == filled else None,
                "status": _status(row) if filled else first.status,
            }
        first = first.model_copy(update=changes)
        if not others and row.filled_quantity and not row.avg_price:
            first = awaiting_price(first)
        return [self._unless_inactive(first, row.status), *others]

    def _legs(self, row: shapes.Order, trades: Trades) -> list[Leg]:
        side, filled = _SIDES[row.side], row.filled_quantity
        size = row.total_size or filled + (row.remaining_quantity or ZERO)
        if _status(row) is Status.FILLED and filled and not row.remaining_quantity:
            # An order for so many dollars' worth fills in full below its nominal size.
            size = filled
        _, _, spread = (row.conidex or "").partition(";;;")
        if spread:
            ratios = [tuple(map(int, leg.split("@")[0].split("/"))) for leg in spread.split(",")]
        elif row.conid and row.conid != SPREAD_CONID:
            instrument = self.contracts.by_conid(row.conid).instrument
            return [Leg(instrument, side, size, filled, _cost(filled, row.avg_price, instrument))]
        elif (sent := self._sent(row.order_id)) and len(sent.terms.legs) > 1:
            as_bought = tickets.ratios(self.contracts, sent.terms)
            ratios = [(conid, ratio * side.sign) for conid, ratio in as_bought]
        else:
            unknown = stand_in(f"SPREAD-{row.order_id}")
            return [Leg(unknown, side, size, filled, _cost(filled, row.avg_price, unknown))]
        legs = [
            self._leg(conid, side if ratio > 0 else side.opposite, size * abs(ratio), trades)
            for conid, ratio in ratios
        ]
        return _as_sent(legs, self._sent(row.order_id))

    def _leg(self, conid: int, side: Side, size: Decimal | None, trades: Trades) -> Leg:
        own = [trade for trade in trades if trade.conid == conid]
        filled = sum((trade.size for trade in own), ZERO)
        cost = cost_of([(trade.size, trade.price) for trade in own])
        return Leg(self.contracts.by_conid(conid).instrument, side, size or filled, filled, cost)

    def _of_an_earlier_session(self, trades: Trades, blotter: Blotter) -> list[BrokerOrder]:
        """It is no longer live, and all that is left of it is what it traded."""
        sides = {trade.conid: _SIDES[trade.side] for trade in trades if not _of_a_spread(trade)}
        order_id = trades[0].order_id if sides else None
        if not order_id or _row(blotter, order_id):
            return []
        if _last(trades) > blotter.read_at - _LISTED_WITHIN:
            return []
        legs = [self._leg(conid, side, None, trades) for conid, side in sorted(sides.items())]
        sent = self._sent(order_id)
        first, *others = VenueOrder(
            id=order_id,
            legs=_as_sent(legs, sent),
            status=Status.FILLED,
            order_type=sent.terms.order_type if sent else OrderType.MARKET,
            price=sent.terms.limit_price if sent else None,
            credit=bool(sent and sent.terms.side is Side.SELL),
            stop_price=None,
            time_in_force=None,
            placed_at=from_milliseconds(min(trade.trade_time_r for trade in trades)),
            changed_at=_last(trades),
            wire_id=trades[0].order_ref or None,
        ).reports()
        changes: dict[str, object] = {"fees": _fees(trades)}
        if sent and not others and not first.status.live:
            whole = first.filled_size >= sent.terms.size
            changes |= {"terms": sent.terms, "status": Status.FILLED if whole else Status.CANCELED}
        return [first.model_copy(update=changes), *others]


def _as_sent(legs: list[Leg], sent: BrokerOrder | None) -> list[Leg]:
    """IBKR does not say which legs close, and that is all that tells a roll from a vertical."""
    closing = {leg.instrument.symbol for leg in sent.terms.legs if leg.closes} if sent else set()
    return [replace(leg, closes=leg.instrument.symbol in closing) for leg in legs]


def _row(blotter: Blotter, order_id: str) -> shapes.Order | None:
    return next((row for row in blotter.orders if row.order_id == order_id), None)


def _status(row: shapes.Order) -> Status:
    status = status_of(row.status, filled=row.filled_quantity)
    rejected = "reject" in (row.reason or "").lower() and not row.filled_quantity
    ended = status is Status.CANCELED or row.status in _NOT_AT_THE_EXCHANGE
    return Status.REJECTED if ended and rejected else status


def _changed_at(row: shapes.Order, blotter: Blotter) -> datetime:
    """A live order is dated by the read, so that a shared list never outranks a later status."""
    if _status(row).live:
        return blotter.read_at
    return from_milliseconds(row.last_event) if row.last_event else blotter.first_seen[row.order_id]


def _parent(row: shapes.Order, blotter: Blotter) -> shapes.Order | None:
    if not row.parent_id:
        return None
    entries = (other for other in blotter.orders if not other.parent_id)
    return next((e for e in entries if row.parent_id in (e.order_id, e.order_ref)), None)


def _dormant(row: shapes.Order, blotter: Blotter) -> bool:
    """An exit is listed as working while its entry has yet to fill, and protects nothing."""
    entry = _parent(row, blotter)
    if entry is None or row.filled_quantity or _status(entry) is Status.FILLED:
        return False
    return _status(entry).live or not (entry.filled_quantity and _status(row).live)


def _cost(size: Decimal, price: Decimal | None, instrument: Instrument) -> Decimal:
    return size * as_ours(price or ZERO, instrument)


def _by_order(trades: Trades) -> dict[str, list[shapes.Trade]]:
    by_order: dict[str, list[shapes.Trade]] = {}
    for trade in trades:
        if trade.order_id:
            by_order.setdefault(trade.order_id, []).append(trade)
    return by_order


def _of_a_spread(trade: shapes.Trade) -> bool:
    """IBKR may list a spread's fill as well as those of its legs."""
    return trade.conid == SPREAD_CONID or trade.sec_type == "BAG"


def _fees(trades: Trades) -> Decimal:
    of_legs = [trade for trade in trades if not _of_a_spread(trade)]
    return sum((trade.commission or ZERO for trade in of_legs or trades), ZERO)


def _last(trades: Trades) -> datetime:
    return from_milliseconds(max(trade.trade_time_r for trade in trades))
