"""Groups of accounts, and how much of each shared limit is used."""

from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal

from django import forms
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path

from brokers.models import Account
from guardrails_site.access.permissions import Action, require
from guardrails_site.formats.amounts import ZERO
from orders.administration.groups import change_group, delete_group, save_group
from orders.book.book import Book
from orders.desk.edits import EditForm
from orders.desk.fields import NameField
from orders.desk.in_force import policies_in_force
from orders.desk.navigation import Link, Section
from orders.desk.page import DeskRequest, action, done, page, refusals_on
from orders.desk.posted import posted_text
from orders.ledger.ledger import Ledger
from orders.ledger.shelf import read_book
from orders.ledger.sql import Snapshot
from orders.models import AccountGroup, GroupMember
from policies.policy import Policy


class GroupForm(EditForm):
    name = NameField(help_text="Letters, digits, - and _.")
    accounts = forms.ModelMultipleChoiceField(
        Account.objects.order_by("name"),
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="Of one currency. With none, the group limits nothing.",
    )
    max_exposure = forms.DecimalField(
        label="Most exposure",
        required=False,
        max_digits=20,
        decimal_places=8,
        help_text="Positions and live opens together. Leave it empty for no limit.",
    )
    daily_loss = forms.DecimalField(
        label="Daily loss limit",
        required=False,
        max_digits=20,
        decimal_places=8,
        help_text="Reaching it stops opens on every account of the group for the day.",
    )

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        # A new group under a name that is taken would replace that group's limits.
        if not self.initial and AccountGroup.objects.filter(name=name).exists():
            raise forms.ValidationError("There is already a group of this name.")
        return name or self.initial["name"]


@dataclass(frozen=True)
class Member:
    account: Account
    book: Book
    exposure: Decimal
    profit: Decimal


@dataclass(frozen=True)
class GroupRow:
    group: AccountGroup
    members: list[Member]

    @property
    def exposure(self) -> Decimal:
        return sum((member.exposure for member in self._trading), ZERO)

    @property
    def loss(self) -> Decimal:
        return max(-sum((member.profit for member in self._trading), ZERO), ZERO)

    @property
    def stopped(self) -> bool:
        limit = self.group.daily_loss
        latched = any(member.book.group_loss_limit_reached for member in self._trading)
        return latched or (limit is not None and self.loss >= limit)

    @property
    def _trading(self) -> list[Member]:
        return [member for member in self.members if not member.account.shadow]


@page
def groups(request: DeskRequest) -> HttpResponse:
    policies, members = policies_in_force(), defaultdict(list)
    joined = GroupMember.objects.select_related("account__stored_book")
    for row in joined.order_by("account__name"):
        members[row.group_id].append(_member(row.account, policies.get(row.account_id)))
    rows = [GroupRow(group, members[group.pk]) for group in AccountGroup.objects.order_by("name")]
    return render(request, "desk/markets/groups.html", {"title": "Account groups", "rows": rows})


@page
def new(request: DeskRequest) -> HttpResponse:
    require(request.user, Action.ADMINISTER)
    form = GroupForm(request.POST or None)
    del form.fields["shown"]
    if form.is_valid():
        with refusals_on(form):
            return _saved(request, save_group(by=request.user, **form.cleaned_data))
    return render(request, "desk/markets/group.html", {"title": "New group", "form": form})


@page
def edit(request: DeskRequest, group_id: int) -> HttpResponse:
    require(request.user, Action.ADMINISTER)
    group = get_object_or_404(AccountGroup, pk=group_id)
    present = {
        "name": group.name,
        "accounts": list(group.members.values_list("account", flat=True)),
        "max_exposure": group.max_exposure,
        "daily_loss": group.daily_loss,
    }
    form = GroupForm(request.POST or None, initial=present)
    form.fields["name"].required = False
    context = {"title": f"Group {group}", "form": form, "group": group}
    if form.is_valid():
        with refusals_on(form):
            return _saved(request, change_group(group=group, by=request.user, **form.edits()))
    return render(request, "desk/markets/group.html", context)


@action
def delete(request: DeskRequest, group_id: int) -> HttpResponse:
    group = get_object_or_404(AccountGroup, pk=group_id)
    delete_group(group=group, by=request.user, reason=posted_text(request, "reason"))
    return done(request, f"The group {group} is deleted.", "desk:groups")


def _saved(request: DeskRequest, group: AccountGroup) -> HttpResponse:
    return done(request, f"The group {group} is saved.", "desk:groups")


def _member(account: Account, policy: Policy | None) -> Member:
    stored = Snapshot(
        book=read_book(account.pk, account.stored_book.book),
        book_text="",
        shadow=account.shadow,
        policy=policy,
        policy_version=None,
        listed=None,
        group_id=None,
    )
    # A ledger brings the book up to today, so that yesterday's loss is not shown. It is not saved.
    book = Ledger(account, stored).book
    return Member(account, book, book.totals().portfolio, book.total_profit_today())


urlpatterns = [
    path("groups/", groups, name="groups"),
    path("groups/new/", new, name="new_group"),
    path("groups/<int:group_id>/", edit, name="group"),
    path("groups/<int:group_id>/delete/", delete, name="delete_group"),
]
sidebar = [Link("Account groups", "desk:groups", "workspaces", Section.RISK, order=30)]
