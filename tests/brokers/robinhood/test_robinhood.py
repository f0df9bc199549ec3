"""Robinhood's traps, beyond what the conformance suite covers."""

import asyncio
import socket
import threading
from datetime import date
from decimal import Decimal
from urllib.parse import parse_qsl, urlsplit

import pytest

from brokers.connection import descriptor, oauth
from brokers.connection.calls import collecting_calls
from brokers.connection.credentials import Credentials, read_login, refresh_forbidden, store_login
from brokers.errors import BrokerRefused, BrokerUnavailable, Cause, LoginExpired
from brokers.market.listings import stock
from brokers.protocol import CompanyDates, Status
from brokers.robinhood import adapter
from brokers.robinhood.venue import FLOW
from guardrails_site import clock
from tests.brokers.book import PUT, STOCK, WING
from tests.brokers.conformance.cases import held, later, limit, listed, place, read, request
from tests.brokers.robinhood.harness import FakeRobinhood
from tests.brokers.robinhood.tools import id_of


@pytest.fixture
def venue(start):
    return start(FakeRobinhood)


def test_a_person_signs_in_with_a_client_that_registers_itself(venue):
    store_login(venue.account, {})
    with pytest.raises(LoginExpired, match="Sign in"):
        venue.broker.balances()

    begun = oauth.begin_sign_in(FLOW, Credentials(venue.account), "http://127.0.0.1:8000/back")
    query = dict(parse_qsl(urlsplit(begun.url).query))
    venue.challenge = query["code_challenge"]
    store_login(
        venue.account, {}, oauth.finish_sign_in(FLOW, Credentials(venue.account), begun, "c")
    )

    assert (begun.url.split("?")[0], query["scope"]) == ("https://robinhood.com/oauth", "internal")
    assert venue.broker.balances().cash == 100_000


def test_each_refresh_token_is_used_once_and_only_when_allowed(venue):
    for expected in ("refresh-token-2", "refresh-token-3"):
        later(3 * 86400)
        with refresh_forbidden(), pytest.raises(LoginExpired):
            venue.broker.balances()

        assert venue.broker.balances().cash == 100_000
        assert read_login(venue.account).token.refresh == expected


def test_a_token_that_robinhood_drops_early_is_replaced_for_a_read(venue):
    store_login(venue.account, {}, venue.token().model_copy(update={"access": "dropped"}))
    later(60)

    assert venue.broker.balances().cash == 100_000


def test_only_one_agentic_account_is_ever_used(venue):
    venue.tools.accounts.append({"account_number": "5AG2", "agentic_allowed": True, "type": "cash"})
    with pytest.raises(BrokerRefused, match="Enter the number"):
        venue.broker.balances()

    venue.account.settings["account_number"] = "5MAIN001"
    with pytest.raises(BrokerRefused, match="no Agentic account of that number"):
        venue.broker.balances()

    venue.account.settings["account_number"] = "5AG00001"
    assert venue.broker.balances().cash == 100_000


def test_a_renamed_tool_fails_the_check_until_the_settings_name_it(venue):
    venue.offered["place_stock_order"] = venue.offered.pop("place_equity_order")
    with pytest.raises(BrokerRefused, match="does not offer place_equity_order"):
        venue.broker.surface()
    with pytest.raises(BrokerRefused):
        place(venue, limit(venue))

    venue.account.settings["tool_names"] = {"place_equity_order": "place_stock_order"}

    assert venue.broker.surface() == "all 14 tools are offered"
    assert place(venue, limit(venue)).status is Status.WORKING


@pytest.mark.parametrize("names", [{"get_acounts": "x"}, {"get_portfolio": "place_equity_order"}])
def test_a_faulty_tool_name_is_refused(venue, names):
    venue.account.settings["tool_names"] = names

    with pytest.raises(BrokerRefused, match="tool_names"):
        venue.broker.balances()

    assert venue.calls == []


def put_spread(venue):
    return venue.book.vertical(bought=WING, sold=PUT, size=4, net_debit=Decimal("-0.80"))


def test_a_spread_is_never_sent_whatever_an_old_setting_says(venue):
    venue.account.settings["spreads"] = True

    with pytest.raises(BrokerRefused, match="cannot take spreads"):
        place(venue, put_spread(venue))

    assert venue.order_requests == 0


def test_a_spread_made_in_the_app_is_read_with_its_sign(venue):
    venue.place_by_hand(put_spread(venue))
    venue.fill(Decimal(4), Decimal("0.80"))

    [order] = listed(venue)

    assert (order.terms.side, order.terms.wing.symbol) == ("sell", WING)
    assert (order.filled_cost, order.wing_cost) == (Decimal("3.20"), 2)


def test_an_old_option_order_that_rests_unconfirmed_is_listed(venue):
    venue.place_by_hand(limit(venue, PUT))
    later(3600)

    assert [order.status for order in listed(venue, since=clock.now())] == [Status.WORKING]


