"""A thin client of a trading-guardrails server. It holds no rule and no broker key."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardrails_client.client import AsyncGuardrails, Guardrails
    from guardrails_client.decorator import Refusal, guarded
    from guardrails_client.errors import GuardrailsError
    from guardrails_client.intent import Intent
    from guardrails_client.order_tool import OrderTool
    from guardrails_client.replies import Decision, Order, Position

__all__ = [
    "AsyncGuardrails",
    "Decision",
    "Guardrails",
    "GuardrailsError",
    "Intent",
    "Order",
    "OrderTool",
    "Position",
    "Refusal",
    "guarded",
]

_MODULES = {
    "AsyncGuardrails": "client",
    "Decision": "replies",
    "Guardrails": "client",
    "GuardrailsError": "errors",
    "Intent": "intent",
    "Order": "replies",
    "OrderTool": "order_tool",
    "Position": "replies",
    "Refusal": "decorator",
    "guarded": "decorator",
}

if not TYPE_CHECKING:
    # Imported on first use: the hook must start fast, and reach its own error handler even when
    # a dependency is broken.
    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
