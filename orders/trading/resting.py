"""Cancels the opens that rest at the broker once what allowed them no longer does."""

from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from django.db.models import prefetch_related_objects

from brokers.models import Account
from brokers.protocol import Broker
from guardrails_site.access.models import ApiKey
from guardrails_site.formats.amounts import ZERO, plain
from guardrails_site.storage.rows import select
from orders.book.book import Book
from orders.book.owner import Owner
from orders.book.states import State
from orders.facts.gather import gather_facts
from orders.facts.prices import Prices
from orders.facts.request import Request
from orders.ledger import sql
from orders.ledger.cancels import request_cancel
from orders.ledger.ledger import Ledger, in_turns, open_ledger
from orders.market.market_state import current_reading
from orders.market.quotes import fetch_quotes
from orders.models import Duty, Grant, GroupMember, Order
from orders.models.ledger import Listed
from orders.trading.decide import look_back
from policies.evaluate import bars_on_opens
from policies.facts import Facts, RegimeReading
from policies.history.decisions import Requester, Route
from policies.models import Decision
from policies.resting import OF_THE_HOUR, why_it_may_not_rest
from policies.vocabulary.intent import Intent
from policies.vocabulary.verdict import Effect

ACCESS_ENDED = "Its agent may no longer trade this account."


@dataclass(frozen=True)
class _Resting:
    order: Order
    request: Request
    prices: Prices


def judge_resting_opens(account: Account, broker: Broker, *, regime_too: bool = False) -> bool:
    """Whether there are cancels to send. It judges a copy of the book, so no close waits."""
    standing = partial(select, Order, account=account, live=True, cancel_requested_at=None)
    found = [*standing(effect=Effect.OPEN), *standing(effect=Effect.CLOSE, state=State.HELD)]
    orders = sorted((o for o in found if not o.is_outside and o.state != State.SHADOW), key=str)
    if not orders:
        return False
    view = Ledger(account, sql.snapshot(account))
    barred = without_access(account, {order.agent_id for order in orders if order.agent_id})
    notes = {order.pk: ACCESS_ENDED for order in orders if order.agent_id in barred}
    # A held order is judged in full when it is approved.
    resting = [order for order in orders if order.cleared and order.pk not in notes]

    rules = _rules_in_force(view)
    changed = f"{rules} {view.book.crowded_before}" != view.book.resting_judged_under
    if resting and (why := _barred_for_now(view, broker)):
        notes |= dict.fromkeys((order.pk for order in resting), why)
    elif resting and (regime_too or changed):
        notes |= _no_longer_fitting(view, broker, resting, rules)
    for ids in in_turns(notes) if notes else ():
        with open_ledger(account) as ledger:
            for order in ledger.live_orders(pk__in=ids):
                request_cancel(ledger, order, notes[order.pk])
    if changed:
        with open_ledger(account) as ledger:
            ledger.book.resting_judged_under = f"{rules} {view.book.crowded_before}"
    return bool(notes)


def without_access(account: Account, agents: set[int]) -> set[int]:
    """Those that have lost the duty to trade it, or whose keys have all been revoked."""
    granted = Grant.objects.filter(account=account, agent__in=agents, duty=Duty.TRADER)
    keys = list(ApiKey.objects.filter(agent__in=agents).values_list("agent", "revoked_at"))
    revoked = {agent for agent, _ in keys} - {agent for agent, ended in keys if ended is None}
    return revoked | agents.difference(granted.values_list("agent", flat=True))


def _barred_for_now(view: Ledger, broker: Broker) -> str | None:
    history = sql.history(view.account, agent_id=None, policy=view.policy, now=view.now)
    if not (history.blackout_until or view.policy.sessions.entry_windows is not None):
        return None
    facts = gather_facts(
        view, broker=broker, by=Requester(), prices=Prices(), history=history, strategy=""
    )
    bars = bars_on_opens(facts, view.signed_policy)
    return next((_note(bar.code, bar.message) for bar in bars if bar.code in OF_THE_HOUR), None)