@pytest.mark.parametrize(("state", "named"), [("expired", True), ("inactive", True), ("?", False)])
def test_an_option_that_is_no_longer_active_hides_no_position(venue, state, named):
    venue.hold(PUT, -2)
    venue.hold(WING, 2)
    venue.tools.option_states[PUT] = state

    positions = held(venue)

    assert (positions[WING], sorted(positions.values()), PUT in positions) == (2, [-2, 2], named)


def test_an_unknown_ticker_is_not_listed_and_takes_no_other_quote_with_it(venue):
    assert venue.broker.instrument("NOPE") is None
    assert list(venue.broker.quotes([stock("NOPE"), stock(STOCK), stock("EOF")])) == [STOCK]


def test_a_repeated_id_leaves_the_order_unknown(venue):
    sent = request(venue, limit(venue))
    venue.broker.place(sent)

    with pytest.raises(BrokerUnavailable, match="409"):
        venue.broker.place(sent)


@pytest.mark.parametrize("symbol", [STOCK, PUT])
def test_a_fill_waits_for_its_price_and_fails_no_read(venue, symbol):
    placed = place(venue, limit(venue, symbol))
    venue.fill(Decimal(4), Decimal(1))

    venue.tools.prices_lag = True
    assert [(order.status, order.filled_size) for order in listed(venue)] == [(Status.WORKING, 0)]
    venue.tools.prices_lag = False
    assert read(venue, placed).filled_cost == 4


def test_an_order_held_for_approval_is_unknown_and_fails_the_check(venue):
    venue.tools.approvals = True

    with pytest.raises(BrokerUnavailable, match="approval"):
        place(venue, limit(venue))
    with pytest.raises(BrokerRefused, match="Turn trade approvals off"):
        venue.broker.surface()


def test_a_tools_error_is_a_refusal_unless_its_words_leave_doubt(venue):
    terms = limit(venue)
    for words in ("Upstream timeout", "Order already placed", "Duplicate ref_id", "status 503", ""):
        venue.next_error = words
        with pytest.raises(BrokerUnavailable):
            place(venue, terms)

    for words, cause in (
        ("Pattern day trade", Cause.RESTRICTED),
        ("Over 500 shares", Cause.OTHER),
        ("XYZ is restricted to closing only", Cause.OTHER),
        ("not_enough_contracts", Cause.QUANTITY_HELD),
        ("API error 429", Cause.THROTTLED),
    ):
        venue.next_error = words
        with pytest.raises(BrokerRefused, match=words) as refusal:
            place(venue, terms)
        assert refusal.value.cause is cause


@pytest.mark.parametrize("mishap", ["stream breaks", "farewell refused"])
def test_what_fails_after_an_order_was_sent_is_no_refusal_of_it(venue, mishap):
    """The SDK goes on to resume the stream, or to say that it has stopped waiting."""
    import httpx2

    from brokers.robinhood.sessions import close_kept

    sent, handle = request(venue, limit(venue)), venue.handle

    async def badly(asked):
        if asked.method == "GET":
            raise httpx2.ConnectError("refused")
        if b"notifications/cancelled" in asked.content:
            return httpx2.Response(429)
        answer = await handle(asked)
        if b"place_" not in asked.content:
            return answer
        if mishap == "farewell refused":
            await asyncio.Event().wait()
        stream = {"Content-Type": "text/event-stream"}
        return httpx2.Response(200, headers=stream, content=b"id: 1\nretry: 1\ndata:\n\n")

    venue.handle = badly
    close_kept()

    with pytest.raises(BrokerUnavailable):
        venue.broker.place(sent)

    assert len(venue.received()) == 1


def test_an_answer_that_is_only_an_id_keeps_the_id(venue):
    terms, row = limit(venue), venue.tools.row
    venue.tools.row = lambda order: {"id": id_of(order.number)}

    placed = place(venue, terms)

    venue.tools.row = row
    assert (placed.status, read(venue, placed).status) == (Status.UNKNOWN, Status.WORKING)


def test_a_place_that_has_run_out_of_time_sends_nothing(venue, monkeypatch):
    terms = limit(venue)
    monkeypatch.setattr(adapter, "PLACING_SECONDS", -1)

    with pytest.raises(BrokerRefused, match="too slowly"):
        place(venue, terms)

    assert venue.order_requests == 0


def test_a_refused_cancel_of_a_live_order_is_an_error(venue):
    placed = place(venue, limit(venue, PUT))
    venue.book.cancel = lambda order: False

    with pytest.raises(BrokerRefused, match="cannot be cancelled"):
        venue.broker.cancel(placed.id)


def test_text_replies_and_addresses_as_cursors_are_read_and_the_guide_is_dropped(venue):
    venue.structured, venue.tools.cursors_are_addresses = False, True
    terms = limit(venue)
    for _ in range(4):
        venue.place_by_hand(terms)

    with collecting_calls() as calls:
        place(venue, terms)

    assert len(listed(venue)) == 5
    assert '"confirmed"' in calls[0].received
    assert "Tell the user" not in calls[0].received


