"""Chooses what a trial will trade, and bounds what it can cost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import ROUND_UP, Decimal
from itertools import islice

from brokers.errors import BrokerError
from brokers.market.calendars import Phase
from brokers.market.instruments import AssetClass, Instrument, Right, asset_class_of
from brokers.market.prices import flaw_in
from brokers.market.quotes import Quote
from brokers.models import Account
from brokers.protocol import Broker, OrderType, Side
from brokers.venues import connect
from guardrails_site import clock
from guardrails_site.errors import Refused
from guardrails_site.formats.amounts import ONE, ZERO, Exact, money, plain
from guardrails_site.formats.values import Value
from orders.facts.request import Request
from orders.ledger import sql
from orders.market.quotes import fetch_quotes
from orders.models import Order
from orders.trading.decide import submit_order
from policies.controls.mandate import ANY_SYMBOL
from policies.history.decisions import Requester, Route
from policies.vocabulary.intent import Intent
from policies.vocabulary.verdict import Outcome

# Cheap, and traded all day.
_STOCKS = ("F", "PFE", "SPY")
_COINS = ("BTC", "ETH")
_MICROS, _QUARTERS = ("MES", "MNQ"), {3: "H", 6: "M", 9: "U", 12: "Z"}
_MOST_TRIED = 6
# A coin's order must clear its venue's minimum at the stop's price too.
_LEAST_IN_COIN, _ABOVE_THE_MINIMUM = Decimal(10), Decimal("1.2")
# For the price to move between the plan and the trial, and for fees that the venue does not state.
_HEADROOM = Decimal("1.05")
_AWAY = {AssetClass.OPTION: Decimal("0.3"), AssetClass.FUTURE: Decimal("0.003")}
_USUALLY_AWAY = Decimal("0.02")


@dataclass(frozen=True)
class Levels:
    """A trial's prices, from the quote of the moment."""

    instrument: Instrument
    quote: Quote

    def below(self, times: int) -> Decimal:
        """Out of the market's reach for a minute, and inside a venue's price bands."""
        return self.instrument.on_tick(self.quote.bid - self._away * times, up=False)

    @property
    def entry(self) -> Decimal:
        return self.instrument.on_tick(self.quote.ask + self._away / 20, up=True)

    @property
    def target(self) -> Decimal:
        return self.instrument.on_tick(self.quote.ask + self._away * 3, up=True)

    @property
    def _away(self) -> Decimal:
        share = _AWAY.get(self.instrument.asset_class, _USUALLY_AWAY)
        return max(self.quote.bid * share, self.instrument.tick_at(self.quote.bid))


class Pick(Value):
    instrument: Instrument
    # The smallest order. The position is two of them, so that a part can be closed.
    unit: Exact
    highest_price: Exact = ZERO
    likely_cost: Exact = ZERO

    @property
    def size(self) -> Decimal:
        # So that a whole unit is left after a fee in the coin.
        return self.unit * 2 + (self.instrument.lot if self.instrument.fee_in_kind else ZERO)

    @property
    def most(self) -> Decimal:
        """If the resting order filled too, and all of it became worthless."""
        size = self.size + self.unit
        value = self.instrument.value_of(size, self.highest_price)
        return value + self.fees(size, value)

    def fees(self, size: Decimal, value: Decimal) -> Decimal:
        return 2 * self.instrument.fee_on(size, value)

    def resting(self, levels: Levels) -> Intent:
        # With a stop, which a policy may require of every open.
        return self._buy(self.unit, levels.below(1), levels.below(3), None)

    def entry(self, levels: Levels) -> Intent:
        return self._buy(self.size, levels.entry, levels.below(1), levels.target)

    def _buy(self, size: Decimal, limit: Decimal, stop: Decimal, target: Decimal | None) -> Intent:
        return Intent(
            symbol=self.instrument.symbol,
            side=Side.BUY,
            size=size,
            order_type=OrderType.LIMIT,
            limit_price=limit,
            stop_loss=stop,
            take_profit=target,
            rationale="A trial of the broker.",
        )


class Plan(Value):
    picks: tuple[Pick, ...] = ()
    # Why each other asset class of the account's cannot be tried now.
    left_out: dict[AssetClass, str] = {}

    @property
    def most(self) -> Decimal:
        return sum((pick.most for pick in self.picks), ZERO)

    def in_words(self, currency: str) -> str:
        bought = ", ".join(f"{plain(pick.size)} {pick.instrument.symbol}" for pick in self.picks)
        likely = sum((pick.likely_cost for pick in self.picks), ZERO)
        return (
            f"It will buy and then sell {bought}. That should cost about {money(likely, currency)} "
            "in spreads and known fees. The most that it can cost, if every order filled and "
            f"became worthless, is {money(self.most, currency)}."
        )


