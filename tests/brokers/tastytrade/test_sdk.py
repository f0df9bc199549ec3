"""The adapter and the fake could share a mistake, so both answer to the community SDK's models."""

from decimal import Decimal

import pytest

from tests.brokers.harness import body_of
from tests.brokers.retail.tour import place_each_kind, tour
from tests.brokers.tastytrade.harness import TastytradeHarness

PUT, WING = "XYZ   261218P00045000", "XYZ   261218P00040000"


@pytest.fixture
def sdk():
    return lambda module: pytest.importorskip(f"tastytrade.{module}")


def test_tastytrade_orders_are_those_that_the_sdk_builds(start, sdk):
    order = sdk("order")

    def legs(*actions):
        kinds = {"XYZ": "Equity", PUT: "Equity Option", WING: "Equity Option"}
        return [
            order.Leg(instrument_type=kinds[symbol], symbol=symbol, action=action, quantity=4)
            for action, symbol in actions
        ]

    def comparable(body):
        amounts = {name: Decimal(body[name]) for name in ("price", "stop-trigger") if name in body}
        sized = [leg | {"quantity": Decimal(leg["quantity"])} for leg in body["legs"]]
        return body | amounts | {"legs": sized}

    # To the SDK a debit is negative.
    theirs = [
        order.LimitOrder(price="-50.10", legs=legs(("Buy to Open", "XYZ"))),
        order.MarketOrder(legs=legs(("Sell to Open", "XYZ"))),
        order.StopLimitOrder(
            price=48, stop_trigger=49, time_in_force="GTC", legs=legs(("Sell to Close", "XYZ"))
        ),
        order.LimitOrder(price="1.25", legs=legs(("Sell to Open", PUT))),
        order.LimitOrder(price="0.8", legs=legs(("Sell to Open", PUT), ("Buy to Open", WING))),
        order.LimitOrder(price="-0.8", legs=legs(("Buy to Close", PUT), ("Sell to Close", WING))),
    ]

    for sent, built in zip(place_each_kind(start(TastytradeHarness)), theirs, strict=True):
        ours = body_of(sent)
        built.external_identifier = ours["external-identifier"]
        built.advanced_instructions = order.AdvancedInstructions(
            strict_position_effect_validation=True
        )
        dumped = built.model_dump(
            mode="json", by_alias=True, exclude_none=True, exclude={"source", "behavior"}
        )
        # The flag is in tastytrade's documentation, but not in the SDK.
        assert comparable(ours) == comparable(dumped) | {"automated-source": True}


def test_the_fake_tastytrades_replies_fit_the_sdks_models(start, sdk):
    models = {
        "/balances/USD": sdk("account").AccountBalance,
        "/positions": sdk("account").CurrentPosition,
        "/transactions": sdk("account").Transaction,
        "/orders": sdk("order").PlacedOrder,
        "/by-type": sdk("market_data").MarketData,
        "/equities/": sdk("instruments").Equity,
        "/equity-options/": sdk("instruments").Option,
        "/nested": sdk("instruments").NestedOptionChain,
    }
    venue, seen = start(TastytradeHarness), set()
    tour(venue)

    for request, response in venue.exchanges:
        if body := response.json().get("data"):
            [model] = [model for part, model in models.items() if part in request.url.path]
            for row in body.get("items", [body.get("order", body)]):
                model.model_validate(row)
                known = {field.alias for field in model.model_fields.values()}
                # The SDK folds each effect into a sign, and has its own name for the halt.
                strange = {name for name in row.keys() - known if not name.endswith("-effect")}
                assert strange <= {"is-trading-halted"}
                seen.add(model)
    assert seen == set(models.values())


def test_every_tastytrade_status_in_the_sdk_is_known(start, sdk):
    venue = start(TastytradeHarness)
    place_each_kind(venue)
    row = venue.shown(venue.received()[0])

    for status in sdk("order").OrderStatus:
        venue.can("/7001", {"data": row | {"status": status.value}})
        assert venue.broker.order("7001").status != "unknown"
