"""A person's own password, authenticator and time zone."""

from django import forms
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.forms import PasswordChangeForm
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path

from guardrails_site.access.people import set_own_password
from guardrails_site.access.second_factor import has_authenticator
from guardrails_site.access.throttle import remember_browser
from orders.desk.fields import zone_choices
from orders.desk.page import DeskRequest, done, page


class ZoneForm(forms.Form):
    zone = forms.ChoiceField(
        label="Time zone",
        choices=zone_choices,
        help_text="For the times that you are shown. Each policy has its own for the trading day.",
    )


@page
def profile(request: DeskRequest) -> HttpResponse:
    person = request.user
    initial = {"zone": person.zone}
    zone_form = ZoneForm(request.POST if "zone" in request.POST else None, initial=initial)
    password_form = PasswordChangeForm(
        person, request.POST if "old_password" in request.POST else None
    )
    if zone_form.is_valid():
        person.zone = zone_form.cleaned_data["zone"]
        person.save(update_fields=["zone"])
        return done(request, "Your time zone is saved.", "desk:profile")
    if password_form.is_valid():
        set_own_password(person=person, password=password_form.cleaned_data["new_password1"])
        update_session_auth_hash(request, person)
        messages.success(request, "Your password is changed, and your other logins have ended.")
        response = redirect("desk:profile")
        remember_browser(response, person)
        return response
    context = {
        "title": "Your profile",
        "zone_form": zone_form,
        "password_form": password_form,
        "has_authenticator": has_authenticator(person),
    }
    return render(request, "desk/profile.html", context)


urlpatterns = [path("profile/", profile, name="profile")]
