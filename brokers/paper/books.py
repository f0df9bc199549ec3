"""Keeps a paper account's books up with the real market."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from brokers.common.bars import midnight
from brokers.connection.memory import Memory
from brokers.errors import BadRequest, BrokerError, Throttled
from brokers.market.calendars import closing_bell
from brokers.market.delivery import delivery_day, trade_date
from brokers.market.history import Timeframe
from brokers.market.instruments import Instrument
from brokers.market.prices import sound_price
from brokers.market.quotes import Quote
from brokers.models import Account
from brokers.paper.floor import PaperFloor
from brokers.paper.market import RealMarket
from brokers.paper.venue import PaperSettings
from brokers.protocol import Activity, ActivityKind, BrokerOrder, OrderRequest
from brokers.simulator.exchange import Exchange
from brokers.simulator.floor import Floor, trading_floor
from brokers.simulator.models import SimulatedExchange
from guardrails_site import clock
from guardrails_site.formats.amounts import ZERO
from guardrails_site.formats.values import Value
from guardrails_site.storage.locks import locked

# Order sync comes by every two seconds, and the real account's requests are rationed.
PRICES_READ_EVERY = timedelta(seconds=3)
_QUOTES_KEPT_FOR = timedelta(minutes=5)
_LONGEST_ORDER = timedelta(days=366)
# So that the opening money is no deposit in any day's figures.
_LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)


class _Read(Value):
    """The quotes of all that is held or on order."""

    at: datetime
    quotes: dict[str, Quote]


class Books:
    def __init__(self, account: Account, market: RealMarket) -> None:
        self.account, self.market, self.memory = account, market, Memory(account, "paper")
        self.cash = PaperSettings.of(account).cash
        if not SimulatedExchange.objects.filter(account=account).exists():
            first = Activity(
                id="opening", kind=ActivityKind.TRANSFER, amount=self.cash, at=_LONG_AGO
            )
            opening = Exchange(cash=self.cash, currency=account.currency, activity=[first])
            with locked(f"simulator:{account.pk}"):
                SimulatedExchange.objects.get_or_create(
                    account=account, defaults={"state": opening}
                )

    def catch_up(self) -> None:
        """Fill what the market has reached. While it cannot be read, orders only wait."""
        last = self.memory.recall("quotes", _Read)
        if last is None or clock.now() - last.at >= PRICES_READ_EVERY:
            with suppress(BrokerError):
                self.quotes([])
        self._settle_expired()

    def quotes(self, wanted: Sequence[Instrument]) -> dict[str, Quote]:
        """Whatever is held or on order is read and matched too, in the same request."""
        with self._floor() as floor:
            followed = _followed(floor)
        asked = followed | {each.symbol: each for each in wanted}
        try:
            quotes = self.market.quotes(list(asked.values())) if asked else {}
        except Throttled:
            # An earlier quote carries its own age, by which the gate judges it.
            last = self.memory.recall("quotes", _Read)
            if last is None or any(each.symbol not in last.quotes for each in wanted):
                raise
            return {each.symbol: last.quotes[each.symbol] for each in wanted}
        if followed:
            kept = {symbol: quote for symbol, quote in quotes.items() if symbol in followed}
            self.memory.keep("quotes", _Read(at=clock.now(), quotes=kept), _QUOTES_KEPT_FOR)
            with self._floor() as floor:
                self._with_quotes(floor, quotes).match_all()
        return {each.symbol: quotes[each.symbol] for each in wanted if each.symbol in quotes}

    def place(self, request: OrderRequest) -> BrokerOrder:
        legs = [leg.instrument for leg in request.terms.legs]
        quotes: dict[str, Quote] = {}
        with suppress(BrokerError):
            quotes = self.market.quotes(legs)
        if request.extended_hours:
            self.memory.mark(f"after hours:{request.wire_id}", _LONGEST_ORDER)
        with self._floor() as floor:
            paper = self._with_quotes(floor, quotes, legs)
            return paper.match(paper.accept(request.terms, request.wire_id))

    def instrument(self, symbol: str) -> Instrument | None:
        """One that is held, although the broker may no longer list it."""
        with self._floor() as floor:
            return _followed(floor).get(symbol)

    @contextmanager
    def _floor(self) -> Iterator[Floor]:
        with trading_floor(self.account) as floor:
            transfers = [a for a in floor.exchange.activity if a.kind is ActivityKind.TRANSFER]
            if more := self.cash - sum((transfer.amount for transfer in transfers), ZERO):
                floor.move_cash(more)
            yield floor

    def _with_quotes(
        self, floor: Floor, quotes: Mapping[str, Quote], new: Sequence[Instrument] = ()
    ) -> PaperFloor:
        def works_after_hours(order: BrokerOrder) -> bool:
            return self.memory.is_marked(f"after hours:{order.wire_id}")

        followed = _followed(floor) | {each.symbol: each for each in new}
        return PaperFloor(floor, self.market, followed.values(), quotes, works_after_hours)

    def _settle_expired(self) -> None:
        with self._floor() as floor:
            held = [floor.exchange.listed[symbol].instrument for symbol in floor.exchange.positions]
        for each in held:
            if each.contract and clock.now() >= closing_bell(each.contract.expiry):
                # It waits for a price, if none can be read now.
                with suppress(BrokerError):
                    stock = self.market.instrument(each.underlying)
                    spot = self._close_of(stock, each.contract.expiry) if stock else None
                    with self._floor() as floor:
                        self._with_quotes(floor, {}, [stock] if stock else []).settle(each, spot)
            elif (last_day := delivery_day(each)) and trade_date(clock.now()) > last_day:
                with self._floor() as floor:
                    self._with_quotes(floor, {}).end_future(each)

    def _close_of(self, stock: Instrument, day: date) -> Decimal | None:
        """From that day's bar, since the server may have been down at the bell."""
        if Timeframe.DAY in self.market.capabilities.timeframes:
            start = midnight(stock, day)
            with suppress(BadRequest):
                if bars := self.market.candles(stock, Timeframe.DAY, start, closing_bell(day)):
                    return bars[-1].close
        quote = self.market.quotes([stock]).get(stock.symbol)
        return sound_price(quote, stock, clock.now(), shut=True)


def _followed(floor: Floor) -> dict[str, Instrument]:
    listed = floor.exchange.listed
    held = [listed[symbol].instrument for symbol in floor.exchange.positions]
    ordered = [leg.instrument for order in floor.live_orders() for leg in order.terms.legs]
    return {instrument.symbol: instrument for instrument in (*held, *ordered)}
