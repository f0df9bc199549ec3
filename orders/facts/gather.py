"""Gathers, under the lock, the totals that one order is judged by."""

from datetime import datetime, timedelta
from typing import Any

from brokers.market.instruments import Instrument
from brokers.protocol import Broker
from guardrails_site.access.models import Agent
from guardrails_site.ages import age
from guardrails_site.formats.amounts import ZERO
from orders.book.attempts import track_attempt
from orders.book.book import SubBook
from orders.book.totals import Totals
from orders.facts.conduct import conduct_facts
from orders.facts.holdings import exposure_facts, option_facts, position_facts
from orders.facts.legs import with_legs
from orders.facts.prices import Prices
from orders.facts.request import Request
from orders.facts.thin_markets import resting_against, vanished_market
from orders.ledger import sql
from orders.ledger.groups import fellow_members, group_totals
from orders.ledger.ledger import Ledger
from orders.ledger.losses import is_about_to_flatten
from orders.ledger.marks import blocking_unpriced
from orders.ledger.slow_losses import measure_falls
from orders.market.exit_terms import unsupported_entry, without_exits
from orders.models.ledger import Listed
from policies.controls.case import reduces
from policies.controls.pace import Pace
from policies.facts import (
    Day,
    Drift,
    Facts,
    Funds,
    Market,
    Own,
    Recent,
    Sender,
    Standing,
    Vanished,
    Window,
)
from policies.history.decisions import Requester, Route
from policies.trading_day import day_end
from policies.vocabulary.cadence import PROTECTION_LATE_AFTER


def gather_facts(
    ledger: Ledger,
    *,
    broker: Broker,
    by: Requester,
    prices: Prices,
    history: sql.History,
    strategy: str,
    request: Request | None = None,
) -> Facts:
    """Without a request, the facts that any open would meet."""
    prices = with_legs(ledger.book, prices, request) if request else prices
    listed, totals = prices.listed, ledger.book.totals()
    instrument, side = (
        listed.instrument if listed else None,
        request.intent.side if request else None,
    )
    position = position_facts(ledger, prices, by)
    others, owner = fellow_members(ledger), by.owner
    for_a_wish = bool(request and request.serves and by.sender is Sender.SERVER)
    closes = bool(side and reduces(side, position.size))
    closes = closes and all(leg.closes for leg in prices.combination)
    resting = resting_against(ledger, prices, request) if request and not closes else None

    def measured(of: Ledger, totals: Totals) -> dict[str, Any]:
        return {
            "exposure": exposure_facts(of, totals, listed, strategy, side, history.live_open),
            "day": _day(
                of,
                totals,
                strategy,
                bool(request and request.amends),
                vanished_market(of, prices, request) if request and closes else None,
            ),
        }

    def limited(of: Ledger, totals: Totals, history: sql.History) -> dict[str, Any]:
        rate = of.policy.rate
        return {
            "funds": _funds(of, totals),
            "recent": Recent(
                twins=(history.twin,) if history.twin else (),
                opens_in_symbol=_window(rate.per_symbol, *history.opens_in_symbol),
                opens_in_account=_window(rate.per_account, *history.opens_in_account),
                closes_by_agent=_closes_by_agent(of, request) if request and closes else None,
                unreviewed=history.unreviewed if by.sender is Sender.AGENT else ZERO,
                unseconded=history.unseconded if by.sender is Sender.AGENT else ZERO,
                resting_against=resting,
            ),
            "options": option_facts(of, totals, prices, owner, for_a_wish=for_a_wish),
            "conduct": conduct_facts(
                of, totals, [] if of.agent_id else others, instrument, strategy, request
            ),
            "attempt": track_attempt(of.book, of.policy, of.now),
        }

    def own_facts(agent: Agent) -> Own:
        """Some are kept even with no table, so that one can be rehearsed on this decision."""
        table = ledger.table_of(agent.pk)
        if table is None and ledger.book.sub_books.keys() <= {agent.pk}:
            return Own(agent=agent.name.lower())
        own = ledger.of_agent(agent.pk)
        own_totals = own.book.totals()
        found = measured(own, own_totals)
        if table:
            found |= limited(own, own_totals, _own_history(own, history, instrument, request))
        return Own(agent=ledger.book.sub_book(agent.pk).table or agent.name.lower(), **found)

    return Facts(
        **measured(ledger, totals),
        **limited(ledger, totals, history),
        own=own_facts(by.agent) if by.agent else None,
        now=ledger.now,
        sender=by.sender,
        reviewed=bool(request and request.reviewed),
        held_with=request.held_with if request else None,
        rolling=bool(request and request.rolling),
        amends=request.amends if request else None,
        standing=_standing(ledger, history, owner),
        market=_market(ledger, broker, prices, listed, request) if listed else None,
        lookup_failed=prices.lookup_failed,
        position=position,
        regime=prices.regime,
        regime_problem=prices.regime_problem,
        group=group_totals(ledger, others),
    )


