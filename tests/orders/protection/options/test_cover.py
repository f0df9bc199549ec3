"""What may count as a short option's cover, with several owners and stored exits."""

import pytest

from brokers.protocol import Status
from tests.orders.protection.exits.conftest import resting
from tests.support.gate import sell

CALL, PUT, LOWER = "AAPL261218C00220000", "AAPL261218P00190000", "AAPL261218P00180000"
HIGHER_CALL = "AAPL261218C00230000"
STATE = {
    "policy": {
        "mandate": {"asset_classes": ["stock", "option"]},
        "options": {"no_earnings": ["AAPL"]},
    },
    "quotes": {CALL: 2, PUT: 3, LOWER: 1},
}


def test_shares_with_a_target_that_the_server_watches_cover_no_call(open_gate):
    gate = open_gate(**STATE, positions={"AAPL": 100})
    assert gate.codes(sell(1, CALL, 2)) == []
    gate.fault("place", "rejected")

    assert gate.step(protect={"symbol": "AAPL", "take_profit": 230})["allowed"]

    assert gate.codes(sell(1, CALL, 2)) == ["UNCOVERED_CALL"]


def test_another_owners_naked_call_takes_its_shares_first_and_bars_no_sale(open_gate):
    gate = open_gate(**STATE, positions={"AAPL": 250, CALL: {"size": -1, "own": False}})

    assert [gate.codes(sell(size, CALL, 2)) for size in (1, 2)] == [[], ["UNCOVERED_CALL"]]
    assert gate.codes(sell(250)) == []


def test_another_owners_wing_frees_no_collateral(open_gate):
    gate = open_gate(**STATE, positions={PUT: -1, LOWER: {"size": 1, "own": False}})

    assert gate.book().totals().tied_up == 19_000


def test_a_puts_stop_comes_back_though_a_short_was_sold_beside_it(open_gate):
    gate = open_gate(**STATE, positions={PUT: 1})
    gate.step(protect={"symbol": PUT, "stop_loss": 2})
    gate.trade(sell(1, LOWER, 1))
    with gate.floor() as floor:
        floor.end(floor.live_orders()[0], Status.CANCELED)

    gate.run("sync_orders")

    assert [order.terms.stop_price for order in gate.broker_orders() if order.status.live] == [2]


@pytest.mark.parametrize(("held", "stops"), [(200, []), (250, ["sell 50 stop 190"])])
def test_after_a_close_a_stop_does_not_pass_on_to_the_shares_under_a_call(open_gate, held, stops):
    gate = open_gate(**STATE, positions={"AAPL": held, CALL: -1})
    gate.step(protect={"symbol": "AAPL", "size": 100, "stop_loss": 190})

    assert gate.step(close={"symbol": "AAPL", "size": 100})["allowed"]
    gate.run("sync_orders")
    assert sorted(resting(gate)) == ["sell 100 market", *stops]
    gate.step(fill={"step": 2})
    gate.run("sync_orders")

    assert resting(gate) == stops


def test_a_put_that_is_being_sold_frees_no_collateral(open_gate):
    gate = open_gate(**STATE, positions={PUT: 1})
    gate.place(sell(1, PUT, "3.2"))

    gate.trade(sell(1, LOWER, 1))

    assert gate.book().totals().tied_up == 18_000


@pytest.mark.parametrize(
    ("cash", "codes"), [(35_900, []), (35_899, ["NOT_CASH_SECURED", "LEVERAGE_OVER_MAX"])]
)
def test_cash_that_a_put_being_sold_will_need_secures_no_other(open_gate, cash, codes):
    gate = open_gate(**STATE, cash=cash, positions={PUT: 1})
    gate.place(sell(1, PUT, "3.2"))
    gate.trade(sell(1, LOWER, 1))
    gate.run("reconcile")

    assert gate.codes(sell(1, LOWER, "1.05")) == codes


@pytest.mark.parametrize(
    ("shares", "codes"), [(1, ["UNCOVERED_CALL"]), (99, ["UNCOVERED_CALL"]), (100, [])]
)
def test_a_call_that_is_the_only_cover_of_another_owners_is_not_sold(open_gate, shares, codes):
    positions = {HIGHER_CALL: 2, CALL: {"size": -1, "own": False}, "AAPL": shares}
    gate = open_gate(**STATE | {"quotes": {CALL: 2, HIGHER_CALL: 1}}, positions=positions)
    gate.trade(sell(1, HIGHER_CALL, 1))

    last = gate.place(sell(1, HIGHER_CALL, "1.01"))

    assert last["reason_codes"] == codes
    assert ("A person must buy them back first" in last["message"]) == bool(codes)


def test_a_call_of_another_expiry_covers_nobody_and_may_be_sold(open_gate):
    later_call = "AAPL270115C00230000"
    positions = {later_call: 1, CALL: {"size": -1, "own": False}}
    gate = open_gate(**STATE | {"quotes": {CALL: 2, later_call: 1}}, positions=positions)

    assert gate.codes(sell(1, later_call, 1)) == []
