"""Fills paper orders by real quotes, and ends options and futures at their real expiry."""

from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from decimal import Decimal

from brokers.market.calendars import Phase, closing_bell
from brokers.market.instruments import Instrument, Right
from brokers.market.listings import ALL_INDEXES
from brokers.market.prices import Flaw, flaw_in, sound_price
from brokers.market.quotes import Quote
from brokers.paper.market import RealMarket
from brokers.protocol import Activity, ActivityKind, BrokerOrder, OrderType, Status, Terms
from brokers.simulator.exchange import Listed
from brokers.simulator.floor import Floor
from guardrails_site.formats.amounts import ZERO
from guardrails_site.formats.ids import new_id

# A very wide quote is often one venue's slip. A market order waits this long for a better one.
WIDE_QUOTE_WAIT = timedelta(seconds=30)
# An option's quote can stand for hours, but none outlasts its session.
_LONGEST_UNCHANGED = timedelta(hours=8)


class PaperFloor(Floor):
    """Only a quote that has just been read can fill an order."""

    def __init__(
        self,
        floor: Floor,
        market: RealMarket,
        followed: Iterable[Instrument],
        quotes: Mapping[str, Quote],
        works_after_hours: Callable[[BrokerOrder], bool],
    ) -> None:
        super().__init__(floor.account, floor.exchange, floor.blotter)
        self.market, self.quotes, self.works_after_hours = market, quotes, works_after_hours
        self._may_fill = False
        # Only what is held or on order stays listed, so that the books do not grow.
        marks = {each: self.exchange.mid(each.symbol, self.now) for each in followed}
        self.exchange.listed = {}
        for each, last in marks.items():
            quote = quotes.get(each.symbol)
            mark = sound_price(quote, each, self.now, last=last, shut=True)
            self._mark(each, mark or (quote.mid if quote else ZERO))

    def match(self, order: BrokerOrder) -> BrokerOrder:
        legs = [leg.instrument for leg in order.terms.legs]
        flaws = {self._flaw(leg) for leg in legs}
        self._may_fill = (
            flaws <= {None, Flaw.WIDE}
            and all(self._is_trading(leg, order) for leg in legs)
            and (Flaw.WIDE not in flaws or self._takes_a_wide_quote(order))
        )
        # It fills at the bid and the ask, but a wide quote must not move the account's value.
        marks = self.exchange.listed
        quoted = [(leg, self.quotes[leg.symbol]) for leg in legs if self._may_fill]
        touch = {leg.symbol: Listed(instrument=leg, bid=q.bid, ask=q.ask) for leg, q in quoted}
        self.exchange.listed = marks | touch
        matched = super().match(order)
        self.exchange.listed = marks
        return matched

    def settle(self, option: Instrument, spot: Decimal | None) -> None:
        """`spot` is its underlying's close. With none, it is paid its own last price."""
        exchange, contract = self.exchange, option.contract
        held = exchange.positions.get(option.symbol)
        if not (held and contract and self.now >= closing_bell(contract.expiry)):
            return
        if spot is None:
            worth = exchange.mid(option.symbol, self.now) or ZERO
        else:
            worth = max(
                (spot - contract.strike) * (1 if contract.right is Right.CALL else -1), ZERO
            )
        in_shares = spot is not None and option.underlying not in ALL_INDEXES
        if in_shares and spot and not exchange.mid(option.underlying, self.now):
            self._mark(exchange.listed[option.underlying].instrument, spot)
        if in_shares or not worth:
            exchange.settle(option.symbol, abs(held), delivers=bool(worth), now=self.now)
            return
        amount = option.value_of(held, worth)
        exchange.set_position(option.symbol, ZERO, self.now)
        exchange.cash += amount
        kind = ActivityKind.EXERCISE if held > 0 else ActivityKind.ASSIGNMENT
        ended = {"option": option, "contracts": abs(held), "amount": amount}
        exchange.activity.append(Activity(id=new_id("act"), kind=kind, at=self.now, **ended))

    def end_future(self, future: Instrument) -> None:
        """At its last price, and with its orders. Else it would be held for ever, with no quote."""
        for order in self.live_orders():
            if order.terms.instrument.symbol == future.symbol:
                self.end(order, Status.EXPIRED)
        if future.symbol in self.exchange.positions:
            self.exchange.set_position(future.symbol, ZERO, self.now)

    def _trading(self, terms: Terms) -> bool:
        return self._may_fill

    def _mark(self, instrument: Instrument, price: Decimal) -> None:
        self.exchange.listed[instrument.symbol] = Listed(
            instrument=instrument, bid=price, ask=price
        )

    def _flaw(self, instrument: Instrument) -> Flaw | None:
        return flaw_in(self.quotes.get(instrument.symbol), instrument, self.now, shut=True)

    def _is_trading(self, instrument: Instrument, order: BrokerOrder) -> bool:
        quoted_at = min(self.quotes[instrument.symbol].dated, self.now)
        phase = self.market.session(instrument, self.now).phase
        is_current = self.market.session(instrument, quoted_at).phase is phase
        if not is_current or self.now - quoted_at > _LONGEST_UNCHANGED:
            return False
        if phase is Phase.EXTENDED:
            return order.terms.order_type is OrderType.LIMIT and self.works_after_hours(order)
        return phase is Phase.REGULAR

    def _takes_a_wide_quote(self, order: BrokerOrder) -> bool:
        terms = order.terms
        if terms.stop_price is None or self.blotter.is_triggered(order):
            return terms.limit_price is not None or self.now - order.placed_at >= WIDE_QUOTE_WAIT
        # A real stop is set off by a trade, so the far side must have reached it too.
        quote = self.quotes[terms.instrument.symbol]
        far_side = terms.side.opposite.touch(quote)
        return (far_side - terms.stop_price) * terms.side.sign >= 0
