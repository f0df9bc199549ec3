"""Closes a whole position, clearing resting closes out of the way and putting stops back if
the close fails."""

import time
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

from brokers.models import Account
from brokers.protocol import Broker, OrderType, Side
from brokers.venues import connect
from guardrails_site import clock
from guardrails_site.amounts import floor_to, plain
from guardrails_site.errors import Refused
from guardrails_site.locks import locked, only_runner
from orders import sql
from orders.incidents import open_incident
from orders.jobs.reconcile import reconcile
from orders.jobs.sync import read_orders
from orders.ledger.cancels import request_cancel
from orders.ledger.ledger import Ledger, open_ledger
from orders.models import CloseOut, IncidentKind, Order, Severity
from orders.states import State
from orders.usecases.answers import Answer
from orders.usecases.cancel import send_cancels
from orders.usecases.decide import (
    Request,
    judge,
    look_back,
    prepare,
    record,
    refuse_approved,
    submit_order,
)
from policies.decisions import Requester, Route, record_decision
from policies.evaluate import refusal
from policies.intent import Intent
from policies.reasons import Reason
from policies.verdict import Denial, Effect, Outcome

_ACCEPTED = (State.WORKING, State.PARTIALLY_FILLED, State.FILLED)
_TURN_WAIT_SECONDS = 20
_CANCEL_POLLS, _CANCEL_POLL_SECONDS = 8, 0.25
# A cancel that the broker never confirmed may still take effect within this time.
_LATE_CANCEL = timedelta(minutes=2)


def close_position(
    *, account: Account, by: Requester, symbol: str, held: Order | None = None
) -> Answer:
    """`held` is this same close, which was held for review and is now approved."""
    if _full_close(account, symbol, held) is None:
        return _nothing_to_close(account, by, symbol, held)
    with only_runner(_turn(account, symbol), wait_seconds=_TURN_WAIT_SECONDS) as alone:
        if not alone:
            raise Refused(f"Another close of {symbol} is under way. Check your position.")
        if (intent := _full_close(account, symbol, held)) is None:
            return _nothing_to_close(account, by, symbol, held)
        held_id, broker = held.id if held else "", connect(account)
        request = Request(account, by, intent, Route.CLOSE, bool(held), held_order_id=held_id)
        answer, close_out = _judge_and_clear(replace(request, replaces_closes=True), broker)
        if close_out is None:
            return answer
        _await_cancels(account, broker, symbol)
        reconcile(account)
        if intent := _full_close(account, symbol, held):
            answer = submit_order(replace(request, intent=intent, reviewed=True))
            if not (answer.order and answer.order.state in _ACCEPTED):
                _report_failure(account, symbol, _why(answer))
        else:
            answer = _nothing_to_close(account, by, symbol, held)
        _finish(close_out)
    return answer


def finish_close_outs(account: Account) -> None:
    """Those left by a crash, or by a close whose fate was not yet known."""
    for close_out in list(CloseOut.objects.filter(account=account)):
        with only_runner(_turn(account, close_out.symbol)) as alone:
            if alone and CloseOut.objects.filter(pk=close_out.pk).exists():
                _finish(close_out)


def _turn(account: Account, symbol: str) -> str:
    return f"close:{account.pk}:{symbol}"


def _why(answer: Answer) -> str:
    return answer.order.note if answer.order else answer.verdict.message


def _full_close(account: Account, symbol: str, held: Order | None) -> Intent | None:
    holding = sql.snapshot(account).book.holdings.get(symbol)
    size = floor_to(abs(holding.position), holding.instrument.lot) if holding else None
    if not holding or not size:
        return None
    side = Side.SELL if holding.position > 0 else Side.BUY
    if held:
        if side is not held.terms.side:
            return None
        size = min(size, held.terms.size)
    return Intent(
        symbol=symbol, side=side, size=size, order_type=OrderType.MARKET, reduce_only=True
    )


def _nothing_to_close(account: Account, by: Requester, symbol: str, held: Order | None) -> Answer:
    with open_ledger(account) as ledger:
        size, check = ledger.book.position(symbol), ledger.book.reconcile
        if size and not held:
            message = f"The position in {symbol} is {plain(size)}, which is less than one lot."
        elif check is None or check.problem:
            message = f"The ledger has no position in {symbol}, but the broker cannot be read to "
            message += "confirm that. Ask again shortly."
        else:
            message = f"There is no position in {symbol}."
        denial = Denial(code=Reason.NO_POSITION, message=message)
        verdict = refusal(denial, Effect.CLOSE, shadow=ledger.shadow)
        decision = record_decision(
            account=account,
            by=by,
            route=Route.CLOSE,
            verdict=verdict,
            evidence={"request": {"symbol": symbol}},
            symbol=symbol,
            policy_version=ledger.policy_version,
        )
        if held:
            refuse_approved(ledger, ledger.orders().get(pk=held.pk), verdict)
    return Answer(verdict, decision.id, ledger.policy_version)


