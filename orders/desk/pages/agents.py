"""Agents: their profit, their accounts and their keys."""

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path

from brokers.models import Account
from guardrails_site.access.keys import issue_key, revoke_key
from guardrails_site.access.models import Agent, ApiKey, Person
from guardrails_site.access.permissions import Action, require
from guardrails_site.access.renames import actors_of
from guardrails_site.errors import Refused
from orders.administration.promotion import destination_of, move_to_real_account
from orders.administration.rename_agent import rename_agent
from orders.administration.setup import describe_agent, set_grant, set_up_agent
from orders.desk.agent_record import records_of
from orders.desk.edits import EditForm
from orders.desk.fields import NameField
from orders.desk.navigation import Link
from orders.desk.once import only_once
from orders.desk.page import DeskRequest, action, done, own_address, page, refusals_on
from orders.desk.posted import posted_text
from orders.desk.timeline import timeline
from orders.models import Duty
from orders.monitoring.outstanding import standing_halts
from orders.trading.sub_accounts import read_ledger


class DescriptionForm(EditForm):
    owner = forms.ModelChoiceField(
        Person.objects.filter(is_active=True).order_by("username"),
        empty_label=None,
        help_text="The person who answers for it.",
    )
    purpose = forms.CharField(max_length=300, required=False, help_text="What it is for.")

    def keep_owner(self, owner: Person) -> None:
        """One who is switched off stays on offer, or saving would choose another."""
        field = self.fields["owner"]
        assert isinstance(field, forms.ModelChoiceField)
        field.queryset = Person.objects.filter(Q(is_active=True) | Q(pk=owner.pk)).order_by(
            "username"
        )


class AgentForm(DescriptionForm):
    name = NameField(help_text="Such as momentum.")
    accounts = forms.ModelMultipleChoiceField(
        Account.objects.order_by("name"), widget=forms.CheckboxSelectMultiple
    )
    duty = forms.TypedChoiceField(choices=Duty.choices, coerce=Duty, initial=Duty.TRADER)
    field_order = ["name"]
    shown = None  # type: ignore[assignment]


class MoveForm(forms.Form):
    understood = forms.BooleanField(label="Its orders will then be sent to the broker")


@page
def agents(request: DeskRequest) -> HttpResponse:
    every = Agent.objects.select_related("owner").prefetch_related("grants__account", "keys")
    halted = set(standing_halts().values_list("agent", flat=True))
    rows = [
        (agent, sum(not key.revoked_at for key in agent.keys.all()), agent.pk in halted)
        for agent in every.order_by("name")
    ]
    ledgers = [read_ledger(account) for account in Account.objects.order_by("name")]
    records = [record for agent, _, _ in rows for record in records_of(agent, ledgers)]
    records.sort(key=lambda record: record.account.name)
    context = {"title": "Agents", "rows": rows, "records": records}
    return render(request, "desk/agents.html", context)


@page
def new_agent(request: DeskRequest) -> HttpResponse:
    require(request.user, Action.ADMINISTER)
    initial = {"owner": request.user, "accounts": request.GET.getlist("account")}
    form = AgentForm(request.POST if request.method == "POST" else None, initial=initial)
    if form.is_valid():
        with refusals_on(form):
            return _show_key(request, *set_up_agent(by=request.user, **form.cleaned_data))
    lead = "An agent gets a key to this server, and never the broker's."
    context = {"title": "Add an agent", "lead": lead, "form": form, "button": "Add agent"}
    return render(request, "desk/form_page.html", context)


@page
def agent(request: DeskRequest, agent_id: int) -> HttpResponse:
    found = get_object_or_404(Agent, pk=agent_id)
    initial = {"owner": found.owner_id, "purpose": found.purpose}
    form = DescriptionForm(request.POST if request.method == "POST" else None, initial=initial)
    form.keep_owner(found.owner)
    if form.is_valid():
        describe_agent(agent=found, by=request.user, **form.edits())
        return done(request, "Saved.", "desk:agent", agent_id)
    duties = dict(found.grants.values_list("account", "duty"))
    histories = [timeline(actor) for actor in actors_of(found)]
    steps = sorted((step for some, _ in histories for step in some), key=lambda s: s.event.pk)
    ledgers = [read_ledger(account) for account in Account.objects.order_by("name")]
    context = {
        "title": found.name,
        "agent": found,
        "form": form,
        "grants": [(a, duties.get(a.pk, "")) for a in Account.objects.order_by("name")],
        "duties": Duty.choices,
        "keys": found.keys.order_by("-pk"),
        "halts": standing_halts().filter(agent=found),
        "steps": steps[::-1],
        "cut": any(cut for _, cut in histories),
        "records": records_of(found, ledgers),
    }
    return render(request, "desk/agent.html", context)


