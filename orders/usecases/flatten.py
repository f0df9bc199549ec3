"""Closes everything. The wish is stored in the book, and order sync carries it on until flat."""

from datetime import timedelta

from brokers.calendars import Phase
from brokers.models import Account
from brokers.venues import connect
from guardrails_site.audit import chain
from guardrails_site.errors import Refused
from orders import sql
from orders.ledger.book import Flatten, Holding
from orders.ledger.cancels import cancel_barred_opens
from orders.ledger.ledger import Ledger, open_ledger
from orders.states import State
from orders.usecases.close import close_position
from policies.decisions import Requester, Route

TRIED_AGAIN_AFTER = timedelta(seconds=15)
_MAY_FILL = (State.SUBMITTING, State.WORKING, State.PARTIALLY_FILLED, State.UNKNOWN)


def start_flatten(ledger: Ledger, reason: str, *, actor: str = chain.SERVER) -> None:
    """A person's order covers every position. The server's own covers only those it may manage."""
    everything, running = actor != chain.SERVER, ledger.book.flatten
    if running is None or (everything and not running.everything):
        ledger.book.flatten = Flatten(reason=reason, everything=everything)
        ledger.record("flatten.started", {"reason": reason}, actor=actor)
        cancel_barred_opens(ledger)


def continue_flatten(account: Account) -> None:
    if sql.snapshot(account).book.flatten is None:
        return
    broker = connect(account)
    with open_ledger(account) as ledger:
        flatten = ledger.book.flatten
        if flatten is None:
            return
        left = [h for h in ledger.book.holdings.values() if _to_close(ledger, flatten, h)]
        if ledger.shadow or not (left or ledger.live_orders(effect="open", state__in=_MAY_FILL)):
            ledger.book.flatten = None
            ledger.record("flatten.ended", {"shadow": ledger.shadow})
            return
        if flatten.tried_at and ledger.now - flatten.tried_at < TRIED_AGAIN_AFTER:
            return
        # A market order that is already on its way needs no second one.
        under_way = {o.symbol for o in ledger.live_orders(route=Route.CLOSE, cleared=True)}
        # Short options first: until they are gone, what covers them cannot be sold.
        symbols = [
            holding.instrument.symbol
            for holding in sorted(
                left, key=lambda h: not (h.instrument.contract and h.position < 0)
            )
            if holding.instrument.symbol not in under_way
            and broker.session(holding.instrument, ledger.now).phase is Phase.REGULAR
        ]
        flatten.tried_at = ledger.now if symbols else flatten.tried_at
    for symbol in symbols:
        try:
            close_position(account=account, by=Requester(), symbol=symbol)
        except Refused:
            # Someone else is closing it this very moment.
            continue


def _to_close(ledger: Ledger, flatten: Flatten, holding: Holding) -> bool:
    if abs(holding.position) < holding.instrument.lot:
        return False
    return flatten.everything or ledger.book.manages(holding)
