"""Reads a venue's replies strictly. One that cannot be read is a failure, never an empty answer."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from functools import cache
from typing import Annotated, Any, TypeVar

import simplejson
from pydantic import AfterValidator, BaseModel, BeforeValidator, TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel

from brokers.errors import BrokerUnavailable
from guardrails_site.formats.values import describe_faults

Shape = TypeVar("Shape")
Cursor = TypeVar("Cursor", bound=Hashable)

MOST_PAGES = 50


def _of_sane_size(number: Decimal) -> Decimal:
    if not -40 <= number.adjusted() <= 20:
        raise ValueError("is out of range")
    return number


# A finite decimal, from a JSON number or a string.
Number = Annotated[Decimal, AfterValidator(_of_sane_size)]
# The same, where null or "" means that there is none.
MaybeNumber = Annotated[Number | None, BeforeValidator(lambda sent: None if sent == "" else sent)]


class Wire(BaseModel, frozen=True, coerce_numbers_to_str=True):
    """The fields of a reply that we use. Give a default only where the venue omits the field."""


class Camel(Wire, alias_generator=to_camel):
    """For a venue that writes its names in camelCase."""


@contextmanager
def readable() -> Iterator[None]:
    """Around, or as a decorator on, code that turns a reply into our own types."""
    try:
        yield
    except ValidationError as error:
        faults = describe_faults(error)
        raise BrokerUnavailable(f"The broker's reply could not be read: {faults}.") from None
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise BrokerUnavailable("The broker's reply could not be read.") from error


@readable()
def read_json(text: str) -> Any:
    return simplejson.loads(text, use_decimal=True)


@readable()
def parse(shape: type[Shape], data: object) -> Shape:
    parsed: Shape = _parser(shape).validate_python(data)  # type: ignore[arg-type]
    return parsed


@cache
def _parser(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


def every_page(
    read: Callable[[Cursor | None], tuple[Sequence[Shape], Cursor | None]],
) -> list[Shape]:
    """`read` is given None and then each cursor that it returns, until that is None or ""."""
    rows: list[Shape] = []
    cursors: list[Cursor | None] = [None]
    while len(cursors) <= MOST_PAGES:
        page, cursor = read(cursors[-1])
        rows.extend(page)
        if cursor is None or cursor == "":
            return rows
        if cursor in cursors:
            raise BrokerUnavailable("The broker's list goes round in a circle.")
        cursors.append(cursor)
    raise BrokerUnavailable(f"The broker's list is longer than {MOST_PAGES} pages.")


def batches(items: Sequence[Shape], most: int) -> list[Sequence[Shape]]:
    return [items[start : start + most] for start in range(0, len(items), most)]
