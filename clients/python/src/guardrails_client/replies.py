"""The server's replies, read strictly. A reader raises on anything that needs a guess."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Self, TypeVar

T = TypeVar("T")
Document = dict[str, Any]

_ENDED_SHORT = {"canceled", "rejected", "expired"}
_NOT_CLEARED = {"held", "shadow"}
_AT_BROKER = {"submitting", "working", "partially_filled", "filled", "unknown"}
_STATES = {"authorized", *_NOT_CLEARED, *_AT_BROKER, *_ENDED_SHORT}


def exactly(kind: type[T], value: object) -> T:
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}")
    return value


def document(value: object) -> Document:
    return exactly(dict, value)


def results(value: object) -> list[Document]:
    return [document(row) for row in exactly(list, document(value)["results"])]


def reason_codes(reply: Document) -> tuple[str, ...]:
    return tuple(exactly(str, code) for code in exactly(list, reply["reason_codes"]))


def amount(value: object) -> Decimal:
    figure = Decimal(str(value))
    if not figure.is_finite():
        raise ValueError("expected a finite amount")
    return figure


def _text_or_none(value: object) -> str | None:
    return None if value is None else exactly(str, value)


def _one_of(choices: set[str], value: object) -> str:
    if (text := exactly(str, value)) not in choices:
        raise ValueError(f"expected one of {sorted(choices)}")
    return text


@dataclass(frozen=True)
class Order:
    id: str
    state: str
    symbol: str
    side: str
    size: Decimal
    filled_size: Decimal
    client_order_id: str | None
    broker_client_order_id: str | None
    broker_order_id: str | None
    cancel_requested: bool
    note: str
    document: Document = field(repr=False)

    @classmethod
    def read(cls, value: object) -> Self:
        reply = document(value)
        return cls(
            id=exactly(str, reply["id"]),
            state=_one_of(_STATES, reply["state"]),
            symbol=exactly(str, reply["symbol"]),
            side=_one_of({"buy", "sell"}, reply["side"]),
            size=amount(reply["size"]),
            filled_size=amount(reply["filled_size"]),
            client_order_id=_text_or_none(reply["client_order_id"]),
            broker_client_order_id=_text_or_none(reply["broker_client_order_id"]),
            broker_order_id=_text_or_none(reply["broker_order_id"]),
            cancel_requested=exactly(bool, reply["cancel_requested"]),
            note=exactly(str, reply["note"]),
            document=reply,
        )

    @property
    def ended_unfilled(self) -> bool:
        return self.state in _ENDED_SHORT and not self.filled_size


@dataclass(frozen=True)
class Decision:
    """True only if allowed. That is the gate's answer; the broker's is in `order.state`."""

    allowed: bool
    would_allow: bool
    outcome: str
    reason_codes: tuple[str, ...]
    message: str
    max_size: Decimal | None
    modified_intent: Document | None
    replayed: bool
    order: Order | None
    document: Document = field(repr=False)

    @classmethod
    def read(cls, value: object) -> Self:
        reply = document(value)
        resized = reply["modified_intent"]
        decision = cls(
            allowed=exactly(bool, reply["allowed"]),
            would_allow=exactly(bool, reply["would_allow"]),
            outcome=_one_of({"allowed", "blocked", "review"}, reply["outcome"]),
            reason_codes=reason_codes(reply),
            message=exactly(str, reply["message"]),
            max_size=None if reply["max_size"] is None else amount(reply["max_size"]),
            modified_intent=None if resized is None else document(resized),
            replayed=exactly(bool, reply["replayed"]),
            order=None if reply["order"] is None else Order.read(reply["order"]),
            document=reply,
        )
        cleared = decision.order is None or decision.order.state not in _NOT_CLEARED
        if decision and not (decision.would_allow and decision.outcome == "allowed" and cleared):
            raise ValueError("the decision contradicts itself")
        return decision

    def __bool__(self) -> bool:
        return self.allowed


@dataclass(frozen=True)
class Position:
    symbol: str
    size: Decimal
    document: Document = field(repr=False)

    @classmethod
    def read(cls, reply: Document) -> Self:
        return cls(exactly(str, reply["symbol"]), amount(reply["size"]), reply)
