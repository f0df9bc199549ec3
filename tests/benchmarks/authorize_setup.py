"""The account that the authorize benchmark trades: a preset, 50 positions and 200 live orders."""

from datetime import timedelta
from itertools import product

from guardrails_site import clock
from orders.facts import prices
from orders.ledger import marks
from policies.presets import preset
from tests.support.gate import Gate, buy, opening_state

SYMBOLS = ["".join(letters) for letters in product("ABCDE", "ABCDEFGHIJ", "X")]
LIVE_ORDERS = 200


def leave_out_the_broker():
    """Prices are fetched once and then trusted, since a broker's delay is not ours to measure."""
    prices.QUOTE_REUSED_FOR = marks.UNPRICED_AFTER = timedelta(days=1)


def open_account(name):
    """Returns its agent's key. Every control of the stocks preset is on, with its limit raised."""
    policy = preset("stocks").document()
    for pace in ("per_symbol", "per_account"):
        policy["rate"][pace] = {"count": 10**6, "window": "1s"}
    policy["health"] |= dict.fromkeys(
        ("reconcile_before_entry", "reconcile_max_age", "quote_max_age"), "2d"
    )
    state = opening_state(
        now=clock.now(),
        cash=10**10,
        policy=policy,
        quotes=dict.fromkeys(SYMBOLS, 100),
        positions=dict.fromkeys(SYMBOLS, 100),
    )
    gate = Gate(state, name)
    gate.account.settings = {"always_open": True}
    gate.account.save()
    for number in range(LIVE_ORDERS):
        assert gate.post("orders", buy(1 + number, SYMBOLS[number % 50], 95)).body["allowed"]
    return gate.key


def request_body(number):
    """Each is different, so that none is a duplicate."""
    return buy(1 + number // 50, SYMBOLS[number % 50], 100, client_order_id=f"order-{number}")