def _judge_and_clear(request: Request, broker: Broker) -> tuple[Answer, CloseOut | None]:
    """Nothing is cancelled for a close that would not be allowed."""
    symbol, prices = request.intent.lead_symbol, prepare(request, broker)
    with open_ledger(request.account) as ledger:
        judgement = judge(ledger, request, broker, prices, look_back(ledger, request, prices))
        outcome = judgement.verdict.outcome
        answer = record(ledger, request, broker, judgement, reserve=outcome is Outcome.REVIEW)
        if outcome is not Outcome.ALLOWED:
            for held in ledger.live_orders(pk=request.held_order_id):
                refuse_approved(ledger, held, judgement.verdict)
            return answer, None
        close_out, _ = CloseOut.objects.update_or_create(
            account=request.account, symbol=symbol, defaults={"started_at": ledger.now}
        )
        for order in ledger.live_orders(symbol=symbol, effect=Effect.CLOSE):
            if order.id == request.held_order_id:
                continue
            if order.terms.stop_price and order.cleared and not order.cancel_requested_at:
                close_out.stops.add(order)
            request_cancel(
                ledger, order, "The whole position is being closed.", actor=request.by.actor
            )
    return answer, close_out


def _await_cancels(account: Account, broker: Broker, symbol: str) -> None:
    send_cancels(account, broker)
    pending = Order.objects.filter(account=account, symbol=symbol, effect=Effect.CLOSE, live=True)
    for _ in range(_CANCEL_POLLS):
        if not pending.exclude(cancel_sent_at=None).exists():
            return
        time.sleep(_CANCEL_POLL_SECONDS)
        # If this fails the closes stay live, and the decision that follows says so.
        with suppress(Exception):
            read_orders(account, broker)


def _finish(close_out: CloseOut) -> None:
    """Put back the stops for whatever is neither closed nor being closed."""
    account, symbol = close_out.account, close_out.symbol
    with open_ledger(account) as ledger:
        stops = list(close_out.stops.order_by("pk"))
        if ledger.live_orders(symbol=symbol, route=Route.CLOSE, cleared=True):
            # A stop beside a close that may be live could sell the position twice.
            return
        _keep_live_stops(ledger, stops)
        holding = ledger.book.holdings.get(symbol)
        unprotected = abs(holding.position) - holding.closing if holding else Decimal(0)
    for stop in (stop for stop in stops if not stop.live):
        size = min(stop.terms.size - stop.filled_size, unprotected)
        if size > 0 and holding and holding.position * stop.terms.side.sign < 0:
            _put_back(account, stop, size)
            unprotected -= size
        with locked(account.chain):
            close_out.stops.remove(stop)
    if not any(stop.live for stop in stops) or clock.now() - close_out.started_at > _LATE_CANCEL:
        with locked(account.chain):
            close_out.delete()


def _keep_live_stops(ledger: Ledger, stops: list[Order]) -> None:
    for stop in stops:
        if stop.live and stop.cancel_requested_at and not stop.cancel_sent_at:
            ledger.update(stop, cancel_requested_at=None, note="Kept, since the close failed.")


def _put_back(account: Account, stop: Order, size: Decimal) -> None:
    asked = stop.terms.model_dump(
        include={"side", "order_type", "limit_price", "stop_price", "time_in_force"}
    )
    intent = Intent(symbol=stop.symbol, size=size, reduce_only=True, **asked)
    # It stays its agent's order, to see and to cancel.
    by = Requester(agent=stop.agent, on_its_behalf=True)
    answer = submit_order(Request(account, by, intent, Route.ORDERS, reviewed=True))
    if answer.order and answer.order.state in _ACCEPTED:
        _report_failure(account, stop.symbol, f"Its stop was put back as {answer.order.id}.")
        return
    open_incident(
        account,
        IncidentKind.CLOSE_FAILED,
        stop.id,
        title=f"The stop on {stop.symbol} could not be put back",
        detail=_why(answer),
        severity=Severity.CRITICAL,
    )


def _report_failure(account: Account, symbol: str, detail: str) -> None:
    open_incident(
        account,
        IncidentKind.CLOSE_FAILED,
        symbol,
        title=f"The position in {symbol} was to be closed, and may still be open",
        detail=detail,
        severity=Severity.CRITICAL,
    )
