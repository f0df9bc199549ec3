"""Placing, reading, replacing and cancelling an agent's own orders."""

from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

from django.db.models import QuerySet
from rest_framework.request import Request
from rest_framework.response import Response

from brokers.models import Account
from guardrails_site.formats.values import Value
from orders.api.alpaca import retries
from orders.api.alpaca.base import (
    Absent,
    AlpacaView,
    NoQuery,
    error_body,
    order_from,
    require_allowed,
)
from orders.api.alpaca.lines import Line
from orders.api.alpaca.names import Part, read_order_uuid
from orders.api.alpaca.order_list import OrdersQuery, list_orders
from orders.api.alpaca.shown import ENDED, Shown, uuids_of
from orders.api.alpaca.tickets import Replacement, Ticket
from orders.api.deciding import DecidingView
from orders.api.errors import ApiError, ErrorCode
from orders.api.orders import own_orders
from orders.api.shapes import Json
from orders.api.throttle import Budget
from orders.book.exits import Kind
from orders.ledger import sql
from orders.ledger.ledger import lapse_due_orders, open_ledger
from orders.models import Duty, Order
from orders.protection.amend import amend_order
from orders.protection.placing import cancel_and_keep
from orders.protection.protect import move_target, protect_position
from orders.trading.answers import Answer, IdReused
from orders.trading.cancel import StopNeeded
from orders.trading.cancel_all import cancel_all
from policies.controls.case import reduces
from policies.history.decisions import Route
from policies.vocabulary.intent import Label


class NestedQuery(Value):
    # One order always comes with its legs.
    nested: bool = False


class ClientIdQuery(Value):
    client_order_id: Label


class Found(NamedTuple):
    line: Line
    # Which of its exits, if it is one.
    kind: Kind | None
    shown: Json


class OrdersView(AlpacaView):
    def own(self, *duties: Duty) -> QuerySet[Order]:
        return own_orders(self.holder).filter(account=self.named_account(*duties))

    def find(self, uuid: str, *duties: Duty) -> Found:
        try:
            order_id, part = read_order_uuid(uuid)
        except ValueError:
            raise ApiError(self.invalid, "order_id: must be a UUID.") from None
        for first in lapse_due_orders(list(self.own(*duties).filter(pk=order_id))):
            shown = Shown([first])
            line = shown.lines[first.id]
            with suppress(KeyError, IndexError):
                if part >= Part.FIRST_LEG and line.order_class == "mleg":
                    return Found(line, None, shown.whole(line)["legs"][part - Part.FIRST_LEG])
                kind = line.kind_named(part)
                return Found(line, kind, shown.named(line, kind))
        raise Absent("order not found")

    def with_client_id(self, name: str) -> Order | None:
        own = self.own()
        aliased = own.filter(alias=name, alias__gt="")
        return own.filter(client_order_id=name).first() or aliased.last()


class Orders(OrdersView, DecidingView):
    route = Route.ORDERS
    budget = Budget.GENERAL
    budget_by_method = {"POST": None, "DELETE": Budget.EXITS}

    def get(self, request: Request) -> Response:
        self.invalid = ErrorCode.INVALID_REQUEST
        query = self.parse_query(OrdersQuery)
        holdings = sql.snapshot(self.named_account()).book.with_exits()
        wished = {wish.id for held in holdings for wish in held.exits_of(self.holder.agent.pk)}
        return Response(list_orders(self.own(), wished, query))

    def post(self, request: Request) -> Response:
        account = self.named_account(Duty.TRADER)
        self.parse_query(NoQuery)
        ticket = self.parse(Ticket)
        self._check_against_the_account(ticket, account)
        intent = ticket.as_intent() | {"account": account.name}

        def send(client_order_id: str) -> Answer:
            if ticket.order_class == "oco":
                return self._protect(account, ticket, client_order_id)
            return self.answer(intent | {"client_order_id": client_order_id})

        if ticket.client_order_id:
            order = order_from(send(ticket.client_order_id))
        else:
            order = retries.once(account, self.holder.agent, ticket.model_dump_json(), send)
        shown = Shown([order], {order.id: ticket.notional} if ticket.notional else {})
        return Response(shown.whole(shown.lines[order.id]))

    def delete(self, request: Request) -> Response:
        self.invalid = ErrorCode.INVALID_REQUEST
        self.parse_query(NoQuery)
        done = cancel_all(account=self.named_account(Duty.TRADER), agent=self.holder.agent)
        uuids = uuids_of([*done.orders, *done.kept])
        kept = error_body(403, "STOP_WEAKENED: The policy requires this stop.")
        rows: list[Json] = [
            {"id": uuids[o.id], "status": 500 if o.state == "filled" else 200} for o in done.orders
        ]
        rows += [{"id": uuids[order.id], "status": 403, "body": kept} for order in done.kept]
        return Response(rows, status=207)

    def _protect(self, account: Account, ticket: Ticket, client_order_id: str) -> Answer:
        assert ticket.symbol
        assert ticket.stop_loss
        assert ticket.take_profit
        self.spend(Budget.EXITS)
        held = sql.snapshot(account).book.part(ticket.symbol, self.holder.agent.pk)
        if held and not reduces(ticket.direction, held):
            raise ApiError(self.invalid, "side: an oco order must be against the position.")
        return protect_position(
            account=account,
            by=self.requester,
            symbol=ticket.symbol,
            stop_loss=ticket.stop_loss.stop_price,
            take_profit=ticket.take_profit.limit_price,
            size=ticket.qty,
            client_order_id=client_order_id,
        )

    def _check_against_the_account(self, ticket: Ticket, account: Account) -> None:
        opening = {s: p for s, p in ticket.parts.items() if p.position_intent and not p.closes}
        if not (opening or ticket.extended_hours):
            return
        now = sql.snapshot(account)
        if ticket.extended_hours and not (now.policy and now.policy.sessions.extended_hours):
            message = "extended_hours: cannot be honoured while sessions.extended_hours is off."
            raise ApiError(self.invalid, message)
        for symbol, part in opening.items():
            if reduces(part.direction, now.book.part(symbol, self.holder.agent.pk)):
                message = f"position_intent: is to open, but the order would close {symbol}."
                raise ApiError(self.invalid, message)


