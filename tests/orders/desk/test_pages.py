"""What holds for every page, and the lists."""

import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from brokers.simulator.adapter import Simulator
from guardrails_site.access.models import Role
from guardrails_site.audit import chain
from orders.models import Order
from tests.orders.desk.busy_desk import HOSTILE, PAGES, address, busy_desk
from tests.orders.desk.support import logged_in, text_of
from tests.support.gate import buy, sell

BROKER_CALLS = ("quotes", "balances", "positions", "orders", "order", "instrument", "activity")


@pytest.mark.parametrize("role", [Role.VIEWER, Role.ADMINISTRATOR])
def test_every_page_has_the_kill_switch_calls_no_broker_and_keeps_text_as_text(
    open_gate, monkeypatch, role
):
    desk, client, called = busy_desk(open_gate), logged_in(role), []
    for name in BROKER_CALLS:
        monkeypatch.setattr(Simulator, name, lambda *_, name=name: called.append(name))

    for path in PAGES:
        response = client.get(address(path, desk))
        page = response.content.decode()
        assert response.status_code == 200, path
        assert "Kill switch" in page, path
        assert HOSTILE not in page, path
        assert ("<form" in page.partition("<main")[2]) <= (
            role is Role.ADMINISTRATOR or path in ("orders/", "decisions/", "profile/")
        ), path
        assert "default-src 'self'" in response["Content-Security-Policy"]
        assert "no-store" in response["Cache-Control"]
    assert called == []


def test_the_number_of_queries_does_not_grow_with_the_rows(open_gate):
    gate, client = open_gate(policy={"review": {"above": 5000}}), logged_in()
    paths = ["", "reviews/", "orders/", "decisions/", "incidents/", "halts/", "agents/", "people/"]
    paths.append(f"accounts/{gate.account.pk}/")

    def add_rows(n):
        gate.place(buy(30 + n))
        gate.trade(buy(n))
        gate.place(buy(n, price=199))
        gate.post("concerns", {"message": f"Worry {n}"})
        logged_in(name=f"person-{n}")

    def queries():
        counts = {}
        for path in paths:
            with CaptureQueriesContext(connection) as captured:
                client.get(f"/admin/{path}")
            counts[path] = len(captured)
        return counts

    add_rows(1)
    few = queries()
    for n in (2, 3, 4):
        add_rows(n)

    assert queries() == few


def test_the_first_page_says_who_is_needed_and_how_full_each_limit_is(open_gate):
    desk = busy_desk(open_gate)

    text = text_of(logged_in().get("/admin/"))

    assert "$6,000.00 Buy 30 AAPL" in text
    assert "The broker holds 20 MSFT and the ledger has 5" in text
    assert "Opens are blocked on main" in text
    # 10 shares, and opens of 30 at 200, 1 at 199 and 2 at 198.
    assert "Top symbol (AAPL) $8,595 of $30,000" in text
    assert "Today's opens $6,595 of $50,000" in text
    assert "2 allowed 1 held for review 2 blocked" in text
    assert "Order over cap 1" in text
    desk.gate.advance("45m")
    assert "Reconciled 45 min ago" in text_of(logged_in().get("/admin/"))


def test_the_first_page_says_so_when_all_is_well(gate):
    assert "Nobody needs you" in text_of(logged_in().get("/admin/"))


def test_one_broken_account_does_not_hide_the_others(open_gate):
    broken, _ = open_gate("broken").account, open_gate("sound")
    broken.venue = "gone"
    broken.save()

    text = text_of(logged_in().get("/admin/"))

    assert "could not be worked out" in text
    assert "sound Paper Healthy" in text


def test_orders_are_found_by_symbol_state_day_and_any_id(gate):
    client = logged_in(Role.VIEWER)
    filled = gate.trade(buy(1, client_order_id="mine-1"))["order"]["id"]
    coin = gate.place(buy("0.01", "BTC/USD", 59000))["order"]["id"]

    def found(**search):
        page = client.get("/admin/orders/", search).content.decode()
        return re.findall(r'href="/admin/orders/(ord_\w+)/"', page)

    assert found() == found(day="2026-11-10", account="main", agent="main") == [coin, filled]
    assert found(q=" aapl ") == found(state="filled") == found(q="mine-1") == [filled]
    assert found(q="btc") == found(q="BTC/USD") == found(state="live") == [coin]
    assert found(q=coin) == found(q=Order.objects.get(pk=coin).broker_order_id) == [coin]
    assert found(state="working") == [coin]
    for nothing in ({"day": "2026-11-09"}, {"q": "%"}, {"q": "a\0"}, {"day": "9999-12-31"}):
        assert found(**nothing) == []


def test_decisions_are_filtered_by_reason_and_paged_without_loss(gate):
    client = logged_in(Role.VIEWER)
    blocked = [gate.place(sell(n))["decision_id"] for n in range(1, 53)]
    gate.place(buy(1))

    first = client.get("/admin/decisions/", {"reason": "SHORT_NOT_ALLOWED"}).content.decode()
    older = re.search(r'href="(\?[^"]*)">Older', first)[1].replace("&amp;", "&")
    second = client.get(f"/admin/decisions/{older}").content.decode()

    assert re.findall(r"/admin/decisions/(dec_\w+)/", first + second) == blocked[::-1]
    assert ">Older" not in second
    assert client.get("/admin/incidents/?before=x").status_code == 404


def test_a_timeline_runs_from_request_to_fill_in_the_reader_s_zone(gate):
    client = logged_in(Role.VIEWER)
    order = gate.trade(buy(10))["order"]["id"]
    data = {"by_venue": {"fee_tier": "gold", "at": "2026-11-10T16:00:00.000000Z"}}
    chain.append(gate.account.chain, "venue.noted", actor="server", subject=order, data=data)
    client.post("/admin/profile/", {"zone": "Asia/Tokyo"})

    text = text_of(client.get(f"/admin/orders/{order}/"))

    steps = ["Allowed", "Working at the broker", "Bought 10 AAPL at 200.00", "Venue noted"]
    assert re.search(".*".join(steps), text)
    assert "By venue: fee tier gold" in text
    assert "By venue: at Nov 11, 01:00:00 JST" in text


def test_a_looping_agent_cannot_make_a_timeline_endless(gate, monkeypatch):
    monkeypatch.setattr("orders.desk.timeline.MOST_EVENTS", 6)
    for _ in range(10):
        order = gate.place(buy(10, client_order_id="again"))["order"]["id"]
    gate.step(fill="all")

    response = logged_in().get(f"/admin/orders/{order}/")

    assert len(response.context["steps"]) == 6
    assert re.search("earliest and the latest.*Allowed.*Completely filled", text_of(response))
