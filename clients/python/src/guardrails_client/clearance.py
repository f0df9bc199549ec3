"""The steps before and after a tool that places an order itself. Every wrapper takes these."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Protocol

from guardrails_client import calls
from guardrails_client.errors import Code, GuardrailsError
from guardrails_client.exchange import Flow, as_json
from guardrails_client.order_tool import OrderTool
from guardrails_client.replies import Decision, Order


class Held(Protocol):
    """The client_order_id of each call that waits for review. Only one taker gets each."""

    def pop(self, key: str, default: None, /) -> str | None: ...
    def __setitem__(self, key: str, value: str, /) -> None: ...


class NotAllowed(GuardrailsError):
    def __init__(self, decision: Decision) -> None:
        if decision.outcome == "review":
            advice = "Repeat this very call to check on it. It runs once a person has approved it."
        elif decision.max_size:
            advice = f"max_size={decision.max_size:f}"
        else:
            advice = "Do not repeat it unchanged."
        super().__init__(decision.reason_codes, f"{decision.message} {advice}")
        self.decision = decision


def refusal_text(error: GuardrailsError) -> str:
    return f"Refused by the trading guardrails; the tool did not run. {error}"


@dataclass(frozen=True)
class Clearance:
    order: Order
    # The arguments that the tool must be given in place of the caller's.
    changes: dict[str, object]
    # What the model must be told, if the order is not the one that it asked for.
    notice: str


def clear(tool: OrderTool, arguments: Mapping[str, object], held: Held) -> Flow[Clearance]:
    """Raises GuardrailsError unless the tool may run, once, with the clearance's changes."""
    intent = tool.intent(arguments)
    key = hashlib.sha256(as_json(intent).encode()).hexdigest()
    waiting, chosen = held.pop(key, None), intent.get("client_order_id")
    order_id = waiting or chosen or calls.new_order_id()
    try:
        decision = yield from calls.submit("/authorize", intent | {"client_order_id": order_id})
    except GuardrailsError:
        if waiting:
            held[key] = waiting
        raise
    # The server cannot know yet whether an earlier call with this id has placed the order.
    anothers = decision.replayed and chosen and not waiting
    if decision.outcome == "review" and not anothers:
        held[key] = order_id
    if not decision:
        raise NotAllowed(decision)
    if anothers:
        raise GuardrailsError(
            Code.ALREADY_AUTHORIZED,
            "An earlier call had this client_order_id and may have placed the order. "
            "Check the broker's orders.",
        )

    order, asked = decision.order, Decimal(str(intent["size"]))
    if order is None or not _is_permit(order, intent, asked):
        raise GuardrailsError(Code.NOT_UNDERSTOOD, "The reply does not authorize this order.")
    changes, notice = {}, ""
    if order.size < asked:
        changes = tool.resized(arguments, order.size)
        notice = f"The trading guardrails cut the size from {asked:f} to {order.size:f}."
    elif decision.modified_intent is not None:
        raise GuardrailsError(Code.NOT_UNDERSTOOD, "The reply changes more than the size.")
    if tool.wire_id and order.broker_client_order_id:
        changes[tool.wire_id] = order.broker_client_order_id
    return Clearance(order, changes, notice)


def _is_permit(order: Order, intent: Mapping[str, object], asked: Decimal) -> bool:
    unused = order.state == "authorized" and not (order.cancel_requested or order.broker_order_id)
    sized = order.size == asked or (intent.get("allow_resize") is True and 0 < order.size < asked)
    return unused and sized and order.side == str(intent["side"]).lower()


def report_result(tool: OrderTool, order_id: str, result: object) -> Flow[str | None]:
    """Returns what went wrong, if anything. Raising would invite placing the order again."""
    if (broker_order_id := tool.broker_order_id(result)) is None:
        problem = "the tool's result has no order id"
    else:
        try:
            yield from calls.report(order_id, broker_order_id)
        except GuardrailsError as error:
            problem = str(error).rstrip(".")
        else:
            return None
    return (
        f"The tool ran, but {order_id} was not reported to the trading guardrails: {problem}. "
        "The server will look for it at the broker. Do not place it again because of this."
    )
