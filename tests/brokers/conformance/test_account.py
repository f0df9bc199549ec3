from datetime import date, timedelta
from decimal import Decimal

from brokers.market.instruments import AssetClass, asset_class_of
from brokers.protocol import ActivityKind
from guardrails_site import clock
from orders.reconciliation.selftest import probe_broker
from tests.brokers.book import PUT, STOCK, WING
from tests.brokers.conformance.cases import (
    EARLIER,
    can_be_short,
    each,
    every_market,
    every_venue,
    held,
    later,
    needs,
)

SINCE = EARLIER - timedelta(days=5)


@every_venue
def test_making_an_adapter_reads_nothing(venue, django_assert_num_queries):
    with django_assert_num_queries(0):
        assert venue.broker.wire_id("ord_1") == venue.broker.wire_id("ord_1")


@every_venue
def test_the_suite_trades_every_asset_class_on_offer(venue):
    assert set(map(asset_class_of, venue.symbols)) == venue.broker.capabilities.asset_classes


@every_venue
def test_the_self_test_passes_without_touching_an_order(venue):
    assert [probe for probe in probe_broker(venue.account) if not probe.passed] == []
    assert venue.order_requests == 0


@every_venue
def test_an_empty_account_is_all_cash(venue):
    balances = venue.broker.balances()

    assert (balances.cash, balances.equity) == (100_000, 100_000)
    assert (venue.broker.positions(), venue.broker.orders(EARLIER)) == ([], [])


@every_market
def test_a_position_has_its_sign_and_its_multiplier(venue, symbol):
    size = -3 if can_be_short(symbol) else 3
    venue.hold(symbol, size)

    assert held(venue) == {symbol: size}
    [position] = venue.broker.positions()
    listed = venue.listing(symbol).instrument
    assert position.instrument.multiplier == listed.multiplier
    assert position.instrument.underlying == listed.underlying


@every_market
def test_one_position_is_read_alone_as_it_now_stands(venue, symbol):
    def size_shown():
        later()
        shown = venue.broker.positions_in([venue.broker.instrument(symbol)])
        return [position.size for position in shown if position.instrument.symbol == symbol]

    for other in set(venue.symbols) - {symbol}:
        venue.hold(other, 5)
    assert size_shown() == []

    size = -3 if can_be_short(symbol) else 3
    venue.hold(symbol, size)
    assert size_shown() == [size]


@every_market
def test_an_instrument_and_its_quote_come_from_the_venue(venue, symbol):
    listing = venue.listing(symbol)

    instrument = venue.broker.instrument(symbol)
    quote = venue.broker.quotes([instrument])[symbol]

    for name in ("symbol", "asset_class", "underlying", "multiplier"):
        assert getattr(instrument, name) == getattr(listing.instrument, name)
    if venue.broker.capabilities.derives_quotes:
        assert listing.bid - instrument.tick <= quote.mid <= listing.ask + instrument.tick
    else:
        assert (quote.bid, quote.ask) == (listing.bid, listing.ask)
        assert quote.quoted_at == listing.quoted_at


@every_market
def test_a_symbol_that_is_not_listed_is_none(venue, symbol):
    assert venue.broker.instrument("NOP" + symbol[3:]) is None


@every_venue
@each("kind", [ActivityKind.TRANSFER, ActivityKind.FEE, ActivityKind.INCOME])
def test_money_that_moves_is_reported_once_with_its_sign(venue, kind):
    needs(kind in venue.activity_kinds, f"reports of {kind}")
    amounts = [Decimal(25 if kind is ActivityKind.INCOME else -25) * n for n in range(1, 8)]
    for amount in amounts:
        venue.post(kind, amount)

    first = venue.broker.activity(SINCE)
    later()

    assert sorted((item.kind, item.amount) for item in first) == sorted((kind, a) for a in amounts)
    assert len({item.id for item in first}) == len(amounts)
    assert {item.id for item in venue.broker.activity(SINCE)} == {item.id for item in first}


@every_venue
@each("kind", [ActivityKind.EXPIRY, ActivityKind.ASSIGNMENT, ActivityKind.EXERCISE])
def test_the_end_of_an_option_is_reported(venue, kind):
    needs(PUT in venue.symbols and kind in venue.activity_kinds, f"reports of {kind}")
    venue.hold(PUT, 2 if kind is ActivityKind.EXERCISE else -2)
    venue.post(kind, option=PUT)

    [ended] = venue.broker.activity(SINCE)

    assert (ended.kind, ended.option.symbol, ended.contracts, ended.amount) == (kind, PUT, 2, 0)
    delivered = ended.delivered and ended.delivered.symbol
    assert delivered == (None if kind is ActivityKind.EXPIRY else STOCK)


@every_venue
def test_an_adjusted_option_is_not_said_to_deliver_a_hundred_shares(venue):
    needs(ActivityKind.ASSIGNMENT in venue.activity_kinds, "reports of assignment")
    # The simulator says that it delivered shares because it did.
    needs(venue.venue != "simulator", "deliverables other than shares")
    adjusted = PUT.replace(STOCK, f"{STOCK}1")
    venue.book.list(adjusted, "1.25", "1.35", multiplier=100)
    venue.hold(adjusted, -2)
    venue.post(ActivityKind.ASSIGNMENT, option=adjusted)

    [ended] = venue.broker.activity(EARLIER)

    assert (ended.option.symbol, ended.contracts, ended.delivered) == (adjusted, 2, None)


@every_venue
def test_a_chain_holds_the_contracts_between_two_days(venue):
    needs(venue.broker.capabilities.option_chains, "option chains")
    expiry = date(2026, 12, 18)

    chain = venue.broker.option_chain(STOCK, expiry, expiry)

    assert {PUT, WING} <= {option.symbol for option in chain}
    assert {option.contract.expiry for option in chain} == {expiry}
    assert venue.broker.option_chain(STOCK, date(2026, 11, 11), date(2026, 11, 12)) == []


@every_venue
def test_daily_bars_are_oldest_first_without_the_day_in_progress(venue):
    needs(venue.broker.capabilities.daily_bars, "daily bars")
    symbol = next(s for s in venue.symbols if asset_class_of(s) is not AssetClass.OPTION)
    since = clock.now().date() - timedelta(days=30)

    bars = venue.broker.daily_bars(venue.broker.instrument(symbol), since)

    assert [(bar.day, bar.close) for bar in bars] == venue.book.closes(symbol)[:-1]
