"""What Tradier, tastytrade and Schwab must all do beyond the conformance suite."""

from datetime import date
from decimal import Decimal

import httpx
import pytest

from brokers.errors import BrokerRefused, BrokerUnavailable, Cause
from brokers.market.stand_in import stand_in
from brokers.protocol import OrderType, Side, Status, TimeInForce
from brokers.retail.refusals import cause_of
from guardrails_site import clock
from tests.brokers.book import PUT, STOCK
from tests.brokers.conformance.cases import (
    gist,
    held,
    later,
    limit,
    listed,
    place,
    spread,
)
from tests.brokers.retail.fake import CLASS_SHARE, CLASS_SHARE_PUT, INDEX_PUT, INDEX_WING


def test_a_symbol_that_the_venue_spells_otherwise_comes_back_as_ours(venue):
    underlyings = {CLASS_SHARE: CLASS_SHARE, CLASS_SHARE_PUT: CLASS_SHARE, INDEX_PUT: "SPX"}
    for symbol, underlying in underlyings.items():
        terms = limit(venue, symbol)
        placed = place(venue, terms)
        venue.fill(Decimal(4), terms.limit_price)

        assert terms.instrument.underlying == placed.terms.instrument.underlying == underlying
        assert gist(placed.terms) == gist(terms)
        assert list(venue.broker.quotes([terms.instrument])) == [symbol]

    positions = [position.instrument for position in venue.broker.positions()]
    assert {each.symbol: each.underlying for each in positions} == underlyings


def test_an_index_has_a_price_and_a_chain_but_cannot_be_traded(venue):
    index, expiry = limit(venue, "SPX"), date(2026, 12, 18)

    assert venue.broker.quotes([index.instrument])["SPX"].mid == Decimal("6100.25")
    chain = venue.broker.option_chain("SPX", date(2026, 1, 1), expiry)
    assert {each.symbol: each.tick for each in chain}[INDEX_PUT] == Decimal("0.05")
    assert "neither a stock nor an option" in venue.broker.unsupported(index)


def test_a_credit_on_an_index_is_rounded_up_to_a_nickel(venue):
    wing = venue.broker.instrument(INDEX_WING)

    place(venue, limit(venue, INDEX_PUT, "sell", wing=wing, limit_price=Decimal("2.01")))

    assert venue.received()[-1].terms.limit_price == Decimal("2.05")


def test_each_side_says_whether_it_opens_or_closes(venue):
    venue.checks_orders = False
    ways = [(side, closes) for side in Side for closes in (False, True)]
    for symbol in (STOCK, PUT, None):
        for side, closes in ways:
            place(
                venue, limit(venue, symbol, side) if symbol else spread(venue, side), closes=closes
            )

    assert [(order.terms.side, order.closes) for order in venue.received()] == ways * 3


def test_each_time_in_force_on_offer_goes_out_and_comes_back(venue):
    for lasting in venue.broker.capabilities.times_in_force:
        placed = place(venue, limit(venue, time_in_force=lasting))

        assert venue.received()[-1].terms.time_in_force == placed.terms.time_in_force == lasting


def test_what_the_venue_cannot_take_is_refused_before_sending(venue):
    at_market = {"order_type": OrderType.MARKET, "limit_price": None}
    stopped = {"order_type": OrderType.STOP_LIMIT, "stop_price": Decimal(1)}
    for terms in (
        limit(venue, **at_market, time_in_force=TimeInForce.GTC),
        limit(venue, **stopped, time_in_force=TimeInForce.IOC),
        limit(venue, stop_loss=45),
        limit(venue, size=Decimal("0.5")),
        spread(venue, "sell").model_copy(update=stopped),
    ):
        with pytest.raises(BrokerRefused) as refusal:
            place(venue, terms)
        assert refusal.value.cause is Cause.BAD_ORDER

    assert "OTHER-ESZ6" in venue.broker.unsupported(
        limit(venue).model_copy(update={"instrument": stand_in("/ESZ6")})
    )
    assert venue.order_requests == 0


@pytest.mark.parametrize("status", [200, 400, 401, 404, 429, 500])
def test_an_order_that_cannot_be_read_back_is_still_placed(venue, status):
    terms = limit(venue)
    venue.can("1", {"message": "no", "error": {"message": "no"}}, status)

    placed = place(venue, terms)

    assert (placed.status, gist(placed.terms)) == (Status.WORKING, gist(terms))
    assert [order.id for order in listed(venue)] == [placed.id]


def test_an_order_rejected_after_its_receipt_comes_back_rejected(venue, monkeypatch):
    accept = venue.book.accept

    def accept_and_reject(*terms, **more):
        order = accept(*terms, **more)
        venue.book.end(order, Status.REJECTED)
        return order

    monkeypatch.setattr(venue.book, "accept", accept_and_reject)

    placed = place(venue, limit(venue))

    assert (placed.status, placed.cause) == (Status.REJECTED, Cause.RESTRICTED)


