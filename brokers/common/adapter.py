"""What every real venue's adapter adds to the broker protocol."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date, datetime

from brokers.common.bars import day_of, midnight
from brokers.connection.budget import urgently
from brokers.connection.credentials import Credentials
from brokers.connection.replies import readable
from brokers.errors import BrokerError, BrokerRefused, Cause, LoginExpired, WrongMode
from brokers.market.history import Timeframe
from brokers.market.instruments import Instrument
from brokers.models import Account
from brokers.protocol import Bar, Broker, BrokerOrder, OrderRequest, Status, Terms
from guardrails_site import clock
from guardrails_site.formats.values import printable

# Venues leave accounts with crumbs that cannot be sold.
DUST_USD = 10


class Adapter(Broker):
    """One is made for every decision, at times under a lock, so making one must do nothing."""

    def __init__(self, account: Account) -> None:
        self.account = account
        self.credentials = Credentials(account)

    @abstractmethod
    def is_paper(self) -> bool:
        """Whether the login trades play money, by what the venue itself says or accepts."""

    @abstractmethod
    def surface(self) -> str:
        """Prove that the tools or endpoints that no other probe reads are there, and name them.

        It never places, previews or cancels.
        """

    def require_safe_key(self) -> None:
        """Raise KeyCanWithdraw if the venue says that the key can take money out."""

    def login_expires_at(self) -> datetime | None:
        return self.credentials.login_expires_at()

    @readable()
    def daily_bars(self, instrument: Instrument, since: date) -> list[Bar]:
        today = day_of(instrument, clock.now())
        first, end = midnight(instrument, since), midnight(instrument, today)
        days = self.candles(instrument, Timeframe.DAY, first, end) if since < today else []
        return [Bar(day=day_of(instrument, each.at), close=each.close) for each in days]

    def require_mode(self, *, paper: bool) -> None:
        """Where one host serves both kinds, call this before any order, with the venue's word."""
        if paper != self.account.paper:
            ours, theirs = ("live", "paper") if paper else ("paper", "live")
            raise WrongMode(f"This is a {ours} account, but its login is for a {theirs} one.")

    def require_supported(self, terms: Terms) -> None:
        if lacking := self.unsupported(terms):
            raise BrokerRefused(f"This account cannot take {lacking}.", Cause.BAD_ORDER)

    def read_back(self, order_id: str, sent: OrderRequest, sent_at: datetime) -> BrokerOrder:
        """An order just taken, at a venue that answers with only its id.

        If the read fails, the id is still worth more than an error: with it, order sync finds the
        order for certain.
        """
        with suppress(BrokerError):
            if report := self.order(order_id):
                return report
        return self.receipt(order_id, sent, sent_at)

    def receipt(
        self, order_id: str, sent: OrderRequest, sent_at: datetime, status: Status = Status.WORKING
    ) -> BrokerOrder:
        """An order of which we know only that the venue took it."""
        return BrokerOrder(
            id=order_id,
            wire_id=sent.wire_id if self.capabilities.echoes_wire_id else None,
            terms=sent.terms,
            status=status,
            placed_at=sent_at,
            changed_at=sent_at,
        )

    @contextmanager
    def cancelling(self, order_id: str) -> Iterator[None]:
        """Around a cancel. Its failure is none if the order has ended.

        A venue's words for an order that has ended are also those for one that it cannot cancel
        yet, so only the order itself can say.
        """
        with urgently():
            try:
                yield
            except BrokerError as failure:
                throttled = isinstance(failure, BrokerRefused) and failure.cause is Cause.THROTTLED
                if throttled or isinstance(failure, LoginExpired):
                    raise
                with suppress(BrokerError):
                    if (report := self.order(order_id)) and not report.status.live:
                        return
                raise


def cannot_follow(venue: str, what: str) -> BrokerRefused:
    return BrokerRefused(
        f"The {venue} account has {printable(what.strip(), 100)}, which the gate cannot follow. "
        "Close it, or move it to another account."
    )
