"""The simulator when it fills orders by itself, as it does in the demo."""

from datetime import datetime

import pytest

from brokers.venues import connect
from orders.ledger.ledger import open_ledger
from tests.support.gate import buy, order, stop


@pytest.fixture
def lively(open_gate):
    gate = open_gate(positions={"AAPL": 10})
    with gate.floor() as floor:
        floor.exchange.lively = True
    return gate


def test_a_marketable_order_fills_and_another_rests_until_its_day_ends(lively):
    market, resting = lively.place(order("buy", 1, "AAPL")), lively.place(buy(1, price=150))
    assert (market["order"]["state"], resting["order"]["state"]) == ("filled", "working")

    lively.advance("1d")
    lively.run("sync_orders")

    assert lively.state(resting) == "expired"


@pytest.mark.parametrize(("placed", "state"), [("11:00", "expired"), ("19:00", "working")])
def test_a_future_s_day_ends_with_its_session_and_not_at_midnight(open_gate, placed, state):
    policy = {"mandate": {"asset_classes": ["future"]}, "futures": {"max_contracts": 1}}
    now = datetime.fromisoformat(f"2026-11-10T{placed}-05:00")
    gate = open_gate(policy=policy, quotes={"ESZ26": 6000}, now=now)
    with gate.floor() as floor:
        floor.exchange.lively = True
    resting = gate.place(buy(1, "ESZ26", 5000))

    gate.advance("8h")
    gate.run("sync_orders")

    assert gate.state(resting) == state


def test_a_stop_fills_once_the_market_reaches_it(lively):
    resting = lively.place(stop(10, at=190))
    assert lively.state(resting) == "working"

    lively.set_prices({"AAPL": 180})
    lively.run("sync_orders")

    assert (lively.state(resting), lively.positions()) == ("filled", {})


def test_a_broker_cannot_be_called_under_the_account_s_lock(gate):
    with pytest.raises(RuntimeError, match="while holding"), open_ledger(gate.account):
        connect(gate.account).positions()
