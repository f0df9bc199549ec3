"""The search forms above the lists."""

from datetime import timedelta
from typing import Any

from django import forms
from django.db.models import F, Q, QuerySet

from brokers.market.instruments import read_symbol
from brokers.models import Account
from guardrails_site.access.models import Agent
from orders.book.states import State
from orders.desk.formats import words
from orders.models import Order
from orders.monitoring.compliance.forms import Day, start_of
from orders.monitoring.compliance.lookups import decisions_matching, orders_with_id
from policies.models import Decision
from policies.vocabulary.reasons import Reason
from policies.vocabulary.verdict import Outcome

_LIVE = "live"


def _choice(label: str, *values: str) -> forms.ChoiceField:
    choices = [("", "Any"), *((value, words(value)) for value in values)]
    return forms.ChoiceField(label=label, choices=choices, required=False)


class Search(forms.Form):
    q = forms.CharField(label="Symbol or id", required=False, max_length=100)
    account = forms.ModelChoiceField(
        Account.objects.order_by("name"), to_field_name="name", empty_label="Any", required=False
    )
    agent = forms.ModelChoiceField(
        Agent.objects.order_by("name"), to_field_name="name", empty_label="Any", required=False
    )
    day = Day(required=False)

    @property
    def narrowed(self) -> bool:
        return not self.is_valid() or any(self.cleaned_data.values())

    def _narrow(self, rows: QuerySet[Any], time_column: str) -> QuerySet[Any]:
        asked = self.cleaned_data
        if asked["account"]:
            # Adding nothing keeps SQLite off the account's indexes, from which it would read
            # and sort every row. Walking back by id, it stops once the page is full.
            rows = rows.alias(whose=F("account_id") + 0).filter(whose=asked["account"].pk)
        if asked["agent"]:
            rows = rows.filter(agent=asked["agent"])
        if asked["day"]:
            start = start_of(asked["day"])
            end = start + timedelta(days=1)
            rows = rows.filter(**{f"{time_column}__gte": start, f"{time_column}__lt": end})
        return rows

    def _symbol(self) -> str:
        try:
            return read_symbol(self.cleaned_data["q"])
        except ValueError:
            return ""


class OrderSearch(Search):
    state = forms.ChoiceField(
        choices=[("", "Any"), (_LIVE, "Not yet ended"), *((s, words(s)) for s in State)],
        required=False,
    )

    def orders(self) -> QuerySet[Order]:
        if not self.is_valid():
            return Order.objects.none()
        orders = self._narrow(Order.objects.all(), "created_at")
        if state := self.cleaned_data["state"]:
            if state == _LIVE or State(state).live:
                # Found through their own small index, not by walking every order.
                orders = orders.filter(pk__in=Order.objects.filter(live=True).values("pk"))
            orders = orders if state == _LIVE else orders.filter(state=state)
        if text := self.cleaned_data["q"]:
            if (named := orders_with_id(text)) or not (symbol := self._symbol()):
                return orders.filter(pk__in=named)
            return orders.filter(Q(symbol=symbol) | Q(underlying=symbol))
        return orders


class DecisionSearch(Search):
    outcome = _choice("Outcome", *Outcome)
    reason = _choice("Reason", *sorted(Reason))

    def decisions(self) -> QuerySet[Decision]:
        if not self.is_valid():
            return Decision.objects.none()
        asked, decisions = self.cleaned_data, self._narrow(Decision.objects.all(), "at")
        if asked["outcome"]:
            decisions = decisions.filter(outcome=asked["outcome"])
        if code := asked["reason"]:
            # The cheap test goes first. One code can be the end of another.
            whole_word = rf"(^| ){code}( |$)"
            decisions = decisions.filter(reason_codes__contains=code)
            decisions = decisions.filter(reason_codes__regex=whole_word)
        return decisions.filter(decisions_matching(asked["q"])) if asked["q"] else decisions
