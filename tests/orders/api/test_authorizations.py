"""Orders that the caller places itself."""

import pytest

from tests.support.gate import buy

CAPPED = {"caps": {"symbol": 2000}}


def place_at_broker(gate, uses=None, **changes):
    terms = {"symbol": "AAPL", "side": "buy", "size": 10, "limit_price": 200, "uses": uses}
    gate.step(broker_order=terms | changes)
    return gate.broker_orders()[-1].id


def report(gate, decision, broker_id):
    return gate.post(f"orders/{decision['order']['id']}/report", {"broker_order_id": broker_id})


@pytest.mark.parametrize("by", ["wire id", "report", "terms"])
def test_the_caller_s_order_is_matched_and_booked_once(open_gate, by):
    gate = open_gate(policy=CAPPED)
    allowed = gate.authorize(buy(10, client_order_id="a"))
    broker_id = place_at_broker(gate, uses=1 if by == "wire id" else None, size=8, limit_price=199)
    if by == "report":
        assert report(gate, allowed, broker_id).status == 200

    gate.step(fill="all")

    assert (gate.state(allowed), gate.positions(), gate.incidents()) == ("filled", {"AAPL": 8}, [])
    assert gate.authorize(buy(10, client_order_id="a"))["reason_codes"] == ["AUTHORIZATION_ENDED"]
    assert gate.place(buy(3))["max_size"] == 2


@pytest.mark.parametrize(
    "wrong",
    [
        {"size": 11},
        {"limit_price": "200.01"},
        {"side": "sell"},
        {"symbol": "MSFT"},
        {"order_type": "market", "limit_price": None},
    ],
    ids=str,
)
@pytest.mark.parametrize("by", ["wire id", "report", "late report"])
def test_an_order_beyond_its_authorization_halts_the_agent(gate, by, wrong):
    allowed = gate.authorize(buy(10))
    broker_id = place_at_broker(gate, uses=1 if by == "wire id" else None, **wrong)
    if by == "late report":
        gate.run("sync_orders")
    if by != "wire id":
        report(gate, allowed, broker_id)

    gate.run("sync_orders")

    assert gate.codes(buy(1)) == ["HALTED"]
    assert gate.incident_kinds() == ["unauthorized_order", "agent_stopped"]
    assert gate.broker_orders()[0].status == "canceled"


def test_one_authorization_covers_one_order(gate):
    gate.authorize(buy(10))
    place_at_broker(gate, uses=1, size=5)
    place_at_broker(gate, uses=1, size=5)

    gate.step(fill="all")

    assert (gate.positions(), gate.codes(buy(1))) == ({"AAPL": 10}, ["HALTED"])


def test_an_order_placed_after_the_lapse_is_unauthorized(gate):
    gate.authorize(buy(10))
    gate.advance("66s")
    place_at_broker(gate, uses=1)

    gate.run("sync_orders")

    assert "unauthorized_order" in gate.incident_kinds()


def test_an_order_that_nobody_authorized_counts_and_raises_one_incident(open_gate):
    gate = open_gate(policy=CAPPED)
    place_at_broker(gate)

    gate.run("sync_orders", "sync_orders", "reconcile")

    assert gate.incident_kinds() == ["unauthorized_order"]
    assert gate.codes(buy(1)) == ["POSITION_OVER_MAX_SIZE"]


def test_a_failed_read_frees_no_capacity(open_gate):
    gate = open_gate(policy=CAPPED)
    allowed = gate.authorize(buy(10))
    gate.advance("2m")
    gate.fault("orders", "error")

    gate.run("sync_orders")
    assert (gate.state(allowed), gate.codes(buy(1))) == ("authorized", ["POSITION_OVER_MAX_SIZE"])
    gate.run("sync_orders")
    assert (gate.state(allowed), gate.codes(buy(1))) == ("expired", [])


def test_cancelling_an_authorization_is_no_way_to_use_its_capacity_twice(open_gate):
    gate = open_gate(policy=CAPPED)
    allowed = gate.authorize(buy(10))
    gate.step(cancel=1)
    gate.run("sync_orders")
    assert gate.codes(buy(1)) == ["POSITION_OVER_MAX_SIZE"]

    place_at_broker(gate, uses=1)
    gate.run("sync_orders")

    assert (gate.state(allowed), gate.codes(buy(1))) == ("canceled", [])


def test_a_report_is_not_believed_without_the_broker(open_gate):
    gate = open_gate(policy=CAPPED)
    allowed = gate.authorize(buy(10))

    assert report(gate, allowed, "made-up").body["state"] == "authorized"
    assert report(gate, allowed, "another").status == 409
    gate.advance("1m")
    gate.run("sync_orders")

    assert (gate.state(allowed), gate.incident_kinds()) == ("expired", ["report_not_found"])
