"""MCP over streamable HTTP, without sessions or streams: each POST gets one JSON reply."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from orders.api.base import AgentView
from orders.api.errors import ApiError, ErrorCode
from orders.api.mcp.calls import call_tool
from orders.api.mcp.fields import Fields
from orders.api.mcp.tools import INSTRUCTIONS, TOOLS
from orders.api.throttle import Budget

# Newest first. A client of a later version finds no `server/discover`, and falls back to these.
_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
_INVALID_REQUEST, _NO_SUCH_METHOD, _INVALID_PARAMS = -32600, -32601, -32602


@extend_schema(exclude=True)
class Mcp(AgentView):
    # A tool's own call spends from the budget that fits it, so a close never waits for a read.
    budget = None

    def post(self, request: Request) -> Response:
        if "Origin" in request.headers:
            raise ApiError(ErrorCode.DUTY_FORBIDS, "No web page may call these tools.")
        message = self.read_json()
        if not (isinstance(message, dict) and isinstance(message.get("method"), str)):
            self.spend(Budget.GENERAL)
            return _failure(None, _INVALID_REQUEST, "Send one JSON-RPC request.", status=400)
        id, method, params = message.get("id"), message["method"], message.get("params") or {}
        arguments = params.get("arguments") or {} if isinstance(params, dict) else None
        if method == "tools/call" and id is not None and isinstance(arguments, dict):
            return _success(id, call_tool(request._request, params.get("name"), arguments))
        self.spend(Budget.GENERAL)
        if id is None:
            return Response(status=202)
        if not isinstance(arguments, dict):
            return _failure(id, _INVALID_PARAMS, "params and arguments must be objects.")
        if method == "initialize":
            return _success(id, _greeting(params.get("protocolVersion")))
        if method == "tools/list":
            duties = set(self.holder.duties.values())
            usable = [t for t in TOOLS.values() if not t.duties or duties.intersection(t.duties)]
            return _success(id, {"tools": [tool.listing for tool in usable]})
        if method == "ping":
            return _success(id, {})
        return _failure(id, _NO_SUCH_METHOD, "This server offers only tools.")

    def record_refusal(self, error: ApiError) -> Fields:
        """Every host tries a GET, for a stream that this server does not offer."""
        return {} if error.status == 405 else super().record_refusal(error)


def _greeting(asked: object) -> Fields:
    return {
        "protocolVersion": asked if asked in _VERSIONS else _VERSIONS[0],
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "trading-guardrails", "version": "1"},
        "instructions": INSTRUCTIONS,
    }


def _success(id: Any, result: Fields) -> Response:
    return Response({"jsonrpc": "2.0", "id": id, "result": result})


def _failure(id: Any, code: int, message: str, status: int = 200) -> Response:
    error = {"code": code, "message": message}
    return Response({"jsonrpc": "2.0", "id": id, "error": error}, status=status)
