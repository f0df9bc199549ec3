"""Incidents, each with the action that ends it."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path

from brokers.models import Account
from orders.administration.corrections import (
    accept_broker_position,
    record_split,
    settle_unknown_order,
)
from orders.administration.handle_incident import (
    acknowledge_incident,
    halts_behind,
    orders_behind,
    resolve_with_note,
    standing_cause,
)
from orders.desk.navigation import Link
from orders.desk.page import DeskRequest, action, done, page
from orders.desk.paging import paginate
from orders.desk.posted import posted_amount, posted_count, posted_text
from orders.ledger import sql
from orders.models import Incident, IncidentKind, Order
from orders.monitoring.outstanding import open_incidents

_MOST_OPEN_SHOWN = 200


@page
def incidents(request: DeskRequest) -> HttpResponse:
    resolved = Incident.objects.exclude(resolved_at=None).select_related("account")
    context = {
        "title": "Incidents",
        "incidents": open_incidents()[:_MOST_OPEN_SHOWN],
        "page": paginate(request, resolved, size=25),
    }
    return render(request, "desk/incidents.html", context)


@page
def incident(request: DeskRequest, incident_id: int) -> HttpResponse:
    found = get_object_or_404(Incident, pk=incident_id)
    holdings = sql.snapshot(found.account).book.holdings if found.account else {}
    context = {
        "title": found.get_kind_display(),
        "incident": found,
        "account": found.account,
        "cause": standing_cause(found),
        "halts": halts_behind(found),
        "holding": holdings.get(found.subject),
        "order": Order.objects.filter(pk=found.subject).first(),
        "orders": orders_behind(found),
        "from_agent": found.kind == IncidentKind.CONCERN or "Its own words" in found.detail,
    }
    return render(request, "desk/incident.html", context)


@action
def acknowledge(request: DeskRequest, incident_id: int) -> HttpResponse:
    found = get_object_or_404(Incident, pk=incident_id)
    acknowledge_incident(incident=found, by=request.user, seen=_seen(request))
    return done(request, "The incident is yours.")


@action
def resolve(request: DeskRequest, incident_id: int) -> HttpResponse:
    found = get_object_or_404(Incident, pk=incident_id)
    resolve_with_note(
        incident=found, by=request.user, reason=posted_text(request, "reason"), seen=_seen(request)
    )
    return done(request, "The incident is resolved.", "desk:incidents")


@action
def accept(request: DeskRequest, incident_id: int) -> HttpResponse:
    account, symbol = _drift(incident_id)
    size, reason = posted_amount(request, "size"), posted_text(request, "reason")
    accept_broker_position(
        account=account, symbol=symbol, size=size, by=request.user, reason=reason
    )
    said = f"The ledger now agrees with the broker about {symbol}."
    return done(request, said, "desk:incident", incident_id)


@action
def split(request: DeskRequest, incident_id: int) -> HttpResponse:
    account, symbol = _drift(incident_id)
    record_split(
        account=account,
        symbol=symbol,
        new_shares=posted_count(request, "new_shares"),
        old_shares=posted_count(request, "old_shares"),
        by=request.user,
        reason=posted_text(request, "reason"),
    )
    return done(request, f"The split of {symbol} is recorded.", "desk:incident", incident_id)


@action
def settle(request: DeskRequest, incident_id: int) -> HttpResponse:
    found = get_object_or_404(Incident, pk=incident_id, kind=IncidentKind.UNKNOWN_ORDER)
    order = settle_unknown_order(
        order=get_object_or_404(Order, pk=found.subject),
        by=request.user,
        reason=posted_text(request, "reason"),
        broker_order_id=posted_text(request, "broker_order_id"),
    )
    return done(request, f"The order is {order.state}. {order.note}", "desk:incident", incident_id)


def _seen(request: DeskRequest) -> int | None:
    return posted_count(request, "seen") if "seen" in request.POST else None


def _drift(incident_id: int) -> tuple[Account, str]:
    found = get_object_or_404(Incident, pk=incident_id, kind=IncidentKind.DRIFT)
    assert found.account is not None
    return found.account, found.subject


urlpatterns = [
    path("incidents/", incidents, name="incidents"),
    path("incidents/<int:incident_id>/", incident, name="incident"),
    path("incidents/<int:incident_id>/acknowledge/", acknowledge, name="acknowledge"),
    path("incidents/<int:incident_id>/resolve/", resolve, name="resolve"),
    path("incidents/<int:incident_id>/accept/", accept, name="accept_position"),
    path("incidents/<int:incident_id>/split/", split, name="record_split"),
    path("incidents/<int:incident_id>/settle/", settle, name="settle_order"),
]
sidebar = [
    Link("Incidents", "desk:incidents", "warning", order=20, count=lambda: open_incidents().count())
]
