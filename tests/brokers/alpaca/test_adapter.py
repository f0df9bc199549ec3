"""What is particular to Alpaca."""

from decimal import Decimal

import httpx
import pytest

from brokers.errors import BadRequest, BrokerRefused, BrokerUnavailable, Cause
from brokers.protocol import ActivityKind, Status
from guardrails_site import clock
from tests.brokers.alpaca.harness import FakeAlpaca, error, uuid
from tests.brokers.book import COIN, PUT, STOCK, WING
from tests.brokers.conformance.cases import EARLIER, later, limit, listed, place, request, spread
from tests.brokers.harness import body_of, reply


@pytest.fixture
def venue(start):
    return start(FakeAlpaca)


def last_sent(venue):
    return body_of(venue.exchanges[-1][0])


def test_a_credit_goes_out_negative(venue):
    place(venue, spread(venue, "sell"))

    assert last_sent(venue)["limit_price"] == "-0.8"
    assert [(leg["symbol"], leg["position_intent"]) for leg in last_sent(venue)["legs"]] == [
        (PUT, "sell_to_open"),
        (WING, "buy_to_open"),
    ]


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("insufficient options buying power", Cause.BUYING_POWER),
        ("insufficient balance for USD (requested: 9, available: 1)", Cause.BUYING_POWER),
        ("insufficient balance for BTC (requested: 9, available: 1)", Cause.QUANTITY_HELD),
        ("insufficient qty available for order (requested: 4)", Cause.QUANTITY_HELD),
        ("potential wash trade detected. use complex orders", Cause.CONFLICTING_ORDER),
        ("trade denied due to pattern day trading protection", Cause.RESTRICTED),
        ("account not eligible to trade uncovered option contracts", Cause.RESTRICTED),
        ("something new", Cause.OTHER),
    ],
)
def test_a_403_on_an_order_is_classified_by_its_message(venue, message, cause):
    terms = limit(venue)
    venue.refuse_next_order(message)

    with pytest.raises(BrokerRefused) as refusal:
        place(venue, terms)

    assert (type(refusal.value), refusal.value.cause) == (BrokerRefused, cause)


def test_a_repeated_client_id_means_that_the_order_exists(venue):
    sent = request(venue, limit(venue))
    venue.broker.place(sent)

    with pytest.raises(BrokerUnavailable):
        venue.broker.place(sent)


def test_only_alpacas_own_404_says_that_there_is_no_such_order(venue):
    assert venue.broker.order(uuid(9)) is None

    venue.answer = lambda _: httpx.Response(404, html="<h1>Not found</h1>")
    with pytest.raises(BadRequest):
        venue.broker.order(uuid(9))


def test_a_missing_subscription_is_not_a_lapsed_login(venue):
    stock = venue.broker.instrument(STOCK)
    venue.answer = lambda _: error(40310000, "subscription does not permit querying SIP data")

    with pytest.raises(BadRequest, match="another feed"):
        venue.broker.quotes([stock])


def test_a_cancel_with_no_id_is_not_sent(venue):
    with pytest.raises(BrokerRefused):
        venue.broker.cancel("")

    assert venue.order_requests == 0


def test_the_exits_of_an_old_bracket_come_with_their_entry(venue):
    entry = place(venue, limit(venue, stop_loss=48, take_profit=55, time_in_force="gtc"))
    later(3 * 86400)
    venue.fill(Decimal(4), Decimal(50))

    live = [order for order in listed(venue, since=clock.now()) if order.status.live]

    assert {(o.terms.order_type, o.parent_id) for o in live} == {
        ("limit", entry.id),
        ("stop", entry.id),
    }


def test_a_live_order_for_dollars_is_sized_from_the_quote(venue):
    place(venue, limit(venue))
    by_hand = venue.shown(venue.received()[0])
    by_hand |= {"qty": None, "notional": "501.10", "type": "market", "limit_price": None}
    venue.shown = lambda _: by_hand

    [order] = listed(venue)

    assert (order.terms.size, order.status) == (10, Status.WORKING)


def test_a_spread_that_is_not_a_vertical_is_one_order_a_leg(venue):
    place(venue, spread(venue, "sell"))
    ratio = venue.shown(venue.received()[0])
    ratio["legs"][0]["qty"] = "8"
    venue.shown = lambda _: ratio

    found = {(o.terms.instrument.symbol, o.terms.side, o.terms.size) for o in listed(venue)}

    assert found == {(WING, "buy", 8), (PUT, "sell", 4)}


def test_a_filled_spread_stays_live_until_its_legs_show_their_fills(venue):
    placed = place(venue, spread(venue, "sell"))
    early = venue.shown(venue.received()[0]) | {"status": "filled", "filled_qty": "4"}
    venue.shown = lambda _: early

    assert venue.broker.order(placed.id).status is Status.WORKING


def test_every_page_of_activity_is_read(venue):
    for _ in range(201):
        venue.post(ActivityKind.FEE, -1)

    assert len({item.id for item in venue.broker.activity(EARLIER)}) == 201


def test_indicative_option_quotes_do_not_pass_for_live_ones(start):
    venue = start(type("Live", (FakeAlpaca,), {"paper": False}))
    put = venue.broker.instrument(PUT)
    assert venue.broker.quotes([put])[PUT].delayed

    venue.account.settings = {"option_feed": "opra"}
    quote = venue.broker.quotes([put])[PUT]

    assert (quote.delayed, quote.delta) == (False, Decimal("-0.2"))


def test_a_stock_with_an_empty_side_has_no_quote(venue):
    venue.listing(STOCK).bid = venue.listing(PUT).bid = Decimal(0)

    quotes = venue.broker.quotes([venue.broker.instrument(s) for s in (STOCK, PUT)])

    assert list(quotes) == [PUT]


def test_a_coin_cannot_pass_for_a_stock_under_its_old_spelling(venue):
    assert venue.broker.instrument("BTCUSD") is None


def test_the_canary_is_a_coin_while_stocks_are_shut(venue):
    assert venue.broker.canary().symbol == "SPY"
    later(12 * 3600)
    assert venue.broker.canary().symbol == COIN


def test_extended_hours_are_asked_for_only_where_alpaca_allows_them(venue):
    asked = []
    for terms in (limit(venue), limit(venue, stop_loss=48), limit(venue, COIN)):
        venue.broker.place(request(venue, terms).model_copy(update={"extended_hours": True}))
        asked.append(last_sent(venue).get("extended_hours"))

    assert asked == [True, None, None]


@pytest.mark.parametrize(
    ("symbol", "terms", "words"),
    [
        (COIN, {"time_in_force": "day"}, "day in crypto"),
        (COIN, {"order_type": "stop", "stop_price": 5}, "send a stop_limit"),
        (PUT, {"time_in_force": "ioc"}, "ioc on an option"),
        (STOCK, {"size": "1.5", "time_in_force": "gtc"}, "whole shares"),
        (STOCK, {"size": "1.5", "stop_loss": 48}, "whole shares"),
    ],
)
def test_what_alpaca_would_refuse_is_named_beforehand(venue, symbol, terms, words):
    assert words in venue.broker.unsupported(limit(venue, symbol, **terms))


def test_a_blocked_account_fails_the_surface_probe(venue):
    blocked = venue.get_account(None) | {"trading_blocked": True}
    venue.answer = lambda _: reply(blocked)

    with pytest.raises(BrokerRefused, match="switched off"):
        venue.broker.surface()