@action
def rename(request: DeskRequest, agent_id: int) -> HttpResponse:
    require(request.user, Action.ADMINISTER)
    found = get_object_or_404(Agent, pk=agent_id)
    try:
        name = NameField().clean(posted_text(request, "name"))
    except ValidationError as error:
        raise Refused(error.messages[0]) from None
    rename_agent(agent=found, name=name, by=request.user)
    said = f"It is now called {name}. Its keys and limits are unchanged."
    return done(request, said, "desk:agent", agent_id)


@action
def grant(request: DeskRequest, agent_id: int, account_id: int) -> HttpResponse:
    duty, account = posted_text(request, "duty"), get_object_or_404(Account, pk=account_id)
    if duty not in ("none", *Duty.values):
        raise Refused("Choose a duty from the list.")
    set_grant(
        agent=get_object_or_404(Agent, pk=agent_id),
        account=account,
        duty=None if duty == "none" else Duty(duty),
        by=request.user,
    )
    return done(request, f"Its duty on {account} is now {duty}.", "desk:agent", agent_id)


@page
def move(request: DeskRequest, agent_id: int, account_id: int) -> HttpResponse:
    require(request.user, Action.ADMINISTER)
    found, paper = get_object_or_404(Agent, pk=agent_id), get_object_or_404(Account, pk=account_id)
    real = destination_of(paper)
    form = MoveForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        with refusals_on(form):
            if draft := move_to_real_account(agent=found, paper=paper, by=request.user):
                messages.info(request, f"Once its limits are signed, move {found} again.")
                return redirect("desk:policy_draft", draft.pk)
            said = f"{found} now trades on {real}, with the same keys."
            return done(request, said, "desk:agent", agent_id)
    lead = (
        f"Its own limits on {paper} are proposed for {real}, whose limits apply as well. Once they "
        f"are in force it gains {real} and loses {paper}, where its positions stay."
    )
    context = {"title": f"Move {found} to {real}", "lead": lead, "form": form, "button": "Move it"}
    return render(request, "desk/form_page.html", context)


@action
def new_key(request: DeskRequest, agent_id: int) -> HttpResponse:
    found = get_object_or_404(Agent, pk=agent_id)
    only_once(request, "If you did not copy that key, revoke it and issue another.")
    return _show_key(request, found, issue_key(agent=found, by=request.user))


@action
def revoke(request: DeskRequest, key_id: int) -> HttpResponse:
    key = get_object_or_404(ApiKey, pk=key_id)
    revoke_key(key=key, by=request.user)
    said = f"The key {key} no longer works. Its live orders stay."
    return done(request, said, "desk:agent", key.agent_id)


def _show_key(request: DeskRequest, agent: Agent, key: str) -> HttpResponse:
    """In the reply itself: a redirect would have to store the key somewhere."""
    context = {
        "title": f"A key for {agent}",
        "agent": agent,
        "key": key,
        "server": own_address(request),
        "accounts": Account.objects.filter(grants__agent=agent).order_by("-shadow", "name"),
    }
    return render(request, "desk/key.html", context)


urlpatterns = [
    path("agents/", agents, name="agents"),
    path("agents/new/", new_agent, name="new_agent"),
    path("agents/<int:agent_id>/", agent, name="agent"),
    path("agents/<int:agent_id>/accounts/<int:account_id>/", grant, name="grant"),
    path("agents/<int:agent_id>/accounts/<int:account_id>/move/", move, name="move_agent"),
    path("agents/<int:agent_id>/rename/", rename, name="rename_agent"),
    path("agents/<int:agent_id>/keys/", new_key, name="new_key"),
    path("agents/keys/<int:key_id>/revoke/", revoke, name="revoke_key"),
]
sidebar = [Link("Agents", "desk:agents", "smart_toy", order=45)]