def _own_history(
    own: Ledger, history: sql.History, instrument: Instrument | None, request: Request | None
) -> sql.History:
    """The account's counts of opens will do unless the agent's table sets a pace or a review."""
    rate = own.policy.rate
    if not (rate.per_symbol or rate.per_account or own.policy.review.holds_opens):
        return history
    return sql.history(
        own.account,
        agent_id=own.agent_id,
        policy=own.policy,
        now=own.now,
        underlying=instrument.family if instrument else "",
        itself=request.held_order_id if request else "",
        own_opens=True,
    )


def _standing(ledger: Ledger, history: sql.History, owner: int | None) -> Standing:
    book, ran = ledger.book, history.protected_at
    return Standing(
        currency=ledger.account.currency,
        paper=ledger.account.paper,
        shadow=ledger.shadow,
        halted=history.halted,
        suspended=history.suspended,
        reconcile=book.reconcile,
        selftest=book.selftest,
        protected_at=ran if ran and age(ran, ledger.now) > PROTECTION_LATE_AFTER else None,
        drift=tuple(
            Drift(symbol=h.instrument.symbol, underlying=h.instrument.family, kind=h.drift.kind)
            for h in book.drifting()
            if h.drift
        ),
        unknown_orders=book.unknown_orders,
        login_expires_at=book.login_expires_at,
        unpriced=tuple(blocking_unpriced(ledger)),
        blackout_until=history.blackout_until,
        flattening=any(not each.everything and each.covers(owner) for each in book.flattens)
        or is_about_to_flatten(book),
    )


def _funds(ledger: Ledger, totals: Totals) -> Funds | None:
    book = ledger.book
    if book.balances is None or book.day_start_equity is None:
        return None
    if isinstance(book, SubBook) and book.budget is None:
        return None
    return Funds(
        budget=book.budget if isinstance(book, SubBook) else None,
        equity=book.balances.equity,
        cash=book.balances.cash,
        free_cash=book.free_cash(totals),
        day_start_equity=book.day_start_equity,
    )


def _market(
    ledger: Ledger, broker: Broker, prices: Prices, listed: Listed, request: Request | None
) -> Market:
    # Facts are stored for good, so they leave out what no control reads.
    instrument, quote, since = listed.instrument, listed.quote, listed.unchanged_since
    holding = ledger.book.holdings.get(instrument.symbol)
    return Market(
        instrument=instrument,
        session=broker.session(instrument, ledger.now),
        quote=quote.model_copy(update={"bid_size": None, "ask_size": None}) if quote else None,
        unchanged_since=since if quote and since and since < quote.fetched_at else None,
        mark=holding.mark if holding else None,
        unsupported=_unsupported(ledger, broker, prices, listed, request) if request else None,
        daily_volume=listed.daily_volume if ledger.policy.limits_volume else None,
        combination=prices.combination,
        wing=prices.wing,
        wing_quote=prices.quotes.get(prices.wing.symbol) if prices.wing else None,
        spot=prices.quotes.get(instrument.underlying) if instrument.contract else None,
    )


