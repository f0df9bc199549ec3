"""Compares the rows that the gate works from with what the log says that they should be."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from django.db.models import Exists, F, Max, Model, OuterRef, Q, QuerySet, TextField, Value
from django.db.models.functions import Cast, Concat, StrIndex
from django.utils.module_loading import import_string

from brokers.models import Account
from guardrails_site.access.renames import present_names
from guardrails_site.audit import rows
from guardrails_site.audit.models import Event
from guardrails_site.audit.rows import Row
from guardrails_site.storage.fields import AmountField, DocumentField
from guardrails_site.storage.locks import locked
from orders.book.states import State
from orders.models import Entry, EntryKind, Order
from orders.monitoring.compliance.histories import MISSHAPEN, ORDER_PREFIX, fold, histories
from orders.monitoring.outstanding import standing_halts
from policies.models import Decision

Stored = dict[str, Any]

_FIELDS: dict[type[Model], dict[str, Any]] = {
    model: {field.attname: field for field in model._meta.concrete_fields}
    for model in (Order, Decision, Entry)
}
_ENTRY_EVENTS = {f"ledger.{kind}": kind for kind in EntryKind.values}
# An order takes its time when the lock is taken, and its event a moment later.
_SAME_TRANSACTION = timedelta(minutes=5)


def order_faults(chain: str, logged: Mapping[str, list[Row]]) -> Iterator[str]:
    for order_id, _ in _order_faults(chain, logged):
        # It may only have changed between the two reads.
        with locked(chain):
            faults = list(_order_faults(chain, histories(chain, [order_id])))
        yield from (f"The order {order_id} {fault}." for _, fault in faults)


def decision_faults(account: Account | None, batch: Sequence[Row]) -> Iterator[str]:
    logged = [(str(row.data.get("decision")), row) for row in batch if row.kind == "decision"]
    wanted = Decision.objects.filter(pk__in=[name for name, _ in logged])
    stored = {row["id"]: row for row in _stored(wanted, agent_name="agent__name")}
    for name, row in logged:
        fault = "cannot be read in the log"
        with suppress(*MISSHAPEN):
            fault = _fault(Decision, stored.get(name), _decision_columns(account, row))
        if fault:
            yield f"The decision {name} {fault}."


def entry_faults(account: Account, batch: Sequence[Row]) -> Iterator[str]:
    logged = [row for row in batch if row.kind in _ENTRY_EVENTS and "identity" in row.data]
    names = [str(row.data["identity"]) for row in logged]
    wanted = Entry.objects.filter(account=account, identity__in=names)
    stored = {row["identity"]: row for row in _stored(wanted)}
    for name, row in zip(names, logged, strict=True):
        order_id = row.subject if row.subject.startswith(ORDER_PREFIX) else None
        columns = row.data | {"kind": _ENTRY_EVENTS[row.kind], "order_id": order_id}
        if fault := _fault(Entry, stored.get(name), columns):
            yield f"The ledger entry of row {row.seq} {fault}."


def halt_faults(chains: Collection[str]) -> Iterator[str]:
    """Halts that the log says are in force, and that the gate would not find."""

    def logged(kind: str) -> dict[str, Row]:
        found = rows.read(Event.objects.filter(chain__in=chains, kind=kind))
        return {str(row.data.get("halt")): row for row in found}

    # In this order, one that is started or lifted between the reads is no fault.
    started = logged("halt.started")
    standing = {str(halt.pk): halt for halt in standing_halts()}
    for number in sorted(started.keys() - logged("halt.lifted").keys()):
        halt, data = standing.get(number), started[number].data
        scope = str(data.get("scope"))
        if halt and halt.agent and scope != halt.scope:
            scope = f"agent {present_names().get(scope.removeprefix('agent '))}"
        if not halt or (halt.scope, halt.suspension) != (scope, data.get("suspension")):
            yield f"The halt on {data.get('scope')} was lifted or changed off the record."


def invented_rows(account: Account | None, most: int) -> Iterator[str]:
    """Rows that no event speaks of, which reading the log would never come across."""
    its_event = (
        Event.objects.filter(pk=OuterRef("event_id"))
        .alias(place=StrIndex("record", Concat(Value('"decision":"'), OuterRef("pk"), Value('"'))))
        .filter(place__gt=0)
    )
    decisions = Decision.objects.filter(~Exists(its_event), account=account)
    for name in decisions.values_list("pk", flat=True)[:most]:
        yield f"The decision {name} is not in the log."
    if account is None:
        return
    # As an expression, so that SQLite looks events up by their subject and not by their chain.
    in_chain = Event.objects.alias(of=Concat("chain", Value(""))).filter(of=account.chain)
    unlogged = ~Exists(in_chain.filter(subject=OuterRef("pk"))) | ~Q(pk__startswith=ORDER_PREFIX)
    for name in Order.objects.filter(unlogged, account=account).values_list("pk", flat=True)[:most]:
        yield f"The order {name} is not in the log."
    if extra := _unlogged_entries(account):
        yield f"The ledger has entries that are not in the log: {extra}."


def _unlogged_entries(account: Account) -> int:
    events = Event.objects.filter(chain=account.chain)
    with locked(account.chain):
        last_entry = Entry.objects.aggregate(last=Max("pk"))["last"] or 0
        last_event = events.order_by("-seq").values_list("seq", flat=True).first() or 0
    entries = Entry.objects.filter(account=account, pk__lte=last_entry).count()
    return max(entries - events.filter(kind__in=_ENTRY_EVENTS, seq__lte=last_event).count(), 0)


def _order_faults(chain: str, logged: Mapping[str, list[Row]]) -> Iterator[tuple[str, str]]:
    wanted = Order.objects.filter(pk__in=list(logged))
    stored = {row["id"]: row for row in _stored(wanted, agent_name="agent__name")}
    for order_id, history in logged.items():
        row, order = stored.get(order_id), fold(history)
        if order is None:
            if row and f"account:{row['account_id']}" == chain:
                yield order_id, "is not in the log"
            continue
        columns: dict[str, Any] = {**order.columns, "account_id": int(chain.partition(":")[2])}
        if "agent_id" in columns:
            columns.pop("agent_name", None)
        with suppress(*MISSHAPEN):
            columns["live"] = State(columns["state"]).live
            columns["symbol"] = columns["terms"]["instrument"]["symbol"]
        if row and not _close_in_time(row["created_at"], order.first.at):
            columns["created_at"] = order.first.fields.get("at")
        if fault := _fault(Order, row, columns):
            yield order_id, fault


def _close_in_time(one: datetime | None, other: datetime | None) -> bool:
    return one is not None and other is not None and abs(one - other) <= _SAME_TRANSACTION


def _decision_columns(account: Account | None, row: Row) -> dict[str, Any]:
    data = row.data
    codes = dict.fromkeys(reason["code"] for reason in data["verdict"].get("reasons", ()))
    return {
        "event_id": row.id,
        "account_id": account.pk if account else None,
        "at": row.fields["at"],
        "reason_codes": " ".join(codes),
        "agent_name": data["agent"],
        **{name: data[name] for name in ("route", "symbol", "outcome", "policy_version")},
    }


def _stored(table: QuerySet[Any], **more: str) -> Iterator[Stored]:
    """Amounts and documents come as their text, since one that was edited may not parse."""
    fields = _FIELDS[table.model]
    as_text = {name for name, f in fields.items() if isinstance(f, AmountField | DocumentField)}
    columns = [Cast(name, TextField()) if name in as_text else F(name) for name in fields]
    names = [*fields, *more]
    for values in table.values_list(*columns, *more.values()):
        yield dict(zip(names, values, strict=True))


def _fault(model: type[Model], stored: Stored | None, logged: Mapping[str, Any]) -> str:
    if stored is None:
        return "is in the log, and its row is gone"
    differing = [
        name
        for name, value in logged.items()
        if name in stored and stored[name] != value
        if not _means_the_same(_FIELDS[model].get(name), stored[name], value)
    ]
    then, now = str(logged.get("agent_name")), stored.get("agent_name")
    if "agent_name" in differing and present_names().get(then, then) == now:
        differing.remove("agent_name")
    return f"disagrees with the log in {', '.join(sorted(differing))}" if differing else ""


def _means_the_same(field: object, stored: Any, logged: Any) -> bool:
    with suppress(*MISSHAPEN):
        if isinstance(field, DocumentField):
            shape = import_string(field.shape)
            return bool(shape.model_validate_json(stored) == shape.model_validate(logged))
        if isinstance(field, AmountField):
            return Decimal(stored) == Decimal(logged)
        if isinstance(stored, datetime):
            return stored == datetime.fromisoformat(logged)
        if isinstance(stored, date):
            return stored == date.fromisoformat(logged)
    return False
