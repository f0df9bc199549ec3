"""Describes a call in the OpenAPI schema, and sends its reply."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar

from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import BaseModel
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from orders.api.shapes import ErrorReply, Json

Reply = TypeVar("Reply", bound=BaseModel)

_ERRORS = (400, 401, 403, 404, 409, 413, 429, 500, 503)


def documented(
    operation: str,
    *,
    reply: type[Reply],
    body: type[BaseModel] | None = None,
    query: type[BaseModel] | None = None,
) -> Callable[[Callable[..., Reply | Json]], Callable[..., Response]]:
    """The method takes the path's parameters, and returns the reply or its JSON form."""
    describe = extend_schema(
        operation_id=operation,
        tags=["gate"],
        request={"application/json": body} if body else None,
        parameters=_parameters(query) if query else [],
        responses={200: reply, **dict.fromkeys(_ERRORS, ErrorReply)},
    )

    def decorate(method: Callable[..., Reply | Json]) -> Callable[..., Response]:
        @describe
        @wraps(method)
        def respond(view: APIView, request: Request, **path: str) -> Response:
            said = method(view, **path)
            return Response(said if isinstance(said, dict) else said.model_dump(mode="json"))

        return respond

    return decorate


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
