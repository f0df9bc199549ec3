"""Gathers, under the lock, the totals that one order is judged by."""

from collections import defaultdict
from datetime import datetime, timedelta
from decimal import Decimal

from brokers.protocol import Broker
from guardrails_site.amounts import ZERO
from orders import sql
from orders.ledger.book import Holding
from orders.ledger.ledger import Ledger
from orders.ledger.marks import unpriced
from orders.models.ledger import Listed
from orders.usecases.market import Prices
from policies.decisions import Requester
from policies.facts import (
    Day,
    Drift,
    Exposure,
    Facts,
    Funds,
    Market,
    Position,
    Recent,
    Standing,
    Window,
)
from policies.guards.case import effect_of
from policies.intent import Intent
from policies.policy import Pace
from policies.trading_day import day_end
from policies.verdict import Effect


def gather_facts(
    ledger: Ledger,
    *,
    broker: Broker,
    by: Requester,
    prices: Prices,
    history: sql.History,
    strategy: str,
    intent: Intent | None = None,
    reviewed: bool = False,
    replaces_closes: bool = False,
) -> Facts:
    """`replaces_closes` judges a close as if the resting closes in its symbol were gone."""
    listed, rate = prices.listed, ledger.rules.rate
    holding = ledger.book.holdings.get(listed.instrument.symbol) if listed else None
    closes = bool(intent and holding and effect_of(intent.side, holding.position) is Effect.CLOSE)
    replaced = holding.instrument.symbol if holding and replaces_closes else None
    return Facts(
        now=ledger.now,
        sender=by.sender,
        reviewed=reviewed,
        standing=_standing(ledger, history),
        funds=_funds(ledger),
        market=_market(ledger, broker, listed, intent) if listed else None,
        lookup_failed=prices.lookup_failed,
        position=_position(holding, by, replaces_closes) if holding else Position(),
        exposure=_exposure(ledger, listed, strategy, history),
        day=_day(ledger, strategy),
        recent=Recent(
            twins=(history.twin,) if history.twin else (),
            opens_in_symbol=_window(rate.per_symbol, *history.opens_in_symbol),
            opens_in_account=_window(rate.per_account, *history.opens_in_account),
            closes_by_agent=_closes_by_agent(ledger, by, replaced) if closes else None,
        ),
    )


def _standing(ledger: Ledger, history: sql.History) -> Standing:
    book = ledger.book
    return Standing(
        currency=ledger.account.currency,
        paper=ledger.account.paper,
        shadow=ledger.shadow,
        halted=history.halted,
        suspended=history.suspended,
        reconcile=book.reconcile,
        selftest=book.selftest,
        drift=tuple(
            Drift(symbol=symbol, underlying=holding.instrument.underlying, kind=holding.drift.kind)
            for symbol, holding in book.holdings.items()
            if holding.drift
        ),
        unknown_orders=book.unknown_orders,
        login_expires_at=book.login_expires_at,
        unpriced=tuple(unpriced(ledger)),
    )


def _funds(ledger: Ledger) -> Funds | None:
    book = ledger.book
    if book.balances is None or book.day_start_equity is None:
        return None
    return Funds(
        equity=book.balances.equity,
        cash=book.balances.cash,
        free_cash=book.free_cash(),
        day_start_equity=book.day_start_equity,
    )


def _market(ledger: Ledger, broker: Broker, listed: Listed, intent: Intent | None) -> Market:
    holding = ledger.book.holdings.get(listed.instrument.symbol)
    return Market(
        instrument=listed.instrument,
        session=broker.session(listed.instrument, ledger.now),
        quote=listed.quote,
        unchanged_since=listed.unchanged_since,
        mark=holding.mark if holding else None,
        unsupported=_unsupported(ledger, broker, listed, intent) if intent else None,
    )


def _unsupported(ledger: Ledger, broker: Broker, listed: Listed, intent: Intent) -> str | None:
    instrument = listed.instrument
    if missing := broker.unsupported(intent.terms(instrument)):
        return missing
    opens = effect_of(intent.side, ledger.book.position(instrument.symbol)) is Effect.OPEN
    if opens and instrument.currency != ledger.account.currency:
        return f"prices in {instrument.currency}: its currency is {ledger.account.currency}"
    return None


def _position(holding: Holding, by: Requester, replaces_closes: bool) -> Position:
    size = holding.position
    own = [s for s in holding.sleeves if by.agent and s.owner.agent == by.agent.pk]
    own_size = sum((abs(sleeve.size) for sleeve in own if sleeve.size * size > 0), ZERO)
    if replaces_closes:
        return Position(size=size, own_closable=own_size)
    own_closing = sum((sleeve.closing(size) for sleeve in own), ZERO)
    return Position(
        size=size, closing=holding.closing, own_closable=max(own_size - own_closing, ZERO)
    )


def _exposure(
    ledger: Ledger, listed: Listed | None, strategy: str, history: sql.History
) -> Exposure:
    by_underlying: dict[str, Decimal] = defaultdict(Decimal)
    in_strategy = ZERO
    for holding in ledger.book.holdings.values():
        for sleeve in holding.sleeves:
            exposure = holding.exposure(sleeve)
            by_underlying[holding.instrument.underlying] += exposure
            if sleeve.owner.strategy == strategy:
                in_strategy += exposure
    underlying = listed.instrument.underlying if listed else ""
    factors = ledger.rules.factors_of(underlying) if listed else {}
    return Exposure(
        underlying=by_underlying[underlying],
        strategy=in_strategy,
        factors={name: sum((by_underlying[m] for m in of), ZERO) for name, of in factors.items()},
        portfolio=sum(by_underlying.values(), ZERO),
        live_order=history.live_open,
    )


def _day(ledger: Ledger, strategy: str) -> Day:
    book, profits = ledger.book, ledger.book.profit_today()
    return Day(
        ends_at=day_end(ledger.today, ledger.rules.sessions),
        spent=book.spent_in(days=1),
        spent_in_week=book.spent_in(days=7),
        spent_in_month=book.spent_in(days=30),
        profit=sum(profits.values(), ZERO),
        strategy_profit=profits.get(strategy, ZERO) if strategy else ZERO,
        loss_limit_reached=book.loss_limit_reached,
        strategy_loss_limit_reached=strategy in book.strategies_at_loss_limit,
    )


def _window(pace: Pace | None, count: int, oldest: datetime | None) -> Window | None:
    return Window(seconds=_seconds(pace.window), count=count, oldest=oldest) if pace else None


def _closes_by_agent(ledger: Ledger, by: Requester, replaced: str | None) -> Window | None:
    rule = ledger.rules.review.liquidation
    if rule is None or by.agent is None:
        return None
    closes = ledger.orders().filter(effect=Effect.CLOSE, created_at__gt=ledger.now - rule.window)
    value = ZERO
    for order in closes.filter(actor=by.agent.actor):
        pending = ZERO if order.symbol == replaced else order.claim().closing
        value += (order.filled_size + pending) * order.unit_value
    return Window(seconds=_seconds(rule.window), value=value)


def _seconds(window: timedelta) -> int:
    return int(window.total_seconds())
