from collections.abc import Iterator
from contextlib import contextmanager

from django.core.management import CommandError

from guardrails_site.errors import Refused


@contextmanager
def without_traceback(*also: type[Exception]) -> Iterator[None]:
    """A refusal, or one of these errors, ends the command with its message alone."""
    try:
        yield
    except (Refused, *also) as error:
        raise CommandError(str(error)) from error
