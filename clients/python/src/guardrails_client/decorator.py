"""Guards any function that places an order."""

import asyncio
import inspect
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, ParamSpec, Self, TypeVar, overload

from guardrails_client.clearance import Clearance, NotAllowed, refusal_text
from guardrails_client.client import Guardrails
from guardrails_client.errors import GuardrailsError
from guardrails_client.guard import Guard
from guardrails_client.order_tool import OrderTool
from guardrails_client.replies import Decision

P = ParamSpec("P")
T = TypeVar("T")


class Refusal(str):
    """Text for a model, which code can tell from the function's own result."""

    reason_codes: tuple[str, ...]
    decision: Decision | None

    @classmethod
    def of(cls, error: GuardrailsError) -> Self:
        refusal = cls(refusal_text(error))
        refusal.reason_codes = error.reason_codes
        refusal.decision = error.decision if isinstance(error, NotAllowed) else None
        return refusal


class guarded:
    """Authorizes, calls the function with the size that was allowed, and reports its result.

    The order is the function's arguments, or its `intent` argument if it has one. If it is not
    allowed, the function is not called and a Refusal is returned.
    """

    def __init__(self, gate: Guardrails, tool: OrderTool | None = None) -> None:
        self._guard, self._tool = Guard(gate), tool or OrderTool()

    @overload
    def __call__(
        self, function: Callable[P, Coroutine[Any, Any, T]]
    ) -> Callable[P, Coroutine[Any, Any, T | Refusal]]: ...
    @overload
    def __call__(self, function: Callable[P, T]) -> Callable[P, T | Refusal]: ...
    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        signature = inspect.signature(function)

        @wraps(function)
        def blocking(*args: Any, **kwargs: Any) -> object:
            call = signature.bind(*args, **kwargs)
            try:
                clearance = self._before(call)
            except GuardrailsError as error:
                return Refusal.of(error)
            return self._after(clearance, function(*call.args, **call.kwargs))

        @wraps(function)
        async def awaited(*args: Any, **kwargs: Any) -> object:
            call = signature.bind(*args, **kwargs)
            try:
                clearance = await asyncio.to_thread(self._before, call)
            except GuardrailsError as error:
                return Refusal.of(error)
            result = await function(*call.args, **call.kwargs)
            return await asyncio.to_thread(self._after, clearance, result)

        return awaited if inspect.iscoroutinefunction(function) else blocking

    def _before(self, call: inspect.BoundArguments) -> Clearance:
        # A default is as much a part of the order as an argument that was given.
        call.apply_defaults()
        named = call.arguments
        if "intent" in named:
            clearance = self._guard.clear(self._tool, named["intent"])
            named["intent"] = {**named["intent"], **clearance.changes}
            return clearance

        order, rest = {}, {}
        for name, parameter in call.signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                rest = named[name]
            elif name not in ("self", "cls"):
                order[name] = named[name]
        clearance = self._guard.clear(self._tool, order | rest)
        for name, value in clearance.changes.items():
            (named if name in order else rest)[name] = value
        return clearance

    def _after(self, clearance: Clearance, result: object) -> object:
        self._guard.report(self._tool, clearance, result)
        if clearance.notice and isinstance(result, str):
            return f"{clearance.notice}\n{result}"
        return result
