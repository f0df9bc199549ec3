"""A paper account on the prices of each venue's fake, which must never hear of an order."""

from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal

import pytest

from brokers.connection.budget import browsing, urgently
from brokers.errors import BrokerRefused, Throttled
from brokers.market.calendars import closing_bell
from brokers.market.history import Timeframe
from brokers.protocol import ActivityKind, Status
from brokers.venues import connect
from guardrails_site import clock
from orders.administration.setup import add_account
from orders.reconciliation.selftest import probe_broker, problem_in
from tests.brokers.book import FUTURE, PUT, STOCK
from tests.brokers.conformance.cases import (
    EARLIER,
    HARNESSES,
    held,
    later,
    limit,
    place,
    read,
)
from tests.brokers.gated import Gated
from tests.brokers.harness import Fault
from tests.brokers.history import traded
from tests.brokers.retail.fake import INDEX_PUT
from tests.support.gate import buy

REAL = [name for name in HARNESSES if name != "simulator"]
AT_MARKET = {"order_type": "market", "limit_price": None}


class OnPaper:
    """As much of a harness as the conformance steps need."""

    def __init__(self, real, **settings):
        self.real, self.book, self.symbols, self.listing = (
            real,
            real.book,
            real.symbols,
            real.listing,
        )
        self.account = add_account(
            name="trial",
            venue="paper",
            paper=True,
            currency=real.currency,
            settings={"prices_from": "Main"} | settings,
            actor="test",
        )

    @property
    def broker(self):
        return connect(self.account)

    def quote(self, symbol, bid, ask):
        listing = self.listing(symbol)
        listing.bid, listing.ask, listing.quoted_at = Decimal(bid), Decimal(ask), clock.now()


@pytest.fixture
def paper(start):
    return OnPaper(start(HARNESSES["tradier"]))


def stop_at(paper, price):
    terms = {"order_type": "stop", "limit_price": None, "stop_price": price, "time_in_force": "gtc"}
    return place(paper, limit(paper, side="sell", **terms), closes=True)


@pytest.mark.parametrize("name", REAL)
def test_a_round_trip_fills_at_the_real_touch_and_the_real_broker_hears_no_order(start, name):
    paper = OnPaper(real := start(HARNESSES[name]), cash=1_000_000)
    symbol = real.symbols[0]
    real.hold(symbol, 7)
    assert problem_in(probe_broker(paper.account)) is None
    instrument = paper.broker.instrument(symbol)
    later()
    quote = paper.broker.quotes([instrument])[symbol]

    later()
    bought = read(paper, place(paper, limit(paper, **AT_MARKET)))
    assert (bought.filled_cost, held(paper)) == (4 * quote.ask, {symbol: 4})
    resting = place(paper, limit(paper, side="sell", limit_price=quote.ask * 2), closes=True)
    paper.broker.cancel(resting.id)
    later()
    sold = read(paper, place(paper, limit(paper, side="sell", **AT_MARKET), closes=True))

    assert (sold.filled_cost, held(paper), read(paper, resting).status) == (
        4 * quote.bid,
        {},
        "canceled",
    )
    cost = instrument.value_of(4, quote.ask - quote.bid) + bought.fees + sold.fees
    assert paper.broker.balances().equity == 1_000_000 - cost
    assert (real.order_requests, real.book.orders, real.book.positions) == (0, [], {symbol: 7})


def test_an_agent_is_stopped_out_through_the_gate_with_no_drift(paper):
    gate = Gated(paper)
    gate.send(buy(100, STOCK, "50.12"))
    stop = {"symbol": STOCK, "side": "sell", "size": 100, "order_type": "stop", "stop_price": 49}
    order = gate.send(stop)

    paper.quote(STOCK, "49.01", "49.03")
    gate.live_for(6)
    assert gate.state(order) == "working"
    paper.quote(STOCK, "48.90", "48.92")
    gate.live_for(20)

    assert (gate.state(order), gate.ledger().position(STOCK)) == ("filled", 0)
    assert (gate.ledger().balances.cash, gate.incidents()) == (100_000 - 122, [])
    assert paper.real.order_requests == 0


def test_a_limit_order_waits_for_the_market_and_an_option_pays_its_fee(paper):
    order = place(paper, limit(paper, PUT))
    assert read(paper, order).status is Status.WORKING

    paper.quote(PUT, "1.15", "1.25")

    filled = read(paper, order)
    assert (filled.filled_cost, filled.fees) == (5, Decimal("2.60"))


@pytest.mark.parametrize("stray", [("0", "50.12"), ("45", "50.12"), ("48", "47")])
def test_a_stray_quote_sets_off_no_stop_and_a_real_gap_does(paper, stray):
    place(paper, limit(paper, **AT_MARKET))
    stop = stop_at(paper, 49)

    paper.quote(STOCK, *stray)
    assert read(paper, stop).status is Status.WORKING
    assert paper.broker.balances().equity == 100_000 - Decimal("0.04")
    paper.quote(STOCK, "40", "42")
    assert read(paper, stop).filled_cost == 160


def test_a_market_order_waits_a_while_for_a_narrower_quote(paper):
    paper.quote(STOCK, "45", "55")
    order = place(paper, limit(paper, **AT_MARKET))

    later(23)
    assert read(paper, order).status is Status.WORKING
    assert read(paper, order).filled_cost == 220


def test_nothing_fills_on_an_old_price_while_the_real_broker_is_down(paper):
    place(paper, limit(paper, **AT_MARKET))
    close = limit(paper, side="sell", **AT_MARKET)
    paper.real.fault = Fault.SERVER_ERROR

    order = place(paper, close, closes=True)
    assert (read(paper, order).status, held(paper)) == (Status.WORKING, {STOCK: 4})

    paper.real.fault = None
    paper.quote(STOCK, "47", "47.02")
    assert read(paper, order).filled_cost == 188