def test_an_old_order_stays_listed_as_it_changes_state(venue):
    placed = place(venue, limit(venue))
    later(3600)
    assert [order.status for order in listed(venue, clock.now())] == [Status.WORKING]

    venue.fill(Decimal(1), placed.terms.limit_price)

    assert [order.status for order in listed(venue, clock.now())] == [Status.PARTIALLY_FILLED]


def test_extended_hours_are_asked_for_only_with_a_limit(venue):
    for terms in (limit(venue), limit(venue, order_type="market", limit_price=None)):
        venue.broker.place(request(venue, terms).model_copy(update={"extended_hours": True}))

    sent = [arguments["market_hours"] for name, arguments in venue.calls if "place" in name]
    assert sent == ["extended_hours", "regular_hours"]


def test_option_orders_that_robinhood_would_refuse_are_named(venue):
    unsupported, at_market = venue.broker.unsupported, {"order_type": "market", "limit_price": None}

    assert "good-till" in unsupported(limit(venue, PUT, time_in_force="gtc", **at_market))
    assert "stop_limit" in unsupported(limit(venue, PUT, order_type="stop", limit_price=None))


def test_an_order_that_we_cannot_model_stops_reconcile_but_not_order_sync(venue):
    venue.place_by_hand(put_spread(venue))
    ratio = venue.tools.row(venue.received()[0]) | {"id": id_of("ratio")}
    ratio["legs"][0]["ratio_quantity"] = 2
    venue.tools.stray_option_orders = [ratio]

    assert [order.id for order in listed(venue)] == [id_of(1)]
    with pytest.raises(BrokerRefused, match="neither one leg nor a vertical"):
        venue.broker.balances()
    venue.hold(WING, 8)
    assert held(venue) == {WING: 8}

    ratio["state"] = "filled"
    assert venue.broker.balances().cash == 100_000


def test_a_waiting_order_for_dollars_stops_reconcile(venue):
    row = venue.tools.row(venue.book.accept(limit(venue)))
    venue.tools.stray_stock_orders = [row | {"id": id_of("dollars"), "quantity": None}]

    with pytest.raises(BrokerRefused, match="amount of dollars"):
        venue.broker.balances()


def test_crypto_in_the_account_stops_reconcile(venue):
    venue.tools.portfolio["crypto_value"] = "250.10"

    with pytest.raises(BrokerRefused, match="holdings in crypto"):
        venue.broker.balances()


def test_many_quotes_are_asked_for_in_batches_and_an_empty_book_is_left_out(venue):
    symbols = [f"S{number}" for number in range(25)]
    for symbol in symbols:
        venue.book.list(symbol, "10", "10.01")
    venue.book.list(PUT, "0", "0", multiplier=100)

    quotes = venue.broker.quotes([venue.book.instrument(s) for s in (*symbols, PUT, WING)])

    assert list(quotes) == [*symbols, WING]
    assert quotes[WING].delta == Decimal("-0.25")


def test_company_dates_are_the_next_ones(venue):
    venue.tools.earnings = ["2027-02-03", "2026-11-10", "2026-08-04", None]
    venue.tools.ex_dividend = "2026-12-15"

    assert venue.broker.company_dates(STOCK) == CompanyDates(
        earnings=date(2026, 11, 10), ex_dividend=date(2026, 12, 15), dividend="0.33"
    )


def test_without_the_sdk_the_extra_is_named(venue, monkeypatch):
    monkeypatch.setattr(descriptor, "find_spec", lambda module: None)

    with pytest.raises(BrokerRefused, match=r"trading-guardrails\[robinhood\]"):
        venue.broker.balances()


@pytest.fixture
def served(venue, monkeypatch):
    """The same server on loopback, with sessions and event streams as Robinhood has them."""
    import httpx2
    import uvicorn

    from brokers.robinhood import sessions

    with socket.create_server(("127.0.0.1", 0)) as listener:
        monkeypatch.setattr(sessions, "URL", f"http://127.0.0.1:{listener.getsockname()[1]}/mcp")
        monkeypatch.setattr(sessions, "http_client", httpx2.AsyncClient)
        app = venue.server.streamable_http_app()
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        venue.sessions = venue.server.session_manager._server_instances
        yield venue
        sessions.close_kept()
        server.should_exit = True
        thread.join()


def test_over_a_socket_an_order_is_placed_and_a_silent_one_is_given_up_on(served):
    terms = limit(served)
    assert place(served, terms).status is Status.WORKING

    served.falls_silent = True
    with pytest.raises(BrokerUnavailable):
        place(served, terms)

    assert len(served.received()) == 2


def test_reads_share_a_session_and_outlive_its_loss(served):
    for _ in range(2):
        served.broker.balances()
    assert len(served.sessions) == 1

    served.sessions.clear()

    assert served.broker.balances().cash == 100_000