def plan_trial(account: Account, by: Requester, symbols: Sequence[str] = ()) -> Plan:
    """One instrument for each asset class in the mandate, or else those named. It only previews."""
    now, broker = sql.snapshot(account), connect(account)
    if not broker.capabilities.takes_orders:
        raise Refused("This account takes no orders from the server.")
    if now.shadow or now.policy is None:
        raise Refused("The trial sends real orders, so the account must have left shadow mode.")
    mandate = now.policy.mandate
    classes = set(mandate.asset_classes) & broker.capabilities.asset_classes
    picks, left_out = [], {}
    for asset_class in sorted(set(map(asset_class_of, symbols)) or classes):
        if named := [symbol for symbol in symbols if asset_class_of(symbol) is asset_class]:
            candidates = filter(None, map(broker.instrument, named))
        else:
            candidates = filter(None, _usual(account, broker, asset_class, mandate.symbols))
        try:
            picks.append(_first_that_passes(account, broker, by, candidates))
        except (Refused, BrokerError) as why:
            left_out[asset_class] = str(why)
    return Plan(picks=tuple(picks), left_out=left_out)


def levels_now(account: Account, broker: Broker, instrument: Instrument) -> Levels:
    quote = fetch_quotes(account, broker, [instrument]).get(instrument.symbol)
    flaw = flaw_in(quote, instrument, clock.now())
    if flaw or quote is None or quote.bid <= 0:
        raise Refused(f"The quote for {instrument.symbol} is {flaw or 'without a bid'}.")
    return Levels(instrument, quote)


def require_unused(account: Account, symbol: str) -> None:
    """So that nothing of anyone else's is cancelled or sold, or mistaken for the trial's."""
    holding = sql.snapshot(account).book.holdings.get(symbol)
    held = holding and abs(holding.position) >= holding.instrument.lot
    if held or Order.objects.filter(account=account, live=True, symbol=symbol).exists():
        raise Refused(f"The account already has a position or an order in {symbol}.")


def _first_that_passes(
    account: Account, broker: Broker, by: Requester, candidates: Iterator[Instrument]
) -> Pick:
    refusals = []
    for instrument in islice(candidates, _MOST_TRIED):
        try:
            return _pick(account, broker, by, instrument)
        except Refused as refusal:
            refusals.append(str(refusal))
    why = refusals[0] if refusals else "The broker lists nothing that was looked for."
    raise Refused(f"{why} Name another symbol, or try later.")


def _pick(account: Account, broker: Broker, by: Requester, instrument: Instrument) -> Pick:
    require_unused(account, instrument.symbol)
    if broker.session(instrument, clock.now()).phase is not Phase.REGULAR:
        raise Refused(f"The market for {instrument.symbol} is shut.")
    levels = levels_now(account, broker, instrument)
    unit = max(instrument.lot, ONE)
    if instrument.is_crypto:
        least = max(instrument.min_value, _LEAST_IN_COIN) * _ABOVE_THE_MINIMUM
        lots = least / instrument.value_of(instrument.lot, levels.quote.bid)
        unit = lots.to_integral_value(ROUND_UP) * instrument.lot
    pick = Pick(instrument=instrument, unit=unit)
    verdict = submit_order(Request(account, by, pick.entry(levels), Route.PREVIEW)).verdict
    if verdict.outcome is not Outcome.ALLOWED:
        raise Refused(f"The policy does not let {instrument.symbol} through. {verdict.message}")
    paid, got = (instrument.value_of(pick.size, p) for p in (levels.quote.ask, levels.quote.bid))
    likely = paid - got + pick.fees(pick.size, paid)
    return pick.model_copy(
        update={"highest_price": levels.entry * _HEADROOM, "likely_cost": likely}
    )


def _usual(
    account: Account, broker: Broker, asset_class: AssetClass, allowed: Sequence[str]
) -> Iterator[Instrument | None]:
    """What the mandate names comes first. It names a future by its root, and a coin either way."""
    names = [name for name in allowed if name != ANY_SYMBOL][:_MOST_TRIED]
    if asset_class is AssetClass.OPTION:
        for stock in _usual(account, broker, AssetClass.STOCK, allowed):
            if stock and broker.capabilities.option_chains:
                yield from _cheap_calls(account, broker, stock)
        return
    if asset_class is AssetClass.STOCK:
        names += _STOCKS
    elif asset_class is AssetClass.FUTURE:
        names = [root + _front_quarter() for root in (*names, *_MICROS)] + names
    else:
        settled = f":{account.currency}" if asset_class is AssetClass.PERPETUAL else ""
        coins = [name.partition("/")[0] for name in (*names, *_COINS)]
        names = [f"{coin}/{account.currency}{settled}" for coin in coins]
    for name in dict.fromkeys(names):
        if asset_class_of(name) is asset_class:
            yield broker.instrument(name)
    if (canary := broker.canary()) and canary.asset_class is asset_class:
        yield canary


def _cheap_calls(account: Account, broker: Broker, stock: Instrument) -> list[Instrument]:
    """Just out of the money, and far enough from expiry to be left alone. Puts, if it has none."""
    quote, today = fetch_quotes(account, broker, [stock]).get(stock.symbol), clock.now().date()
    if quote is None:
        return []
    chain = broker.option_chain(stock.symbol, today + timedelta(21), today + timedelta(50))
    ranked = sorted(
        (contract.right is Right.PUT, contract.expiry, abs(contract.strike - quote.mid), index)
        for index, option in enumerate(chain)
        if (contract := option.contract) and not option.is_adjusted
        if (contract.strike > quote.mid) == (contract.right is Right.CALL)
    )
    return [chain[index] for *_, index in ranked[:3]]


def _front_quarter() -> str:
    day = clock.now().date() + timedelta(days=25)
    return f"{_QUARTERS[(day.month + 2) // 3 * 3]}{day:%y}"
