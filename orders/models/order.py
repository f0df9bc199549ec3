from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from django.db import models
from django.db.models import Q

from brokers.models import Account
from brokers.protocol import OrderLeg, OrderType, Side, Terms, TimeInForce
from guardrails_site.access.models import Agent
from guardrails_site.formats.amounts import ZERO, plain
from guardrails_site.storage.fields import AmountField, DocumentField
from orders.book.exits import Kind
from orders.book.holding import Claim
from orders.book.owner import Owner
from orders.book.states import State
from policies.facts.combination import is_matched, needs_alone
from policies.history.decisions import Route
from policies.vocabulary.verdict import Effect


def fingerprint(
    side: Side, size: Decimal, limit: Decimal | None, stop: Decimal | None, others: Sequence[str]
) -> str:
    """What makes two orders in one symbol the same order."""
    figures = (plain(figure or ZERO) for figure in (size, limit, stop))
    return " ".join([side, *figures, " ".join(sorted(others))])


class Order(models.Model):
    """Changed only through `Ledger`, which keeps the book and the audit log in step with it."""

    id = models.CharField(primary_key=True, max_length=40)
    account = models.ForeignKey(Account, on_delete=models.PROTECT, db_index=False)
    agent = models.ForeignKey(Agent, on_delete=models.PROTECT, null=True, db_index=False)
    actor = models.CharField("sent by", max_length=170)
    route = models.CharField(max_length=20)
    decision_id = models.CharField(max_length=40, blank=True)
    client_order_id = models.CharField(max_length=100, null=True)  # noqa: DJ001
    # Another client id, given with a change. The first still answers a retry of the order.
    alias = models.CharField(max_length=100, blank=True)
    request_hash = models.CharField(max_length=32, blank=True)

    terms = DocumentField[Terms]("brokers.protocol.Terms")
    # Copied from the terms, to be searched by.
    symbol = models.CharField(max_length=45)
    # For a future, its family.
    underlying = models.CharField(max_length=45)
    fingerprint = models.CharField(max_length=190)

    strategy = models.CharField(max_length=60, blank=True)
    effect = models.CharField(max_length=5)
    # Whether it trades against the position. Every close does, and so does selling a wing.
    reduces = models.BooleanField(default=False)
    unit_value = AmountField[Decimal]()
    unit_risk = AmountField[Decimal](default=ZERO)
    unit_loss = AmountField[Decimal](default=ZERO)
    # For an agent's open: the value that is working or has filled. Copied, to be added up.
    committed = AmountField[Decimal | None](null=True)
    # For a bracket's exit, its entry. A target is linked while its stop is live, and then claims
    # nothing, since only one of the two can fill.
    parent = models.ForeignKey("self", on_delete=models.PROTECT, null=True, db_index=False)
    linked = models.BooleanField(default=False)
    # For an exit that stands in for an earlier one: the id of the stored exit that both serve.
    serves = models.CharField(max_length=120, blank=True)
    # For an entry: the venue cannot attach its stop and target, so the keeper provides them.
    exits_kept = models.BooleanField(default=False)
    trail = models.CharField(max_length=40, blank=True)
    # A change that the broker has been asked for, and has not confirmed.
    amend_to = DocumentField[Terms | None]("brokers.protocol.Terms", null=True)
    day = models.DateField("trading day")

    state = models.CharField(max_length=20, choices=[(s.value, s.value) for s in State])
    live = models.BooleanField()
    # Whether the gate ever let it go to the broker. A held or shadow order has not been.
    cleared = models.BooleanField()
    reviewed_by = models.CharField(max_length=170, blank=True)
    # For a held order that two people must approve. It is reviewed once the second has.
    needs_two = models.BooleanField(default=False)
    first_approved_by = models.CharField(max_length=170, blank=True)
    note = models.CharField(max_length=500, blank=True)
    created_at = models.DateTimeField("time")
    # When a held, shadow or authorized order lapses, or a submitting one becomes unknown.
    expires_at = models.DateTimeField(null=True)
    cancel_requested_at = models.DateTimeField(null=True)
    cancel_sent_at = models.DateTimeField(null=True)

    wire_id = models.CharField(max_length=100, null=True)  # noqa: DJ001
    # What the caller of /authorize says its order is. Only the broker's record confirms it.
    reported_id = models.CharField(max_length=100, blank=True)
    # What was authorized, while the broker's order is taken for it by its terms alone.
    fitted_to = DocumentField[Terms | None]("brokers.protocol.Terms", null=True)
    broker_order_id = models.CharField(max_length=100, null=True)  # noqa: DJ001
    # Its id before it was amended, at a venue that then issues a new one.
    replaced_id = models.CharField(max_length=100, blank=True)
    broker_changed_at = models.DateTimeField(null=True)
    filled_size = AmountField[Decimal](default=ZERO)
    filled_cost = AmountField[Decimal](default=ZERO)
    fees = AmountField[Decimal](default=ZERO)
    fees_in_kind = AmountField[Decimal](default=ZERO)
    wing_cost = AmountField[Decimal](default=ZERO)
    # For one that trades against a position: what its fills made, less its own fees.
    profit = AmountField[Decimal | None](null=True)
    filled_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["agent", "client_order_id"],
                condition=Q(client_order_id__isnull=False),
                name="one_order_per_client_id",
            ),
            models.UniqueConstraint(
                fields=["account", "broker_order_id"],
                condition=Q(broker_order_id__isnull=False),
                name="one_order_per_broker_id",
            ),
        ]
        indexes = [
            models.Index(
                fields=["account", "symbol", "fingerprint"],
                condition=Q(live=True),
                name="order_live",
            ),
            models.Index(
                fields=["account", "filled_at"],
                condition=Q(filled_at__isnull=False),
                name="order_filled",
            ),
            # With no statistics SQLite takes the narrowest index that fits. Without this one, a
            # search for an account's live orders would walk its whole history in the next.
            models.Index(fields=["account"], condition=Q(live=True), name="order_live_in_account"),
            models.Index(
                fields=["account", "created_at", "effect", "underlying", "route"],
                name="order_recent",
            ),
            models.Index(
                fields=["account", "agent", "underlying", "created_at"],
                condition=Q(committed__isnull=False),
                name="order_committed",
            ),
            models.Index(fields=["agent", "alias"], condition=Q(alias__gt=""), name="order_alias"),
            models.Index(
                fields=["account", "expires_at"],
                condition=Q(fitted_to__isnull=False),
                name="order_fitted",
            ),
            models.Index(fields=["wire_id"], name="order_wire_id"),
            models.Index(fields=["agent", "id"], name="order_by_agent"),
        ]

    def __str__(self) -> str:
        return self.id

    @property
    def closes(self) -> bool:
        return self.effect == Effect.CLOSE

    @property
    def owner(self) -> Owner:
        return Owner(self.agent_id, self.strategy)

    @property
    def remaining(self) -> Decimal:
        """What may still trade."""
        return max(self.terms.size - self.filled_size, ZERO) if self.live else ZERO

    @property
    def claimed(self) -> Decimal:
        """What may still trade, whichever way an unconfirmed change has gone."""
        asked = self.amend_to.size - self.filled_size if self.amend_to and self.live else ZERO
        return max(self.remaining, asked)

    @property
    def line(self) -> str:
        """The id that it shares with its entry, and with each exit that it has stood in for."""
        return self.serves or self.parent_id or self.id

    @property
    def is_outside(self) -> bool:
        return self.route == Route.OUTSIDE

    @property
    def in_bracket(self) -> bool:
        return self.route == Route.BRACKET

    @property
    def is_spread(self) -> bool:
        """Whether it has more than one leg."""
        return bool(self.terms.wing or self.terms.combination)

    @property
    def rests_as_limit(self) -> bool:
        return self.terms.order_type is OrderType.LIMIT

    @property
    def leaves_now(self) -> bool:
        """Whether it is a close that waits for no price."""
        at_once = self.terms.time_in_force in (TimeInForce.IOC, TimeInForce.FOK)
        at_market = self.terms.order_type is OrderType.MARKET
        if self.terms.combination:
            return False
        return self.reduces and (at_once or at_market or self.route == Route.CLOSE)

    @property
    def exit_kind(self) -> Kind | None:
        """None unless it is a stop or a target that the gate knows of, in one instrument."""
        if not self.reduces or self.leaves_now or self.is_outside or self.is_spread:
            return None
        return Kind.TARGET if self.rests_as_limit else Kind.STOP

    @property
    def exit_price(self) -> Decimal:
        price = self.terms.limit_price if self.rests_as_limit else self.terms.stop_price
        assert price is not None
        return price

    def side_in(self, symbol: str) -> Side | None:
        return next((leg.side for leg in self.terms.legs if leg.instrument.symbol == symbol), None)

    def closes_in(self, symbol: str) -> int:
        """How many of that symbol each unit takes from a position. A roll's new leg takes none."""
        if self.terms.combination is None:
            return int(self.reduces)
        legs = (leg for leg in self.terms.combination if leg.instrument.symbol == symbol)
        return sum(leg.ratio for leg in legs if leg.closes or self.closes)

    @property
    def average_price(self) -> Decimal | None:
        return round(self.filled_cost / self.filled_size, 10) if self.filled_size else None

    @property
    def closing(self) -> Decimal:
        """How much of the position it has spoken for."""
        # A held close or roll is judged again on release. Until then it must not bar a stop.
        waits = self.state == State.HELD and (self.closes or bool(self.terms.combination))
        return self.claimed if self.reduces and not (waits or self.linked) else ZERO

    @property
    def is_stop(self) -> bool:
        """Whether it protects the position now, and is not on its way out."""
        return bool(
            self.closing and self.cleared and self.terms.stop_price and not self.cancel_requested_at
        )

    def claims(self) -> list[Claim]:
        """One for each leg. The first has the whole order's money."""
        terms, reserved, spend = self.terms, ZERO, ZERO
        if not self.closes:
            reserved = self.claimed * self.unit_value
            pledges = self.reduces or (terms.instrument.contract and terms.side is Side.SELL)
            filled = (
                self.filled_size * self.unit_value
                if pledges or terms.combination
                else self.filled_cost * terms.instrument.point_value
            )
            spend = reserved + filled
        at_stake = (self.closing if self.closes else self.claimed) * self.unit_loss
        lead = Claim(
            instrument=terms.instrument,
            owner=self.owner,
            side=terms.side,
            day=self.day,
            opening=ZERO if self.reduces else self.claimed,
            closing=self.closing,
            in_spread=terms.wing is not None,
        )
        claims = [
            replace(
                lead,
                reserved=reserved,
                spend=spend,
                at_stake=at_stake,
                unknown=self.state == State.UNKNOWN,
            )
        ]
        if terms.wing:
            claims.append(replace(lead, instrument=terms.wing, side=terms.side.opposite))
        if terms.combination:
            claims = [
                self._claim_of(leg, claims[0] if leg.instrument == terms.instrument else lead)
                for leg in sorted(
                    terms.combination, key=lambda leg: leg.instrument != terms.instrument
                )
            ]
        return claims

    def _claim_of(self, leg: OrderLeg, base: Claim) -> Claim:
        legs, closes = self.terms.legs, self.closes_in(leg.instrument.symbol)
        moving = ZERO
        if leg is next((each for each in legs if each.side is Side.SELL and not each.closes), None):
            counted = self.unit_value if self.terms.side is Side.SELL else ZERO
            moving = max(needs_alone(legs).net_cash - counted, ZERO) * self.claimed
        return replace(
            base,
            instrument=leg.instrument,
            side=leg.side,
            opening=ZERO if closes else self.claimed * leg.ratio,
            closing=self.closing * closes,
            moving=ZERO if self.closes else moving,
            in_spread=is_matched(leg, legs),
        )
