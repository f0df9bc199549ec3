"""Sizes an order that names a sum of money, and sends it down the one path."""

from collections.abc import Iterable
from dataclasses import replace
from decimal import Decimal

from django.db.models import Q

from brokers.connection.budget import urgently
from brokers.market.prices import Flaw, flaw_in
from brokers.protocol import Side
from brokers.venues import connect
from guardrails_site import clock
from guardrails_site.formats.amounts import ONE, floor_to, money, plain
from orders.book.holding import Holding
from orders.facts.prices import fetch_prices
from orders.facts.request import Request
from orders.ledger import sql
from orders.models import Order
from orders.models.ledger import Listed
from orders.trading.answers import Answer
from orders.trading.decide import refuse_unjudged, submit_order
from policies.controls.case import reduces
from policies.history.decisions import Route
from policies.models import Decision
from policies.vocabulary.intent import Intent
from policies.vocabulary.reasons import Reason
from policies.vocabulary.verdict import Denial, Effect


def submit_sized(request: Request, hint: sql.Snapshot | None = None) -> Answer:
    """As `submit_order`, for an intent that has a size or a notional."""
    account, intent = request.account, request.intent
    if intent.notional is None:
        return submit_order(request, hint)
    hint = hint or sql.snapshot(account, intent.lead_symbol)
    leaves = reduces(intent.side, hint.book.part(intent.lead_symbol, request.owner))
    size: Decimal | Denial | None = _size_sent_before(request, hint, leaves=leaves)
    if size is None:
        with urgently(leaves):
            listed = fetch_prices(account, connect(account), intent.lead_symbol, hint).listed
        # At any size, the controls refuse a symbol that is not listed.
        held = hint.book.holdings[intent.lead_symbol] if leaves else None
        size = _size_for(intent, intent.notional, listed, account.currency, held) if listed else ONE
    if isinstance(size, Decimal):
        return submit_order(replace(request, intent=intent.model_copy(update={"size": size})))
    return refuse_unjudged(request, size, Effect.CLOSE if leaves else Effect.OPEN)


def _size_for(
    intent: Intent, amount: Decimal, listed: Listed, currency: str, leaving: Holding | None
) -> Decimal | Denial:
    instrument, quote = listed.instrument, listed.quote
    flaw, touch = flaw_in(quote, instrument, clock.now(), shut=True), None
    # A stray ask only buys less, while a stray bid would sell more than was meant.
    if quote and (flaw is None or (flaw is Flaw.WIDE and intent.side is Side.BUY)):
        touch = intent.side.touch(quote)
    # A bad quote blocks no close: the last sound price will do.
    price = intent.limit_price or intent.stop_price or touch or (leaving.mark if leaving else None)
    if not price or price < 0:
        message = f"{instrument.symbol} has no sound quote to size by. Give a size or a limit."
        return Denial(code=Reason.QUOTE_STALE, message=message)
    one_lot = instrument.value_of(instrument.lot, price)
    return floor_to(amount, one_lot) / one_lot * instrument.lot or Denial(
        code=Reason.OFF_INCREMENT if leaving else Reason.ORDER_BELOW_MINIMUM,
        message=f"The least that trades is {plain(instrument.lot)} {instrument.symbol}, which is "
        f"worth {money(one_lot, currency)}, and the order is for {money(amount, currency)}.",
        limit=one_lot,
        observed=amount,
    )


def _size_sent_before(request: Request, hint: sql.Snapshot, *, leaves: bool) -> Decimal | None:
    """The size of this same order, if it is a retry or a repeat.

    Sized afresh at each tick of the price, a loop would never look like a duplicate.
    """
    intent, own = request.intent, Order.objects.filter(agent=request.by.agent)
    retry = intent.client_order_id and request.route is not Route.PREVIEW
    if retry and (earlier := own.filter(client_order_id=intent.client_order_id).first()):
        return earlier.terms.size
    window = hint.policy.rate.duplicate_window if hint.policy else None
    if leaves or not window or intent.limit_price or intent.stop_price:
        return None
    since, alike = clock.now() - window, Order.objects.filter(account=request.account)
    for recent in (
        Q(live=True) & (~Q(state="shadow") | Q(created_at__gt=since)),
        Q(filled_at__gt=since),
    ):
        for order in alike.filter(recent, symbol=intent.lead_symbol).exclude(decision_id=""):
            terms = order.terms
            if (terms.side, terms.order_type) == (intent.side, intent.order_type) and (
                notionals_of([order]).get(order.id) == intent.notional
            ):
                return terms.size
    return None


def notionals_of(orders: Iterable[Order]) -> dict[str, Decimal]:
    """By order: the sum that it was asked for as, if it was."""
    decided = {order.decision_id: order.id for order in orders}
    decisions = Decision.objects.filter(pk__in=decided, event__record__contains='"notional"')
    return {
        decided[decision.id]: Decimal(asked)
        for decision in decisions.select_related("event")
        if (asked := decision.event.data.get("intent", {}).get("notional"))
    }
