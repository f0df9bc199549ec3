"""An open that rests at the broker is cancelled once what allowed it no longer does."""

from datetime import timedelta

import pytest

from guardrails_site.access.keys import issue_key, revoke_key
from guardrails_site.access.models import ApiKey
from guardrails_site.audit import chain
from guardrails_site.errors import Refused
from orders.administration.review import approve_order
from orders.administration.setup import set_grant
from orders.models import Duty, Order
from policies.changes.versions import publish_policy
from tests.support.gate import NOW, buy, opening_state, sell


def change_policy(gate, caps=(), **policy):
    policy |= {"caps": {"order": "50%"} | dict(caps), "loss": {"daily": "50%"}}
    publish_policy(
        account=gate.account, policy=opening_state(policy=policy).policy, actor=chain.SERVER
    )
    gate.run("sync_orders")


def states(*replies):
    return [Order.objects.get(pk=reply["order"]["id"]).state for reply in replies]


def revoke_all(gate):
    for key in ApiKey.objects.filter(agent=gate.agent):
        revoke_key(key=key, by=gate.person)


def test_the_newest_are_cancelled_until_the_rest_fit_and_the_agent_is_told_why(gate):
    orders = [gate.place(buy(size, price=100)) for size in (50, 49, 10)]

    change_policy(gate, caps={"symbol": 10900})
    assert states(*orders) == ["working"] * 3
    change_policy(gate, caps={"symbol": 9899})

    assert states(*orders) == ["working", "canceled", "canceled"]
    note = gate.get(f"orders/{orders[1]['order']['id']}")["note"]
    assert "POSITION_OVER_MAX_SIZE" in note
    assert "$9,900.00" in note


def test_no_order_is_cancelled_for_the_sake_of_one_that_goes_anyway(gate):
    barred, kept = gate.place(buy(20, "MSFT", 400)), gate.place(buy(40))

    change_policy(gate, mandate={"denied": ["MSFT"]}, caps={"portfolio": 9000})

    assert states(barred, kept) == ["canceled", "working"]


def test_what_an_order_has_already_bought_counts_once(gate):
    order = gate.place(buy(50))
    gate.step(fill={"step": 1, "size": 20})

    change_policy(gate, caps={"symbol": 10000, "day": 10000})
    assert states(order) == ["partially_filled"]
    change_policy(gate, caps={"day": 9999})
    assert states(order) == ["canceled"]


def test_only_the_controls_that_outlast_the_moment_of_sending_apply(open_gate):
    gate = open_gate(positions={"MSFT": 5})
    orders = [gate.place(buy(10, price=190)), gate.place(sell(5, "MSFT", 500))]
    gate.advance("6h")
    gate.set_prices({"AAPL": "nan"})

    change_policy(
        gate,
        review={"above": 1},
        rate={"per_account": {"count": 1, "window": "1d"}},
        discipline={"plan_max_age": "1m"},
        mandate={"denied": ["MSFT"]},
    )

    assert states(*orders) == ["working", "working"]


def test_prices_that_drift_past_a_cap_cancel_nothing(open_gate):
    gate = open_gate(policy={"caps": {"symbol": 20000}}, positions={"AAPL": 50})
    order = gate.place(buy(50))
    gate.set_prices({"AAPL": 201})

    gate.run("loss_watch", "sync_orders")

    assert states(order) == ["working"]


def test_an_agent_s_own_new_limit_counts_too(open_gate):
    gate = open_gate()
    order = gate.place(buy(50))

    change_policy(gate, agents={"main": {"caps": {"symbol": 9999}}})

    assert states(order) == ["canceled"]


def test_a_blackout_cancels_when_it_begins(gate):
    order, span = gate.place(buy(1)), [NOW + timedelta(minutes=n) for n in (5, 10)]
    gate.step(blackout={"starts_at": span[0].isoformat(), "ends_at": span[1].isoformat()})
    gate.advance("299s")
    gate.run("sync_orders")
    assert states(order) == ["working"]

    gate.advance("1s")
    gate.run("sync_orders")
    assert states(order) == ["canceled"]


def test_the_end_of_an_entry_window_cancels(open_gate):
    gate = open_gate(policy={"sessions": {"entry_windows": ["10:00-11:30"]}})
    order = gate.place(buy(1))
    gate.run("sync_orders")
    assert states(order) == ["working"]

    gate.advance("31m")
    gate.run("sync_orders")
    assert states(order) == ["canceled"]


LOSSES_OF_ACCESS = {
    "keys revoked": revoke_all,
    "another duty": lambda gate: set_grant(
        agent=gate.agent, account=gate.account, duty=Duty.RISK, by=gate.person
    ),
}


@pytest.mark.parametrize("how", LOSSES_OF_ACCESS)
def test_opens_and_held_orders_die_with_their_agent_s_access_and_its_exits_stay(open_gate, how):
    gate = open_gate(policy={"review": {"above": 5000}}, positions={"MSFT": 5})
    orders = [gate.place(body) for body in (buy(1), buy(100), sell(5, "MSFT", 500))]

    LOSSES_OF_ACCESS[how](gate)
    gate.run("sync_orders")

    assert states(*orders) == ["canceled", "canceled", "working"]


@pytest.mark.parametrize("how", LOSSES_OF_ACCESS)
def test_a_held_order_cannot_be_approved_once_its_agent_has_lost_access(open_gate, how):
    gate = open_gate(policy={"review": {"above": 5000}})
    held = gate.place(buy(100))
    LOSSES_OF_ACCESS[how](gate)

    with pytest.raises(Refused, match="may no longer trade"):
        approve_order(order=Order.objects.get(), by=gate.person, reason="Fine.")

    assert (states(held), gate.sent()) == (["canceled"], [])


def test_replacing_a_key_cancels_nothing(gate):
    order, old = gate.place(buy(1)), ApiKey.objects.get(agent=gate.agent)
    issue_key(agent=gate.agent, by=gate.person)
    revoke_key(key=old, by=gate.person)

    gate.run("sync_orders")

    assert states(order) == ["working"]


@pytest.mark.parametrize(("surplus", "state"), [(25, "working"), (26, "canceled")])
def test_an_open_whose_room_drift_has_taken_is_cancelled(open_gate, surplus, state):
    gate = open_gate(policy={"caps": {"symbol": 9000}})
    order = gate.place(buy(20, price=200))
    gate.run("sync_orders")

    gate.step(broker_positions={"AAPL": surplus})
    gate.run("reconcile", "sync_orders")

    assert (states(order), gate.book().holdings["AAPL"].size) == ([state], 0)


@pytest.mark.parametrize(("by_hand", "state"), [(25, "working"), (26, "canceled")])
def test_an_open_whose_room_a_trade_by_hand_has_taken_is_cancelled(open_gate, by_hand, state):
    gate = open_gate(policy={"caps": {"symbol": 9000}})
    order = gate.place(buy(20, price=200))
    gate.run("sync_orders")

    gate.step(broker_order={"symbol": "AAPL", "side": "buy", "size": by_hand, "limit_price": 200})
    gate.step(fill={"step": 2})
    gate.run("sync_orders")

    assert states(order) == [state]
