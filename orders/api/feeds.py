"""The calls of a feed key, which writes what the controls read and cannot trade."""

from typing import Literal, Self

from pydantic import Field, model_validator

from brokers.models import Account
from brokers.protocol import Side
from guardrails_site.formats.values import Value
from orders.api import fed_accounts
from orders.api.base import AgentView
from orders.api.schema import documented
from orders.api.shapes import AccountQuery, Json
from orders.market.company_dates import Dates, store_dates
from orders.market.signals import post_signal
from orders.models import DateSource, Duty
from policies.facts.trend import Candle, Trend, prevailing_trend
from policies.vocabulary.units import Moment, Strategy, Symbol


class DatesRequest(AccountQuery):
    dates: list[Dates] = Field(min_length=1)


class SignalRequest(AccountQuery):
    symbol: Symbol
    side: Side
    strategy: Strategy | None = None
    at: Moment | None = Field(None, description="When its bar closed. Now, if left out.")


class TrendRequest(AccountQuery):
    symbol: Symbol
    trend: Trend | None = None
    bars: dict[Literal["4h", "1h", "15m"], list[Candle]] | None = Field(
        None, description="In place of trend: completed candles, oldest first."
    )
    at: Moment | None = None

    @model_validator(mode="after")
    def _has_one(self) -> Self:
        if (self.trend is None) == (self.bars is None):
            raise ValueError("trend: give either trend or bars")
        if self.bars is not None and len(self.bars.get("4h", ())) < 3:
            raise ValueError("bars.4h: must have at least three candles")
        return self


class StateRequest(fed_accounts.PostedState, AccountQuery):
    pass


class MarketsRequest(AccountQuery):
    markets: list[fed_accounts.PostedMarket] = Field(min_length=1)


class Stored(Value):
    stored: int


class TrendReply(Value):
    trend: Trend


class FeedView(AgentView):
    def fed_account(self, body: AccountQuery) -> Account:
        return self.choose_account(body.account, Duty.FEED)


class CompanyDates(FeedView):
    @documented("post_company_dates", body=DatesRequest, reply=Stored)
    def post(self) -> Stored:
        """Earnings and ex-dividend dates. They replace the feed's earlier ones for each symbol."""
        body = self.parse(DatesRequest)
        store_dates(
            account=self.fed_account(body),
            source=DateSource.FEED,
            dates=body.dates,
            actor=self.actor,
        )
        return Stored(stored=len(body.dates))


class Signals(FeedView):
    @documented("post_signal", body=SignalRequest, reply=Stored)
    def post(self) -> Stored:
        """A strategy's latest signal. It replaces the one before."""
        body = self.parse(SignalRequest)
        account, strategy = self.fed_account(body), body.strategy or ""
        post_signal(
            account=account,
            symbol=body.symbol,
            direction=body.side,
            strategy=strategy,
            at=body.at,
            actor=self.actor,
        )
        return Stored(stored=1)


class Trends(FeedView):
    @documented("post_trend", body=TrendRequest, reply=TrendReply)
    def post(self) -> Json:
        """The prevailing trend, or the candles to work it out from."""
        body = self.parse(TrendRequest)
        trend = body.trend or prevailing_trend(
            {str(frame): bars for frame, bars in (body.bars or {}).items()}
        )
        account = self.fed_account(body)
        stored = post_signal(
            account=account,
            symbol=body.symbol,
            direction=trend,
            is_trend=True,
            at=body.at,
            actor=self.actor,
        )
        return {"trend": stored.direction}


class ExternalAccount(FeedView):
    @documented("post_external_state", body=StateRequest, reply=Stored)
    def post(self) -> Stored:
        """An external account's balances, every position, and the fills since the last posting."""
        body = self.parse(StateRequest)
        new = fed_accounts.post_state(account=self.fed_account(body), posted=body, actor=self.actor)
        return Stored(stored=new)


class ExternalMarkets(FeedView):
    @documented("post_external_markets", body=MarketsRequest, reply=Stored)
    def post(self) -> Stored:
        """Quotes and daily closes for an external account."""
        body = self.parse(MarketsRequest)
        fed_accounts.post_markets(account=self.fed_account(body), posted=body.markets)
        return Stored(stored=len(body.markets))