def test_an_order_placed_after_the_bell_fills_on_the_next_days_first_quote(paper):
    later(6 * 3600)
    paper.quote(STOCK, "50.10", "50.12")
    order = place(paper, limit(paper, limit_price=51, time_in_force="gtc"))
    assert read(paper, order).status is Status.WORKING

    later(17 * 3600)
    assert read(paper, order).status is Status.WORKING
    paper.quote(STOCK, "50.50", "50.52")
    assert read(paper, order).filled_cost == Decimal("202.08")


@pytest.mark.parametrize(
    ("symbol", "underlying", "close", "kind", "cash", "left", "equity"),
    [
        (PUT, STOCK, 46, ActivityKind.EXPIRY, 0, {}, Decimal("100497.40")),
        (PUT, STOCK, 44, ActivityKind.ASSIGNMENT, 0, {STOCK: 400}, Decimal("100097.40")),
        (INDEX_PUT, "SPX", 5990, ActivityKind.ASSIGNMENT, -4000, {}, Decimal("108437.40")),
    ],
)
def test_a_short_put_ends_by_its_last_days_close(
    paper, symbol, underlying, close, kind, cash, left, equity
):
    terms = limit(paper, symbol, "sell")
    place(paper, terms)
    expiry = terms.instrument.contract.expiry
    clock.advance(closing_bell(expiry) + timedelta(minutes=1) - clock.now())
    # The fake's close is its bid plus the day of the month.
    paper.quote(underlying, close - expiry.day, close - expiry.day)
    assert traded(paper.book, underlying, Timeframe.DAY)[-1].close == close

    assert paper.broker.balances().equity == equity
    assert held(paper) == left
    [ended] = paper.broker.activity(EARLIER)
    assert (ended.kind, ended.contracts, ended.amount) == (kind, 4, cash)


def test_a_future_is_closed_at_its_last_price_once_its_last_day_has_ended(start):
    paper = OnPaper(start(HARNESSES["ibkr"]))
    paper.broker.quotes([paper.broker.instrument(FUTURE)])
    later()
    bought = read(paper, place(paper, limit(paper, FUTURE, **AT_MARKET)))
    lasting = {"limit_price": 25_000, "time_in_force": "gtc"}
    target = place(paper, limit(paper, FUTURE, "sell", **lasting), closes=True)

    clock.advance(closing_bell(date(2026, 12, 18)) - timedelta(hours=7) - clock.now())
    paper.quote(FUTURE, "21100", "21100.50")
    assert (read(paper, target).status, held(paper)) == (Status.WORKING, {FUTURE: 4})
    paper.real.fault = Fault.SERVER_ERROR
    later(24 * 3600)

    assert (read(paper, target).status, held(paper)) == (Status.EXPIRED, {})
    assert paper.broker.balances().cash == 100_000 + 4 * 2 * 100 - bought.fees


def test_it_takes_only_what_the_real_broker_would(paper):
    lasting = limit(paper, time_in_force="gtc", **AT_MARKET)

    assert paper.broker.unsupported(lasting) == paper.real.broker.unsupported(lasting)
    assert paper.broker.unsupported(lasting)


def test_more_paper_money_is_a_deposit(paper):
    assert paper.broker.balances().cash == 100_000
    paper.account.settings["cash"] = "125000"

    assert paper.broker.balances().cash == 125_000
    assert [(a.kind, a.amount) for a in paper.broker.activity(EARLIER)] == [("transfer", 25_000)]


@pytest.mark.parametrize(("used", "taken"), [(0, 36), (100, 0)])
def test_paper_closes_leave_the_real_account_its_requests(paper, used, taken):
    close = limit(paper, side="sell", limit_price=60)
    later(61)
    for _ in range(used):
        paper.real.broker.quotes([close.instrument])
    before = len(paper.real.exchanges)

    with urgently():
        orders = [place(paper, close, closes=True) for _ in range(50)]

    assert len(paper.real.exchanges) - before == taken
    assert {order.status for order in orders} == {Status.WORKING}


def test_agents_reading_prices_do_not_hold_up_a_paper_fill(paper):
    terms = limit(paper, **AT_MARKET)
    with browsing(), suppress(Throttled):
        for _ in range(50):
            paper.broker.quotes([terms.instrument])

    assert place(paper, terms).status is Status.FILLED


@pytest.mark.parametrize(
    ("entered", "words"),
    [
        ({"prices_from": ""}, "Set Prices from to one of these: main."),
        ({"prices_from": "trial"}, "No account at a broker is called trial."),
        ({"cash": "-5"}, "Correct the account's connection settings. cash"),
    ],
)
def test_faulty_settings_fail_the_check_with_their_cause(start, entered, words):
    paper = OnPaper(start(HARNESSES["tradier"]), **entered)

    assert words in problem_in(probe_broker(paper.account))


def test_prices_in_another_currency_are_refused(paper):
    paper.account.currency = "EUR"

    with pytest.raises(BrokerRefused, match="in EUR, and main is in USD"):
        paper.broker.balances()


def test_an_option_on_a_lesser_index_settles_in_cash_too(paper):
    put = "XND261218P00250000"
    paper.book.list("XND", "251", "251")
    paper.book.list(put, "2.10", "2.20", multiplier=100)
    place(paper, limit(paper, put, "sell"))
    clock.advance(closing_bell(date(2026, 12, 18)) + timedelta(minutes=1) - clock.now())
    # The fake's close is its bid plus the day of the month.
    paper.quote("XND", 240 - 18, 240 - 18)

    assert held(paper) == {}
    [ended] = paper.broker.activity(EARLIER)
    assert (ended.amount, ended.delivered) == (-4000, None)