class OrderByClientId(OrdersView):
    def get(self, request: Request) -> Response:
        wanted = self.parse_query(ClientIdQuery).client_order_id
        if order := self.with_client_id(wanted):
            shown = Shown(lapse_due_orders([order]))
            is_alias = order.client_order_id != wanted
            return Response(shown.one(order) if is_alias else shown.whole(shown.lines[order.id]))
        try:
            # An order with no client id of its own shows its id in that place.
            return Response(self.find(wanted).shown)
        except ApiError:
            raise Absent("order not found") from None


class OneOrder(OrdersView):
    budget = Budget.EXITS
    budget_by_method = {"GET": Budget.GENERAL}

    def get(self, request: Request, uuid: str) -> Response:
        self.parse_query(NestedQuery)
        return Response(self.find(uuid).shown)

    def delete(self, request: Request, uuid: str) -> Response:
        """As at Alpaca, cancelling any part of a bracket or an OCO cancels the rest."""
        line = self._still_open(uuid).line
        # Its target goes with a stop.
        kinds = [kind for kind in (Kind.STOP, Kind.TARGET) if kind in line.wishes]
        whole = line.first.live or not kinds
        order = line.first if whole else self._order_for(line, kinds[0])
        try:
            cancel_and_keep(order=order, actor=self.actor)
        except StopNeeded as refused:
            require_allowed(refused.answer)
        return Response(status=204)

    def patch(self, request: Request, uuid: str) -> Response:
        (line, kind, before), asked = self._still_open(uuid), self.parse(Replacement)
        try:
            changes = asked.changes_to(before, waits=bool(kind and before["status"] == "held"))
        except ValueError as error:
            raise ApiError(self.invalid, f"{error}.") from None
        name = asked.client_order_id
        if name and name != before["client_order_id"] and self.with_client_id(name):
            raise IdReused
        order = line.latest(kind)
        if kind is Kind.TARGET and kind in line.wishes and not (order and order.live):
            if name or changes.keys() != {"limit_price"}:
                raise ApiError(self.invalid, "limit_price: is all that a watched target changes.")
            moved = move_target(
                account=line.first.account,
                by=self.requester,
                symbol=line.first.symbol,
                wish=line.wishes[kind],
                price=changes["limit_price"],
            )
            require_allowed(moved)
            return Response(self.find(uuid).shown)
        order = line.first if before["status"] == "held" else self._order_for(line, kind)
        if kind and "size" in changes:
            # Ours is the size of the one order that serves the exit now.
            changes["size"] -= Decimal(before["filled_qty"]) - order.filled_size * order.live
        amended = order_from(amend_order(order=order, by=self.requester, **changes))
        if name:
            with open_ledger(order.account) as ledger:
                amended = ledger.order(amended.pk)
                ledger.update(amended, alias=name, actor=self.actor)
        shown = Shown([amended])
        after = shown.named(shown.lines[amended.id], kind)
        return Response(after | {"replaces": None if after["id"] == before["id"] else before["id"]})

    def _still_open(self, uuid: str) -> Found:
        self.parse_query(NoQuery)
        found = self.find(uuid, Duty.TRADER)
        if (status := found.shown["status"]) in ENDED:
            raise ApiError(ErrorCode.CONFLICT, f'order is already in "{status}" state')
        return found

    def _order_for(self, line: Line, kind: Kind | None) -> Order:
        if order := line.latest(kind):
            return order
        raise ApiError(ErrorCode.CONFLICT, "This leg has no order at the broker yet. Ask again.")
