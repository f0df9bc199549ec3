"""Tells django-axes whose failed logins to count together.

An address says little: agents share the machine, and people share the proxy. So a browser that
has logged in before gets a count of its own, which nobody else's guesses can use up. All other
guesses at a name share one count.
"""

import secrets
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils.crypto import salted_hmac

from guardrails_site.access.models import Person

_REMEMBERED = timedelta(days=365)
# Names that nobody has share this many counts, so guessing cannot fill the database.
_COUNTS_FOR_STRANGERS = 64


def remember_browser(response: HttpResponse, person: Person) -> None:
    response.set_signed_cookie(
        _cookie(person),
        secrets.token_hex(8),
        # A new password makes every browser a stranger again.
        salt=person.get_session_auth_hash(),
        max_age=_REMEMBERED,
        path=settings.LOGIN_URL,
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Strict",
    )


def count_name(request: HttpRequest, credentials: dict[str, Any] | None) -> str:
    name = (credentials or {}).get("username") or ""
    person = Person.objects.filter(username=name).first()
    if person is None:
        return f"nobody/{salted_hmac('login', name).digest()[0] % _COUNTS_FOR_STRANGERS}"
    browser = request.get_signed_cookie(_cookie(person), "new", person.get_session_auth_hash())
    return f"{person.pk}/{browser}"


def count_by(request: HttpRequest, credentials: dict[str, Any] | None) -> list[str]:
    """Not by address: a program on this machine can send from millions of loopback ones."""
    return ["username"]


def _cookie(person: Person) -> str:
    return f"browser_{person.pk}"
