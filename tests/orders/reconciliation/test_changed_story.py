"""A broker that says one thing of an order or a position, and later another."""

from decimal import Decimal

import pytest

from brokers.protocol import Status
from orders.models import Order
from tests.orders.protection.exits.conftest import resting
from tests.support.gate import buy, sell, stop


def fill_after_all(gate):
    with gate.floor() as floor:
        floor.fill(floor.all_orders()[-1])


def test_a_refused_order_that_filled_counts_before_the_next_is_judged(open_gate):
    policy = {"mandate": {"asset_classes": ["future"]}, "futures": {"max_contracts": 1}}
    gate = open_gate(policy=policy, quotes={"ESZ26": 6000})
    for _ in range(6):
        gate.fault("place", "rejected_but_filled")

    replies = [gate.place(buy(1, "ESZ26", 6000 - tick)) for tick in range(6)]

    assert [reply["reason_codes"] for reply in replies[1:]] == [["TOO_MANY_CONTRACTS"]] * 5
    [incident] = gate.incidents()
    assert (incident.kind, incident.severity, gate.positions()) == (
        "late_fill",
        "critical",
        {"ESZ26": 1},
    )


@pytest.mark.parametrize(("wait", "job"), [("2s", "sync_orders"), ("1h", "reconcile")])
@pytest.mark.parametrize("ending", [Status.CANCELED, Status.REJECTED, Status.EXPIRED])
def test_a_fill_on_an_order_that_had_ended_is_its_agent_s_and_is_reported(gate, ending, wait, job):
    order = gate.place(buy(10))
    with gate.floor() as floor:
        floor.end(floor.all_orders()[0], ending)
    gate.advance(wait)
    gate.run("sync_orders", "reconcile")
    fill_after_all(gate)

    gate.run(job)

    assert (gate.incident_kinds(), gate.state(order)) == (["late_fill"], "filled")
    assert gate.book().part("AAPL", gate.agent.pk) == 10


def test_a_fill_that_only_beats_its_cancel_is_no_incident(gate):
    gate.place(buy(10))
    gate.fault("cancel", "filled_first")

    gate.step(cancel=1)

    assert (gate.positions(), gate.incidents()) == ({"AAPL": 10}, [])


@pytest.mark.parametrize(("shown_first", "incidents"), [(True, ["drift"]), (False, [])])
@pytest.mark.parametrize(("held", "body"), [(0, buy(10)), (10, sell(10))], ids=["buy", "sale"])
def test_a_fill_that_was_shown_and_then_withdrawn_is_drift_and_not_lag(
    open_gate, held, body, shown_first, incidents
):
    gate = open_gate(positions={"AAPL": held} if held else {})
    gate.trade(body)
    gate.run(*["reconcile"] * shown_first)
    gate.step(broker_positions={"AAPL": held})

    gate.run("reconcile")

    assert gate.incident_kinds() == incidents


def test_agreement_that_may_be_only_chance_proves_no_fill_shown(open_gate):
    gate = open_gate(position_lag="30s")
    gate.trade(buy(10))
    gate.advance("10s")
    gate.trade(sell(10))

    for _ in range(4):
        gate.run("reconcile")
        assert (gate.incidents(), gate.book().position("AAPL")) == ([], 0)
        gate.advance("10s")


def test_a_fill_withdrawn_among_buys_and_sales_shrinks_the_stop_until_the_broker_agrees(gate):
    for body in (buy(10), buy(10, price=199), sell(10)):
        gate.trade(body)
    gate.trade(buy(10, price=198))
    gate.place(stop(20, 190))
    resting_buy = gate.place(buy(10, price=197))
    gate.run("reconcile")

    gate.step(broker_positions={"AAPL": 10})
    gate.run("reconcile", "sync_orders")
    assert gate.incident_kinds() == ["drift"]
    assert "sell 10 stop 190" in resting(gate)

    # The gap is then as large as the newest fill, which proves nothing.
    with gate.floor() as floor:
        floor.fill(next(order for order in floor.live_orders() if order.terms.side == "buy"))
    gate.run("reconcile", "sync_orders")
    assert (gate.state(resting_buy), gate.incident_kinds()) == ("filled", ["drift"])
    assert resting(gate) == ["sell 20 stop 190"]


def test_an_exit_seen_filled_by_a_cancel_waits_for_its_entry_s_fills(open_gate):
    gate = open_gate(positions={"AAPL": {"size": 40, "own": False}})
    gate.place(buy(20, stop_loss=190, take_profit=210))
    with gate.floor() as floor:
        floor.fill(floor.live_orders()[0], Decimal(10))
    gate.run("sync_orders")
    [target] = Order.objects.filter(linked=True)
    with gate.floor() as floor:
        floor.fill(floor.all_orders()[0])
        floor.fill(floor.find(target.broker_order_id))

    gate.post(f"orders/{target.id}/cancel", {})
    gate.run("sync_orders")

    assert [gate.book().part("AAPL", owner) for owner in (gate.agent.pk, None)] == [0, 40]
    assert gate.codes(buy(1)) == []
