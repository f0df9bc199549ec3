"""Placing, reading, reporting and cancelling an agent's own orders."""

from django.db.models import QuerySet

from orders.api import shapes
from orders.api.base import AgentView
from orders.api.deciding import DecidingView
from orders.api.errors import ApiError, ErrorCode
from orders.api.replies import decision_reply, order_reply
from orders.api.schema import documented
from orders.api.throttle import Budget
from orders.api.waiting import OrderQuery
from orders.book.states import State
from orders.ledger import sql
from orders.ledger.ledger import lapse_due_orders
from orders.models import Duty, Order
from orders.protection.amend import amend_order
from orders.protection.placing import cancel_and_keep
from orders.trading.cancel import StopNeeded
from orders.trading.cancel_all import cancel_all
from orders.trading.report import report_order
from policies.history.decisions import Route
from policies.vocabulary.intent import Intent


def own_orders(holder: sql.KeyHolder) -> QuerySet[Order]:
    orders = Order.objects.filter(agent=holder.agent, account__in=holder.accounts)
    return orders.select_related("account")


class Orders(DecidingView):
    route = Route.ORDERS
    budget = Budget.GENERAL
    budget_by_method = {"POST": None}

    @documented("place_order", body=Intent, reply=shapes.DecisionReply)
    def post(self) -> shapes.Json:
        """Decide, reserve and place."""
        return self.decide(self.read_json())

    @documented("list_orders", query=shapes.OrdersQuery, reply=shapes.OrderPage)
    def get(self) -> shapes.OrderPage:
        """The agent's own orders, newest first."""
        self.invalid = ErrorCode.INVALID_REQUEST
        query = self.parse_query(shapes.OrdersQuery)
        wanted = query.model_dump(include={"state", "symbol", "client_order_id"}, exclude_none=True)
        orders = own_orders(self.holder).filter(**wanted).order_by("-pk")
        if query.account:
            orders = orders.filter(account=self.choose_account(query.account))
        if query.open is not None:
            # By the index of live orders, so that an agent's history costs nothing.
            live = Order.objects.filter(account__in=self.holder.accounts, live=True)
            orders = orders.filter(pk__in=live) if query.open else orders.filter(live=False)
        if query.before:
            orders = orders.filter(pk__lt=query.before)
        found = list(orders[: query.limit + 1])
        return shapes.OrderPage(
            results=[order_reply(order) for order in lapse_due_orders(found[: query.limit])],
            next=found[query.limit - 1].id if len(found) > query.limit else None,
        )


class OneOrderView(AgentView):
    def find(self, order_id: str, *duties: Duty) -> Order:
        order = own_orders(self.holder).filter(pk=order_id).first()
        if order is None:
            raise ApiError(ErrorCode.NOT_FOUND, "This agent has no order with that id.")
        self.choose_account(order.account.name, *duties)
        return lapse_due_orders([order])[0]


class OrderDetail(OneOrderView):
    @documented("get_order", query=OrderQuery, reply=shapes.OrderReply)
    def get(self, id: str) -> shapes.OrderReply:
        """One order in its present state. With `wait`, once it changes, fills or ends."""
        query, order = self.parse_query(OrderQuery), self.find(id)
        seen = (query.state or order.state, order.filled_size)

        def has_news(now: Order) -> bool:
            # An approved order is only moments from the broker's answer, which is the news.
            changed = (now.state, now.filled_size) != seen and now.state != State.SUBMITTING
            return changed or not now.live

        if query.wait and not has_news(order):
            read = own_orders(self.holder).filter(pk=id)
            order = self.wait(query.wait, read.get, has_news, order_id=id)
        return order_reply(order)


class Report(OneOrderView):
    # It follows an authorized close as much as an open, and only ever helps the ledger.
    budget = Budget.EXITS

    @documented("report_order", body=shapes.ReportRequest, reply=shapes.OrderReply)
    def post(self, id: str) -> shapes.OrderReply:
        """Give the broker's id for an order that the caller placed."""
        order = self.find(id, Duty.TRADER)
        broker_id = self.parse(shapes.ReportRequest).broker_order_id
        return order_reply(report_order(order=order, broker_order_id=broker_id, actor=self.actor))


class Cancel(OneOrderView):
    budget = Budget.EXITS

    @documented("cancel_order", reply=shapes.CancelReply)
    def post(self, id: str) -> shapes.Json:
        """Cancel. The order's state says whether the cancel has won yet. If the policy needs this
        stop to stay, the reply is a decision instead."""
        try:
            order = cancel_and_keep(order=self.find(id, Duty.TRADER), actor=self.actor)
        except StopNeeded as refused:
            return decision_reply(refused.answer)
        return order_reply(order).model_dump(mode="json")


class CancelAll(AgentView):
    budget = Budget.EXITS

    @documented("cancel_all", body=shapes.CancelAllRequest, reply=shapes.CancelAllReply)
    def post(self) -> shapes.CancelAllReply:
        """Cancel the agent's own live orders, but for the stops that the policy requires."""
        asked = self.parse(shapes.CancelAllRequest)
        done = cancel_all(
            account=self.choose_account(asked.account, Duty.TRADER),
            agent=self.holder.agent,
            symbol=asked.symbol,
            opens_only=asked.opens_only,
        )
        ended = sum(order.state == State.CANCELED for order in done.orders)
        message = f"Cancelled {ended} of {len(done.orders) + len(done.kept)}."
        if ended < len(done.orders):
            message += " Check each state: an order may have filled first, or still be live."
        if done.kept:
            message += " The stops that the policy requires stay."
        return shapes.CancelAllReply(
            message=message,
            results=[order_reply(order) for order in done.orders],
            kept=[order_reply(order) for order in done.kept],
        )


class Amend(OneOrderView):
    budget = Budget.EXITS

    @documented("amend_order", body=shapes.AmendRequest, reply=shapes.DecisionReply)
    def post(self, id: str) -> shapes.Json:
        """Change a resting order's size or prices."""
        order, prices = self.find(id, Duty.TRADER), self.parse(shapes.AmendRequest)
        return decision_reply(amend_order(order=order, by=self.requester, **prices.model_dump()))
