"""The positions of an agent's sub-account, and closing them."""

from collections import defaultdict
from decimal import Decimal
from typing import Annotated, Self

from pydantic import Field, model_validator
from rest_framework.request import Request
from rest_framework.response import Response

from brokers.models import Account
from guardrails_site import clock
from guardrails_site.formats.amounts import ZERO, PositiveAmount, floor_to, plain
from guardrails_site.formats.values import Value
from orders.api.alpaca import retries
from orders.api.alpaca.account import SubAccountView
from orders.api.alpaca.base import Absent, Forbidden, NoQuery, order_from
from orders.api.alpaca.names import ASSET_CLASSES, asset_id, position_symbol
from orders.api.alpaca.shown import Shown
from orders.api.errors import ApiError
from orders.api.shapes import Json
from orders.api.throttle import Budget
from orders.book.holding import Holding
from orders.ledger import sql
from orders.models import Duty, Entry, EntryKind
from orders.protection.close import close_position
from orders.protection.close_all import close_all
from orders.trading.answers import Answer
from policies.policy import FALLBACK
from policies.trading_day import day_start, trading_day


class CloseQuery(Value):
    qty: PositiveAmount | None = None
    percentage: Annotated[PositiveAmount, Field(le=100)] | None = None

    @model_validator(mode="after")
    def _says_how_much_once(self) -> Self:
        if self.qty and self.percentage:
            raise ValueError("qty: give it or percentage, not both")
        return self


class CloseAllQuery(Value):
    cancel_orders: bool = False


class PositionsView(SubAccountView):
    budget_by_method = {"DELETE": Budget.EXITS}

    def held(self, account: Account) -> list[Holding]:
        return [each for each in self.sub_account(account).holdings.values() if each.position]

    def show(self, account: Account, holdings: list[Holding]) -> list[Json]:
        today: dict[str, list[Entry]] = defaultdict(list)
        policy = sql.snapshot(account).policy or FALLBACK
        began = day_start(trading_day(clock.now(), policy.sessions), policy.sessions)
        for entry in self.entries(account).filter(booked_at__gte=began, kind=EntryKind.FILL):
            today[entry.instrument.symbol if entry.instrument else ""].append(entry)
        return [_position_json(each, today[each.instrument.symbol]) for each in holdings]


class Positions(PositionsView):
    def get(self, request: Request) -> Response:
        self.parse_query(NoQuery)
        account = self.named_account()
        return Response(self.show(account, self.held(account)))

    def delete(self, request: Request) -> Response:
        account, query = self.named_account(Duty.TRADER), self.parse_query(CloseAllQuery)
        # Each close clears its own exits, and the keeper puts the stops back if it fails.
        agent, leave_opens = self.holder.agent, not query.cancel_orders
        answers = close_all(account=account, agent=agent, leave_opens=leave_opens)
        return Response([_closed_json(answer) for answer in answers if answer.intent], status=207)


class OnePosition(PositionsView):
    def find(self, account: Account, name: str) -> Holding:
        for holding in self.held(account):
            symbol = holding.instrument.symbol
            names = (symbol, position_symbol(symbol), asset_id(symbol).upper())
            if name.upper() in names:
                return holding
        raise Absent("position does not exist")

    def get(self, request: Request, name: str) -> Response:
        self.parse_query(NoQuery)
        account = self.named_account()
        return Response(self.show(account, [self.find(account, name)])[0])

    def delete(self, request: Request, name: str) -> Response:
        account, query = self.named_account(Duty.TRADER), self.parse_query(CloseQuery)

        def send(client_order_id: str) -> Answer:
            holding = self.find(account, name)
            size = self._size(holding, query)
            return close_position(
                account=account,
                by=self.requester,
                symbol=holding.instrument.symbol,
                size=size,
                client_order_id=client_order_id,
            )

        asked = f"close {name.upper()} {query.model_dump_json()}"
        order = retries.once(account, self.holder.agent, asked, send)
        return Response(Shown([order], {}).one(order))

    def _size(self, holding: Holding, query: CloseQuery) -> Decimal | None:
        held, lot = abs(holding.position), holding.instrument.lot
        if query.qty and query.qty > held:
            figures = f"(requested: {plain(query.qty)}, available: {plain(held)})"
            raise Forbidden(
                f"insufficient qty available for order {figures}", available=plain(held)
            )
        size = query.qty or (query.percentage and floor_to(held * query.percentage / 100, lot))
        if size is not None and (not size or size % lot):
            raise ApiError(self.invalid, f"qty: must come to a multiple of {plain(lot)}.")
        return size


def _closed_json(answer: Answer) -> Json:
    assert answer.intent is not None
    row = {"symbol": position_symbol(answer.intent.lead_symbol)}
    try:
        order = order_from(answer)
    except Forbidden as refusal:
        return row | {"status": 403, "body": refusal.body}
    body = Shown([order], {}).one(order)
    return row | {"status": 200, "order_id": body["id"], "body": body}


def _position_json(holding: Holding, todays_fills: list[Entry]) -> Json:
    instrument, size = holding.instrument, holding.position
    entry_price = holding.average_price or holding.mark or ZERO
    price, last = holding.mark or entry_price, holding.day_start_mark or entry_price
    value = instrument.value_of(size, price)
    cost = holding.cost * instrument.point_value * size / holding.size if holding.size else value
    # What was opened today is measured from its own price, and the rest from the last close.
    opens = [fill for fill in todays_fills if fill.size * size > 0]
    added, paid = sum((f.size for f in opens), ZERO), sum((f.cost for f in opens), ZERO)
    new = min(added, size, key=abs)
    began = ((size - new) * last + (paid * new / added if added else 0)) * instrument.point_value
    figures = {
        "qty": size,
        "qty_available": size - holding.closing.copy_sign(size),
        "avg_entry_price": entry_price,
        "cost_basis": cost,
        "current_price": price,
        "market_value": value,
        "lastday_price": last,
        "change_today": _share(price - last, last),
        "unrealized_pl": value - cost,
        "unrealized_plpc": _share(value - cost, cost),
        "unrealized_intraday_pl": value - began,
        "unrealized_intraday_plpc": _share(value - began, began),
    }
    return {
        "asset_id": asset_id(instrument.symbol),
        "symbol": position_symbol(instrument.symbol),
        "exchange": "",
        "asset_class": ASSET_CLASSES[instrument.asset_class],
        "asset_marginable": False,
        "side": "long" if size > 0 else "short",
        **{name: plain(round(figure, 12)) for name, figure in figures.items()},
    }


def _share(part: Decimal, whole: Decimal) -> Decimal:
    return part / abs(whole) if whole else ZERO
