"""The forms of the log's pages. Days and times are in the reader's own zone."""

from datetime import date, datetime, time, timedelta
from typing import Any

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.utils import timezone

from brokers.models import Account
from guardrails_site import clock
from guardrails_site.access.models import Agent, Person
from policies.vocabulary.reasons import Reason

_YEARS = range(2000, 3000)


class Day(forms.DateField):
    widget = forms.DateInput({"type": "date"})
    default_validators = [
        MinValueValidator(date(_YEARS[0], 1, 1)),
        MaxValueValidator(date(_YEARS[-1], 1, 1)),
    ]


class PeriodForm(forms.Form):
    """Gives `since` and `until` as moments. Both days are inside the period."""

    since = Day(label="First day", required=False)
    until = Day(label="Last day", required=False)

    def clean(self) -> dict[str, Any]:
        cleaned = self.cleaned_data
        since, until = cleaned.get("since"), cleaned.get("until")
        if since and until and until < since:
            raise forms.ValidationError("The last day is before the first.")
        return cleaned | {
            "since": since and start_of(since),
            "until": until and start_of(until + timedelta(days=1)),
        }


class SearchForm(PeriodForm):
    account = forms.ModelChoiceField(
        Account.objects.order_by("name"), required=False, empty_label="Any"
    )
    agent = forms.ModelChoiceField(
        Agent.objects.order_by("name"), required=False, empty_label="Any"
    )
    person = forms.ModelChoiceField(
        Person.objects.order_by("username"), required=False, empty_label="Any"
    )
    symbol = forms.CharField(label="Symbol or id", max_length=100, required=False)
    reason = forms.ChoiceField(
        choices=[("", "Any"), *((code.value, code.value) for code in sorted(Reason))],
        required=False,
    )
    kind = forms.CharField(
        max_length=40, required=False, widget=forms.TextInput({"placeholder": "Such as halt"})
    )


class ExportForm(PeriodForm):
    accounts = forms.ModelMultipleChoiceField(
        Account.objects.order_by("name"),
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="With none ticked, every account.",
    )


class MomentForm(forms.Form):
    account = forms.ModelChoiceField(Account.objects.order_by("name"), empty_label=None)
    at = forms.DateTimeField(
        label="Time",
        required=False,
        widget=forms.DateTimeInput({"type": "datetime-local", "step": "1"}),
    )

    def clean_at(self) -> datetime | None:
        at: datetime | None = self.cleaned_data["at"]
        if at and (at.year not in _YEARS or at > clock.now()):
            raise forms.ValidationError(f"Choose a time between the year {_YEARS[0]} and now.")
        return at


def start_of(day: date) -> datetime:
    return datetime.combine(day, time(), timezone.get_current_timezone())
