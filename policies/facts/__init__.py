"""Everything that a decision may know, besides the intent and the policy. It is stored whole."""

from datetime import date
from decimal import Decimal
from enum import StrEnum

from pydantic import AwareDatetime, Field

from brokers.market.calendars import Session
from brokers.market.instruments import Instrument
from brokers.market.quotes import Quote
from brokers.protocol import Side, Terms
from guardrails_site.formats.amounts import ZERO, Exact
from guardrails_site.formats.values import Value
from policies.facts.collateral import Line
from policies.facts.combination import QuotedLeg, net_quote
from policies.facts.conduct import Conduct
from policies.facts.drawdown import Attempt, Fall
from policies.vocabulary.intent import Intent
from policies.vocabulary.regimes import Barred, Regime


class Sender(StrEnum):
    AGENT = "agent"
    PERSON = "person"
    SERVER = "server"


class Check(Value):
    """The last run of a job that reads the broker."""

    at: AwareDatetime
    problem: str | None = None


class DriftKind(StrEnum):
    OVER = "OVER"
    UNDER = "UNDER"
    # A corporate action changed an option. It blocks opens on that underlying.
    ADJUSTED = "ADJUSTED"


class Drift(Value):
    symbol: str
    underlying: str
    kind: DriftKind


class Standing(Value):
    """The account's condition, whatever the order."""

    currency: str = "USD"
    paper: bool = False
    shadow: bool = False
    # Whose opens a kill switch has stopped: "this agent", "this account" or "every account".
    halted: str | None = None
    suspended: bool = False
    reconcile: Check | None = None
    selftest: Check | None = None
    # The earliest of the protective jobs' last runs, if that is too long ago.
    protected_at: AwareDatetime | None = None
    drift: tuple[Drift, ...] = ()
    unknown_orders: int = 0
    login_expires_at: AwareDatetime | None = None
    # Positions that have had no price for too long to be counted.
    unpriced: tuple[str, ...] = ()
    blackout_until: AwareDatetime | None = None
    flattening: bool = False


class Funds(Value):
    # As the broker last reported them.
    equity: Exact
    cash: Exact
    # Cash less what has been spent since, reserved or pledged.
    free_cash: Exact
    day_start_equity: Exact
    # For an agent that has one. Its equity is this plus its profit since.
    budget: Exact | None = None


class Market(Value):
    instrument: Instrument
    session: Session
    quote: Quote | None = None
    # Since when the feed has shown this same quote.
    unchanged_since: AwareDatetime | None = None
    # The last good price, for judging a close without a quote.
    mark: Exact | None = None
    # What the order asks of the venue that it cannot do.
    unsupported: str | None = None
    # A vertical's other leg.
    wing: Instrument | None = None
    wing_quote: Quote | None = None
    # Every leg of an order that has several and is no vertical. `instrument` is one of them.
    combination: tuple[QuotedLeg, ...] = ()
    # An option's underlying.
    spot: Quote | None = None

    @property
    def legs(self) -> list[tuple[Instrument, Quote | None]]:
        """Each instrument that the order trades, with its quote."""
        wing = [(self.wing, self.wing_quote)] if self.wing else []
        several = [(leg.instrument, leg.quote) for leg in self.combination]
        return several or [(self.instrument, self.quote), *wing]

    def net_quote(self, side: Side) -> Quote | None:
        """Of one unit of the order, however many legs it has."""
        if self.combination:
            return net_quote(self.combination, side)
        quote, wing = self.quote, self.wing_quote
        if not (quote and self.wing):
            return quote
        return wing and quote.model_copy(
            update={"bid": quote.bid - wing.ask, "ask": quote.ask - wing.bid}
        )

    def terms(self, intent: Intent) -> Terms:
        legs = [leg.as_ordered() for leg in self.combination]
        return intent.terms(self.instrument, self.wing, legs)

    # On average. None if it is not limited, or the broker does not say.
    daily_volume: Exact | None = None


class Position(Value):
    """The holding in the order's symbol: the broker's figure while drift is open on it."""

    size: Exact = ZERO
    # The size of the live closes.
    closing: Exact = ZERO
    # What this agent's own orders opened and are not already closing.
    own_closable: Exact = ZERO
    wing_size: Exact = ZERO
    wing_closing: Exact = ZERO


class Exposure(Value):
    """Positions at the mid plus live opens, for each scope that the order falls in."""

    underlying: Exact = ZERO
    strategy: Exact = ZERO
    factors: dict[str, Exact] = Field(default_factory=dict)
    portfolio: Exact = ZERO
    # One of the live opens in this symbol, to name in a refusal.
    live_order: str | None = None
    # The part of `portfolio` that is futures, and those counted in minis.
    futures: Exact = ZERO
    minis: Exact = ZERO
    # Whether the order's family has a position or a live open.
    family_open: bool = False
    # The other families in its factor that are on the order's side.
    same_way: tuple[str, ...] = ()
    # The size of the position and the live opens in the order's symbol, if its volume is known.
    units: Exact = ZERO
    # Long options and live buys of them, over all underlyings.
    premium: Exact = ZERO

    @property
    def gross(self) -> Decimal:
        """What leverage is measured on."""
        return self.portfolio - self.futures


class Vanished(Value):
    """The market that a close would meet is one-sided or very wide, and has not really moved."""

    # The worst price that gives nothing away. For a vertical, net.
    worth: Exact
    given_away_today: Exact = ZERO


