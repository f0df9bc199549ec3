"""The team and its roles."""

from django import forms
from django.contrib.auth.forms import UsernameField
from django.db.models import Exists, OuterRef
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path

from guardrails_site.access.models import Authenticator, Person, Role
from guardrails_site.access.people import change_role, invite_person, reset_login, set_active
from guardrails_site.access.permissions import ALLOWED, Action, require
from orders.desk.navigation import Link, Section
from orders.desk.once import only_once
from orders.desk.page import DeskRequest, action, done, own_address, page, refusals_on
from orders.desk.posted import posted_text
from orders.desk.timeline import timeline


class RoleForm(forms.Form):
    role = forms.TypedChoiceField(choices=Role.choices, coerce=Role)


class InvitationForm(RoleForm):
    username = UsernameField(
        max_length=150,
        validators=[Person.username_validator],
        help_text="The record will name them by it.",
    )
    field_order = ["username"]


@page
def people(request: DeskRequest) -> HttpResponse:
    has_codes = Exists(Authenticator.objects.filter(user=OuterRef("pk")))
    context = {
        "title": "People",
        "people": Person.objects.annotate(has_codes=has_codes).order_by("-is_active", "username"),
        "roles": [(r.label, [a.value for a in Action if a in ALLOWED[r]]) for r in Role],
    }
    return render(request, "desk/people.html", context)


@page
def invite(request: DeskRequest) -> HttpResponse:
    require(request.user, Action.ADMINISTER)
    form = InvitationForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        with refusals_on(form):
            link = invite_person(by=request.user, **form.cleaned_data)
            return _show_link(request, form.cleaned_data["username"], link)
    lead = "You get a link to pass on, at which they choose their own password."
    context = {"title": "Add a person", "lead": lead, "form": form, "button": "Add person"}
    return render(request, "desk/form_page.html", context)


@page
def person(request: DeskRequest, person_id: int) -> HttpResponse:
    found = get_object_or_404(Person, pk=person_id)
    form = RoleForm(
        request.POST if request.method == "POST" else None, initial={"role": found.role}
    )
    if form.is_valid():
        change_role(person=found, role=form.cleaned_data["role"], by=request.user)
        said = f"The role of {found} is now {found.get_role_display().lower()}."
        return done(request, said, "desk:person", person_id)
    steps, cut = timeline(found.actor)
    context = {"title": found.username, "person": found, "form": form}
    return render(request, "desk/person.html", context | {"steps": steps[::-1], "cut": cut})


@action
def switch(request: DeskRequest, person_id: int) -> HttpResponse:
    found, active = get_object_or_404(Person, pk=person_id), posted_text(request, "action") == "on"
    set_active(person=found, active=active, by=request.user)
    said = f"{found} can {'log in again' if active else 'no longer log in'}."
    return done(request, said, "desk:person", person_id)


@action
def reset(request: DeskRequest, person_id: int) -> HttpResponse:
    found = get_object_or_404(Person, pk=person_id)
    only_once(request, "The link that it gave still works. If you lost it, reset the login again.")
    return _show_link(request, found.username, reset_login(person=found, by=request.user))


def _show_link(request: DeskRequest, username: str, link: str) -> HttpResponse:
    context = {"title": f"A link for {username}", "link": own_address(request) + link}
    return render(request, "desk/invitation.html", context)


urlpatterns = [
    path("people/", people, name="people"),
    path("people/new/", invite, name="invite"),
    path("people/<int:person_id>/", person, name="person"),
    path("people/<int:person_id>/switch/", switch, name="switch_person"),
    path("people/<int:person_id>/reset/", reset, name="reset_login"),
]
sidebar = [Link("People", "desk:people", "group", Section.ADMINISTRATION, order=20)]
