"""Times agentic-guardrails 0.3.0 in process, in shadow mode, on its SQLite ledger. Prints seconds.

It needs Python 3.12, so tests/benchmarks/authorize.py runs this in an environment of its own.
"""

import asyncio
import json
import sys
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from agentic_guardrails import (
    Caps,
    Engine,
    EngineConfig,
    OrderIntent,
    OrderPlan,
    SimBroker,
    SqliteLedger,
)
from agentic_guardrails.killswitch import Freshness, KillState
from agentic_guardrails.types import Account, PriceBasis, QuoteSource

# Few, so that its ledger stays as good as empty.
ORDERS_PER_LEDGER, LEDGERS = 10, 20


async def far_off_report(symbol):
    return datetime.now(UTC).date() + timedelta(days=90)


async def time_orders(path):
    now, plenty = datetime.now(UTC), Decimal(10**9)
    caps = Caps(*[plenty] * 7)
    engine = Engine(
        SimBroker(account_state=Account(plenty, plenty)),
        SqliteLedger(path),
        EngineConfig(caps, earnings_provider=far_off_report),
    )
    healthy = KillState(
        True, Decimal(0), plenty, Decimal(0), plenty, Freshness(now), Freshness(now)
    )
    basis = PriceBasis("sto_bid", next(iter(QuoteSource)), Decimal(1), Decimal(1), now)
    expiry, seconds = now.date() + timedelta(days=30), []
    for number in range(ORDERS_PER_LEDGER):
        strike = 100 + number
        symbol = f"AAPL  {expiry:%y%m%d}P{strike * 1000:08}"
        plan = OrderPlan(
            f"order-{number}",
            "one",
            symbol,
            OrderIntent.STO,
            1,
            Decimal(1),
            Decimal(strike),
            expiry,
            basis,
            now,
        )
        began = time.perf_counter()
        result = await engine.submit(plan, healthy)
        seconds.append(time.perf_counter() - began)
        assert result.accepted, result
    return seconds


if __name__ == "__main__":
    runs = [asyncio.run(time_orders(f"{sys.argv[1]}/peer-{n}.db")) for n in range(LEDGERS)]
    print(json.dumps([second for run in runs for second in run]))
