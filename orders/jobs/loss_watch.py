"""The loss watch: a position can reach the loss limit without any order being sent."""

from brokers.models import Account
from brokers.venues import connect
from orders import sql
from orders.incidents import open_incident, resolve_incident
from orders.ledger.ledger import open_ledger
from orders.ledger.marks import latch_loss_limits, mark_positions, unpriced
from orders.models import IncidentKind
from orders.usecases.cancel import send_cancels
from orders.usecases.market import fetch_quotes, held_instruments


def loss_watch(account: Account) -> None:
    broker = connect(account)
    quotes = fetch_quotes(broker, held_instruments(sql.snapshot(account).book))
    with open_ledger(account) as ledger:
        mark_positions(ledger, broker, quotes)
        latch_loss_limits(ledger)
        if symbols := unpriced(ledger):
            open_incident(
                account,
                IncidentKind.UNPRICED,
                title=f"There is no price for {', '.join(symbols)}, so opens are blocked",
                detail="Loss and exposure cannot be measured without one.",
            )
        else:
            resolve_incident(account, IncidentKind.UNPRICED, resolution="Prices are back.")
    send_cancels(account, broker)
