"""The guard's own orders must do no harm."""

from decimal import Decimal

import pytest

from brokers.simulator.adapter import Simulator
from tests.orders.protection.options.conftest import CALL, PUT, WING, priced
from tests.orders.protection.options.test_guard import ROLLS, alarms, limits

DEEP = {"TQQQ": 55, PUT: priced("24.9", "25.3"), WING: priced(20, "20.4")}


def rounds(gate, count, *, fill=False):
    for _ in range(count):
        gate.run("assignment_guard")
        if fill:
            gate.step(fill="all")
        gate.advance("30s")


def test_no_attempt_on_a_vertical_reaches_its_width_or_takes_one_leg(in_the_money):
    gate = in_the_money(quotes=DEEP, positions={WING: 3})

    rounds(gate, 4)

    assert (set(gate.sent()), set(limits(gate))) == ({f"buy 3 {PUT} against {WING}"}, {"4.99"})
    assert alarms(gate) == ["critical"]


def test_without_spreads_the_wing_follows_the_short_and_the_two_cost_under_the_width(
    in_the_money, monkeypatch
):
    without = Simulator.capabilities.model_copy(update={"spreads": False})
    monkeypatch.setattr(Simulator, "capabilities", without)
    gate = in_the_money(quotes=DEEP, positions={WING: 5})

    rounds(gate, 4, fill=True)

    assert (gate.sent(), limits(gate)) == ([f"buy 3 {PUT}", f"sell 3 {WING}"], ["24.99", "20.00"])
    assert (gate.positions(), gate.book().guard, gate.incidents()) == ({WING: 2}, {}, [])


def test_without_spreads_a_wing_that_a_persons_short_call_needs_is_left(in_the_money, monkeypatch):
    without = Simulator.capabilities.model_copy(update={"spreads": False})
    monkeypatch.setattr(Simulator, "capabilities", without)
    wing, theirs = "TQQQ261120C00105000", "TQQQ261120C00120000"
    gate = in_the_money(
        quotes={"TQQQ": 101, CALL: priced("1.9", 2), wing: "0.5", theirs: "0.1"},
        positions={PUT: 0, CALL: -3, wing: 3, theirs: {"size": -1, "own": False}},
    )

    rounds(gate, 5, fill=True)

    assert gate.sent() == [f"buy 3 {CALL}", f"sell 2 {wing}"]
    assert "A person must buy them back" in gate.incidents("assignment_risk")[0].detail


@pytest.mark.parametrize("leg", [PUT, WING])
@pytest.mark.parametrize(
    "quote",
    [priced(0, "4.8"), priced(3, 2), {**priced(1), "age": "20m"}, "nan"],
    ids=["empty", "crossed", "stale", "missing"],
)
def test_it_calls_a_person_rather_than_trade_on_a_quote_that_is_no_price(in_the_money, leg, quote):
    gate = in_the_money(positions={WING: 3})
    gate.set_prices({leg: quote})

    gate.run("assignment_guard")

    assert (gate.sent(), alarms(gate)) == ([], ["critical"])


def test_a_stray_ask_is_not_paid(in_the_money):
    gate = in_the_money()
    gate.set_prices({PUT: priced("1.9", 20)})

    gate.run("assignment_guard")

    assert limits(gate) == ["1.95"]


@pytest.fixture
def expiring_safely(options):
    quotes = {PUT: priced(0, "0.1", "-0.02")}
    gate = options(now="2026-11-19T11:00:00-05:00", quotes=quotes, positions={PUT: -1})
    rounds(gate, 1)
    return gate


@pytest.mark.parametrize(
    "spot", [priced("0.01", 90), priced(60, 50), {**priced(60), "age": "20m"}, "nan"], ids=str
)
def test_one_bad_quote_of_the_underlying_starts_no_buy_back(expiring_safely, spot):
    expiring_safely.set_prices({"TQQQ": spot})

    expiring_safely.run("assignment_guard")

    assert expiring_safely.sent() == []


def test_an_underlying_that_stays_unquoted_does(expiring_safely):
    expiring_safely.set_prices({"TQQQ": "nan"})

    rounds(expiring_safely, 5)

    assert expiring_safely.sent() == [f"buy 1 {PUT}"]


def test_a_false_price_that_looks_sound_is_not_borne_out(expiring_safely, monkeypatch):
    real, false = Simulator.quotes, [dict.fromkeys(("bid", "ask"), Decimal(60))]

    def quotes(self, instruments):
        found = real(self, instruments)
        return found | {"TQQQ": found["TQQQ"].model_copy(update=false.pop())} if false else found

    monkeypatch.setattr(Simulator, "quotes", quotes)
    expiring_safely.run("assignment_guard")

    assert (expiring_safely.sent(), false) == ([], [])


def test_the_roll_is_dropped_if_the_market_has_since_fallen_through_it(in_the_money):
    later = "TQQQ261127P00078000"
    gate = in_the_money(policy=ROLLS, quotes={later: priced("1.9", 2, "-0.4")})
    rounds(gate, 1, fill=True)
    gate.set_prices({"TQQQ": 60, later: priced(18, "18.2", "-1")})

    rounds(gate, 1)

    assert gate.sent() == [f"buy 3 {PUT}"]
    assert "closed at once" in gate.events("guard.rolled")[0].data["outcome"]


def test_shorts_beyond_a_dearer_wing_go_first_and_the_rest_go_with_it(in_the_money):
    dearer = "TQQQ261120P00085000"
    gate = in_the_money(quotes={dearer: priced(6, "6.1")}, positions={dearer: 2})

    rounds(gate, 3, fill=True)

    assert gate.sent() == [f"buy 1 {PUT}", f"sell 2 {dearer} against {PUT}"]
