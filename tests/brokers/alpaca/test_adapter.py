"""What is particular to Alpaca."""

from datetime import timedelta
from decimal import Decimal

import httpx
import pytest

from brokers.errors import BadRequest, BrokerRefused, BrokerUnavailable, Cause
from brokers.market.history import Timeframe
from brokers.protocol import ActivityKind, Status
from guardrails_site import clock
from tests.brokers.alpaca.harness import FakeAlpaca
from tests.brokers.alpaca.wire import error, uuid
from tests.brokers.book import COIN, PUT, STOCK, WING
from tests.brokers.conformance.cases import EARLIER, later, limit, listed, place, request, spread
from tests.brokers.harness import body_of, reply
from tests.brokers.history import traded


def last_sent(venue):
    return body_of([request for request, _ in venue.exchanges if request.content][-1])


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
        ("account not eligible to trade uncovered option contracts", Cause.OTHER),
        ("account is not allowed to short", Cause.OTHER),
        ("account is not authorized to trade options", Cause.OTHER),
        ("account is not authorized to trade", Cause.RESTRICTED),
        ("account is restricted to liquidation only", Cause.RESTRICTED),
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


@pytest.mark.parametrize("hides_open_exits", [True, False])
@pytest.mark.parametrize("moved", [True, False])
def test_the_exits_of_an_old_bracket_come_with_their_entry(venue, hides_open_exits, moved):
    venue.hides_open_exits = hides_open_exits
    entry = place(venue, limit(venue, stop_loss=48, take_profit=55, time_in_force="gtc"))
    later(3 * 86400)
    venue.fill(Decimal(4), Decimal(50))
    for each in venue.book.orders[1:] if moved else ():
        venue.book.amend(each, new_id=True)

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


def test_a_ratio_spread_at_market_is_one_order_a_leg(venue):
    place(venue, spread(venue, "sell"))
    ratio = venue.shown(venue.received()[0])
    ratio["legs"][0]["qty"] = "8"
    ratio |= {"type": "market", "limit_price": None}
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

    venue.pay_for_data()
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


def test_an_old_spread_is_listed_with_its_legs(venue):
    placed = place(venue, spread(venue, "sell"))
    later(3600)

    assert [(o.id, o.terms.wing.symbol) for o in listed(venue, clock.now())] == [(placed.id, WING)]


@pytest.mark.parametrize("status", ["filled", "canceled"])
@pytest.mark.parametrize("price", [None, "0"])
def test_a_fill_with_no_price_yet_keeps_its_order_live_and_fails_no_read(venue, status, price):
    place(venue, limit(venue))
    early = {"status": status, "filled_qty": "4", "filled_avg_price": price}
    shown = venue.shown(venue.received()[0]) | early
    venue.shown = lambda _: shown

    assert [(o.status, o.filled_size) for o in listed(venue)] == [(Status.WORKING, 0)]


@pytest.mark.parametrize(
    ("word", "lasts", "status"),
    [
        ("done_for_day", "gtc", Status.WORKING),
        ("done_for_day", "day", Status.EXPIRED),
        ("calculated", "day", Status.EXPIRED),
        ("suspended", "gtc", Status.UNKNOWN),
    ],
)
def test_an_order_that_cannot_trade_does_not_pass_for_a_working_one(venue, word, lasts, status):
    placed = place(venue, limit(venue, time_in_force=lasts))
    venue.status_of = lambda _: word

    assert venue.broker.order(placed.id).status is status


def test_a_refused_option_feed_leaves_the_other_quotes(venue):
    venue.account.settings = {"option_feed": "opra"}
    instruments = [venue.broker.instrument(symbol) for symbol in (STOCK, PUT, COIN)]

    assert set(venue.broker.quotes(instruments)) == {STOCK, COIN}


def test_a_symbol_that_the_data_host_calls_invalid_leaves_the_other_quotes(venue):
    venue.invalid_symbols = {STOCK, WING}
    instruments = [venue.broker.instrument(symbol) for symbol in (STOCK, "SPY", PUT, WING)]

    assert set(venue.broker.quotes(instruments)) == {"SPY", PUT}


def test_free_bars_reach_the_present_and_leave_out_one_exchanges_volume(venue):
    stock, now = venue.broker.instrument(STOCK), clock.now()

    bars = venue.broker.candles(stock, Timeframe.QUARTER_HOUR, EARLIER, now + timedelta(seconds=1))

    assert [(now - bar.at).seconds // 60 for bar in bars] == [60, 45, 30, 15, 0]
    whole_market = [bar.volume for bar in traded(venue.book, STOCK, Timeframe.QUARTER_HOUR)]
    assert [bar.volume for bar in bars] == [*whole_market[:2], None, None, None]


def test_the_exits_of_an_entry_at_market_outlast_the_day_unless_it_says_otherwise(venue):
    at_market = {"order_type": "market", "limit_price": None, "stop_loss": 48}
    asked = []
    for more in (at_market, at_market | {"time_in_force": "day"}, {"stop_loss": 48}):
        place(venue, limit(venue, **more))
        asked.append(last_sent(venue)["time_in_force"])

    assert asked == ["gtc", "day", "day"]


@pytest.mark.parametrize("case", ["after hours", "partly filled", "bracket's size"])
def test_an_order_that_cannot_be_replaced_says_so_and_stands(venue, case):
    terms = limit(venue, stop_loss=48, time_in_force="gtc")
    placed = place(venue, terms)
    if case == "after hours":
        later(6 * 3600)
    elif case == "partly filled":
        venue.fill(Decimal(1), terms.limit_price)
    change = {"size": Decimal(3)} if case == "bracket's size" else {"limit_price": Decimal(49)}

    with pytest.raises(BrokerRefused) as refusal:
        venue.broker.amend(placed.id, terms.model_copy(update=change))

    assert refusal.value.cause is Cause.NOT_AMENDABLE
    assert [order.status.live for order in venue.received()] == [True]


def test_a_buy_stop_that_alpaca_gave_a_limit_moves_with_it(venue):
    venue.shows_converted_stops = True
    terms = limit(venue, order_type="stop", limit_price=None, stop_price=60)

    venue.broker.amend(place(venue, terms).id, terms.model_copy(update={"stop_price": Decimal(55)}))

    assert last_sent(venue) == {"stop_price": "55", "limit_price": "56.5"}


def test_a_dividend_and_a_coins_fee_name_their_position(venue):
    rows = [
        {
            "id": kind,
            "activity_type": kind,
            "symbol": symbol,
            "net_amount": "1",
            "date": "2026-11-10",
        }
        for kind, symbol in (("DIV", STOCK), ("CFEE", "BTCUSD"), ("INT", ""))
    ]
    venue.answer = lambda _: reply(rows)

    assert [item.symbol for item in venue.broker.activity(EARLIER)] == [STOCK, COIN, None]
