"""The one path of every order, whoever sends it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from django.db import IntegrityError

from brokers.connection.budget import urgently
from brokers.protocol import Broker
from brokers.venues import connect
from guardrails_site.errors import Refused
from guardrails_site.formats.ids import new_id
from orders.book.states import State
from orders.facts.gather import gather_facts
from orders.facts.prices import Prices, fetch_prices, reconcile_before_entry, with_entry_data
from orders.facts.request import Request
from orders.ledger import sql
from orders.ledger.cancels import request_cancel
from orders.ledger.groups import group_turn
from orders.ledger.halts import count_block
from orders.ledger.incidents import open_incident
from orders.ledger.ledger import Ledger, logged_columns, open_ledger
from orders.ledger.losses import latch_loss_limits
from orders.ledger.marks import mark_positions
from orders.market.exit_terms import keeper_provides_exits, until_cancelled
from orders.models import IncidentKind, Order, Plan, Severity
from orders.models.order import fingerprint
from orders.reconciliation.reconcile import reconcile, second_read
from orders.trading.answers import Answer, IdReused, answer_again, request_hash
from orders.trading.proceeds import may_have_proceeds
from orders.trading.send import ANSWER_AWAITED_FOR, send_order
from policies.controls.case import reduces
from policies.controls.review import needs_two_people
from policies.evaluate import evaluate, refusal
from policies.facts import Facts, Sender
from policies.history.decisions import Route, record_decision
from policies.trading_day import day_end
from policies.vocabulary.reasons import Reason
from policies.vocabulary.verdict import Denial, Effect, Outcome, Verdict


@dataclass(frozen=True)
class Judgement:
    facts: Facts
    verdict: Verdict


class _ReadCashFirst(Exception):
    """Leaves the lock with nothing recorded."""


def submit_order(
    request: Request, hint: sql.Snapshot | None = None, prices: Prices | None = None
) -> Answer:
    """Decide, record and reserve; then, unless the caller places it, send.

    `hint` saves a read if the caller has already looked at the book, and is used up. `prices` saves
    a call to the broker.
    Raises IdReused.
    """
    broker = connect(request.account)
    hint = hint or sql.snapshot(request.account, request.intent.lead_symbol)
    prices = prices or prepare(request, broker, hint)
    sql.give_back_book(request.account, hint.book_text, hint.book)
    try:
        with group_turn(hint.group_id), open_ledger(request.account) as ledger:
            if ledger.group_id != hint.group_id:
                raise Refused("The account's group has just changed. Send the order again.")
            history = look_back(ledger, request, prices)
            if request.held_order_id and not request.amends:
                answer = _release(ledger, request, broker, prices, history)
            elif history.earlier_order and request.route is not Route.PREVIEW:
                order_id = history.earlier_order
                return answer_again(
                    ledger, order_id, request.by, request.intent, request_hash(request)
                )
            else:
                judgement = judge(ledger, request, broker, prices, history)
                if not request.cash_read and may_have_proceeds(ledger, judgement.verdict):
                    raise _ReadCashFirst
                answer = record(ledger, request, broker, judgement)
    except _ReadCashFirst:
        reconcile(request.account)
        return submit_order(replace(request, cash_read=True))
    except IntegrityError as error:
        # The same id, sent for another account at the same moment.
        if "client_" in str(error):
            raise IdReused from error
        raise
    sighted = ledger.book.sighting is not None
    sql.give_back_book(request.account, ledger.book_text, ledger.book)
    if answer.order and answer.order.state == State.SUBMITTING:
        quote = prices.listed.quote if prices.listed else None
        answer = replace(answer, order=send_order(answer.order, broker, ledger.policy, quote))
    if sighted:
        second_read(request.account)
    return answer


def judge_first(
    request: Request, broker: Broker, then: Callable[[Ledger, Judgement], None] | None = None
) -> Answer:
    """For an order that others must make way for, or that changes a live one. It is decided and
    recorded, and is held if it needs a person, but nothing is sent.

    If it is allowed, `then` runs under the same lock.
    """
    hint = sql.snapshot(request.account, request.intent.lead_symbol)
    prices = prepare(request, broker, hint)
    with group_turn(hint.group_id), open_ledger(request.account) as ledger:
        judgement = judge(ledger, request, broker, prices, look_back(ledger, request, prices))
        outcome = judgement.verdict.outcome
        answer = record(ledger, request, broker, judgement, reserve=outcome is Outcome.REVIEW)
        if outcome is not Outcome.ALLOWED:
            for held in ledger.live_orders(pk=request.held_order_id) if request.reviewed else ():
                refuse_approved(ledger, held, judgement.verdict)
        elif then:
            then(ledger, judgement)
    return answer


def refuse_unjudged(request: Request, denial: Denial, effect: Effect) -> Answer:
    """For a request that could not be made into an order for the controls to look at."""
    now = sql.snapshot(request.account)
    verdict = refusal(denial, effect, shadow=now.shadow)
    decision = record_decision(
        account=request.account,
        by=request.by,
        route=request.route,
        verdict=verdict,
        evidence={"request": request.intent.compact()},
        symbol=request.intent.lead_symbol,
        policy_version=now.policy_version,
    )
    return Answer(verdict, decision.id, now.policy_version)


def prepare(request: Request, broker: Broker, hint: sql.Snapshot | None = None) -> Prices:
    """Every call to the broker that a decision needs. None may be made under the lock."""
    account, intent, symbol = request.account, request.intent, request.intent.lead_symbol
    hint = hint or sql.snapshot(account, symbol)
    sides = {leg.symbol: leg.side for leg in intent.legs or ()} or {symbol: intent.side}
    if all(reduces(side, hint.book.part(name, request.owner)) for name, side in sides.items()):
        with urgently():
            return fetch_prices(account, broker, symbol, hint, intent.other_symbols)
    reconcile_before_entry(account, hint)
    prices = fetch_prices(account, broker, symbol, hint, intent.other_symbols)
    return with_entry_data(account, broker, prices, hint)


def look_back(
    ledger: Ledger, request: Request, prices: Prices, size: Decimal | None = None
) -> sql.History:
    intent = request.intent
    size = size or intent.size
    alike = fingerprint(
        intent.side, size, intent.limit_price, intent.stop_price, intent.other_symbols
    )
    return sql.history(
        ledger.account,
        agent_id=request.owner,
        policy=ledger.policy,
        now=ledger.now,
        symbol=intent.lead_symbol,
        underlying=prices.listed.instrument.family if prices.listed else "",
        fingerprint="" if request.in_rebalance else alike,
        size=size,
        client_order_id=intent.client_order_id,
        itself=request.held_order_id,
        own_rate=ledger.limits_on(request.owner)[-1].rate,
    )


def judge(
    ledger: Ledger, request: Request, broker: Broker, prices: Prices, history: sql.History
) -> Judgement:
    if prices.listed and prices.listed.quote:
        # So that a position which this order opens has a price from its first moment.
        instrument = ledger.book.holding(prices.listed.instrument).instrument
        mark_positions(ledger, {instrument.symbol: prices.listed.quote})
    for other in prices.others:
        ledger.book.holding(other)
    mark_positions(ledger, prices.quotes)
    latch_loss_limits(ledger, agents=[request.by.agent.pk] if request.by.agent else [])
    facts = facts_for(ledger, request, broker, prices, history)
    verdict = evaluate(request.intent, facts, ledger.signed_policy)
    # A loop that is resized each time repeats the smaller order.
    if verdict.resized_to and (twin := look_back(ledger, request, prices, verdict.resized_to).twin):
        recent = facts.recent.model_copy(update={"twins": (*facts.recent.twins, twin)})
        facts = facts.model_copy(update={"recent": recent})
        verdict = evaluate(request.intent, facts, ledger.signed_policy)
    for control in verdict.crashed:
        title = f"The control {control} crashed, and blocks the opens that it fails on"
        kind = IncidentKind.CONTROL_FAILED
        open_incident(ledger.account, kind, control, title=title, severity=Severity.CRITICAL)
    return Judgement(facts, verdict)


def facts_for(
    ledger: Ledger, request: Request, broker: Broker, prices: Prices, history: sql.History
) -> Facts:
    """Without what the orders that it sets aside reserve. What they have spent stays spent."""
    aside = {*request.set_aside, request.held_order_id} - {""}
    orders = ledger.live_orders(pk__in=aside) if aside else []
    claims = [replace(claim, spend=claim.reserved) for order in orders for claim in order.claims()]
    ledger.book.count(claims, -1)
    try:
        return gather_facts(
            ledger,
            broker=broker,
            by=request.by,
            prices=prices,
            history=history,
            strategy=request.intent.strategy or "",
            request=request,
        )
    finally:
        ledger.book.count(claims)


def record(
    ledger: Ledger, request: Request, broker: Broker, judgement: Judgement, *, reserve: bool = True
) -> Answer:
    """Store the decision and, if it leads to one, the order."""
    verdict, agent = judgement.verdict, request.by.agent
    for_real = request.route is not Route.PREVIEW
    order = _new_order(ledger, request, broker, judgement) if for_real and reserve else None
    evidence = {"intent": request.intent.document(), "facts": judgement.facts.compact()}
    if order:
        columns = ["state", "wire_id", "expires_at", "reduces", "unit_risk"]
        unusual = ("serves", "parent_id", "exits_kept", "needs_two")
        columns += [name for name in unusual if getattr(order, name)]
        if request.intent.legs or order.terms.time_in_force != request.intent.time_in_force:
            columns.append("terms")
        evidence["order"] = logged_columns(order, *columns)
    decision = record_decision(
        account=ledger.account,
        by=request.by,
        route=request.route,
        verdict=verdict,
        evidence=evidence,
        symbol=request.intent.lead_symbol,
        policy_version=ledger.policy_version,
        order_id=order.id if order else request.held_order_id,
    )
    if order:
        if order.state == State.HELD and order.closes:
            _withdraw_held_closes(ledger, order)
        order.decision_id = decision.id
        ledger.add(order)
        if not order.closes:
            ledger.book.entries_today += not request.amends
            if judgement.facts.conduct.plan:
                Plan.objects.filter(pk=request.intent.plan_id).update(order=order)
    stopped = (
        judgement.facts.standing.suspended
        or request.reviewed
        or request.by.sender is not Sender.AGENT
    )
    # Being paced is not probing.
    paced = set(verdict.codes) <= {Reason.RATE_LIMIT, Reason.REVIEW_REQUIRED, Reason.SHADOW_MODE}
    if for_real and agent and verdict.finding is Outcome.BLOCKED and not (stopped or paced):
        count_block(ledger, agent)
    return Answer(verdict, decision.id, ledger.policy_version, request.intent, order)


def _release(
    ledger: Ledger, request: Request, broker: Broker, prices: Prices, history: sql.History
) -> Answer:
    """Judge an approved order again, with its own reservation set aside."""
    order = ledger.order(request.held_order_id)
    if order.state != State.HELD:
        raise Refused(f"This order no longer waits for review: it is {order.state}.")
    judgement = judge(ledger, request, broker, prices, history)
    # A limit that latched meanwhile may have ended it.
    order.refresh_from_db()
    answer, verdict = record(ledger, request, broker, judgement, reserve=False), judgement.verdict
    if verdict.outcome is Outcome.ALLOWED and order.state == State.HELD:
        state, expires_at = _cleared_state(ledger, request.route)
        terms = order.terms.model_copy(update={"size": request.intent.size})
        valued: dict[str, Any] = {
            "effect": verdict.effect,
            "reduces": judgement.facts.takes_from_position(terms.side),
            "unit_value": verdict.unit_value,
            "unit_risk": verdict.unit_risk,
            "unit_loss": verdict.unit_loss,
            "day": ledger.today,
        }
        ledger.update(
            order, state=state, expires_at=expires_at, cleared=True, terms=terms, **valued
        )
    else:
        refuse_approved(ledger, order, verdict)
    return replace(answer, order=order)


def refuse_approved(ledger: Ledger, order: Order, verdict: Verdict) -> None:
    if order.state == State.HELD:
        ledger.update(
            order, state=State.REJECTED, note=f"Approved, then judged again. {verdict.message}"
        )


def _cleared_state(ledger: Ledger, route: str) -> tuple[State, datetime]:
    """The state of an order that may now go to the broker, and when that state runs out."""
    if route == Route.AUTHORIZE:
        return State.AUTHORIZED, ledger.now + ledger.policy.authorization.lifetime
    return State.SUBMITTING, ledger.now + ANSWER_AWAITED_FOR


def _review_lifetime(ledger: Ledger, agent_id: int | None) -> timedelta:
    """An agent's table can only shorten it."""
    lifetime, table = ledger.policy.review.lifetime, ledger.table_of(agent_id)
    sets_it = table and "review.lifetime" in table.settings_in_use
    return min(lifetime, table.review.lifetime) if table and sets_it else lifetime


