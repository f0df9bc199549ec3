"""Closes an owner's position: judges the close, has the keeper make room for it, and sends it."""

from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal

from brokers.connection.budget import urgently
from brokers.models import Account
from brokers.protocol import Side
from brokers.venues import connect
from guardrails_site.formats.amounts import ZERO, floor_to, plain
from orders.facts.request import Request
from orders.ledger import sql
from orders.ledger.ledger import open_ledger
from orders.models import Order
from orders.protection.exits.alarms import report_failed_close
from orders.protection.exits.keeper import Keeper, keeping
from orders.protection.exits.parts import Asked, Displaces
from orders.protection.exits.sending import closing_terms, intent_for
from orders.protection.placing import displaced
from orders.reconciliation.sync import try_to_read_orders
from orders.trading.answers import Answer, answer_again, digest_of
from orders.trading.decide import judge_first, refuse_approved, submit_order
from policies.evaluate import refusal
from policies.history.decisions import Requester, Route, record_decision
from policies.vocabulary.reasons import Reason
from policies.vocabulary.verdict import Denial, Effect, Outcome


def close_position(
    *,
    account: Account,
    by: Requester,
    symbol: str,
    size: Decimal | None = None,
    client_order_id: str | None = None,
    held: Order | None = None,
    reviewed: bool = False,
    just_read: bool = False,
) -> Answer:
    """All of the sender's part, or `size` at most. `held` is this same close, now approved.

    It is tried once. Its sender hears how that went, so a later try would come as a surprise, and
    on top of its own. `just_read` says that the caller has this moment reconciled.
    """
    most = min(filter(None, (size, held.terms.size if held else None)), default=None)
    digest = digest_of(account, Route.CLOSE, f"{symbol} {plain(size) if size else 'all'}")
    if again := _sent_before(account, by, client_order_id, digest):
        return again
    if not _is_held(account, by, symbol):
        return nothing_to_close(account, by, symbol, held)
    with keeping(account, symbol) as keeper:
        # A retry may have waited here for the first.
        if again := _sent_before(account, by, client_order_id, digest):
            return again

        def request_now() -> Request | None:
            book = sql.snapshot(account, symbol).book
            part = book.part(symbol, by.owner)
            side, holding = Side.SELL if part > 0 else Side.BUY, book.holdings.get(symbol)
            size = floor_to(abs(part), holding.instrument.lot) if holding else ZERO
            if holding is None or not size or (held and held.terms.side is not side):
                return None
            terms = closing_terms(account, keeper.broker, holding, side, min(size, most or size))
            intent = intent_for(terms, client_order_id=client_order_id)
            again = held.id if held else ""
            return Request(
                account, by, intent, Route.CLOSE, reviewed or bool(held), again, digest=digest
            )

        return send_close(keeper, request_now, just_read=just_read) or nothing_to_close(
            account, by, symbol, held
        )


def send_close(
    keeper: Keeper, request_now: Callable[[], Request | None], *, just_read: bool = False
) -> Answer | None:
    """`request_now` words the close by the book as it then stands. None if nothing is left."""
    now = sql.snapshot(keeper.account, keeper.symbols[0])
    holdings = now.book.holdings_in(keeper.symbols)
    if not (just_read or keeper.confirm(holdings)):
        holdings = sql.snapshot(keeper.account).book.holdings_in(keeper.symbols)
    if cleared := now.shadow or any(
        sleeve.busy for holding in holdings for sleeve in holding.sleeves
    ):
        # Nothing gives way to a close that would not be allowed, and a shadow one reserves nothing.
        if (request := request_now()) is None:
            return None
        aside, size = displaced(request, Displaces.EVERYTHING), request.intent.size
        answer = judge_first(replace(request, set_aside=aside), keeper.broker)
        if answer.verdict.outcome is not Outcome.ALLOWED:
            return answer
        limit = None if request.intent.legs else request.intent.limit_price
        keeper.make_room(
            *(Asked(s, request.owner, size, limit_price=limit) for s in keeper.symbols)
        )
    if (request := request_now()) is None:
        return None
    answer = submit_order(replace(request, reviewed=True) if cleared else request)
    if not answer.accepted and (cleared or answer.verdict.outcome is Outcome.ALLOWED):
        report_failed_close(keeper.account, request.intent.lead_symbol, answer.why)
    return answer


def nothing_to_close(
    account: Account, by: Requester, symbol: str, held: Order | None = None
) -> Answer:
    with open_ledger(account) as ledger:
        book, check = ledger.book, ledger.book.reconcile
        size = book.part(symbol, by.owner)
        if size and not held:
            message = f"The position in {symbol} is {plain(size)}, which is less than one lot."
        elif book.position(symbol) and not size:
            message = f"The account's position in {symbol} is another owner's. A person can hand "
            message += "it over to you."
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
            refuse_approved(ledger, ledger.order(held.pk), verdict)
    return Answer(verdict, decision.id, ledger.policy_version)


def _sent_before(account: Account, by: Requester, name: str | None, digest: str) -> Answer | None:
    earlier = Order.objects.filter(agent=by.agent, client_order_id=name).first() if name else None
    if earlier is None:
        return None
    with open_ledger(account) as ledger:
        return answer_again(ledger, earlier.id, by, None, digest)


def _is_held(account: Account, by: Requester, symbol: str) -> bool:
    owner = by.owner
    holding = sql.snapshot(account, symbol).book.holdings.get(symbol)
    if holding and not holding.part(owner) and any(s.busy for s in holding.sleeves):
        # An entry is live, and may have filled since the broker was last read.
        with urgently():
            try_to_read_orders(account, connect(account))
        return bool(sql.snapshot(account).book.part(symbol, owner))
    return bool(holding and holding.part(owner))
