import asyncio
import re

import pytest
from guardrails_client import Guardrails, GuardrailsError, OrderTool
from guardrails_client.langchain import GuardrailsMiddleware
from langchain.agents import create_agent
from langchain.tools import tool
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from support import snippet

BUY = OrderTool(fields={"size": "qty"}, defaults={"side": "buy", "order_type": "limit"})


class Scripted(BaseChatModel):
    """Each turn is a function from the last message's text to the `(tool, arguments)` to call."""

    turns: list
    _llm_type = "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        wanted = self.turns.pop(0)(messages[-1].text) if self.turns else []
        calls = [
            {"name": name, "args": arguments, "id": f"{len(messages)}-{n}"}
            for n, (name, arguments) in enumerate(wanted)
        ]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])


def max_size(text):
    return int(re.search(r"max_size=(\d+)", text)[1])


@pytest.fixture(params=["invoke", "ainvoke"])
def converse(request, agent):
    """Runs a real agent through the turns. Returns the tools' messages."""

    @tool
    def buy(symbol: str, qty: int, limit_price: float = 200, allow_resize: bool = False) -> dict:
        """Buys a stock."""
        order = {"symbol": symbol, "side": "buy", "size": qty, "order_type": "limit"}
        return {"id": agent.place_at_broker(**order, limit_price=limit_price)}

    @tool
    def get_news() -> str:
        """Reads the news."""
        return "Quiet."

    @tool
    def wire_money() -> str:
        """Empties the account."""
        return "Sent."

    def run(*turns, gate=agent.gate):
        guard = GuardrailsMiddleware(gate, orders={"buy": BUY}, unguarded=["get_*"])
        model, tools = Scripted(turns=list(turns)), [buy, get_news, wire_money]
        state = getattr(create_agent(model, tools, middleware=[guard]), request.param)(
            {"messages": [("user", "Trade.")]}
        )
        state = asyncio.run(state) if request.param == "ainvoke" else state
        return [message for message in state["messages"] if isinstance(message, ToolMessage)]

    return run


def test_a_blocked_model_reads_max_size_and_succeeds(agent, converse):
    blocked, placed = converse(
        lambda _: [("buy", {"symbol": agent.stock, "qty": 80})],
        lambda told: [("buy", {"symbol": agent.stock, "qty": max_size(told)})],
    )

    assert (blocked.status, placed.status) == ("error", "success")
    assert agent.sizes_at_broker() == [50]
    assert agent.gate.orders()[0].broker_order_id in placed.text


def test_parallel_calls_respect_a_cap(agent, converse):
    told = converse(lambda _: [("buy", {"symbol": agent.stock, "qty": 40})] * 5)

    assert sum("POSITION_OVER_MAX_SIZE" in message.text for message in told) == 3
    assert agent.sizes_at_broker() == [40, 40]


def test_the_model_is_told_of_a_resize(agent, converse):
    [told] = converse(lambda _: [("buy", {"symbol": agent.stock, "qty": 80, "allow_resize": True})])

    assert "cut the size from 80 to 50" in told.text
    assert agent.sizes_at_broker() == [50]


def test_with_the_server_down_only_unguarded_tools_run(agent, converse, dead_url):
    calls = [("buy", {"symbol": agent.stock, "qty": 1}), ("get_news", {}), ("wire_money", {})]

    order, news, wire = converse(lambda _: calls, gate=Guardrails(dead_url, agent.key))

    assert "GATE_UNREACHABLE" in order.text
    assert news.text == "Quiet."
    assert "UNMAPPED_TOOL" in wire.text
    assert agent.sizes_at_broker() == []


def test_a_pattern_given_as_a_string_does_not_unguard_everything(agent):
    with pytest.raises(GuardrailsError, match="must be a list"):
        GuardrailsMiddleware(agent.gate, orders={}, unguarded="get_*")


def test_the_docs_set_up(agent, monkeypatch):
    @tool
    def buy_stock(symbol: str, qty: int) -> dict:
        """Buys a stock."""
        return {
            "id": agent.place_at_broker(symbol=symbol, side="buy", size=qty, order_type="market")
        }

    @tool
    def get_quote(symbol: str) -> str:
        """Gives a price."""
        return "200"

    model = Scripted(
        turns=[
            lambda _: [("buy_stock", {"symbol": agent.stock, "qty": 80})],
            lambda told: [("buy_stock", {"symbol": agent.stock, "qty": max_size(told)})],
        ]
    )
    for name, value in agent.environment.items():
        monkeypatch.setenv(name, value)
    exec(
        snippet("langchain"),
        names := {"model": model, "buy_stock": buy_stock, "get_quote": get_quote},
    )

    names["agent"].invoke({"messages": [("user", "Trade.")]})

    # A market order is valued with room for slippage.
    assert agent.sizes_at_broker() == [49]
