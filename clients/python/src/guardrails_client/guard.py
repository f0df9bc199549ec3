"""The clearance steps, for the wrappers that live in the agent's own process."""

import logging
from collections.abc import Mapping

from guardrails_client.clearance import Clearance, clear, report_result
from guardrails_client.client import Guardrails
from guardrails_client.order_tool import OrderTool

logger = logging.getLogger("guardrails_client")


class Guard:
    def __init__(self, gate: Guardrails) -> None:
        self.gate = gate
        self._held: dict[str, str] = {}

    def clear(self, tool: OrderTool, arguments: Mapping[str, object]) -> Clearance:
        clearance = self.gate.run(clear(tool, arguments, self._held))
        if clearance.notice:
            logger.warning("%s", clearance.notice)
        return clearance

    def report(self, tool: OrderTool, clearance: Clearance, result: object) -> None:
        if problem := self.gate.run(report_result(tool, clearance.order.id, result)):
            logger.warning("%s", problem)
