"""Reads one field of a form that is too small to need a class."""

from django import forms
from django.http import HttpRequest

from guardrails_site.errors import Refused

LONGEST = 1000


def typed(request: HttpRequest, name: str) -> str:
    try:
        text: str = forms.CharField(required=False, max_length=LONGEST).clean(
            request.POST.get(name)
        )
    except forms.ValidationError as error:
        raise Refused(
            f"The {name.replace('_', ' ')} was not accepted. {error.messages[0]}"
        ) from None
    return text
