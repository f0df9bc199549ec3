"""One attempt to close a short, and the roll that may follow the last."""

from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

from brokers.market.calendars import new_york_day
from brokers.market.prices import flaw_in
from brokers.models import Account
from brokers.problems import describe_problem
from brokers.protocol import Broker, OrderType, Side
from guardrails_site import clock
from guardrails_site.errors import Refused
from guardrails_site.formats.amounts import ZERO, plain
from orders.book.cover import series_of, wingless
from orders.book.holding import Holding
from orders.book.owner import Owner
from orders.book.records import GuardWork
from orders.ledger import sql
from orders.ledger.ledger import open_ledger
from orders.market.quotes import fetch_quotes, find_instrument
from orders.models import Order
from orders.protection.assignment.orders import closing_intent, send
from orders.protection.assignment.shorts import QuotedShort, believed, current_spot
from orders.protection.exits.keeper import Keeper, keeping
from orders.protection.exits.parts import Asked
from policies.advice.assignment import Assignment, Candidate, Short, would_be_kept
from policies.history.decisions import Route
from policies.vocabulary.intent import Intent
from policies.vocabulary.verdict import Effect

# The ladder reaches its top within ten attempts. After that there is only the market to follow.
_QUICK_ATTEMPTS = 10
_QUICK_WAIT, _SLOW_WAIT = timedelta(seconds=25), timedelta(minutes=5)


class CannotAct(Exception):
    pass


def attempt_close(account: Account, broker: Broker, quoted: QuotedShort) -> bool:
    """False while the last attempt still has time to fill. Raises CannotAct."""
    symbol, wing = quoted.short.symbol, (quoted.wing or quoted.holding).instrument.symbol
    with ExitStack() as stack:
        try:
            keeper = stack.enter_context(keeping(account, symbol, wing, wait_seconds=0))
        except Refused:
            return False
        with open_ledger(account) as ledger:
            work = ledger.book.guard[symbol]
            wait = _QUICK_WAIT if work.attempts < _QUICK_ATTEMPTS else _SLOW_WAIT
            awaited = work.attempts >= _QUICK_ATTEMPTS or ledger.live_orders(pk__in=work.order_ids)
            if awaited and work.tried_at and ledger.now - work.tried_at < wait:
                return False
        if quoted.quote is None:
            raise CannotAct("It has no usable quote.")
        if quoted.wing and quoted.wing_quote is None:
            raise CannotAct("Its wing has no usable quote.")
        shown = _shown_now(keeper)
        wanted = _to_close(account, quoted, shown, free=False)
        keeper.make_room(
            *(
                Asked(leg, owner, size)
                for owner, sizes in wanted.items()
                for leg, size in zip((symbol, wing), sizes, strict=True)
                if size
            )
        )
        owners = {
            agent: (size, wing_size)
            for agent, (size, wing_size) in _to_close(account, quoted, shown, free=True).items()
            if wing_size or not wanted.get(agent, (ZERO, ZERO))[1]
        }
        if not owners:
            if _to_close(account, quoted, shown, free=False):
                raise CannotAct("A resting close has not been confirmed as cancelled.")
            return True
        _send_closes(account, broker, quoted, work, owners)
    return True


def _send_closes(
    account: Account,
    broker: Broker,
    quoted: QuotedShort,
    work: GuardWork,
    owners: dict[int | None, tuple[Decimal, Decimal]],
) -> None:
    symbol, wing = quoted.short.symbol, quoted.wing.instrument.symbol if quoted.wing else ""
    # Cancelling and reading the broker took time.
    legs = [holding.instrument for holding in (quoted.holding, quoted.wing) if holding]
    quotes = fetch_quotes(account, broker, legs)
    quoted = replace(
        quoted,
        quote=believed(quotes.get(symbol), quoted.holding) or quoted.quote,
        wing_quote=(quoted.wing and believed(quotes.get(wing), quoted.wing)) or quoted.wing_quote,
    )
    if quoted.wing and not broker.capabilities.spreads:
        # Before the short is bought, so that a crash cannot leave the wing forgotten.
        with open_ledger(account) as ledger:
            stored = ledger.book.guard.setdefault(symbol, work)
            stored.wing = wing
            for agent, (_, wing_size) in owners.items():
                stored.kept.setdefault(agent or 0, ledger.book.part(wing, agent) - wing_size)
    answers = []
    for agent, (size, wing_size) in owners.items():
        owner = work.owner if work.owner.agent == agent else Owner(agent)
        intent = closing_intent(quoted, broker, size, wing_size, work.attempts)
        answer = send(account, owner, intent, Route.CLOSE)
        if answer.order is None and intent.legs and answer.verdict.effect is Effect.OPEN:
            # The wing also protects other shorts. Those without a wing of their own go first.
            unpaired = wingless(sql.snapshot(account).book, quoted.holding, agent)
            alone = size - wing_size or min(max(unpaired, ZERO) or size, size)
            intent = closing_intent(quoted, broker, alone, ZERO, work.attempts)
            answer = send(account, owner, intent, Route.CLOSE)
        answers.append(answer)

    with open_ledger(account) as ledger:
        work = ledger.book.guard.setdefault(symbol, work)
        work.attempts, work.tried_at = work.attempts + 1, ledger.now
        work.order_ids += [answer.order.id for answer in answers if answer.order]
        if (
            underlying := quoted.holding.instrument.underlying
        ) not in ledger.book.guard_closed_today:
            ledger.book.guard_closed_today.append(underlying)
    if failed := [answer for answer in answers if not answer.accepted]:
        raise CannotAct(f"Its close did not go through. {failed[0].why}")