def _no_longer_fitting(
    view: Ledger, broker: Broker, orders: list[Order], rules: str
) -> dict[str, str]:
    decisions = Decision.objects.select_related("event").in_bulk(o.decision_id for o in orders)
    prefetch_related_objects(orders, "agent")
    stored = {order.pk: decisions[order.decision_id].event.data for order in orders}
    prices = _prices(view, broker, orders)
    # Prices that drift cancel nothing. An order is judged again only if it was allowed under other
    # rules, or if a trade by hand, a late fill or drift may have taken its room.
    crowded = view.book.crowded_before
    is_news = not view.book.resting_judged_under.endswith(crowded)
    due = [
        _Resting(order, _request(view, order, stored[order.pk]), prices[order.symbol])
        for order in orders
        if (is_news and order.pk < crowded)
        or _allowed_under(order, stored[order.pk]) != rules
        or _has_turned(stored[order.pk], prices[order.symbol].regime)
    ]
    notes: dict[str, str] = {}
    _count_surplus(view.book)
    for each in due:
        _set_aside(view, each.order, -1)
    # First those that would not fit even alone, so that no newer one is cancelled for their sake.
    for each in due:
        if why := _judge(view, broker, each):
            notes[each.order.pk] = why
    due = [each for each in due if each.order.pk not in notes]
    for each in due:
        _set_aside(view, each.order, 1)
    for each in reversed(due):
        _set_aside(view, each.order, -1)
        if why := _judge(view, broker, each):
            notes[each.order.pk] = why
        else:
            _set_aside(view, each.order, 1)
    return notes


def _judge(view: Ledger, broker: Broker, resting: _Resting) -> str | None:
    request, order = resting.request, resting.order
    facts = gather_facts(
        view,
        broker=broker,
        by=request.by,
        prices=resting.prices,
        history=look_back(view, request, resting.prices),
        strategy=order.strategy,
        request=request,
    )
    today = order.day == view.today
    denial = why_it_may_not_rest(request.intent, facts, view.signed_policy, placed_today=today)
    return _note(denial.code, denial.message) if denial else None


def _count_surplus(book: Book) -> None:
    """What the broker holds beyond the ledger takes room, though no person has accepted it yet."""
    for holding in book.drifting():
        surplus = holding.position - holding.size
        if surplus * holding.position > 0:
            owner = holding.owner if len(holding.owners) == 1 else Owner()
            book.trade(holding.instrument, surplus, surplus * (holding.mark or ZERO), owner)


def _set_aside(view: Ledger, order: Order, times: int) -> None:
    """With -1, count it as if it were cancelled. With 1, as it is again."""
    ended = copy(order)
    ended.live = False
    view.book.count(order.claims(), times)
    view.book.count(ended.claims(), -times)


def _request(view: Ledger, order: Order, decision: dict[str, Any]) -> Request:
    as_it_stands = order.terms.model_dump(
        include={"limit_price", "stop_price", "stop_loss", "take_profit"}
    )
    intent = Intent.model_validate(decision["intent"]).model_copy(
        update={**as_it_stands, "size": order.remaining, "allow_resize": False}
    )
    by = Requester(order.agent)
    return Request(
        view.account, by, intent, Route(order.route), reviewed=True, held_order_id=order.pk
    )


def _prices(view: Ledger, broker: Broker, orders: list[Order]) -> dict[str, Prices]:
    terms = {order.symbol: order.terms for order in orders}
    quotes = fetch_quotes(view.account, broker, [each.instrument for each in terms.values()])
    found = {}
    for symbol, each in terms.items():
        quote, rules = quotes.get(symbol), view.policy.regime
        found[symbol] = Prices(
            Listed(instrument=each.instrument, resolved_at=view.now, quote=quote)
        )
        if rules.source and each.instrument.is_crypto:
            # By a quote of its own, so that one bad quote in the job's read cancels nothing.
            reading, _ = current_reading(view.account, broker, each.instrument, quote, rules)
            found[symbol] = replace(found[symbol], regime=reading)
    return found


def _rules_in_force(view: Ledger) -> str:
    members = GroupMember.objects.filter(account=view.account)
    shared = (
        members.values_list("group__max_exposure", flat=True).first() if view.group_id else None
    )
    return f"{view.policy_version} {view.today} {shared and plain(shared)}"


def _allowed_under(order: Order, decision: dict[str, Any]) -> str:
    shared = decision["facts"].get("group", {}).get("max_exposure")
    return f"{decision['policy_version']} {order.day} {shared}"


def _has_turned(decision: dict[str, Any], now: RegimeReading | None) -> bool:
    then, moving = Facts.model_validate(decision["facts"]).regime, {"at", "score", "volatility"}
    return now is not None and (
        then is None or now.model_dump(exclude=moving) != then.model_dump(exclude=moving)
    )


def _note(code: str, message: str) -> str:
    return f"It is no longer allowed ({code}). {message}"
