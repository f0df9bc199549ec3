"""Newest first, by cursor: no count and no offset, so the last page costs what the first does."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from django.core.exceptions import ValidationError
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest

Row = TypeVar("Row", bound=Model)


@dataclass(frozen=True)
class Page(Generic[Row]):
    rows: list[Row]
    # The cursor of the next page, if there is one.
    older: str | None
    is_first: bool


def paginate(request: HttpRequest, rows: QuerySet[Row], size: int = 50) -> Page[Row]:
    """By primary key, which must rise with time."""
    if before := request.GET.get("before", ""):
        if not before.isprintable():
            raise Http404
        try:
            rows = rows.filter(pk__lt=before)
        except (ValueError, ValidationError) as error:
            raise Http404 from error
    found = list(rows.order_by("-pk")[: size + 1])
    return Page(found[:size], str(found[size - 1].pk) if len(found) > size else None, not before)