@pytest.mark.parametrize("symbol", [STOCK, None], ids=["stock", "spread"])
def test_a_fill_is_not_reported_before_its_price(venue, symbol):
    terms = limit(venue) if symbol else spread(venue, "sell")
    placed = place(venue, terms)
    venue.fill(Decimal(4), terms.limit_price)

    venue.prices_lag = True
    later(120)
    assert [(order.status, order.filled_size) for order in listed(venue)] == [(Status.WORKING, 0)]
    venue.prices_lag = False
    assert venue.broker.order(placed.id).filled_cost == 4 * terms.limit_price


def test_a_resting_close_holds_its_shares(venue):
    venue.hold(STOCK, 7)
    place(venue, limit(venue, side="sell"), closes=True)

    with pytest.raises(BrokerRefused) as refusal:
        place(venue, limit(venue, side="sell"), closes=True)

    assert refusal.value.cause is Cause.QUANTITY_HELD


def test_an_order_against_a_resting_one_is_refused_as_the_capabilities_say(venue):
    venue.hold(PUT, 4)
    place(venue, limit(venue, PUT))

    with pytest.raises(BrokerRefused) as refusal:
        place(venue, limit(venue, PUT, "sell", order_type="market", limit_price=None), closes=True)

    assert refusal.value.cause is Cause.CONFLICTING_ORDER
    assert "option" in venue.broker.capabilities.refuses_opposing


def test_a_refused_cancel_of_a_live_order_is_an_error(venue):
    placed = place(venue, limit(venue))
    venue.can(placed.id, {"error": {"code": "cannot_update_order"}}, 422, method="DELETE")

    with pytest.raises(BrokerRefused):
        venue.broker.cancel(placed.id)


def test_only_the_venue_itself_can_say_that_an_order_does_not_exist(venue):
    assert venue.broker.order("1009999999999") is None

    venue.can("/42", httpx.Response(404, html="<html>No such site</html>"))
    with pytest.raises(BrokerRefused):
        venue.broker.order("42")


@pytest.mark.parametrize("text", ["../balances", "1?preview=true", ""])
def test_text_reported_as_an_order_id_never_reaches_a_path(venue, text):
    assert venue.broker.order(text) is None
    with pytest.raises(BrokerRefused):
        venue.broker.cancel(text)
    assert venue.exchanges == []


def test_an_old_live_order_stays_listed_read_after_read(venue):
    placed = place(venue, limit(venue, time_in_force="gtc"))
    for _ in range(3):
        later(24 * 3600)
        assert [order.id for order in listed(venue, since=clock.now())] == [placed.id]


def test_a_position_that_cannot_be_read_fails_the_whole_read(venue, monkeypatch):
    venue.hold(STOCK, 5)
    venue.hold(PUT, -1)
    spelled = venue.spelled
    monkeypatch.setattr(venue, "spelled", lambda s: spelled(s).replace("261218", "261345"))

    with pytest.raises(BrokerUnavailable):
        held(venue)


def test_a_worthless_option_has_a_quote_but_a_stock_without_a_bid_has_none(venue):
    instruments = [venue.broker.instrument(symbol) for symbol in (STOCK, PUT)]
    venue.listing(STOCK).bid = venue.listing(PUT).bid = Decimal(0)

    assert list(venue.broker.quotes([*instruments, stand_in("912828XX")])) == [PUT]


def test_the_connection_check_reads_the_rest_and_trades_nothing(venue):
    assert "activity, option chains" in venue.broker.surface()
    assert venue.broker.is_paper() is False
    assert venue.order_requests == 0


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        ("OptionLevelRestriction", Cause.BAD_ORDER),
        ("The account is not approved for this level of options trading.", Cause.BAD_ORDER),
        ("Account is restricted from short sales. Please contact us.", Cause.OTHER),
        ("Account is restricted for spread trading. Please contact us.", Cause.OTHER),
        ("SpreadTradingDeniedForAccount", Cause.OTHER),
        ("TradingDeniedForAccount", Cause.RESTRICTED),
        ("Account is restricted for trading. Please contact us.", Cause.RESTRICTED),
        ("OrderIsNotAllowedForAccount", Cause.RESTRICTED),
        ("DayTraderPatternRestriction", Cause.RESTRICTED),
        ("UserDisabled", Cause.RESTRICTED),
        ("OrderWithDifferentSide", Cause.CONFLICTING_ORDER),
        ("ShortPositionCrossZero", Cause.QUANTITY_HELD),
        ("XYZ is set to closing only.", Cause.OTHER),
        ("This order may result in an oversold/overbought position", Cause.QUANTITY_HELD),
        ("WashTradeAttempt", Cause.CONFLICTING_ORDER),
        ("margin_check_failed", Cause.BUYING_POWER),
        ("Invalid parameter, duration: gtc", Cause.BAD_ORDER),
    ],
)
def test_a_refusal_is_classified_by_its_words(said, cause):
    assert cause_of(said) is cause
