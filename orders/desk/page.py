"""What every page of the desk shares: who may see it, and how a refusal is shown."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from http import HTTPStatus
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.db import OperationalError
from django.forms import BaseForm
from django.http import Http404, HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.utils import timezone
from django.utils.cache import add_never_cache_headers
from django.views.decorators.http import require_POST

from guardrails_site.access import second_factor
from guardrails_site.access.models import Person
from guardrails_site.errors import Refused
from orders.desk import typed

_BUSY = "The database did not answer in time. Check whether that took effect, then try again."


class DeskRequest(HttpRequest):
    user: Person


def page(view: Callable[..., HttpResponseBase]) -> Callable[..., HttpResponseBase]:
    """For a person who has logged in, with a code if one is due."""

    @wraps(view)
    def guarded(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if not request.user.is_authenticated:
            return _to_the_door(request, "admin:login")
        if second_factor.is_due(request):
            return _to_the_door(request, "admin:code")
        with timezone.override(request.user.zone):
            response = _answer(view, request, *args, **kwargs)
        add_never_cache_headers(response)
        return response

    return guarded


def action(view: Callable[..., HttpResponseBase]) -> Callable[..., HttpResponseBase]:
    """A page that only takes a posted form."""
    return page(require_POST(view))


def is_refresh(request: HttpRequest) -> bool:
    """Whether a live page is fetching itself in the background."""
    return "X-Refresh" in request.headers


def own_address(request: HttpRequest) -> str:
    """Where others reach this server, with no path."""
    return settings.PUBLIC_URL or request.build_absolute_uri("/").rstrip("/")


def back(request: HttpRequest) -> HttpResponse:
    """Return to the page that held the form."""
    return redirect(_came_from(request))


def done(request: HttpRequest, words: str, then: str = "", *keys: object) -> HttpResponse:
    """Say what was done, and go on to the page named `then`, or else back."""
    messages.success(request, words)
    return redirect(then, *keys) if then else back(request)


@contextmanager
def refusals_on(form: BaseForm) -> Iterator[None]:
    """Show a refusal above this form, so that what the person typed is kept."""
    try:
        yield
    except Refused as refusal:
        form.add_error(None, str(refusal))


def _to_the_door(request: HttpRequest, door: str) -> HttpResponse:
    if request.method != "POST":
        return redirect_to_login(request.get_full_path(), door)
    # Someone who has just pressed the kill switch must not believe that it worked.
    messages.error(request, "Nothing was done: you were not logged in. Log in and do it again.")
    return redirect_to_login(_came_from(request), door)


def _answer(
    view: Callable[..., HttpResponseBase], request: HttpRequest, *args: Any, **kwargs: Any
) -> HttpResponseBase:
    try:
        response = view(request, *args, **kwargs)
    except PermissionDenied as denial:
        return _problem(request, 403, "Your role does not allow this", str(denial))
    except Http404:
        return _problem(request, 404, "Not found", "There is nothing at this address.")
    except (Refused, OperationalError) as error:
        words = str(error) if isinstance(error, Refused) else _BUSY
        if request.method != "POST":
            return _problem(request, 409, "This cannot be shown", words)
        messages.error(request, words)
        typed.keep(request)
        return back(request)
    if response.status_code == HTTPStatus.OK and not is_refresh(request):
        typed.forget(request)
    return response


def _problem(request: HttpRequest, status: int, title: str, words: str) -> HttpResponse:
    return render(request, "desk/problem.html", {"title": title, "words": words}, status=status)


def _came_from(request: HttpRequest) -> str:
    _, _, rest = request.headers.get("Referer", "").partition("/admin/")
    return f"/admin/{rest}"
