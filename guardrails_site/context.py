from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Held = TypeVar("Held")


@contextmanager
def set_to(variable: ContextVar[Held], value: Held) -> Iterator[None]:
    """The variable has the value inside, and afterwards what it had before."""
    before = variable.set(value)
    try:
        yield
    finally:
        variable.reset(before)
