"""Every order, and each one's story."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path

from orders.administration.by_hand import cancel_by_hand
from orders.desk.filters import OrderSearch
from orders.desk.formats import words
from orders.desk.navigation import Link, Section
from orders.desk.page import DeskRequest, action, back, page
from orders.desk.paging import paginate
from orders.desk.timeline import timeline
from orders.ledger.ledger import lapse_due_orders
from orders.models import Incident, Order
from policies.models import Decision


@page
def orders(request: DeskRequest) -> HttpResponse:
    search = OrderSearch(request.GET)
    found = paginate(request, search.orders().prefetch_related("account"))
    return render(request, "desk/orders.html", {"title": "Orders", "search": search, "page": found})


@page
def order(request: DeskRequest, order_id: str) -> HttpResponse:
    [found] = lapse_due_orders([get_object_or_404(Order, pk=order_id)])
    decision = Decision.objects.select_related("event").filter(pk=found.decision_id).first()
    steps, cut = timeline(found.pk, found.account.currency)
    context = {
        "order": found,
        "account": found.account,
        "rationale": decision and decision.event.data.get("intent", {}).get("rationale"),
        "incidents": [
            incident
            for incident in Incident.objects.filter(resolved_at=None, account=found.account)
            if found.pk in (incident.subject, *incident.order_ids)
        ],
        "steps": steps,
        "cut": cut,
    }
    return render(request, "desk/order.html", context)


@action
def cancel(request: DeskRequest, order_id: str) -> HttpResponse:
    now = cancel_by_hand(order=get_object_or_404(Order, pk=order_id), by=request.user)
    if now.live:
        messages.warning(request, f"The order to {now.terms} is being cancelled, and may yet fill.")
    else:
        messages.success(request, f"The order to {now.terms} is {words(now.state).lower()}.")
    return back(request)


urlpatterns = [
    path("orders/", orders, name="orders"),
    path("orders/<slug:order_id>/", order, name="order"),
    path("orders/<slug:order_id>/cancel/", cancel, name="cancel_order"),
]
sidebar = [Link("Orders", "desk:orders", "receipt_long", Section.RECORDS, order=10)]
