"""Tradier publishes no SDK. One community client builds our forms, and another reads the fake."""

from decimal import Decimal

import pytest

from tests.brokers.book import PUT, STOCK, WING
from tests.brokers.retail.tour import place_each_kind, tour
from tests.brokers.tradier.harness import TradierHarness, form_of


def comparable(form):
    return {
        name: Decimal(str(value)) if name in ("price", "stop") else str(value)
        for name, value in form.items()
        if value != "" and name != "tag"
    }


def test_tradier_order_forms_are_those_that_a_community_client_sends(start):
    sdk = pytest.importorskip("lumiwealth_tradier.orders")
    client = sdk.Orders("VA000001", "unused")
    client.send = lambda endpoint, data, **_: {"order": data}

    def legs(dear, wing):
        return [sdk.OrderLeg(PUT, dear, 4), sdk.OrderLeg(WING, wing, 4)]

    theirs = [
        client.order(STOCK, "buy", 4, "limit", limit_price=50.10),
        client.order(STOCK, "sell_short", 4, "market"),
        client.order(STOCK, "sell", 4, "stop_limit", "", "gtc", limit_price=48, stop_price=49),
        client.order_option(STOCK, PUT, "sell_to_open", 4, "limit", limit_price=1.25),
        client.multileg_order(STOCK, "credit", "day", legs("sell_to_open", "buy_to_open"), 0.8),
        client.multileg_order(STOCK, "debit", "day", legs("buy_to_close", "sell_to_close"), 0.8),
    ]
    ours = [form_of(sent) for sent in place_each_kind(start(TradierHarness))]

    assert list(map(comparable, ours)) == list(map(comparable, theirs))
    # It raises for a tag that Tradier would refuse.
    client.order(STOCK, "buy", 4, "market", tag=ours[0]["tag"])


def test_a_community_client_finds_every_field_in_the_fake_tradiers_replies(start):
    def model(module, name):
        return getattr(pytest.importorskip(f"asynctradier.common.{module}"), name)

    fills = "symbol side quantity status duration exec_quantity avg_fill_price create_date"
    expected = {
        "balances": (None, model("account_balance", "AccountBalance"), "total_cash total_equity"),
        "positions": ("position", model("position", "Position"), "symbol quantity"),
        "orders": ("order", model("order", "Order"), f"type class_ {fills}"),
        "quotes": ("quote", model("quote", "Quote"), "symbol type bid_date ask_date last"),
        "options": ("option", model("quote", "Quote"), "bid ask underlying contract_size"),
        "history": ("event", model("event", "Event"), "type date amount"),
    }
    venue, seen = start(TradierHarness), set()
    tour(venue)

    for _, response in venue.exchanges:
        [(outer, body)] = response.json().items()
        if outer not in expected or not isinstance(body, dict):
            continue
        inner, shape, fields = expected[outer]
        rows = body.get(inner, []) if inner else body
        for row in rows if isinstance(rows, list) else [rows]:
            read = shape(**row)
            for part in (read, *getattr(read, "legs", ())):
                assert [name for name in fields.split() if getattr(part, name) is None] == []
            seen.add(outer)
    assert seen == set(expected)
