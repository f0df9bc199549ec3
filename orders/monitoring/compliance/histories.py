"""What the log says of an order: its first event, with each `order.changed` laid over it."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from brokers.protocol import Terms
from guardrails_site.audit import rows
from guardrails_site.audit.models import Event
from guardrails_site.audit.rows import Row
from policies.history.decisions import Route

ORDER_PREFIX = "ord_"
# What reading a record can raise, if someone has changed its shape.
MISSHAPEN = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)

_FILLS = ("filled_size", "filled_cost", "fees", "fees_in_kind")
_UNTOUCHED: dict[str, Any] = {
    **dict.fromkeys(("reviewed_by", "note", "reported_id", "replaced_id"), ""),
    **dict.fromkeys((*_FILLS, "wing_cost"), "0"),
    **dict.fromkeys(("cancel_requested_at", "cancel_sent_at", "filled_at")),
    **dict.fromkeys(("broker_order_id", "broker_changed_at", "client_order_id", "wire_id")),
    "parent_id": None,
    "linked": False,
}
_NEVER_DECIDED = "The gate never decided it."
_ASKED = Terms.model_fields.keys() - {"instrument", "wing"}


@dataclass
class LoggedOrder:
    first: Row
    # By the names of `Order`'s columns, in the log's spelling.
    columns: dict[str, Any]
    # Why the gate cannot answer for what the broker has.
    unauthorized: str = ""


def histories(chain: str, ids: Iterable[str], at_hand: Sequence[Row] = ()) -> dict[str, list[Row]]:
    """Every event about these orders, oldest first. Rows `at_hand` are not read again."""
    found: dict[str, list[Row]] = {order_id: [] for order_id in ids}
    known = {row.id: row for row in at_hand}
    # By subject alone: given the chain too, SQLite may choose to walk the whole chain.
    pks = list(Event.objects.filter(subject__in=list(found)).values_list("pk", flat=True))
    unread = [pk for pk in pks if pk not in known]
    for start in range(0, len(unread), rows.BATCH):
        some = Event.objects.filter(pk__in=unread[start : start + rows.BATCH])
        known |= {row.id: row for row in rows.read(some)}
    for row in sorted((known[pk] for pk in pks if pk in known), key=lambda row: row.seq):
        if row.chain == chain:
            found[row.subject].append(row)
    return found


def fold(history: Iterable[Row]) -> LoggedOrder | None:
    """None if no readable event made the order."""
    order, judged_again = None, False
    with suppress(*MISSHAPEN):
        for row in history:
            if order is None:
                order = _made_by(row)
            elif row.kind == "decision":
                judged_again = row.data.get("outcome") == "allowed"
            elif row.kind == "order.changed":
                if "terms" in row.data and not judged_again:
                    _note_if_beyond(order, row.data["terms"])
                judged_again = judged_again and not {"terms", "cleared"} & row.data.keys()
                order.columns |= row.data
                if "route" in row.data:
                    order.unauthorized = (
                        _NEVER_DECIDED if row.data["route"] == Route.OUTSIDE else ""
                    )
    return order


def _made_by(row: Row) -> LoggedOrder | None:
    if row.kind == "decision" and "order" in row.data:
        return LoggedOrder(row, _UNTOUCHED | _decided(row) | row.data["order"])
    if row.kind == "order.found":
        columns = _UNTOUCHED | _found(row.data) | row.data["order"]
        return LoggedOrder(row, columns, _why_unauthorized(row.data))
    return None


def _decided(row: Row) -> dict[str, Any]:
    data = row.data
    intent, verdict = data.get("intent", {}), data["verdict"]
    columns = {
        "actor": row.actor,
        "route": data["route"],
        "decision_id": data["decision"],
        "client_order_id": intent.get("client_order_id"),
        "strategy": intent.get("strategy", ""),
        "effect": verdict["effect"],
        "unit_value": verdict["unit_value"],
        "unit_loss": verdict.get("unit_loss", "0"),
        "cleared": data["outcome"] == "allowed",
        "agent_name": data["agent"],
    }
    if market := data.get("facts", {}).get("market"):
        terms = {name: intent[name] for name in _ASKED & intent.keys()}
        size = verdict.get("resized_to") or intent.get("size")
        columns["terms"] = terms | {"instrument": market["instrument"], "size": size}
    return columns


def _found(data: Mapping[str, Any]) -> dict[str, Any]:
    report = data["broker_order"]
    columns = {
        "terms": report["terms"],
        "broker_order_id": report["id"],
        "effect": data["effect"],
        "state": data["state"],
        "cleared": True,
    }
    if data.get("prefilled"):
        columns |= {name: report[name] for name in _FILLS}
    return columns


def _why_unauthorized(found: Mapping[str, Any]) -> str:
    if found.get("parent"):
        return ""
    if found.get("claimed"):
        return f"It was placed under {found['claimed']}, which it does not match."
    if found.get("prefilled"):
        return "It was at the broker when the account was first read."
    return _NEVER_DECIDED


def _note_if_beyond(order: LoggedOrder, new: Mapping[str, Any]) -> None:
    old = order.columns["terms"]
    beyond = Decimal(new["size"]) > Decimal(old["size"])
    if old.get("stop_price"):
        beyond |= new.get("stop_price") != old["stop_price"]
    if old.get("limit_price"):
        sign, limit = 1 if old["side"] == "buy" else -1, new.get("limit_price")
        beyond |= not limit or (Decimal(limit) - Decimal(old["limit_price"])) * sign > 0
    # A venue resizes a bracket's exits by itself, as the entry fills.
    if beyond and not order.unauthorized and not order.columns["parent_id"]:
        order.unauthorized = "It was changed at the broker, beyond what the gate allowed."
