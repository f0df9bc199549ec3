"""Closes all of an agent's own positions. Each close is judged, and answered, by itself."""

from decimal import Decimal
from functools import partial

from brokers.connection.budget import urgently
from brokers.models import Account
from brokers.protocol import OrderType, Side
from brokers.venues import connect
from guardrails_site.access.models import Agent
from guardrails_site.formats.amounts import ZERO, floor_to
from guardrails_site.parallel import side_by_side
from orders.book.book import Book
from orders.book.totals import line_of
from orders.facts.request import Request
from orders.ledger import sql
from orders.market.quotes import fetch_quotes
from orders.protection.close import close_position, send_close
from orders.protection.exits.keeper import Keeper, keeping
from orders.protection.exits.prices import closing_limit
from orders.reconciliation.reconcile import reconcile
from orders.trading.answers import Answer
from orders.trading.cancel_all import cancel_all
from policies.history.decisions import Requester, Route
from policies.vocabulary.intent import Intent, Leg


def close_all(*, account: Account, agent: Agent, leave_opens: bool = False) -> list[Answer]:
    """Its opens are cancelled first. A vertical goes as one, and a short before what covers it."""
    by, answers = Requester(agent), []
    with urgently():
        if not leave_opens:
            cancel_all(account=account, agent=agent, opens_only=True)
        reconcile(account)
    book = sql.snapshot(account).book
    left = {symbol: h.part(agent.pk) for symbol, h in book.holdings.items() if h.part(agent.pk)}
    spreads = connect(account).capabilities.spreads
    for short, wing, size in _verticals(book, left) if spreads else ():
        with keeping(account, short, wing) as keeper:
            request_now = partial(_closing_vertical, keeper, by, short, wing, size)
            if answer := send_close(keeper, request_now, just_read=True):
                answers.append(answer)
        # Whatever came of it, its legs are not sent apart.
        left[short], left[wing] = left[short] + size, left[wing] - size
    by_risk = sorted(left, key=lambda s: (left[s] > 0, -abs(book.holdings[s].value(left[s]))))
    sizes = {s: floor_to(abs(left[s]), book.holdings[s].instrument.lot) for s in by_risk}

    def close(symbol: str) -> Answer:
        size = sizes[symbol]
        return close_position(account=account, by=by, symbol=symbol, size=size, just_read=True)

    for long in (False, True):
        answers += side_by_side(close, [s for s in by_risk if sizes[s] and (left[s] > 0) == long])
    return answers


def _verticals(book: Book, parts: dict[str, Decimal]) -> list[tuple[str, str, Decimal]]:
    """Each short with the longs of its series that are nearest in strike."""
    left, found = dict(parts), []
    contracts = {s: c for s in parts if (c := book.holdings[s].instrument.contract)}
    for short, contract in contracts.items():
        series = [s for s, c in contracts.items() if c.makes_vertical_with(contract)]
        for wing in sorted(series, key=lambda s: abs(contracts[s].strike - contract.strike)):
            if (size := min(-left[short], left[wing])) > 0:
                found.append((short, wing, size))
                left[short], left[wing] = left[short] + size, left[wing] - size
    return found


def _closing_vertical(
    keeper: Keeper, by: Requester, short: str, wing: str, most: Decimal
) -> Request | None:
    account, owner = keeper.account, by.owner
    book = sql.snapshot(account).book
    if (size := min(-book.part(short, owner), book.part(wing, owner), most)) <= 0:
        return None
    bought, sold = book.holdings[short], book.holdings[wing]
    quotes = fetch_quotes(account, keeper.broker, [bought.instrument, sold.instrument])
    debit = (closing_limit(bought, Side.BUY, quotes.get(short)) or ZERO) - (
        closing_limit(sold, Side.SELL, quotes.get(wing)) or ZERO
    )
    dearer = line_of(bought, size).contract.is_dearer_than(line_of(sold, size).contract)
    side, tick = Side.BUY if dearer else Side.SELL, bought.instrument.tick
    legs = (Leg(symbol=short, side=Side.BUY), Leg(symbol=wing, side=Side.SELL))
    intent = Intent(
        legs=legs,
        side=side,
        size=size,
        order_type=OrderType.LIMIT,
        limit_price=max(debit * side.sign, tick),
        reduce_only=True,
    )
    # It can never be worth more than its width.
    limit = min(max(debit * side.sign, tick), intent.width - tick)
    return Request(account, by, intent.model_copy(update={"limit_price": limit}), Route.CLOSE)
