from pydantic import AwareDatetime

from brokers.instruments import Instrument
from brokers.protocol import Balances, Bar, BrokerPosition
from brokers.quotes import Quote
from guardrails_site.values import Value


class FedAccount(Value):
    as_of: AwareDatetime
    balances: Balances
    positions: tuple[BrokerPosition, ...]


class FedMarket(Value):
    instrument: Instrument
    quote: Quote | None = None
    bars: tuple[Bar, ...] = ()
