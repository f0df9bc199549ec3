"""Proposing, rehearsing and signing a change of policy or mode."""

from datetime import datetime
from typing import Any

from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path
from django.utils import timezone

from brokers.models import Account
from guardrails_site.access.permissions import Action, require
from guardrails_site.errors import Refused
from guardrails_site.formats.amounts import ZERO, money
from orders.administration import policy_changes as changes
from orders.desk.damage import damage_of
from orders.desk.page import DeskRequest, action, done, is_refresh, page
from orders.desk.policy_form import PolicyForm
from orders.desk.policy_words import Change, changes_in_words, in_labels, policy_words
from orders.desk.posted import posted_text
from orders.desk.rehearsal import rehearsal_of
from orders.ledger import sql
from orders.models import Duty
from policies.changes.drafts import plan_of, why_not_signer, why_stale
from policies.changes.merging import carry_over
from policies.changes.missing_protections import with_protections
from policies.changes.versions import version_in_force
from policies.document.settings import NAMED
from policies.document.toml_files import LARGEST_FILE_BYTES, read_toml
from policies.models import PolicyVersion
from policies.models.drafts import Draft, DraftState
from policies.policy import Policy
from policies.presets import preset, preset_names

_TURNED_DOWN = (DraftState.REJECTED, DraftState.WITHDRAWN)


@page
def edit(request: DeskRequest, account_id: int) -> HttpResponse:
    require(request.user, Action.CHANGE_POLICY)
    account = get_object_or_404(Account, pk=account_id)
    version = version_in_force(account)
    number = version.number if version else None
    context: dict[str, Any] = {}

    if request.method == "POST" and "import" not in request.POST:
        # The form is read against the version that it was opened on, which shows what was edited.
        opened_on = account.policies.filter(
            number=_number(request.POST.get("base", "")) or 0
        ).first()
        form = PolicyForm(request.POST, start=opened_on.policy if opened_on else None)
        try:
            if form.is_valid():
                asked: dict[str, Any] = {"account": account, "by": request.user, "base": number}
                edited, ends_at = form.cleaned_data["policy"], form.cleaned_data["ends_at"]
                policy, clashes = _on_top_of(version, opened_on, edited)
                reason = form.cleaned_data["reason"]
                if clashes:
                    context["clashes"] = clashes
                    form = _form(request, account, policy, number, reason=reason, ends_at=ends_at)
                elif "preview" in request.POST:
                    draft = changes.unsaved_draft(policy=policy, ends_at=ends_at, **asked)
                    context = _effects(draft, can_apply=True)
                else:
                    draft = changes.propose_change(
                        policy=policy, ends_at=ends_at, reason=reason, **asked
                    )
                    return _proposed(request, draft)
        except Refused as refusal:
            form.add_error(None, in_labels(str(refusal)))
    elif "change" in request.GET:
        earlier = get_object_or_404(account.drafts, pk=_number(request.GET["change"]))
        policy, clashes = _on_top_of(version, earlier.base, earlier.policy)
        form = _form(
            request, account, policy, number, reason=earlier.reason, ends_at=earlier.ends_at
        )
        context = {
            "source": f"change {earlier.pk}, on top of the policy in force",
            "clashes": clashes,
        }
    else:
        start, source, ends_at = _starting_point(request, account, version)
        form = _form(request, account, start, number, ends_at=ends_at)
        context = {"source": source}

    form.fields["ends_at"].help_text = (
        f"For a raise that goes back by itself, in {timezone.get_current_timezone_name()} time. "
        "Leave it empty for a lasting change."
    )
    context |= {
        "title": "Change the policy",
        "account": account,
        "version": version,
        "form": form,
        "warning": form["prop.note"].value(),
        "presets": preset_names(),
    }
    return render(request, "desk/policy/edit.html", context)


def _starting_point(
    request: DeskRequest, account: Account, version: PolicyVersion | None
) -> tuple[Policy | None, str, datetime | None]:
    """With its name, and its end if it is a raise."""
    if request.method == "POST":
        if not (file := request.FILES.get("file")):
            raise Refused("Choose a TOML file to import.")
        return read_toml(file.read(LARGEST_FILE_BYTES + 1)), f"the file {file.name}", None
    if name := request.GET.get("preset"):
        if name not in preset_names():
            raise Http404
        # A preset knows nothing of this account's agents.
        kept = {"agents": version.policy.agents if version else {}}
        return preset(name).model_copy(update=kept), f"the preset {name}", None
    if "version" in request.GET:
        old = get_object_or_404(account.policies, number=_number(request.GET["version"]))
        return old.policy, f"version {old.number}", old.ends_at
    return (version.policy if version else None), "", None


def _form(
    request: DeskRequest,
    account: Account,
    start: Policy | None,
    base: int | None,
    *,
    ends_at: datetime | None,
    reason: str = "",
) -> PolicyForm:
    """An end that has passed is kept too, so that a raise never turns lasting unnoticed."""
    until = f"{timezone.localtime(ends_at):%Y-%m-%dT%H:%M}" if ends_at else ""
    initial = {"base": base, "reason": reason, "ends_at": until}
    return PolicyForm(start=start, offered=_offered(request, account), initial=initial)


def _on_top_of(
    present: PolicyVersion | None, base: PolicyVersion | None, edited: Policy
) -> tuple[Policy, list[Change]]:
    """The edits alone, applied to the policy in force, and those that clash with a newer change."""
    if present is None or present == base:
        return edited, []
    # Two people have each written a first policy, so every difference is a clash.
    policy, wanted = present.policy, edited
    if base:
        policy, wanted = carry_over(base=base.policy, edited=edited, present=present.policy)
    return policy, changes_in_words(policy, wanted, present.account.currency)


