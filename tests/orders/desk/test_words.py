"""What the pages say is what happened, and a person can find it."""

import pytest

from guardrails_site.access.models import Role
from orders.desk.fields import zone_choices
from orders.models import Halt
from tests.orders.desk.support import field_of, logged_in, text_of
from tests.support.gate import buy, order, stop


def read(path, **query):
    return text_of(logged_in().get(f"/admin/{path}", query))


def test_the_log_tells_a_preview_from_an_order_and_finds_an_order_by_any_id(gate):
    gate.codes(buy(1, "MSFT", 400))
    placed = gate.trade(buy(2, client_order_id="Mine-1"))["order"]

    assert "A preview, which placed nothing" in read("log/events/", symbol="msft")
    for name in (placed["id"], "Mine-1"):
        text = read("log/events/", symbol=name)
        assert "Ledger fill" in text
        assert "preview" not in text


@pytest.mark.parametrize(
    ("typed", "found"),
    [("btc", "BTC/USD"), ("BTC/USD", "BTC/USD"), ("good", "2 AAPL"), ("refused", "9,000 AAPL")],
)
def test_decisions_are_found_by_underlying_and_by_the_agents_id(gate, typed, found):
    gate.place(buy("0.01", "BTC/USD", 60000))
    gate.place(buy(2, client_order_id="good"))
    assert not gate.place(buy(9000, client_order_id="refused"))["allowed"]

    text = read("decisions/", q=typed)

    assert found in text
    assert text.count("Buy ") == 1


def test_an_orders_value_is_what_it_filled_at_and_a_stops_is_at_its_price(gate):
    bought = gate.trade(order("buy", 10, "AAPL"))["order"]["id"]
    resting = gate.place(stop(10, 190))["order"]["id"]

    assert "Value $2,000.00" in read(f"orders/{bought}/")
    assert "Value $1,900.00" in read(f"orders/{resting}/")


@pytest.mark.parametrize(("size", "lifts"), [(5, True), (6, False)])
def test_a_block_says_that_it_lifts_only_if_a_new_day_would_lift_it(open_gate, size, lifts):
    gate = open_gate(policy={"caps": {"day": 1000}})
    gate.trade(buy(1))

    [reason] = gate.place(buy(size))["reasons"]

    assert bool(reason.get("retry_at")) == lifts


def test_a_refused_form_keeps_what_was_typed_for_one_showing(gate):
    client, essay = logged_in(), "<b>" + "x" * 1000
    client.post("/admin/halts/new/", {"scope": "all"})
    resume, back = f"/admin/halts/{Halt.objects.get().pk}/resume/", {"Referer": "/admin/halts/"}

    refused = client.post(resume, {"reason": essay}, follow=True, headers=back)

    assert field_of(refused, "reason") == essay
    assert b"<b>" not in refused.content
    assert field_of(client.get("/admin/halts/"), "reason") == ""


def test_a_refused_rename_keeps_the_name_that_was_typed(gate):
    page = f"/admin/agents/{gate.agent.pk}/"

    refused = logged_in().post(
        f"{page}rename/", {"name": "two words"}, follow=True, headers={"Referer": page}
    )

    assert "Use only letters" in text_of(refused)
    assert field_of(refused, "name") == "two words"


def test_a_review_that_a_colleague_answered_says_so(open_gate):
    gate = open_gate(policy={"review": {"above": 1000}})
    path, ann = (
        f"/admin/reviews/{gate.place(buy(10))['order']['id']}/",
        logged_in(Role.REVIEWER, "ann"),
    )
    receipt = field_of(ann.get(path), "receipt")
    ann.post(f"{path}answer/", {"answer": "reject", "reason": "No.", "receipt": receipt})

    text = text_of(logged_in().get(path, follow=True))

    assert "ann has already reviewed this order" in text
    assert "Approve" not in text


def test_faults_are_named_in_the_words_on_the_page(gate):
    client = logged_in()
    span = {"starts_at": "1999-01-01T10:00", "ends_at": "1999-01-01T11:00", "reason": "CPI"}
    client.post(
        "/admin/accounts/new/",
        {"name": "al", "venue": "alpaca", "paper": "paper", "currency": "USD"},
    )
    settings = {"do": "settings", "crypto_fee_percent": 5}

    said = [
        text_of(client.post("/admin/blackouts/", span)),
        text_of(client.post("/admin/groups/new/", {"name": "two words"})),
        text_of(client.post(f"/admin/accounts/{gate.account.pk + 1}/connection/", settings)),
    ]

    assert "the start must be" in said[0]
    assert "Use only letters, digits" in said[1]
    assert "Crypto fee (%): must be" in said[2]
    assert not {"Factory", "localtime"} & dict(zone_choices()).keys()
