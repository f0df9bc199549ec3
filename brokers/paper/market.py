"""The real market, as a paper account sees it: another account's connection, read and no more."""

from datetime import date

from django.utils.module_loading import import_string

from brokers.connection.budget import browsing
from brokers.errors import BrokerRefused
from brokers.market.instruments import AssetClass, Instrument
from brokers.models import Account
from brokers.paper.venue import PaperSettings
from brokers.protocol import Broker
from guardrails_site.formats.values import printable

# Apart from agents' reading, so that it cannot hold up a paper account's fills.
_QUEUE = "paper accounts'"


class RealMarket:
    """It keeps the real adapter to itself, and has no way to an order, a position or a balance.

    Its requests give way to all that the real account does.
    """

    def __init__(self, paper: Account) -> None:
        self._settings = PaperSettings.of(paper)
        real = real_account_of(paper)
        # By name, since the list of venues has this one in it.
        broker: Broker = import_string("brokers.venues.connect")(real)
        self._broker, self.capabilities = broker, broker.capabilities
        self.session, self.unsupported = broker.session, broker.unsupported
        giving_way = browsing(_QUEUE)
        self.canary = giving_way(broker.canary)
        self.quotes = giving_way(broker.quotes)
        self.last_trades = giving_way(broker.last_trades)
        self.daily_bars = giving_way(broker.daily_bars)
        self.candles = giving_way(broker.candles)
        self.company_dates = giving_way(broker.company_dates)

    def instrument(self, symbol: str) -> Instrument | None:
        with browsing(_QUEUE):
            listed = self._broker.instrument(symbol)
        return listed and self._with_fees(listed)

    def catalogue(self, asset_class: AssetClass) -> list[Instrument] | None:
        with browsing(_QUEUE):
            listed = self._broker.catalogue(asset_class)
        return listed and [self._with_fees(each) for each in listed]

    def option_chain(self, underlying: str, first: date, last: date) -> list[Instrument]:
        with browsing(_QUEUE):
            chain = self._broker.option_chain(underlying, first, last)
        return [self._with_fees(option) for option in chain]

    def _with_fees(self, listed: Instrument) -> Instrument:
        """Every fee is paid in cash."""
        is_contract = listed.asset_class in (AssetClass.OPTION, AssetClass.FUTURE)
        fee = listed.fee_per_unit or self._settings.fee_per_contract * is_contract
        return listed.model_copy(update={"fee_per_unit": fee, "fee_in_kind": False})


def real_account_of(paper: Account) -> Account:
    name = PaperSettings.of(paper).prices_from.strip()
    others = Account.objects.exclude(venue__in=(paper.venue, "external"))
    real = others.filter(name__iexact=name).first()
    if real is None:
        names = ", ".join(others.order_by("name").values_list("name", flat=True)[:10])
        wrong = f"No account at a broker is called {printable(name)}. " if name else ""
        raise BrokerRefused(f"{wrong}Set Prices from to one of these: {names or 'none yet'}.")
    if real.currency != paper.currency:
        raise BrokerRefused(
            f"This account is in {paper.currency}, and {real} is in {real.currency}. "
            "Take prices from an account in the same currency."
        )
    return real
