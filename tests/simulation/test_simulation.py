"""A quick set of seeds, and proof that the checker can fail. `run.py` plays any number."""

import ast
from contextlib import nullcontext
from itertools import count
from pathlib import Path

import pytest
from django.db import transaction

from guardrails_site import clock
from orders.book.book import Book
from orders.book.holding import Holding
from orders.ledger import incidents, ledger, marks
from orders.protection.exits import alarms, plan
from orders.protection.exits.parts import Part
from orders.schedule import jobs
from orders.trading import decide, notional
from tests.conftest import assert_records_agree
from tests.simulation import agents, calm, events, worsening
from tests.simulation.market import THEMES
from tests.simulation.marks import on_sqlite_only
from tests.simulation.play import ALL, finish, play
from tests.simulation.world import World

PLAIN = {
    "mandate": {"symbols": ["*"], "asset_classes": ["stock"]},
    "caps": {"order": 12_000, "symbol": 20_000, "portfolio": 40_000, "day": 80_000},
    "rate": {"duplicate_window": "0s"},
}


def _outer_transaction():
    outer = transaction.atomic()
    # Django lets a durable transaction be nested in none but a test's own.
    outer._from_testcase = True
    return outer


def rules_broken(seeds):
    """By the first seed that breaks any."""
    found = (play(seed).checker.violations for seed in seeds)
    return {rule for rule, _ in next(filter(None, found), ())}


@pytest.mark.parametrize("seed", range(0, 2 * len(THEMES), 2))
def test_the_promises_hold(db, seed):
    world = play(seed, steps=100)

    assert world.checker.violations == []
    assert world.totals["orders sent"] > 0
    assert_records_agree()


@on_sqlite_only
@pytest.mark.parametrize(
    "seed", [5623, 6846, 7055, 7501, 10373, 10871, 13906, 14783, 14961, 15521, 16047, 20580, 32055]
)
def test_the_promises_hold_on_seeds_that_reach_rare_paths(db, seed):
    assert play(seed).checker.violations == []


@on_sqlite_only
def test_a_seed_plays_the_same_way_twice(db):
    traces = []
    for _ in range(2):
        with _outer_transaction():
            traces.append(play(7, steps=60).trace)
            transaction.set_rollback(True)

    assert traces[0] == traces[1]


def test_an_order_survives_a_crash_at_each_write_and_either_side_of_each_call(db):
    with World(0, PLAIN).opened() as world:
        for lives in count():
            body = {"symbol": "AAPL", "side": "buy", "size": 1, "order_type": "limit"}

            def order(world, body=body | {"limit_price": 190, "client_order_id": f"o{lives}"}):
                agents.ask(world, body, agent=world.agents[0])

            lived = world.step(order, lives=lives)
            for recovery in (order, _wait_out_the_answer, events.sync_orders, events.attend):
                world.step(recovery)
            if lived:
                break

        assert finish(world).checker.violations == []
    # One order is lost, to the crash between its commit and its sending, and none is doubled.
    entries = [order for order in world.floor.all_orders() if order.terms.side == "buy"]
    assert lives > 6
    assert len(entries) == lives


def _wait_out_the_answer(world):
    clock.advance(decide.ANSWER_AWAITED_FOR)


@on_sqlite_only
def test_without_the_lock_a_cap_is_passed(db, monkeypatch):
    monkeypatch.setattr(ledger, "locked", lambda *_, **__: nullcontext())

    assert _race() == {"cap"}


@on_sqlite_only
def test_with_the_lock_the_same_race_is_safe(db):
    assert _race() == set()


def _race():
    with World(0, PLAIN).opened() as world:
        for _ in range(3):
            world.step(agents.race)
    return {rule for rule, _ in world.checker.violations}


@on_sqlite_only
def test_without_the_reservation_a_cap_is_passed(db, monkeypatch):
    monkeypatch.setattr(Book, "count", lambda *_: None)

    assert _race() == {"cap"}


@on_sqlite_only
def test_without_the_write_ahead_the_broker_gets_an_order_that_is_not_on_the_record(
    db, monkeypatch
):
    submit_order = decide.submit_order

    def commit_only_after_sending(*request, **more):
        with _outer_transaction():
            return submit_order(*request, **more)

    monkeypatch.setattr(notional, "submit_order", commit_only_after_sending)

    assert "unaudited" in rules_broken(range(20))


@on_sqlite_only
def test_the_checker_imports_nothing_of_the_product():
    sources = [(Path(__file__).parent / name).read_text() for name in ("checker.py", "owners.py")]
    tree = ast.parse("\n".join(sources))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]

    names = {getattr(node, "module", None) or node.names[0].name for node in imports}
    assert names == {"json", "collections", "decimal", "django.db", "tests.simulation.owners"}


def _any_mid(quote, *_, **__):
    return quote and quote.mid


# Each puts back a fault that the product once had, and names the rule that must notice.
FAULTS = {
    "anyone may sell anyone's": ("not its own", Holding, "part", lambda held, _: held.position),
    "a lost stop stays lost": ("stop lost", Part, "may_place", lambda *_: False),
    "a bare position raises nothing": ("silent", alarms, "_watch_stop", lambda _: None),
    "a stop is never resized": ("through zero", plan._Shares, "_fit", lambda *_: ()),
    "any quote is believed": ("bad quote", marks, "sound_price", _any_mid),
    "opens rest for good": ("resting open", jobs, "judge_resting_opens", lambda *_, **__: False),
    "worse is no news": ("silent", incidents, "_has_grown", lambda *_: False),
}
# So that each is met soon.
TRIALS = {
    "a lost stop stays lost": events.broker_ends_an_order,
    "a bare position raises nothing": calm.refuse_everything,
    "a stop is never resized": events.trade_by_hand,
    "any quote is believed": calm.one_bad_quote,
    "opens rest for good": events.revoke_access,
    "worse is no news": worsening.drift_grows,
}


@on_sqlite_only
@pytest.mark.parametrize("fault", FAULTS)
def test_the_checker_notices(db, monkeypatch, fault):
    rule, *patch = FAULTS[fault]
    monkeypatch.setattr(*patch)
    for step in (calm.catch_up, TRIALS.get(fault, agents.close)):
        monkeypatch.setitem(ALL, step, 10)

    def broken(seed):
        with _outer_transaction():
            found = {rule for rule, _ in play(seed).checker.violations}
            transaction.set_rollback(True)
        return found

    assert any(rule in broken(seed) for seed in range(40))