def _new_order(
    ledger: Ledger, request: Request, broker: Broker, judgement: Judgement
) -> Order | None:
    intent, verdict, market = request.intent, judgement.verdict, judgement.facts.market
    if market is None or verdict.finding is Outcome.BLOCKED:
        return None
    if verdict.shadow:
        state, expires_at = State.SHADOW, day_end(ledger.today, ledger.policy.sessions)
    elif verdict.finding is Outcome.REVIEW:
        state, expires_at = State.HELD, ledger.now + _review_lifetime(ledger, request.owner)
    else:
        state, expires_at = _cleared_state(ledger, request.route)
    order_id, serves = new_id("ord"), request.serves
    closes, placed_here = (
        judgement.facts.takes_from_position(intent.side),
        request.route is not Route.AUTHORIZE,
    )
    terms = market.terms(intent)
    terms = terms.model_copy(update={"size": verdict.resized_to or intent.size})
    if (
        closes
        and placed_here
        and terms.stop_price is not None
        and terms.time_in_force is None
        and not serves
    ):
        # A stop lasts as long as its position, unless its sender says otherwise.
        terms = until_cancelled(broker, terms)
    return Order(
        id=order_id,
        agent=request.by.agent,
        actor=request.by.actor,
        route=request.route,
        client_order_id=intent.client_order_id,
        request_hash=request_hash(request) if intent.client_order_id else "",
        terms=terms,
        serves=serves.id if serves else "",
        parent_id=serves.id if serves and serves.from_entry else None,
        exits_kept=placed_here and keeper_provides_exits(broker, terms),
        trail=intent.trail or (serves.trail if serves else ""),
        strategy=intent.strategy or "",
        effect=verdict.effect,
        reduces=closes,
        unit_value=verdict.unit_value,
        unit_risk=verdict.unit_risk,
        unit_loss=verdict.unit_loss,
        state=state,
        needs_two=state is State.HELD and (request.held_for_two or needs_two_people(verdict)),
        cleared=verdict.outcome is Outcome.ALLOWED,
        expires_at=expires_at,
        wire_id=broker.wire_id(order_id),
    )


def _withdraw_held_closes(ledger: Ledger, newer: Order) -> None:
    """Held closes reserve nothing, so without this a loop could bury the reviewers in them."""
    symbol = newer.terms.instrument.symbol
    for held in ledger.live_orders(symbol=symbol, state=State.HELD, agent=newer.agent):
        if held.closes:
            request_cancel(ledger, held, f"Replaced by {newer.id}.")
