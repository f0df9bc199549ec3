"""Times when no entry is allowed."""

import re
from dataclasses import asdict

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path

from brokers.models import Account
from guardrails_site import clock
from guardrails_site.access.permissions import Action, require
from orders.desk.fields import TableForm, zone_choices
from orders.desk.navigation import Link, Section
from orders.desk.page import DeskRequest, action, done, page, refusals_on
from orders.desk.posted import posted_text
from orders.market.blackout_files import IMPACTS, Windows, upload_blackouts
from orders.market.blackouts import enter_blackout, remove_blackout
from orders.models import Blackout

_PICKER = forms.DateTimeInput({"type": "datetime-local"})
_USUAL = Windows()
_MOST_MINUTES = 24 * 60


class _ForAccounts(forms.Form):
    account = forms.ModelChoiceField(
        Account.objects.order_by("name"), required=False, empty_label="Every account"
    )


class BlackoutForm(_ForAccounts):
    starts_at = forms.DateTimeField(label="Start", widget=_PICKER)
    ends_at = forms.DateTimeField(label="End", widget=_PICKER)
    reason = forms.CharField(max_length=300)


class UploadForm(_ForAccounts, TableForm):
    # With no default: a calendar read in the wrong zone looks right and protects nothing.
    zone = forms.ChoiceField(
        label="The file's time zone",
        choices=lambda: [("", "Choose one"), *zone_choices()],
        help_text="For times that do not give their own offset.",
    )
    least_impact = forms.ChoiceField(
        label="Events to keep out of",
        required=False,
        choices=list(
            zip(IMPACTS, ("High impact", "High and medium", "High, medium and low"), strict=True)
        ),
    )
    currencies = forms.RegexField(
        r"^[A-Za-z]{3}([ ,;]+[A-Za-z]{3})*$",
        required=False,
        max_length=100,
        strip=True,
        initial=", ".join(_USUAL.currencies),
        error_messages={"invalid": "Write them as USD, EUR."},
    )
    minutes_before = forms.IntegerField(
        required=False, min_value=0, max_value=_MOST_MINUTES, initial=_USUAL.minutes_before
    )
    minutes_after = forms.IntegerField(
        required=False, min_value=1, max_value=_MOST_MINUTES, initial=_USUAL.minutes_after
    )
    field_order = ["file", "zone", "account"]

    def clean_currencies(self) -> tuple[str, ...] | None:
        return tuple(re.findall("[A-Z]+", self.cleaned_data["currencies"].upper())) or None

    def windows(self) -> Windows:
        given = {name: self.cleaned_data[name] for name in asdict(_USUAL)}
        return Windows(**{name: value for name, value in given.items() if value not in (None, "")})


@page
def blackouts(request: DeskRequest) -> HttpResponse:
    one, many = BlackoutForm(), UploadForm(auto_id="upload_%s")
    if request.method == "POST":
        require(request.user, Action.ADD_REFERENCE_DATA)
        if "zone" in request.POST:
            many = UploadForm(request.POST, request.FILES, auto_id="upload_%s")
        else:
            one = BlackoutForm(request.POST)
    if one.is_valid():
        with refusals_on(one):
            enter_blackout(by=request.user, **one.cleaned_data)
            return done(request, "The blackout is added.", "desk:blackouts")
    if many.is_valid():
        with refusals_on(many):
            asked = many.cleaned_data
            loaded = upload_blackouts(
                account=asked["account"],
                raw=asked["file"],
                zone=asked["zone"],
                day_first=asked["day_first"],
                windows=many.windows(),
                by=request.user,
            )
            say = messages.success if loaded.count else messages.warning
            say(request, " ".join([f"Blackouts loaded: {loaded.count:,}.", *loaded.notes]))
            return redirect("desk:blackouts")
    now = clock.now()
    rows = Blackout.objects.filter(ends_at__gt=now).select_related("account")
    context = {
        "title": "Blackouts",
        "one": one,
        "many": many,
        "now": now,
        "page": Paginator(rows.order_by("starts_at", "pk"), 50).get_page(request.GET.get("page")),
    }
    return render(request, "desk/markets/blackouts.html", context)


@action
def remove(request: DeskRequest, blackout_id: int) -> HttpResponse:
    blackout = get_object_or_404(Blackout, pk=blackout_id)
    remove_blackout(blackout=blackout, by=request.user, reason=posted_text(request, "reason"))
    return done(request, "The blackout is removed.")


urlpatterns = [
    path("blackouts/", blackouts, name="blackouts"),
    path("blackouts/<int:blackout_id>/remove/", remove, name="remove_blackout"),
]
sidebar = [Link("Blackouts", "desk:blackouts", "event_busy", Section.RISK, order=40)]
