from dataclasses import dataclass

from brokers.models import Account
from orders.book.exits import Exit
from policies.facts import Amended
from policies.history.decisions import Requester, Route
from policies.vocabulary.intent import Intent


@dataclass(frozen=True)
class Request:
    """An order on its way to a decision."""

    account: Account
    by: Requester
    intent: Intent
    route: Route
    # Review has been dealt with. Every other control still runs.
    reviewed: bool = False
    # The held or amended order that is being judged again, which must not count against itself.
    held_order_id: str = ""
    # The new leg of the assignment guard's roll.
    rolling: bool = False
    # The live order that this one is to become.
    amends: Amended | None = None
    # The ids of live orders to judge it without, since they would make way for it.
    set_aside: tuple[str, ...] = ()
    # The stored exit that it is to serve.
    serves: Exit | None = None
    # What a retry is known by, if not by its intent.
    digest: str = ""
    # A slice of a rebalance, which may well be the same as the last.
    in_rebalance: bool = False
    # Why the rebalance that it begins needs a person.
    held_with: str | None = None
    held_for_two: bool = False
    # The broker has just been asked whether a sale's proceeds are in.
    cash_read: bool = False

    @property
    def owner(self) -> int | None:
        """The agent whose position it trades, or None for the team."""
        return self.by.owner
