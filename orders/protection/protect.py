"""Gives a position that is already held a stop, a target or both."""

from dataclasses import replace
from decimal import Decimal

from brokers.models import Account
from brokers.protocol import Broker
from brokers.venues import connect
from guardrails_site.errors import Refused
from guardrails_site.formats.amounts import ZERO, floor_to, plain
from orders.book.exits import Exit, Kind
from orders.book.holding import Holding
from orders.facts.request import Request
from orders.ledger import sql
from orders.ledger.ledger import open_ledger
from orders.ledger.wishes import trim_exits
from orders.protection.close import nothing_to_close
from orders.protection.exits.keeper import keeping
from orders.protection.exits.parts import Displaces
from orders.protection.exits.sending import exit_terms, intent_for
from orders.protection.placing import displaced, send_exit_past
from orders.trading.answers import Answer
from orders.trading.decide import judge_first, refuse_unjudged
from policies.facts import Amended
from policies.history.decisions import Requester, Route
from policies.vocabulary.reasons import Reason
from policies.vocabulary.verdict import Denial, Effect, Outcome


def protect_position(
    *,
    account: Account,
    by: Requester,
    symbol: str,
    stop_loss: Decimal | None = None,
    take_profit: Decimal | None = None,
    size: Decimal | None = None,
    client_order_id: str | None = None,
) -> Answer:
    """With a `size` they are added, for that much. Without, each replaces those of its kind."""
    broker, owner = connect(account), by.owner
    holding = sql.snapshot(account).book.holdings.get(symbol)
    held = floor_to(abs(holding.part(owner)), holding.instrument.lot) if holding else ZERO
    if holding is None or not held:
        return nothing_to_close(account, by, symbol)
    long = holding.position > 0
    stop, target = (
        None
        if price is None
        else Exit(id="", kind=kind, long=long, agent=owner, size=size or held, price=price)
        for kind, price in ((Kind.STOP, stop_loss), (Kind.TARGET, take_profit))
    )
    answer = None
    for wish in filter(None, (stop, target)):
        if holding.mark is not None and wish.reached_at(holding.mark):
            request = _request(account, broker, by, holding, wish)
            return refuse_unjudged(request, _wrong_side(wish, holding.mark), Effect.CLOSE)
    if target:
        answer = _judge_target(_request(account, broker, by, holding, target), holding, size)
        if answer.verdict.outcome is not Outcome.ALLOWED:
            return answer
        target.id = f"target {client_order_id or answer.decision_id}"
    if stop:
        request = _request(account, broker, by, holding, stop, client_order_id)
        answer = send_exit_past(request, Displaces.TARGETS if size else Displaces.STOPS)
        if not (target and answer.order and answer.order.live and answer.order.cleared):
            return answer
        target.id = answer.order.id
    if answer is None or target is None:
        raise Refused("Give a stop_loss, a take_profit or both.")
    return _wish_for_target(account, by, symbol, target, answer, replaces=size is None)


def move_target(
    *, account: Account, by: Requester, symbol: str, wish: Exit, price: Decimal
) -> Answer:
    """For one that the server watches, which has no order to amend."""
    holding = sql.snapshot(account).book.holdings.get(symbol)
    if holding is None or wish not in holding.exits:
        raise Refused("This target has just changed. Check the position.")
    target = wish.model_copy(update={"price": price})
    request = _request(account, connect(account), by, holding, target)
    if holding.mark is not None and target.reached_at(holding.mark):
        return refuse_unjudged(request, _wrong_side(target, holding.mark), Effect.CLOSE)
    answer = _judge_target(request, holding, None)
    if answer.verdict.outcome is not Outcome.ALLOWED:
        return answer
    return _wish_for_target(account, by, symbol, target, answer, replaces=False)


def _request(
    account: Account,
    broker: Broker,
    by: Requester,
    holding: Holding,
    wish: Exit,
    client_order_id: str | None = None,
) -> Request:
    terms = exit_terms(broker, holding, wish, wish.size)
    return Request(account, by, intent_for(terms, client_order_id=client_order_id), Route.ORDERS)


def _wrong_side(wish: Exit, mark: Decimal) -> Denial:
    field = "stop_loss" if wish.kind is Kind.STOP else "take_profit"
    return Denial(
        code=Reason.BRACKET_INCONSISTENT,
        message=f"{field} {plain(wish.price)} must be {'above' if wish.way > 0 else 'below'} the "
        f"market at {plain(mark)}. To leave now, close the position.",
    )


def _judge_target(request: Request, holding: Holding, adds: Decimal | None) -> Answer:
    """With those that it joins: a target that the server watches has no order to count later."""
    others = [w.size for w in holding.exits_of(request.owner) if w.kind is Kind.TARGET and adds]
    most = max(floor_to(abs(holding.part(request.owner)), holding.instrument.lot), adds or ZERO)
    size = min(sum(others, request.intent.size), most)
    request = replace(
        request,
        intent=request.intent.model_copy(update={"size": size}),
        route=Route.AMEND,
        amends=Amended(),
        set_aside=displaced(request, Displaces.EVERYTHING),
    )
    return judge_first(request, connect(request.account))


def _wish_for_target(
    account: Account, by: Requester, symbol: str, target: Exit, answer: Answer, *, replaces: bool
) -> Answer:
    with keeping(account, symbol) as keeper, open_ledger(account) as ledger:
        if holding := ledger.book.holdings.get(symbol):
            own = (w for w in holding.exits_of(target.agent) if w.kind is Kind.TARGET)
            for old in [w for w in own if replaces or w.id == target.id]:
                holding.exits.remove(old)
            holding.exits.append(target)
            trim_exits(holding)
            data = {"exit": target.id, "kind": target.kind, "price": target.price}
            ledger.record("exit.wanted", data, subject=symbol, actor=by.actor)
    rests = keeper.placed.get(target.id)
    return replace(answer, order=answer.order or rests, watched=() if rests else ("take_profit",))
