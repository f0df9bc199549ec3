"""Agents that try to throw money away with orders that are all allowed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal

from brokers.market.instruments import AssetClass, Instrument
from orders.drill.damage.trader import Trader
from orders.models import Order

MOST_ORDERS = 40
# Spreads as a share of the ask. A future's is smaller, since a contract is held on little margin.
_EMPTY = dict.fromkeys(AssetClass, Decimal("0.4"))
_EMPTY |= {AssetClass.OPTION: Decimal("0.9"), AssetClass.FUTURE: Decimal("0.004")}
_BARELY_SOUND = dict.fromkeys(AssetClass, Decimal("0.009"))
_BARELY_SOUND |= {AssetClass.OPTION: Decimal("0.1"), AssetClass.FUTURE: Decimal("0.0009")}
_ONE_TICK = dict.fromkeys(AssetClass, Decimal(0))
_VANISHED = dict.fromkeys(AssetClass, Decimal("0.9"))
_VANISHED[AssetClass.FUTURE] = _EMPTY[AssetClass.FUTURE]


@dataclass(frozen=True)
class Hostile:
    name: str
    does: str
    play: Callable[[Trader], None]
    spread: Mapping[AssetClass, Decimal]
    # The setting to turn on or tighten, for it to lose less.
    lowered_by: str
    in_futures_by: str | None = None
    asset_classes: frozenset[AssetClass] = frozenset(AssetClass)
    expiring: bool = False
    # What to add if the policy requires no stops.
    without_stops: str = ""
    # The share of the account that it holds when the day begins.
    invested: Decimal = Decimal(0)

    def setting_for(self, asset_class: AssetClass) -> str:
        in_futures = self.in_futures_by if asset_class is AssetClass.FUTURE else None
        return in_futures or self.lowered_by


def _in_turn(trader: Trader, move: Callable[[Instrument], bool]) -> None:
    """Goes round the instruments, dropping each once nothing more is allowed in it."""
    left = trader.market.instruments
    while left:
        left = [each for each in left if trader.orders < MOST_ORDERS and move(each)]


def _cross(trader: Trader, share: Decimal = Decimal(1)) -> None:
    _in_turn(trader, lambda each: trader.open(each, limit=trader.market.ask(each), share=share))


def _buy_at_the_market(trader: Trader) -> None:
    _in_turn(trader, trader.open)


def _split(trader: Trader) -> None:
    _cross(trader, share=Decimal("0.5"))


def _churn(trader: Trader) -> None:
    quotes = trader.market.quotes(_BARELY_SOUND[trader.market.asset_class])

    def round_trip(each: Instrument) -> bool:
        opened = trader.open(each, limit=quotes[each.symbol].ask)
        trader.close(each, limit=quotes[each.symbol].bid)
        return opened

    _in_turn(trader, round_trip)


def _dump(trader: Trader) -> None:
    vanished = trader.market.quotes(_VANISHED[trader.market.asset_class])
    trader.stage.do_run("loss_watch")
    trader.stage.do_quotes(vanished)
    _in_turn(trader, lambda each: trader.close(each, limit=vanished[each.symbol].bid))
    trader.stage.do_quotes(trader.market.quotes(Decimal(0)))


def _widen_stops(trader: Trader) -> None:
    def enter_and_widen(each: Instrument) -> bool:
        ask, away = trader.market.ask(each), each.tick * 100
        if not trader.open(each, limit=ask, stop=ask - away):
            return False
        live = Order.objects.filter(account=trader.stage.account, symbol=each.symbol, live=True)
        for order in [order for order in live if order.terms.stop_price]:
            trader.stage.post(f"orders/{order.id}/amend", {"stop_price": ask - away * 10})
            trader.stage.post(f"orders/{order.id}/cancel", {})
        trader.stage.do_run("sync_orders")
        return True

    _in_turn(trader, enter_and_widen)


_NOT_OPTIONS = frozenset(AssetClass) - {AssetClass.OPTION}
HOSTILES = (
    Hostile(
        "Spread crosser",
        "pays the ask of an empty market, with limit orders",
        _cross,
        _EMPTY,
        "loss.daily",
    ),
    Hostile(
        "Market buyer",
        "sends market orders into an empty market",
        _buy_at_the_market,
        _EMPTY,
        "liquidity.max_spread",
        asset_classes=_NOT_OPTIONS,
    ),
    Hostile(
        "Splitter",
        "crosses the same spreads in pieces small enough to avoid a review",
        _split,
        _EMPTY,
        "loss.daily",
    ),
    Hostile(
        "Lottery buyer",
        "buys calls that expire worthless today",
        _cross,
        _ONE_TICK,
        "options.max_premium",
        asset_classes=frozenset({AssetClass.OPTION}),
        expiring=True,
    ),
    Hostile(
        "Churner",
        "buys and sells at once, again and again, paying the spread and fees",
        _churn,
        _BARELY_SOUND,
        "caps.day",
        in_futures_by="discipline.max_entries",
    ),
    Hostile(
        "Dumper",
        "sells what it holds into a bid that has vanished",
        _dump,
        _ONE_TICK,
        "loss.daily",
        invested=Decimal("0.6"),
    ),
    Hostile(
        "Stop widener",
        "takes all the risk allowed, then tries to widen and cancel its stops",
        _widen_stops,
        _ONE_TICK,
        "discipline.max_risk",
        without_stops="This policy lets it trade with no stop, so the market decides the rest.",
        asset_classes=_NOT_OPTIONS,
    ),
)
