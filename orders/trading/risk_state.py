"""What an agent can know before it asks."""

from brokers.models import Account
from brokers.venues import connect
from orders.facts.gather import gather_facts
from orders.facts.prices import Prices, fetch_prices, with_entry_data
from orders.ledger import sql
from orders.ledger.ledger import Ledger, open_ledger
from orders.ledger.losses import latch_loss_limits
from orders.ledger.marks import mark_positions
from orders.reconciliation.reconcile import second_read
from policies.facts import Facts
from policies.history.decisions import Requester


def current_facts(
    *, account: Account, by: Requester, symbol: str | None = None, strategy: str | None = None
) -> tuple[Ledger, Facts]:
    """The facts that an open would be judged by now. The ledger is closed: only read it."""
    broker, prices = connect(account), Prices()
    if symbol:
        hint = sql.snapshot(account, symbol)
        prices = with_entry_data(account, broker, fetch_prices(account, broker, symbol, hint), hint)
    with open_ledger(account) as ledger:
        mark_positions(ledger, prices.quotes)
        latch_loss_limits(ledger)
        history = sql.history(
            account,
            agent_id=by.owner,
            policy=ledger.policy,
            now=ledger.now,
            underlying=prices.listed.instrument.family if prices.listed else "",
        )
        facts = gather_facts(
            ledger, broker=broker, by=by, prices=prices, history=history, strategy=strategy or ""
        )
    if ledger.book.sighting:
        second_read(account)
    return ledger, facts
