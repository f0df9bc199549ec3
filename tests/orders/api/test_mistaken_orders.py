"""A person's order that happens to fit an agent's authorization."""

import pytest

from orders.ledger.rebuild import wrong_figures
from orders.models import Order
from orders.monitoring.compliance.histories import fold, histories
from orders.monitoring.compliance.inspection import inspect_log
from tests.orders.api.test_authorizations import place_at_broker, report
from tests.orders.protection.exits.conftest import later, resting
from tests.support.gate import buy, sell, stop


def parts(gate):
    return [gate.book().part("AAPL", owner) for owner in (gate.agent.pk, None)]


def place_its_own(gate, allowed, by, step=1, **terms):
    broker_id = place_at_broker(gate, uses=step if by == "wire id" else None, **terms)
    if by == "late report":
        gate.step(fill="all")
    if by != "wire id":
        assert report(gate, allowed, broker_id).status == 200
    gate.step(fill="all")
    return broker_id


@pytest.mark.parametrize("by", ["wire id", "report", "late report"])
def test_it_goes_back_to_the_team_once_the_agent_names_its_own(gate, by):
    allowed = gate.authorize(buy(10, client_order_id="a"))
    by_hand = place_at_broker(gate, size=4)
    gate.step(fill="all")
    assert parts(gate) == [4, 0]

    own = place_its_own(gate, allowed, by)

    assert parts(gate) == [10, 4]
    [incident] = gate.incidents()
    assert "buy 4 AAPL that the gate did not authorize" in incident.title
    assert gate.codes(buy(1)) == []
    order = Order.objects.get(client_order_id="a")
    assert (order.broker_order_id, order.actor) == (own, gate.agent.actor)
    assert gate.authorize(buy(10, client_order_id="a"))["reason_codes"] == ["AUTHORIZATION_ENDED"]
    ids = dict(Order.objects.values_list("broker_order_id", "pk"))
    logged = histories(gate.account.chain, ids.values())
    assert [bool(fold(logged[ids[each]]).unauthorized) for each in (own, by_hand)] == [False, True]
    assert (inspect_log().problems, wrong_figures(gate.account)) == ([], [])


def test_an_agent_that_has_closed_it_already_keeps_its_own_position_whole(gate):
    allowed = gate.authorize(buy(10))
    place_at_broker(gate, size=4)
    gate.step(fill="all")
    gate.trade(sell(3))

    place_its_own(gate, allowed, "wire id")

    assert parts(gate) == [10, 1]
    assert "may have closed it" in gate.incidents()[0].detail


def test_an_agent_that_names_a_larger_order_than_was_allowed_is_still_halted(gate):
    allowed = gate.authorize(buy(10))
    place_at_broker(gate, size=4)
    gate.step(fill="all")

    place_its_own(gate, allowed, "wire id", size=11)

    assert gate.codes(buy(1)) == ["HALTED"]


def test_an_order_that_the_agent_has_confirmed_cannot_be_exchanged(gate):
    allowed = gate.authorize(buy(10))
    first = place_at_broker(gate)
    gate.step(fill="all")
    assert report(gate, allowed, first).status == 200

    assert report(gate, allowed, place_at_broker(gate)).status == 409


def test_the_required_stop_follows_the_agent_s_own_order(open_gate):
    gate = open_gate(policy={"discipline": {"require_stop": True}})
    allowed = gate.authorize(buy(10, stop_loss=190))
    place_at_broker(gate, size=4)
    gate.step(fill="all")

    place_its_own(gate, allowed, "wire id")
    later(gate, "11s")

    assert resting(gate) == ["sell 10 stop 190"]


def test_a_person_s_sale_does_not_use_up_the_agent_s_shares(open_gate):
    gate = open_gate(positions={"AAPL": {"size": 50, "own": False}})
    gate.trade(buy(10))
    allowed, step = gate.authorize(sell(10)), len(gate.played)
    place_at_broker(gate, side="sell")
    gate.step(fill="all")

    place_its_own(gate, allowed, "wire id", step, side="sell", size=3)

    assert parts(gate) == [7, 40]


def placed_just_before(gate):
    place_at_broker(gate)
    gate.advance("1s")


def placed_after_one_that_was_named(gate):
    first = gate.authorize(buy(1, "MSFT", 400))
    report(gate, first, place_at_broker(gate, symbol="MSFT", size=1, limit_price=400))
    gate.step(fill="all")


@pytest.mark.parametrize("used", [True, False])
@pytest.mark.parametrize("doubt", [placed_just_before, placed_after_one_that_was_named])
def test_where_there_is_reason_to_doubt_it_is_nobody_s_to_sell_for_a_while(gate, doubt, used):
    doubt(gate)
    allowed, step = gate.authorize(buy(10)), len(gate.played)
    if doubt is not placed_just_before:
        place_at_broker(gate)
    gate.step(fill="all")
    gate.run("reconcile")
    assert (gate.place(stop(10, 190, reduce_only=True))["allowed"], gate.incidents()) == (False, [])

    if used:
        place_its_own(gate, allowed, "wire id", step, size=6)
    later(gate, "60s")

    assert parts(gate) == ([6, 10] if used else [10, 0])
    assert gate.incident_kinds() == ["unauthorized_order"] * used
