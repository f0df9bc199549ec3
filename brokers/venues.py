"""The venues that an account can be at."""

from django.utils.module_loading import import_string

from brokers.models import Account
from brokers.protocol import Broker

# Named by path, so that a venue's optional packages load only when it is used.
ADAPTERS = {
    "simulator": "brokers.simulator.adapter.Simulator",
}


def connect(account: Account) -> Broker:
    """The account's adapter. Making one calls nobody."""
    broker: Broker = import_string(ADAPTERS[account.venue])(account)
    return broker