def _unsupported(
    ledger: Ledger, broker: Broker, prices: Prices, listed: Listed, request: Request
) -> str | None:
    instrument, intent, can = listed.instrument, request.intent, broker.capabilities
    if request.route not in (Route.AUTHORIZE, Route.PREVIEW) and not can.takes_orders:
        return "orders from the server; use /authorize and place them yourself"
    if intent.trail and request.route is Route.AUTHORIZE:
        return "a trailing stop through /authorize, since the server is what moves it"
    legs = tuple(leg.as_ordered() for leg in prices.combination)
    terms = intent.terms(instrument, prices.wing, legs)
    earlier = (
        ledger.live_orders(pk=request.held_order_id)
        if intent.legs and request.held_order_id
        else []
    )
    if any(order.terms.combination != terms.combination for order in earlier):
        return "an order whose legs no longer open and close what they did; send it afresh"
    if legs and (terms.stop_loss or terms.take_profit or terms.stop_price):
        return "a stop or a target on a combination"
    if reduces(intent.side, ledger.book.part(instrument.symbol, request.owner)):
        return (
            "a stop_loss or take_profit on a close"
            if terms.stop_loss or terms.take_profit
            else broker.unsupported(terms)
        )
    if intent.trail:
        return "a trailing stop that opens a position"
    if instrument.currency != ledger.account.currency and not (
        listed.quote and listed.quote.exchange_rate
    ):
        return f"prices in {instrument.currency} without a fresh rate to {ledger.account.currency}"
    if request.route is Route.AUTHORIZE:
        # The caller places the stop, by whatever means its own tool has.
        terms = without_exits(terms)
    return unsupported_entry(broker, terms)


def _day(
    ledger: Ledger, totals: Totals, strategy: str, amends: bool, vanished: Vanished | None
) -> Day:
    stops, (drawdown, week) = ledger.policy.needs_stops, measure_falls(ledger)
    book, profits = ledger.book, ledger.book.profit_today()
    return Day(
        ends_at=day_end(ledger.today, ledger.policy.sessions),
        spent=book.spent_in(days=1),
        spent_in_week=book.spent_in(days=7),
        spent_in_month=book.spent_in(days=30),
        # An entry that is being changed has been counted already.
        entries=max(book.entries_today - amends, 0),
        profit=sum(profits.values(), ZERO),
        strategy_profit=profits.get(strategy, ZERO) if strategy else ZERO,
        loss_limit_reached=book.loss_limit_reached,
        strategy_loss_limit_reached=strategy in book.strategies_at_loss_limit,
        reserved=totals.reserved(with_stops=stops),
        strategy_reserved=totals.reserved(with_stops=stops, strategy=strategy)
        if strategy
        else None,
        drawdown=drawdown,
        week=week,
        vanished=vanished,
    )


def _window(pace: Pace | None, count: int, oldest: datetime | None) -> Window | None:
    return Window(seconds=_seconds(pace.window), count=count, oldest=oldest) if pace else None


def _closes_by_agent(ledger: Ledger, request: Request) -> Window | None:
    rule, by, itself = ledger.policy.review.liquidation, request.by, request.held_order_id
    if rule is None or by.agent is None:
        return None
    since = ledger.now - rule.window
    sent = sql.closes_sent(ledger.account, by.agent.pk, since, itself)
    value, live = sent.filled, ledger.live_orders(pk__in=set(sent.live) - {*request.set_aside})
    value += sum((order.closing * order.unit_value for order in live), ZERO)
    return Window(seconds=_seconds(rule.window), value=value)


def _seconds(window: timedelta) -> int:
    return int(window.total_seconds())
