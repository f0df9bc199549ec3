"""Orders that are held for a person, and the answer to each."""

from typing import Any

from django.contrib import messages
from django.core import signing
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path

from guardrails_site import clock
from guardrails_site.errors import Refused
from guardrails_site.formats.amounts import ZERO, money
from orders.administration.review import approve_order, reject_order
from orders.book.states import State
from orders.desk.formats import ago, number, price, pricing, span, summary, who, worth
from orders.desk.navigation import Link
from orders.desk.page import DeskRequest, action, is_refresh, page
from orders.desk.posted import posted_text
from orders.ledger import sql
from orders.models import Order
from orders.models.rebalance import Rebalance
from orders.monitoring.outstanding import waiting_orders
from policies.facts import Facts
from policies.models import Decision

_RECENT_ORDERS = 8


@page
def reviews(request: DeskRequest) -> HttpResponse:
    return render(request, "desk/reviews.html", {"title": "Reviews", "held": waiting_orders()})


@page
def review(request: DeskRequest, order_id: str) -> HttpResponse:
    order = waiting_orders().filter(pk=order_id).first()
    if order is None:
        return _no_longer_waiting(request, order_id)
    decision = Decision.objects.select_related("event").get(pk=order.decision_id)
    shown = _figures(order, decision)
    recent = Order.objects.filter(agent=order.agent_id).exclude(pk=order.pk).order_by("-pk")
    context = {
        "title": f"Review: {summary(order.terms)}",
        "order": order,
        "account": order.account,
        "decision": decision,
        "rationale": decision.event.data["intent"].get("rationale"),
        "shown": shown,
        # Signed, so that the record holds what we showed and not what a browser says we did.
        "receipt": signing.dumps(shown, salt=order.pk),
        "orders": recent.select_related("account")[:_RECENT_ORDERS] if order.agent_id else [],
    }
    return render(request, "desk/review.html", context)


@action
def answer(request: DeskRequest, order_id: str) -> HttpResponse:
    order = get_object_or_404(Order, pk=order_id)
    act = {"approve": approve_order, "reject": reject_order}.get(posted_text(request, "answer"))
    if act is None:
        raise Refused("Choose Approve or Reject.")
    order = act(
        order=order,
        by=request.user,
        reason=posted_text(request, "reason"),
        shown=_seen(request, order),
    )
    if act is reject_order:
        messages.success(request, f"You rejected the order to {order.terms}.")
    elif order.state == State.HELD:
        messages.success(request, "You approved it. It now waits for a second person.")
    elif order.cleared and order.state not in (State.REJECTED, State.UNKNOWN):
        messages.success(request, f"You approved the order to {order.terms}.")
    else:
        messages.error(request, f"You approved it, but it is {order.state}. {order.note}")
    return redirect("desk:order", order.pk)


def _no_longer_waiting(request: DeskRequest, order_id: str) -> HttpResponse:
    who_did = get_object_or_404(Order, pk=order_id).reviewed_by
    if not is_refresh(request):
        did = f"{who(who_did)} has already reviewed" if who_did else "Nobody needs to review"
        messages.info(request, f"{did} this order.")
    return redirect("desk:order", order_id)


def _figures(order: Order, decision: Decision) -> dict[str, str]:
    """The position is as of now, and the quote is the newest that the server has."""
    now, terms = sql.snapshot(order.account, order.symbol), order.terms
    market = Facts.model_validate(decision.event.data["facts"]).market
    quotes = [source.quote for source in (now.listed, market) if source and source.quote]
    quote = max(quotes, key=lambda quote: quote.fetched_at, default=None)
    if market and order.is_spread:
        quote = market.net_quote(terms.side)
    holding = now.book.holdings.get(order.symbol)
    before = holding.position if holding else ZERO
    assert order.expires_at is not None
    shown = {
        "order": f"{summary(terms)}, {pricing(terms)}",
        "value": worth(order),
        "account": f"{order.account} ({'paper' if order.account.paper else 'live'})",
        "position_before": number(before),
        "position_after": number(before + terms.size * terms.side.sign),
        "quote": f"{price(quote.bid)} / {price(quote.ask)}" if quote else "None",
        "quoted": ago(quote.quoted_at or quote.fetched_at) if quote else "never",
        "time_left": span(order.expires_at - clock.now()),
    }
    if rebalance := Rebalance.held_by(order):
        moves = rebalance.work.moves
        shown["order"] = f"A rebalance: {', '.join(map(str, moves))}"
        value = sum((move.size * move.price for move in moves), ZERO)
        shown |= {"value": money(value, order.account.currency), "rebalance": rebalance.id}
    return shown


def _seen(request: DeskRequest, order: Order) -> dict[str, Any]:
    try:
        seen: dict[str, Any] = signing.loads(request.POST.get("receipt", ""), salt=order.pk)
    except signing.BadSignature:
        raise Refused("Open this order's review page, and answer from there.") from None
    return seen


urlpatterns = [
    path("reviews/", reviews, name="reviews"),
    path("reviews/<slug:order_id>/", review, name="review"),
    path("reviews/<slug:order_id>/answer/", answer, name="answer_review"),
]
sidebar = [
    Link("Reviews", "desk:reviews", "approval", order=10, count=lambda: waiting_orders().count())
]
