"""Prices, bars, chains, instruments and the clock. They have a request budget of their own."""

from rest_framework.response import Response

from brokers.errors import BadRequest, BrokerError, Throttled
from brokers.market.calendars import Phase
from brokers.market.instruments import Right
from guardrails_site.errors import Refused
from orders.api.base import AgentView
from orders.api.errors import ApiError, ErrorCode
from orders.api.market_shapes import (
    BarReply,
    BarsQuery,
    BarsReply,
    ChainQuery,
    ChainReply,
    ClockQuery,
    ClockReply,
    InstrumentQuery,
    InstrumentReply,
    OptionReply,
    QuoteReply,
    QuotesQuery,
    QuotesReply,
)
from orders.api.schema import documented
from orders.api.shapes import AccountQuery, Json
from orders.api.throttle import Budget
from orders.market import browse
from orders.market.chains import QuotedOption, read_chain


class MarketDataView(AgentView):
    budget = Budget.MARKET_DATA

    def handle_exception(self, exc: Exception) -> Response:
        if isinstance(exc, browse.NotOffered | BadRequest):
            exc = ApiError(ErrorCode.NOT_FOUND, str(exc))
        elif isinstance(exc, Refused):
            exc = ApiError(ErrorCode.INVALID_REQUEST, str(exc))
        elif isinstance(exc, Throttled):
            exc = ApiError(ErrorCode.THROTTLED, str(exc), {"Retry-After": "5"})
        elif isinstance(exc, BrokerError):
            exc = ApiError(ErrorCode.BROKER_UNAVAILABLE, str(exc))
        return super().handle_exception(exc)

    def record_refusal(self, error: ApiError) -> Json:
        """A loop over a wrong symbol must not queue for the account's log ahead of a close."""
        return {} if error.status in (400, 404) else super().record_refusal(error)


class Quotes(MarketDataView):
    @documented("get_quotes", query=QuotesQuery, reply=QuotesReply)
    def get(self) -> QuotesReply:
        """The bid, the ask and the last trade of each symbol, in the order asked."""
        query = self.parse_query(QuotesQuery)
        prices = browse.read_prices(self.choose_account(query.account), query.symbols)
        rows = [_quote_reply(price) for price in prices]
        if not any(price.quote or price.trade for price in prices):
            raise browse.NotOffered(_no_quote(", ".join(query.symbols)))
        return QuotesReply(results=rows)


class Bars(MarketDataView):
    @documented("get_bars", query=BarsQuery, reply=BarsReply)
    def get(self) -> BarsReply:
        """Open, high, low, close and volume."""
        query = self.parse_query(BarsQuery)
        asked = query.model_dump(exclude={"account"})
        bars = browse.read_bars(self.choose_account(query.account), **asked)
        rows = [BarReply(time=c.at, **c.model_dump(exclude={"at"})) for c in bars.candles]
        return BarsReply(
            symbol=query.symbol, timeframe=query.timeframe, results=rows, next=bars.next
        )


class OptionChain(MarketDataView):
    @documented("get_option_chain", query=ChainQuery, reply=ChainReply)
    def get(self) -> ChainReply:
        """The options on a stock, with their quotes."""
        query = self.parse_query(ChainQuery)
        account = self.choose_account(query.account)
        chain = read_chain(account, query.symbol, query.narrowing, limit=query.limit)
        return ChainReply(
            symbol=query.symbol,
            price=chain.spot,
            expiries=chain.expiries,
            results=[_option_reply(option) for option in chain.options],
            left_out=chain.left_out,
        )


class InstrumentDetail(MarketDataView):
    @documented("get_instrument", query=AccountQuery, reply=InstrumentReply)
    def get(self, symbol: str) -> Json:
        """A symbol's tick, lot, multiplier and fees."""
        query = self.parse_query(InstrumentQuery, symbol=symbol)
        instrument = browse.read_instrument(self.choose_account(query.account), query.symbol)
        return instrument.model_dump(mode="json", include={*InstrumentReply.model_fields})


class Clock(MarketDataView):
    @documented("get_clock", query=ClockQuery, reply=ClockReply)
    def get(self) -> ClockReply:
        """The time, and when the market opens and closes."""
        query = self.parse_query(ClockQuery)
        market = browse.read_clock(self.choose_account(query.account), query.asset_class)
        return ClockReply(
            now=market.now,
            asset_class=market.asset_class,
            is_open=market.session.phase is Phase.REGULAR,
            phase=market.session.phase,
            next_open=market.session.next_open,
            next_close=market.next_close,
        )


def _no_quote(symbols: str) -> str:
    return f"The broker has no quote for {symbols}. It may not be listed, or not be trading."


def _quote_reply(price: browse.Price) -> QuoteReply:
    quote, trade = price.quote, price.trade
    return QuoteReply(
        symbol=price.symbol,
        bid=quote.bid if quote else None,
        ask=quote.ask if quote else None,
        quoted_at=(quote.quoted_at or quote.fetched_at) if quote else None,
        last=trade.price if trade else None,
        last_at=trade.at if trade else None,
        delayed=bool(quote and quote.delayed),
        note="" if quote else _no_quote(price.symbol),
    )


def _option_reply(option: QuotedOption) -> OptionReply:
    quote, contract = option.quote, option.contract
    return OptionReply(
        symbol=option.instrument.symbol,
        expiry=contract.expiry,
        right="call" if contract.right is Right.CALL else "put",
        strike=contract.strike,
        bid=quote.bid if quote else None,
        ask=quote.ask if quote else None,
        delta=quote.delta if quote else None,
    )
