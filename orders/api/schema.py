"""Describes a call in the OpenAPI schema."""

from collections.abc import Callable
from typing import Any, TypeVar

from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import BaseModel

from orders.api.shapes import ErrorReply

Handler = TypeVar("Handler", bound=Callable[..., Any])

_ERRORS = (400, 401, 403, 404, 409, 413, 429, 500, 503)


def documented(
    operation: str,
    *,
    reply: type[BaseModel],
    body: type[BaseModel] | None = None,
    query: type[BaseModel] | None = None,
) -> Callable[[Handler], Handler]:
    return extend_schema(
        operation_id=operation,
        tags=["gate"],
        request={"application/json": body} if body else None,
        parameters=_parameters(query) if query else [],
        responses={200: reply, **dict.fromkeys(_ERRORS, ErrorReply)},
    )


def _parameters(query: type[BaseModel]) -> list[OpenApiParameter]:
    schema = query.model_json_schema()
    parameters = []
    for name, field in schema["properties"].items():
        # A parameter is left out, never null.
        kind = field.get("anyOf", [field])[0]
        if "$ref" in kind:
            kind = schema["$defs"][kind["$ref"].rpartition("/")[2]]
        parameters.append(OpenApiParameter(name, kind, description=field.get("description", "")))
    return parameters
