import json
import sys
import time

import pytest
from django.urls import reverse

from guardrails_site.access.models import Role
from orders.drill.scenario import BUILT_IN
from orders.models.drills import Drill, LastBlock
from orders.models.groups import AccountGroup, GroupMember
from orders.monitoring import daily_drill as daily
from orders.monitoring import last_blocks
from orders.schedule.jobs import run_job
from policies.changes.versions import publish_policy
from policies.controls import ABOUT
from policies.presets import preset
from policies.vocabulary.reasons import Reason
from tests.orders.desk.support import logged_in, text_of
from tests.support.gate import buy

ORDER_CAP = BUILT_IN / "account/order-cap.toml"


@pytest.fixture
def gate(open_gate):
    return open_gate(policy={"caps": {"order": 1000}})


@pytest.fixture
def long_running(monkeypatch):
    monkeypatch.setattr(daily, "_started", time.monotonic() - daily.QUIET_START_SECONDS)


@pytest.fixture
def drill_prints(monkeypatch):
    def use(*, passed):
        failures = [] if passed else ["step 2: expected allowed = false, got true"]
        result = {"file": str(ORDER_CAP), "title": "", "error": None, "failures": failures}
        printed = json.dumps([result | {"passed": passed, "reasons": ["ORDER_OVER_CAP"]}])
        monkeypatch.setattr(daily, "COMMAND", [sys.executable, "-c", f"print({printed!r})"])

    return use


def row(gate, code):
    page = logged_in(Role.VIEWER).get(reverse("desk:account_controls", args=[gate.account.pk]))
    return text_of(page).partition(f" {code} ")[2]


def test_every_reason_is_listed_once():
    assert sorted(about.code for about in ABOUT) == sorted(Reason)


def test_a_control_shows_its_limit_and_when_it_last_blocked(gate):
    gate.place(buy(6))
    gate.advance("5m")
    run_job("note_blocks", gate.account)

    assert row(gate, "ORDER_OVER_CAP").startswith("On $1,000.00 Largest order")
    assert "5 min ago Not drilled" in row(gate, "ORDER_OVER_CAP").partition(" On ")[0]
    assert row(gate, "WEEKLY_SPEND_OVER_CAP").startswith("Off Never")
    assert row(gate, "UNCOVERED_CALL").startswith("Off")
    assert "Order size 5 min ago" in text_of(logged_in(Role.AUDITOR).get(reverse("desk:controls")))


def test_a_control_shows_the_age_of_its_inputs(gate):
    gate.advance("7m")

    assert "Balances and positions: 7 min ago" in row(gate, "ORDER_OVER_CAP").partition(" On ")[0]


def test_a_control_that_nothing_feeds_has_an_incident_until_that_clears(open_gate):
    gate = open_gate(policy={"regime": {"source": "riskstate"}})

    run_job("missing_inputs", gate.account)
    run_job("missing_inputs", gate.account)

    [incident] = gate.incidents("input_missing")
    assert incident.detail == "No RiskState key has been entered."
    assert "The market regime: missing" in row(gate, "REGIME_UNKNOWN").partition(" On ")[0]
    assert "The market regime: missing" in text_of(logged_in().get(reverse("desk:controls")))

    publish_policy(account=gate.account, policy=preset("stocks"), actor="test")
    run_job("missing_inputs", gate.account)
    assert gate.incidents("input_missing") == []


def test_the_group_limit_is_on_only_for_a_member(gate):
    assert row(gate, "GROUP_OVER_LIMIT").startswith("Off")

    group = AccountGroup.objects.create(name="fund", daily_loss=500)
    GroupMember.objects.create(account=gate.account, group=group)

    assert row(gate, "GROUP_OVER_LIMIT").startswith("On $500.00 Daily loss of fund")


def test_blocks_are_read_in_batches_and_only_once(gate, monkeypatch, django_assert_num_queries):
    monkeypatch.setattr(last_blocks, "BATCH", 2)
    for order in (buy(6), buy(7), buy(1, "NOPE"), buy(1, reduce_only=True), buy(1, price=300)):
        gate.place(order)

    last_blocks.note_blocks(gate.account)

    assert set(LastBlock.objects.values_list("code", flat=True)) == {
        "ORDER_OVER_CAP",
        "UNKNOWN_INSTRUMENT",
        "NOT_A_CLOSE",
        "PRICE_OUTSIDE_COLLAR",
    }
    with django_assert_num_queries(2):
        last_blocks.note_blocks(gate.account)


def test_no_drill_runs_just_after_start_up(gate, monkeypatch, drill_prints):
    drill_prints(passed=True)
    monkeypatch.setattr(daily, "_started", time.monotonic())

    run_job("daily_drill")

    assert not Drill.objects.exists()


@pytest.mark.processes
def test_the_real_drill_runs_once_a_day_and_is_audited(
    gate, long_running, monkeypatch, drill_prints
):
    monkeypatch.setattr(daily, "COMMAND", [*daily.COMMAND, str(ORDER_CAP)])
    # At the lowest priority it could wait for minutes behind the other tests.
    monkeypatch.setattr(daily.os, "setpriority", lambda *_: None)
    run_job("daily_drill")
    drill_prints(passed=True)
    gate.advance("23h59m")
    run_job("daily_drill")

    [event] = gate.events("drill.ran")
    assert event.data["passed"]
    assert "ORDER_OVER_CAP" in event.data["tripped"]
    assert "Tripped" in row(gate, "ORDER_OVER_CAP").partition(" On ")[0]
    gate.advance("1m")
    run_job("daily_drill")
    assert Drill.objects.count() == 2


@pytest.mark.processes
def test_the_drill_runs_no_module_from_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "guardrails_site.py").write_text("print('Not ours')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(daily.os, "setpriority", lambda *_: None)

    assert b"Run scenario files" in daily.run_drill("--help")


def test_a_control_that_fails_to_trip_opens_an_incident(gate, long_running, drill_prints):
    drill_prints(passed=False)
    run_job("daily_drill")

    [incident] = gate.incidents("drill_failed")
    assert incident.severity == "critical"
    assert incident.title.startswith("The daily drill failed: ORDER_OVER_CAP")
    assert "Failed" in row(gate, "ORDER_OVER_CAP").partition(" On ")[0]

    drill_prints(passed=True)
    gate.advance("1h")
    run_job("daily_drill")
    assert gate.incidents() == []


@pytest.mark.parametrize(
    ("code", "words"),
    [("exit(1)", "could not be run"), ("print([])", "no scenarios")],
)
def test_a_drill_that_proves_nothing_has_failed(gate, long_running, monkeypatch, code, words):
    monkeypatch.setattr(daily, "COMMAND", [sys.executable, "-c", code])

    run_job("daily_drill")

    assert words in gate.incidents("drill_failed")[0].detail


def test_a_drill_that_hangs_is_stopped(gate, long_running, monkeypatch):
    monkeypatch.setattr(daily, "COMMAND", [sys.executable, "-c", "import time; time.sleep(600)"])
    monkeypatch.setattr(daily, "LONGEST_SECONDS", 0)

    run_job("daily_drill")

    assert "did not finish" in gate.incidents("drill_failed")[0].detail
