"""Codes from an authenticator app."""

from django.http import HttpRequest


def is_due(request: HttpRequest) -> bool:
    return False
