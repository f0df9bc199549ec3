"""Gives back what a person typed into a small form, after the desk has refused it."""

from django.http import HttpRequest

_KEY = "typed"
# No secret is ever sent under one of these names.
_FIELDS = ("reason", "name", "note", "notes", "broker_order_id", "new_shares", "old_shares")
_LONGEST = 4000


def keep(request: HttpRequest) -> None:
    if fields := {name: request.POST[name][:_LONGEST] for name in _FIELDS if name in request.POST}:
        request.session[_KEY] = {request.path: fields}


def kept(request: HttpRequest, action: str, name: str) -> str:
    """What was typed into this field of the form that posts to `action`."""
    return str(request.session.get(_KEY, {}).get(action, {}).get(name, ""))


def forget(request: HttpRequest) -> None:
    request.session.pop(_KEY, None)
