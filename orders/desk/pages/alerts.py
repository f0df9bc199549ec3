"""Where alerts go, those that did not arrive, and the heartbeat."""

from django import forms
from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path

from guardrails_site.access.permissions import Action, require
from orders.desk.navigation import Link, Section
from orders.desk.page import DeskRequest, action, done, page, refusals_on
from orders.desk.posted import posted_text
from orders.models.alerts import Alert, Destination, Heartbeat
from orders.monitoring.alerts import destinations
from orders.schedule import heartbeat
from orders.schedule.jobs import JOBS


class DestinationForm(forms.Form):
    name = forms.RegexField(
        r"^\w[\w -]*$",
        max_length=60,
        strip=True,
        help_text="Such as Trading channel.",
        error_messages={"invalid": "Use letters, digits, spaces and hyphens."},
    )
    url = forms.CharField(
        label="Notification URL",
        max_length=4000,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="A Slack or Discord webhook's address, or any Apprise URL such as "
        "mailtos://user:password@example.com or jsons://example.com/hook. "
        "It is stored encrypted and never shown again.",
    )
    gets_warnings = forms.BooleanField(
        label="Send warnings as well as critical incidents", required=False, initial=True
    )
    gets_held_orders = forms.BooleanField(
        label="Send orders that wait for review", required=False, initial=True
    )
    gets_digest = forms.BooleanField(
        label="Send a daily digest of each agent's day", required=False, initial=True
    )


@page
def alerts(request: DeskRequest) -> HttpResponse:
    form = DestinationForm(request.POST or None)
    if request.method == "POST":
        require(request.user, Action.ADMINISTER)
    if form.is_valid():
        with refusals_on(form):
            added = destinations.add_destination(by=request.user, **form.cleaned_data)
            return done(request, f"{added} is added. Send it a test.", "desk:alerts")
    newest = Alert.objects.select_related("destination").order_by("-pk")
    context = {
        "title": "Alerts",
        "form": form,
        "destinations": Destination.objects.order_by("name"),
        "undelivered": newest.filter(delivered_at=None)[:50],
        "delivered": newest.exclude(delivered_at=None)[:10],
        "heartbeat": Heartbeat.objects.first(),
        "stopped": heartbeat.stopped_jobs(JOBS),
        "has_links": bool(settings.PUBLIC_URL),
    }
    return render(request, "desk/alerts.html", context)


@action
def try_destination(request: DeskRequest, destination_id: int) -> HttpResponse:
    destination = get_object_or_404(Destination, pk=destination_id)
    destinations.try_destination(by=request.user, destination=destination)
    return done(request, f"{destination} accepted the test.", "desk:alerts")


@action
def remove_destination(request: DeskRequest, destination_id: int) -> HttpResponse:
    destination = get_object_or_404(Destination, pk=destination_id)
    destinations.remove_destination(by=request.user, destination=destination)
    return done(request, f"{destination} is removed.", "desk:alerts")


@action
def set_heartbeat(request: DeskRequest) -> HttpResponse:
    destinations.set_heartbeat(by=request.user, url=posted_text(request, "url"))
    return done(request, "The heartbeat URL is saved.", "desk:alerts")


@action
def try_heartbeat(request: DeskRequest) -> HttpResponse:
    heartbeat.try_heartbeat(JOBS, by=request.user)
    return done(request, "The monitor accepted a heartbeat.", "desk:alerts")


@action
def remove_heartbeat(request: DeskRequest) -> HttpResponse:
    destinations.remove_heartbeat(by=request.user)
    return done(request, "The heartbeat is off.", "desk:alerts")


urlpatterns = [
    path("alerts/", alerts, name="alerts"),
    path("alerts/<int:destination_id>/test/", try_destination, name="try_destination"),
    path("alerts/<int:destination_id>/remove/", remove_destination, name="remove_destination"),
    path("alerts/heartbeat/", set_heartbeat, name="set_heartbeat"),
    path("alerts/heartbeat/test/", try_heartbeat, name="try_heartbeat"),
    path("alerts/heartbeat/remove/", remove_heartbeat, name="remove_heartbeat"),
]
sidebar = [Link("Alerts", "desk:alerts", "notifications", Section.RISK, order=60)]
