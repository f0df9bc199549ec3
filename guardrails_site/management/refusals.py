from collections.abc import Iterator
from contextlib import contextmanager

from django.core.management import CommandError

from guardrails_site.errors import Refused


@contextmanager
def without_traceback(*also: type[Exception]) -> Iterator[None]:
    """A refusal, or one of these errors, ends the command with its message alone."""
    expected: tuple[type[Exception], ...] = (Refused, *also)
    try:
        yield
    except expected as error:
        raise CommandError(str(error)) from error