def _shown_now(keeper: Keeper) -> dict[str, Decimal] | None:
    """A fresh read: buying back a short that was assigned would open a long.

    None if the ledger has taken it in, and otherwise the broker's positions.
    """
    if keeper.read_positions():
        return None
    # An unreadable balance must not stop a close, so the positions are tried alone.
    try:
        return {position.instrument.symbol: position.size for position in keeper.broker.positions()}
    except Exception as error:
        raise CannotAct(
            f"The broker's positions cannot be read. {describe_problem(error)}"
        ) from error


def _to_close(
    account: Account, quoted: QuotedShort, shown: dict[str, Decimal] | None, *, free: bool
) -> dict[int | None, tuple[Decimal, Decimal]]:
    """By owner: how much of the short, and of its own wing. With `free`, less its live closes."""
    book = sql.snapshot(account).book

    def closable(leg: Holding | None, sign: int, agent: int | None) -> Decimal:
        holding = book.holdings.get(leg.instrument.symbol) if leg else None
        if holding is None or holding.position * sign <= 0:
            return ZERO
        gone = (
            holding.position - shown.get(holding.instrument.symbol, ZERO)
            if shown is not None
            else ZERO
        )
        there = abs(holding.part(agent)) - max(gone * sign, ZERO)
        return max(
            min(book.managed_part(holding, agent), there - holding.closing_by(agent) * free), ZERO
        )

    short = book.holdings.get(quoted.short.symbol)
    sizes = {
        agent: closable(short, -1, agent) for agent in (*(short.owners if short else ()), None)
    }
    found = {a: (n, min(n, closable(quoted.wing, 1, a))) for a, n in sizes.items() if n}
    if not any(wing_size for _, wing_size in found.values()):
        return found
    # An owner whose wing is another contract has its turn once these have gone.
    longs = series_of(book, quoted.holding)
    return {a: n for a, n in found.items() if n[1] or not any(h.part(a) > 0 for h in longs)}


def roll(account: Account, broker: Broker, symbol: str, work: GuardWork, rules: Assignment) -> str:
    """Sell the new leg, once, for as many as the guard bought back. Returns what came of it."""
    assert work.roll_to is not None
    closes = [
        o for o in Order.objects.filter(pk__in=work.order_ids) if o.agent_id == work.owner.agent
    ]
    size, book = sum((order.filled_size for order in closes), ZERO), sql.snapshot(account).book
    instrument = find_instrument(account, broker, work.roll_to, book)
    quote = fetch_quotes(account, broker, [instrument]).get(work.roll_to) if instrument else None
    if not size:
        return f"The guard did not close {symbol} itself."
    now = clock.now()
    if instrument is None or quote is None or not quote.bid or flaw_in(quote, instrument, now):
        return f"{work.roll_to} has no sound bid."
    old = Short(
        symbol=symbol, today=new_york_day(now), spot=current_spot(account, broker, symbol, work)
    )
    if not would_be_kept(
        old, Candidate(symbol=work.roll_to, bid=quote.bid, delta=quote.delta), rules
    ):
        return f"{work.roll_to} would now have to be closed at once."
    paid = sum((order.filled_cost for order in closes), ZERO) / size
    if paid - quote.bid > rules.roll_max_debit:
        return f"The roll would now cost {plain(round(paid - quote.bid, 4))}."
    intent = Intent(
        symbol=work.roll_to,
        side=Side.SELL,
        size=size,
        order_type=OrderType.LIMIT,
        limit_price=instrument.on_tick(quote.bid, up=False),
        expected_position=book.part(work.roll_to, work.owner.agent),
        rationale=f"The assignment guard rolled {symbol}.",
    )
    return send(account, work.owner, intent, Route.ORDERS, rolling=True).verdict.message
