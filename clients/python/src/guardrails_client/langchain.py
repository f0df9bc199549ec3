"""Middleware for LangChain's `create_agent`."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ToolCallRequest
from langchain_core.messages import ToolMessage
from langgraph.types import Command

from guardrails_client.clearance import Clearance, refusal_text
from guardrails_client.client import Guardrails
from guardrails_client.errors import GuardrailsError
from guardrails_client.guard import Guard
from guardrails_client.order_tool import OrderTool, ToolMap

Result = ToolMessage | Command[Any]


class GuardrailsMiddleware(AgentMiddleware):
    """Guards the tools in `orders`, lets those in `unguarded` run, and refuses the rest.

    Put it last in the list, so that no other middleware changes or repeats a call after it.
    """

    def __init__(
        self, gate: Guardrails, *, orders: Mapping[str, OrderTool], unguarded: Collection[str] = ()
    ) -> None:
        self._guard, self._tools = Guard(gate), ToolMap(orders, unguarded)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Result]
    ) -> Result:
        try:
            clearance = self._before(request)
        except GuardrailsError as error:
            return _refusal(request, error)
        if clearance is None:
            return handler(request)
        return self._after(request, clearance, handler(_as_cleared(request, clearance)))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Result]]
    ) -> Result:
        try:
            clearance = await asyncio.to_thread(self._before, request)
        except GuardrailsError as error:
            return _refusal(request, error)
        if clearance is None:
            return await handler(request)
        result = await handler(_as_cleared(request, clearance))
        return await asyncio.to_thread(self._after, request, clearance, result)

    def _before(self, request: ToolCallRequest) -> Clearance | None:
        tool = self._tools.find(request.tool_call["name"])
        if tool is None:
            return None
        # A default is as much a part of the order as an argument that was given.
        schema = request.tool.args if request.tool else {}
        defaults = {name: about.get("default") for name, about in schema.items()}
        return self._guard.clear(tool, defaults | request.tool_call["args"])

    def _after(self, request: ToolCallRequest, clearance: Clearance, result: Result) -> Result:
        if not isinstance(result, ToolMessage) or result.status == "error":
            return result
        content = result.content
        self._guard.report(self._tools.orders[request.tool_call["name"]], clearance, content)
        if not (notice := clearance.notice):
            return result
        told = f"{notice}\n{content}" if isinstance(content, str) else [notice, *content]
        return result.model_copy(update={"content": told})


def _as_cleared(request: ToolCallRequest, clearance: Clearance) -> ToolCallRequest:
    call = request.tool_call.copy()
    call["args"] = call["args"] | clearance.changes
    return request.override(tool_call=call)


def _refusal(request: ToolCallRequest, error: GuardrailsError) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(
        refusal_text(error), name=call["name"], tool_call_id=call["id"], status="error"
    )
