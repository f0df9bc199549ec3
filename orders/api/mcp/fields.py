"""The tools' arguments, in as few words as a model needs: it reads them all on every turn."""

from functools import partial
from typing import Any

from brokers.market.history import Timeframe
from brokers.protocol import OrderType, Side, TimeInForce
from policies.vocabulary.intent import TRAILING_STOP

Fields = dict[str, Any]


def _field(kind: str | list[str], description: str = "") -> Fields:
    return {"type": kind, "description": description} if description else {"type": kind}


text = partial(_field, "string")
amount = partial(_field, ["number", "string"])
whole = partial(_field, "integer")
switch = partial(_field, "boolean")


def choice(*choices: str) -> Fields:
    return {"type": "string", "enum": [str(each) for each in choices]}


def undescribed(fields: Fields) -> Fields:
    return {
        name: {key: value for key, value in field.items() if key != "description"}
        for name, field in fields.items()
    }


ACCOUNT = {"account": text()}
SYMBOL = {"symbol": text()}
SIDE = {"side": choice(*Side)}
STRATEGY = {"strategy": text()}
RATIONALE = {"rationale": text("Why. People read it; no rule does.")}
EXITS = {"stop_loss": amount("A stop's price."), "take_profit": amount("A target's price.")}
PRICES = {"limit_price": amount(), "stop_price": amount()}
ORDER_ID = {"order_id": text()}
PLAN_ID = {"plan_id": text()}
REASON = {"reason": text()}
LIMIT = {"limit": whole()}
WAIT = {"wait": whole("Seconds, up to 30.")}
ONCE = {"client_order_id": text("A repeat with the same id is never carried out twice.")}
TIMEFRAME = {"timeframe": choice(*Timeframe)}

ORDER = SIDE | {"order_type": choice(*OrderType, TRAILING_STOP)}
ORDER_OPTIONS = {
    "symbol": text(
        "AAPL, option TQQQ261120P00080000, crypto BTC/USD, perpetual BTC/USDT:USDT, future MNQZ26."
    ),
    "size": amount("Shares, contracts or coins."),
    "notional": amount("In place of size, a sum of money."),
    "legs": {
        "description": "In place of symbol, 2 to 4 options: a vertical, condor, butterfly or roll. "
        "Then side is sell for a net credit and buy for a net debit, and limit_price is net.",
        "type": "array",
        "items": {
            "type": "object",
            "properties": SYMBOL | SIDE | {"ratio": whole("2 for a butterfly's body.")},
            "required": ["symbol", "side"],
        },
    },
    **PRICES,
    "trail": amount('For a trailing_stop: "5%", or an amount.'),
    "time_in_force": choice(*TimeInForce),
    **EXITS,
    **ONCE,
    "expected_position": amount("What you believe you hold in this symbol."),
    "reduce_only": switch("Refuse it unless it only reduces a position."),
    "allow_resize": switch("If only the size is at fault, place the largest that passes."),
    "leverage": amount(),
    **PLAN_ID,
    **STRATEGY,
    **RATIONALE,
    **ACCOUNT,
}