def _offered(request: DeskRequest, account: Account) -> dict[str, list[str]]:
    """The tables that were asked for, and one for each agent that trades the account."""
    traders = account.grants.filter(duty=Duty.TRADER).order_by("agent__name")
    names = [*request.GET.getlist("agents"), *traders.values_list("agent__name", flat=True)]
    return {key: request.GET.getlist(key) for key in NAMED} | {"agents": [*map(str.lower, names)]}


def _over_budgeted(draft: Draft) -> str | None:
    equity, currency = sql.snapshot(draft.account).book.live_equity(), draft.account.currency
    if equity is None:
        return None
    total = sum((t.budget.of(equity) for t in draft.policy.agents.values() if t.budget), ZERO)
    if total <= max(equity, ZERO):
        return None
    return (
        f"The agents' budgets add up to {money(total, currency)}, which is more than the account's "
        f"equity of {money(equity, currency)}. They cannot all be used at once."
    )


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 10 else None


def _effects(draft: Draft, *, can_apply: bool) -> dict[str, Any]:
    account, base, policy = draft.account, draft.base, draft.policy
    effects: dict[str, Any] = {
        "draft": draft,
        "changes": changes_in_words(base.policy, policy, account.currency) if base else [],
    }
    if base is None or draft.changes_mode:
        effects["sections"] = policy_words(policy, account.currency)
    if can_apply:
        effects["over_budgeted"] = _over_budgeted(draft)
        effects["plan"] = plan = plan_of(draft)
        effects["reverts"] = changes_in_words(policy, plan.lasting, account.currency)
        effects["rehearsal"] = rehearsal_of(draft)
    return effects


def _proposed(request: DeskRequest, draft: Draft) -> HttpResponse:
    if draft.state == DraftState.APPLIED:
        messages.success(request, "The change is in force.")
        if warning := _over_budgeted(draft):
            messages.warning(request, warning)
        return redirect("desk:policy", draft.account_id)
    said = "The change is proposed. It takes effect once it is signed."
    return done(request, said, "desk:policy_draft", draft.pk)


@action
def change_mode(request: DeskRequest, account_id: int) -> HttpResponse:
    try:
        draft = changes.propose_change(
            account=get_object_or_404(Account, pk=account_id),
            by=request.user,
            reason=posted_text(request, "reason"),
            base=_number(posted_text(request, "base")),
            shadow=posted_text(request, "mode") != "trade",
        )
    except Refused as refusal:
        raise Refused(in_labels(str(refusal))) from None
    return _proposed(request, draft)


@action
def end_raise(request: DeskRequest, account_id: int) -> HttpResponse:
    draft = changes.end_raise(
        account=get_object_or_404(Account, pk=account_id),
        by=request.user,
        reason=posted_text(request, "reason"),
        base=_number(posted_text(request, "base")),
    )
    return _proposed(request, draft)


@action
def add_protections(request: DeskRequest, account_id: int) -> HttpResponse:
    account, base = get_object_or_404(Account, pk=account_id), _number(posted_text(request, "base"))
    shown = get_object_or_404(account.policies, number=base)
    draft = changes.propose_change(
        account=account,
        by=request.user,
        reason="Turn on protections that the presets have.",
        base=base,
        policy=with_protections(shown.policy, posted_text(request, "settings").split()),
    )
    return _proposed(request, draft)


@page
def show_draft(request: DeskRequest, draft_id: int) -> HttpResponse:
    draft = get_object_or_404(Draft, pk=draft_id)
    waiting = draft.state == DraftState.WAITING
    stale = why_stale(draft) if waiting else None
    context = {
        "title": f"{draft} to {draft.account}",
        "account": draft.account,
        "waiting": waiting,
        "stale": stale,
        "not_signer": why_not_signer(draft, request.user) if waiting else None,
        "damage": None if stale or draft.state in _TURNED_DOWN else damage_of(draft),
        # A refresh replaces only the damage report, so it rehearses nothing.
        **_effects(draft, can_apply=waiting and not stale and not is_refresh(request)),
    }
    return render(request, "desk/policy/draft.html", context)


@action
def sign(request: DeskRequest, draft_id: int) -> HttpResponse:
    draft = get_object_or_404(Draft, pk=draft_id)
    return _proposed(
        request, changes.sign_draft(draft=draft, by=request.user, note=posted_text(request, "note"))
    )


@action
def turn_down(request: DeskRequest, draft_id: int) -> HttpResponse:
    draft = get_object_or_404(Draft, pk=draft_id)
    draft = changes.turn_down_draft(
        draft=draft, by=request.user, reason=posted_text(request, "reason")
    )
    return done(request, f"The change is {draft.state}.", "desk:policy_draft", draft.pk)


_POLICY, _DRAFT = "accounts/<int:account_id>/policy/", "policies/changes/<int:draft_id>/"
urlpatterns = [
    path(f"{_POLICY}change/", edit, name="policy_edit"),
    path(f"{_POLICY}mode/", change_mode, name="policy_mode"),
    path(f"{_POLICY}end-raise/", end_raise, name="policy_end_raise"),
    path(f"{_POLICY}protect/", add_protections, name="policy_protect"),
    path(_DRAFT, show_draft, name="policy_draft"),
    path(f"{_DRAFT}sign/", sign, name="policy_sign"),
    path(f"{_DRAFT}turn-down/", turn_down, name="policy_turn_down"),
]
