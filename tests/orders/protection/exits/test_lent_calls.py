"""The keeper, where an agent's long calls are the only cover of a person's short ones."""

import pytest

from brokers.protocol import Status
from orders.trading.halts import throw_kill_switch
from tests.orders.protection.exits.conftest import NO_BRACKETS, critical, end, fill, later, resting
from tests.support.gate import buy, sell

LONG, SHORT = "AAPL261218C00230000", "AAPL261218C00220000"
STATE = {
    "policy": {
        "mandate": {"asset_classes": ["stock", "option"]},
        "options": {"no_earnings": ["AAPL"]},
    },
    "quotes": {SHORT: 2, LONG: 1},
}
A_PERSON_MUST = "Another owner's short calls have no other cover than {} of these. A person must"


@pytest.fixture(params=[{}, NO_BRACKETS], ids=["amends", "replaces"])
def gate(open_gate, venue, request):
    venue(request.param)
    return open_gate(**STATE, positions={LONG: 3})


def by_hand(gate, order):
    gate.step(broker_order=order)
    with gate.floor() as floor:
        floor.fill(floor.live_orders()[-1])
    gate.run("sync_orders", "reconcile")


def protect(gate, **exits):
    assert gate.step(protect={"symbol": LONG, **exits})["allowed"]


def flatten(gate, **scope):
    throw_kill_switch(by=gate.person, reason="Now.", close_everything=True, **scope)
    gate.run("sync_orders")


@pytest.mark.parametrize("stopped", [False, True])
def test_a_flatten_sells_what_is_spare_and_the_rest_once_the_short_has_gone(gate, stopped):
    if stopped:
        protect(gate, stop_loss="0.5")
    by_hand(gate, sell(1, SHORT, 2))

    flatten(gate, agent=gate.agent)
    assert resting(gate) == ["sell 2 limit 1"]
    fill(gate, "limit")
    later(gate, "30s")
    assert resting(gate) == []
    assert A_PERSON_MUST.format(1) in critical(gate)["close_failed"]

    by_hand(gate, buy(1, SHORT, 2))
    assert resting(gate) == ["sell 1 limit 1"]


def test_a_flatten_that_can_sell_nothing_leaves_the_stop(gate):
    protect(gate, stop_loss="0.5")
    by_hand(gate, sell(3, SHORT, 2))

    flatten(gate, agent=gate.agent)
    later(gate, "30s")

    assert (resting(gate), len(gate.sent())) == (["sell 3 stop_limit 0.5"], 2)
    assert A_PERSON_MUST.format(3) in critical(gate)["close_failed"]


@pytest.mark.parametrize(("shares", "sold"), [(99, 2), (100, 3)])
def test_shares_in_the_account_free_a_call(open_gate, shares, sold):
    own = {"own": False}
    positions = {LONG: 3, SHORT: own | {"size": -1}, "AAPL": own | {"size": shares}}
    gate = open_gate(**STATE, positions=positions)

    flatten(gate, agent=gate.agent)

    assert resting(gate) == [f"sell {sold} limit 1"]


@pytest.mark.parametrize(
    "short", ["AAPL270115C00220000", "AAPL261218P00190000", "MSFT261218C00420000"]
)
def test_a_short_that_the_calls_do_not_cover_holds_none_back(open_gate, short):
    state = STATE | {"quotes": {short: 2, LONG: 1}}
    gate = open_gate(**state, positions={LONG: 3, short: {"size": -1, "own": False}})

    flatten(gate, agent=gate.agent)

    assert resting(gate) == ["sell 3 limit 1"]


def test_the_accounts_flatten_buys_the_short_back_and_then_sells_every_call(gate):
    by_hand(gate, sell(1, SHORT, 2))

    flatten(gate, account=gate.account)
    assert resting(gate) == ["buy 1 limit 2"]
    fill(gate, "limit")

    assert (resting(gate), list(critical(gate))) == (["sell 3 limit 1"], ["unauthorized_order"])


def test_a_lost_stop_comes_back_for_what_is_spare_and_grows_once_the_short_has_gone(gate):
    protect(gate, stop_loss="0.5")
    by_hand(gate, sell(1, SHORT, 2))

    end(gate, "stop_limit", Status.CANCELED)
    gate.run("sync_orders")
    later(gate, "10s")
    assert resting(gate) == ["sell 2 stop_limit 0.5"]
    assert A_PERSON_MUST.format(1) in critical(gate)["unprotected"]

    by_hand(gate, buy(1, SHORT, 2))
    assert sum(int(stop.split()[1]) for stop in resting(gate)) == 3


def test_a_watched_target_that_is_reached_sells_what_is_spare(gate):
    protect(gate, stop_loss="0.5", take_profit="1.5")
    by_hand(gate, sell(1, SHORT, 2))

    gate.set_prices({LONG: "1.5"})
    for _ in range(2):
        later(gate, "5s")

    assert resting(gate) == ["sell 2 limit 1.5"]


def test_an_agents_close_of_them_all_is_refused_and_costs_no_stop(gate):
    protect(gate, stop_loss="0.5")
    by_hand(gate, sell(1, SHORT, 2))

    assert "UNCOVERED_CALL" in gate.step(close={"symbol": LONG})["reason_codes"]
    assert resting(gate) == ["sell 3 stop_limit 0.5"]
