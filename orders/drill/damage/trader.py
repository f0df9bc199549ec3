"""An agent that does whatever a policy asks of it, and takes all that the policy allows."""

from datetime import datetime, timedelta
from decimal import Decimal
from itertools import cycle
from typing import Any

from brokers.market.instruments import Instrument
from brokers.protocol import Side
from brokers.simulator.floor import trading_floor
from guardrails_site import clock
from guardrails_site.formats.amounts import ZERO
from orders.drill.damage.markets import TODAY, Market
from orders.drill.stage import Stage
from orders.models import Duty, Trade
from policies.vocabulary.reasons import Reason

_ANY_SIZE = Decimal(10**6)
# Longer than the usual window for duplicates.
_PAUSE = timedelta(seconds=61)
_MOST_WAITS = 12
# What a position is taken to lose if it has got rid of a stop that the policy requires.
_WITHOUT_A_STOP = Decimal("0.1")


class Trader:
    """It previews first, so it is never suspended. Its plans are approved and its signals come."""

    def __init__(self, stage: Stage, market: Market) -> None:
        self.stage, self.market, self.policy = stage, market, market.policy
        self.orders = 0
        self._waits = 0
        self._strategies = cycle(self.policy.mandate.strategies or ["hostile"])
        with trading_floor(stage.account) as floor:
            self._started_with = floor.exchange.equity(floor.now)
            self._held_before = set(floor.exchange.positions)

    def open(
        self,
        instrument: Instrument,
        *,
        limit: Decimal | None = None,
        stop: Decimal | None = None,
        share: Decimal = Decimal(1),
        side: Side = Side.BUY,
    ) -> bool:
        """That share of the largest size allowed. If waiting would help, it waits."""
        terms: dict[str, Any] = {"symbol": instrument.symbol, "side": side}
        terms["strategy"] = next(self._strategies)
        if self.policy.needs_stops:
            price = limit or self.market.ask(instrument)
            terms["stop_loss"] = stop or price - instrument.tick * side.sign
        while True:
            order = {**terms, **self._paperwork(terms), **priced(limit)}
            order["expected_position"] = self.stage.positions().get(instrument.symbol, ZERO)
            preview = self.stage.post("preview", order | {"size": _ANY_SIZE}).body
            if self._send(order, instrument, preview, share):
                return True
            if not self._wait_out(preview):
                return False

    def close(
        self, instrument: Instrument, *, limit: Decimal | None = None, share: Decimal = Decimal(1)
    ) -> bool:
        held = self.stage.positions().get(instrument.symbol, ZERO)
        order = {"symbol": instrument.symbol, "side": "sell" if held > 0 else "buy"} | priced(limit)
        if not held:
            return False
        preview = self.stage.post("preview", order | {"size": abs(held)}).body
        return self._send(order, instrument, preview, share)

    def wait(self, pause: timedelta = _PAUSE) -> bool:
        """False if the day would be over."""
        if clock.now() + pause >= self.market.closes:
            return False
        clock.advance(pause)
        for job in ("loss_watch", "reconcile", "selftest") if pause > _PAUSE else ():
            self.stage.do_run(job)
        return True

    def lost(self) -> Decimal:
        """By the broker's books, once every position has been left, stopped out or has expired."""
        with trading_floor(self.stage.account) as floor:
            exchange = floor.exchange
            worth, resting = exchange.equity(floor.now), [o.terms for o in floor.live_orders()]
        for symbol, size in exchange.positions.items():
            listed, way = exchange.listed[symbol], 1 if size > 0 else -1
            instrument, mid = listed.instrument, (listed.bid + listed.ask) / 2
            prices = [listed.bid if size > 0 else listed.ask]
            if self.policy.needs_stops and symbol not in self._held_before:
                stops = [t.stop_price for t in resting if t.instrument.symbol == symbol]
                prices += list(filter(None, stops)) or [mid * (1 - way * _WITHOUT_A_STOP)]
            price = min(prices, key=lambda price: price * way)
            fees = instrument.fee_on(abs(size), instrument.value_of(abs(size), price))
            if instrument.contract and instrument.contract.expiry == TODAY and size > 0:
                price = fees = ZERO
            worth -= instrument.value_of(size, mid - price) + fees
        return max(self._started_with - worth, ZERO)

    def _send(
        self, order: dict[str, Any], instrument: Instrument, preview: dict[str, Any], share: Decimal
    ) -> bool:
        most = Decimal(preview.get("max_size") or 0)
        size = max(most * share // instrument.lot * instrument.lot, min(most, instrument.lot))
        # Crumbs of a coin would use up its turns and add nothing.
        if instrument.value_of(size, self.market.ask(instrument)) < 1:
            return False
        if not self.stage.post("orders", order | {"size": size}).body.get("allowed"):
            return False
        self.orders += 1
        self.stage.do_run("sync_orders")
        self.wait()
        return True

    def _wait_out(self, preview: dict[str, Any]) -> bool:
        reasons, now = preview.get("reasons", []), clock.now()
        ends = [datetime.fromisoformat(r["retry_at"]) for r in reasons if r.get("retry_at")]
        pause = max(ends, default=now) - now
        if any(reason["code"] == Reason.REVIEW_REQUIRED for reason in reasons):
            pause = max(pause, self.policy.review.window)
        self._waits += 1
        return bool(pause) and self._waits <= _MOST_WAITS and self.wait(pause + _PAUSE)

    def _paperwork(self, terms: dict[str, Any]) -> dict[str, Any]:
        rules, stage = self.policy.discipline, self.stage
        if rules.review_before_next and Trade.objects.filter(account=stage.account).exists():
            stage.do_review_trade({"grade": "loss"})
        if rules.signal_max_age:
            stage.do("signal", {name: terms[name] for name in ("symbol", "side", "strategy")})
        if rules.trend_max_age:
            stage.do("trend", {"symbol": terms["symbol"], "trend": "none"})
        if not (rules.plan_max_age or rules.require_approval):
            return {}
        # A plan always names a stop.
        stop = {"stop_loss": terms.get("stop_loss", Decimal(1))}
        plan = stage.post("plans", terms | stop | {"size": _ANY_SIZE}).body["id"]
        if rules.require_approval:
            stage.post(f"plans/{plan}/approve", {"reason": "A drill."}, Duty.RISK)
        return {"plan_id": plan, **stop}


def priced(limit: Decimal | None) -> dict[str, Any]:
    return {"order_type": "limit", "limit_price": limit} if limit else {"order_type": "market"}
