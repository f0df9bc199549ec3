import json
from decimal import Decimal
from enum import Enum
from types import SimpleNamespace
from uuid import UUID

import pytest
from guardrails_client import Guardrails, GuardrailsError, OrderTool, Refusal, guarded
from support import edited, wait_for


def recording(gate, tool=None, result=None):
    """A guarded function, and the calls that reached it."""
    calls = []

    @guarded(gate, tool)
    def place(**order):
        calls.append(order)
        return result

    return place, calls


def test_an_order_is_authorized_placed_reported_and_matched(agent):
    tool = OrderTool(fields={"size": "qty"}, defaults={"order_type": "market"}, wire_id="tag")

    @guarded(agent.gate, tool)
    def buy(symbol, qty, side="buy", tag=None):
        order = {"symbol": symbol, "side": side, "size": qty, "order_type": "market"}
        return {"id": agent.place_at_broker(**order, wire_id=tag), "tag": tag}

    result = buy(agent.stock, 10)

    [order] = wait_for(lambda: agent.gate.orders(state="working"))
    assert result == {"id": order.broker_order_id, "tag": order.broker_client_order_id}
    assert agent.gate.risk_state()["halted"] is False


def test_a_block_is_text_for_the_model_and_is_asked_once(agent, relay):
    asked = []
    url = relay(lambda real: asked.append(real) or (200, real.content))
    place, calls = recording(Guardrails(url, agent.key))

    refusal = place(**agent.buy(80))

    assert isinstance(refusal, Refusal)
    assert "ORDER_OVER_CAP" in refusal
    assert "max_size=50" in refusal
    assert refusal.decision.max_size == 50
    assert (len(asked), calls) == (1, [])


@pytest.mark.parametrize(
    ("asked", "given"), [(80, 50), ("80", "50"), (80.0, 50.0), (Decimal(80), Decimal(50))]
)
def test_a_resized_order_is_placed_at_the_smaller_size_and_says_so(agent, asked, given):
    place, calls = recording(agent.gate, result="Done.")

    result = place(**agent.buy(asked, allow_resize=True))

    assert [(call["size"], type(call["size"])) for call in calls] == [(given, type(given))]
    assert "to 50.\nDone." in result


def test_a_function_may_take_the_whole_intent(agent):
    send = guarded(agent.gate)(lambda session, intent: intent)

    assert send(object(), agent.buy(80, allow_resize=True))["size"] == 50


def test_a_size_that_the_function_does_not_take_is_never_resized(agent):
    place, calls = recording(agent.gate, OrderTool(defaults=agent.buy(80, allow_resize=True)))

    assert (place().reason_codes, calls) == (("ORDER_OVER_CAP",), [])


def test_a_method_and_an_enum_are_read(agent):
    side = Enum("Side", {"BUY": "buy"}).BUY

    class Broker:
        @guarded(agent.gate)
        def place(self, symbol, side, size, order_type="market"):
            return side

    assert Broker().place(agent.stock, side, 1) is side


def test_an_argument_that_the_gate_cannot_judge_refuses_the_call(agent):
    place, calls = recording(agent.gate)

    assert "multiplier" in place(**agent.buy(1), multiplier=100)
    assert calls == []


def test_shadow_mode_places_nothing(new_agent):
    agent = new_agent("shadow")
    place, calls = recording(agent.gate)

    assert (place(**agent.buy(1)).reason_codes, calls) == (("SHADOW_MODE",), [])


def test_a_held_order_runs_once_and_only_after_approval(new_agent):
    agent = new_agent("reviewed")
    place, calls = recording(agent.gate, result="Done.")

    waiting = [place(**agent.buy(30)), place(**agent.buy(30))]
    [held] = agent.gate.orders()
    agent.backstage("review", order_id=held.id, approve=True)

    assert [refusal.decision.outcome for refusal in waiting] == ["review", "review"]
    assert place(**agent.buy(30)) == "Done."
    assert place(**agent.buy(30)).decision.outcome == "review"
    assert len(calls) == 1