class Day(Value):
    ends_at: AwareDatetime
    spent: Exact = ZERO
    spent_in_week: Exact = ZERO
    spent_in_month: Exact = ZERO
    entries: int = 0
    profit: Exact = ZERO
    strategy_profit: Exact = ZERO
    # A loss limit that was reached earlier today holds, whatever prices do next.
    loss_limit_reached: bool = False
    strategy_loss_limit_reached: bool = False
    # What positions and live orders can still lose with no help from the market.
    reserved: Exact | None = None
    strategy_reserved: Exact | None = None
    drawdown: Fall | None = None
    week: Fall | None = None
    vanished: Vanished | None = None


class Twin(Value):
    """An order with the same symbol, side and prices that is live or lately filled."""

    size: Exact
    id: str
    state: str


class Window(Value):
    seconds: int
    count: int = 0
    value: Exact = ZERO
    oldest: AwareDatetime | None = None


class Recent(Value):
    """Looked up only for the windows that the policy in force has."""

    twins: tuple[Twin, ...] = ()
    opens_in_symbol: Window | None = None
    opens_in_account: Window | None = None
    closes_by_agent: Window | None = None
    # The agent's opens in the underlying, since the last one that a person approved.
    unreviewed: Exact = ZERO
    # And since the last that two people did.
    unseconded: Exact = ZERO
    # The nearest price of the account's own limit orders on an open's other side.
    resting_against: Exact | None = None


class OptionBook(Value):
    """The options on the order's underlying."""

    held: tuple[Line, ...] = ()
    # What live orders for a single leg are selling. The worst case is that only these fill.
    selling: tuple[Line, ...] = ()
    # Less those being sold.
    shares: Exact = ZERO
    # Where another owner is short calls: the others' calls, and the whole account's shares.
    others_calls: tuple[Line, ...] = ()
    all_shares: Exact = ZERO
    # Whether an order is live on a contract of this one.
    in_flight: bool = False
    # These two are over the whole account, and count live orders.
    expiry_collateral: Exact = ZERO
    spreads: Exact = ZERO
    # The next report of the underlying, and of the company that it follows.
    earnings: dict[str, date] = Field(default_factory=dict)
    guard_closed_today: bool = False
    # Whether `held` has a condor, whose narrower side is not counted.
    netted: bool = False


class RegimeReading(Value):
    asset: str
    source: str
    at: AwareDatetime
    # By the daily closes, and then by the live price if that differs. Both sets of bars apply.
    regimes: tuple[Regime, ...]
    volatility: str
    score: int | None = None
    max_size_fraction: Exact
    barred_by_source: tuple[Barred, ...] = ()
    no_adding: bool = False
    # The most that the source allows, where it allows some.
    max_leverage: Exact | None = None
    source_hash: str | None = None


class Group(Value):
    """Totals over every account in the group, this one included."""

    name: str
    max_exposure: Exact | None = None
    exposure: Exact = ZERO
    daily_loss: Exact | None = None
    profit: Exact = ZERO
    reserved: Exact = ZERO
    loss_limit_reached: bool = False
    # Another account's last reconcile is too old or failed.
    unread: bool = False


class Amended(Value):
    """The prices that an order had before the change that is being judged."""

    limit_price: Exact | None = None
    stop_price: Exact | None = None


class Own(Value):
    """The sub-account of the agent that the order is for. What is left out is as the account's."""

    # The name of its table in a policy.
    agent: str
    funds: Funds | None = None
    exposure: Exposure | None = None
    day: Day | None = None
    recent: Recent | None = None
    options: OptionBook | None = None
    conduct: Conduct | None = None
    attempt: Attempt | None = None


class Facts(Value):
    now: AwareDatetime
    sender: Sender
    # A person, or an earlier step of the same request, has already cleared it for review.
    reviewed: bool = False
    standing: Standing
    # None until the broker has been read.
    funds: Funds | None = None
    # None if the symbol could not be resolved; `lookup_failed` if the broker could not be asked.
    market: Market | None = None
    lookup_failed: bool = False
    position: Position = Position()
    exposure: Exposure = Exposure()
    day: Day
    recent: Recent = Recent()
    # For an option, or for shares that have options on them.
    options: OptionBook | None = None
    # The new leg of the assignment guard's own roll.
    rolling: bool = False
    regime: RegimeReading | None = None
    regime_problem: str | None = None
    conduct: Conduct = Conduct()
    attempt: Attempt | None = None
    group: Group | None = None
    amends: Amended | None = None
    # The server will send it in slices, within the order cap and the rate limits.
    sliced: bool = False
    # Why the rebalance that it begins needs a person.
    held_with: str | None = None
    own: Own | None = None

    @property
    def predate_loss_room(self) -> bool:
        """Such a decision replays by the rules that made it, where those have changed since."""
        return self.day.reserved is None

    def of_agent(self) -> "Facts":
        """As if the agent's sub-account were the whole account."""
        assert self.own is not None
        own = {name: fact for name, fact in self.own if isinstance(fact, Value)}
        return self.model_copy(update={**own, "group": None, "regime": None, "own": None})

    def takes_from_position(self, side: Side) -> bool:
        """As `reduces`, but one such leg is enough, so a roll does."""
        legs = self.market.combination if self.market else ()
        return any(leg.closes for leg in legs) or self.reduces(side)

    def reduces(self, side: Side) -> bool:
        """Whether the order trades against the position, in every leg of a combination."""
        if self.market and self.market.combination:
            return all(leg.closes for leg in self.market.combination)
        return self.position.size * side.sign < 0
