"""What an agent can know before it asks."""

from brokers.instruments import underlying_of
from brokers.models import Account
from brokers.venues import connect
from orders import sql
from orders.ledger.ledger import Ledger, open_ledger
from orders.ledger.marks import latch_loss_limits, mark_positions
from orders.usecases.facts import gather_facts
from orders.usecases.market import Prices, fetch_prices
from policies.decisions import Requester
from policies.facts import Facts


def current_facts(
    *, account: Account, by: Requester, symbol: str | None = None, strategy: str | None = None
) -> tuple[Ledger, Facts]:
    """The facts that an open would be judged by now. The ledger is closed: only read it."""
    broker, prices = connect(account), Prices()
    if symbol:
        prices = fetch_prices(account, broker, symbol, sql.snapshot(account, symbol))
    with open_ledger(account) as ledger:
        mark_positions(ledger, broker, prices.quotes)
        latch_loss_limits(ledger)
        history = sql.history(
            account,
            agent_id=by.agent.pk if by.agent else None,
            policy=ledger.rules,
            now=ledger.now,
            underlying=underlying_of(symbol) if symbol else "",
        )
        facts = gather_facts(
            ledger, broker=broker, by=by, prices=prices, history=history, strategy=strategy or ""
        )
    return ledger, facts