def test_one_authorization_is_not_used_by_two_calls(agent):
    place, calls = recording(agent.gate)

    place(**agent.buy(10, client_order_id="once"))
    again = place(**agent.buy(10, client_order_id="once"))

    assert (again.reason_codes, len(calls)) == (("ALREADY_AUTHORIZED",), 1)


@pytest.mark.parametrize(
    "change",
    [
        edited(order={"size": "11"}),
        edited(order={"size": "9"}),
        edited(order={"side": "sell"}),
        edited(order={"state": "filled"}),
        edited(order={"cancel_requested": True}),
        edited(modified_intent={"size": "9"}),
    ],
)
def test_a_yes_to_some_other_order_is_a_refusal(agent, relay, change):
    place, calls = recording(Guardrails(relay(change), agent.key))

    assert (place(**agent.buy(10)).reason_codes, calls) == (("GATE_NOT_UNDERSTOOD",), [])


def test_with_the_server_down_the_function_is_not_called(agent, dead_url):
    place, calls = recording(Guardrails(dead_url, agent.key))

    assert (place(**agent.buy(1)).reason_codes, calls) == (("GATE_UNREACHABLE",), [])


def test_a_result_with_no_id_is_not_reported(agent, caplog):
    place, _ = recording(agent.gate, result="Order 12345 placed.")

    assert place(**agent.buy(1)) == "Order 12345 placed."
    assert agent.gate.orders()[0].broker_order_id is None
    assert "no order id" in caplog.text


def test_a_failed_report_does_not_lose_the_result(agent, relay, caplog):
    url = relay(lambda real: (200, b"" if real.url.path.endswith("report") else real.content))
    place, _ = recording(Guardrails(url, agent.key), result={"id": agent.stock})

    assert place(**agent.buy(1)) == {"id": agent.stock}
    assert "was not reported" in caplog.text


def test_a_function_that_raises_keeps_its_reservation(agent):
    @guarded(agent.gate)
    def place(**order):
        raise TimeoutError

    with pytest.raises(TimeoutError):
        place(**agent.buy(10))

    [order] = agent.gate.orders()
    assert (order.state, order.cancel_requested) == ("authorized", False)


@pytest.mark.anyio
async def test_an_async_function_is_guarded(agent):
    @guarded(agent.gate)
    async def place(**order):
        return {"order_id": agent.place_at_broker(**order)}

    refusal, result = await place(**agent.buy(80)), await place(**agent.buy(50))

    assert refusal.reason_codes == ("ORDER_OVER_CAP",)
    assert agent.gate.orders()[0].broker_order_id == result["order_id"]
    assert agent.sizes_at_broker() == [50]


@pytest.mark.parametrize(
    ("result", "found"),
    [
        ({"id": 7}, "7"),
        ({"id": "request", "order_id": "b1"}, "b1"),
        (SimpleNamespace(id=UUID(int=1)), str(UUID(int=1))),
        ('{"id": "b1"}', "b1"),
        ([{"type": "text", "text": '{"id": "b1"}', "id": "block"}], "b1"),
        ({"content": [{"type": "text", "text": json.dumps({"id": "b1"})}]}, "b1"),
        ({"structuredContent": {"id": "b1"}, "content": []}, "b1"),
        ({"structuredContent": {"id": "b1"}, "isError": True}, None),
        ([{"type": "text", "text": "Placed.", "id": "block"}], None),
        ({"id": "request", "error": "Insufficient funds"}, None),
        ({"id": "request", "success": False}, None),
        ({"id": True}, None),
        ({"id": ""}, None),
        ("12345", None),
        (None, None),
    ],
)
def test_only_a_plain_order_id_is_found(result, found):
    assert OrderTool().broker_order_id(result) == found


@pytest.mark.parametrize(
    "settings",
    [{"fields": {"qty": "size"}}, {"ignore": "note"}, {"fields": {"size": "n"}, "ignore": ["n"]}],
)
def test_a_mistaken_mapping_is_refused_at_once(settings):
    with pytest.raises(GuardrailsError, match="CLIENT_MISCONFIGURED"):
        OrderTool(**settings)
