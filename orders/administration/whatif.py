"""What-ifs that are asked for on a proposal's page, and the job that runs them."""

import os
import re
import subprocess
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from pydantic import TypeAdapter, ValidationError

from brokers.models import Account
from brokers.protocol import Side
from brokers.statements.read import (
    History,
    Kind,
    PastTrade,
    Skipped,
    read_history,
    with_fills_joined,
)
from guardrails_site import clock
from guardrails_site.access.models import Person
from guardrails_site.access.permissions import Action, require
from guardrails_site.errors import Refused
from guardrails_site.formats.amounts import PositiveAmount, money
from guardrails_site.formats.tables import some_of
from guardrails_site.processes.command import OWN_COMMAND
from guardrails_site.storage.locks import locked
from orders.ledger import sql
from orders.models import Entry, EntryKind
from orders.models.whatif import Findings, Question, WhatIf
from policies.models.drafts import Draft
from policies.vocabulary.verdict import Outcome

# In a process of its own, since it stops the clock and needs an empty database.
COMMAND = [*OWN_COMMAND, "whatif_run"]
MOST_OWN_TRADES = 10_000
MOST_WAITING = 3
LONGEST_SECONDS = 900
_LOWEST_PRIORITY = 19
_MOST_ORDERS_KEPT, _MOST_POINTS_KEPT = 200, 500
_LOCK = "whatif_rows"
_KINDS = {
    EntryKind.FILL: Kind.TRADE,
    EntryKind.SPLIT: Kind.SPLIT,
    **dict.fromkeys((EntryKind.EXPIRY, EntryKind.ASSIGNMENT, EntryKind.EXERCISE), Kind.SETTLEMENT),
}


def starting_cash(typed: str) -> Decimal:
    plain_figure = re.sub(r"^\$|,(?=\d{3}(\D|$))", "", typed.strip())
    try:
        return Decimal(TypeAdapter(PositiveAmount).validate_python(plain_figure))
    except ValidationError:
        raise Refused("The starting cash must be an amount above zero, such as 25000.") from None


def skipped_in_words(skipped: Sequence[Skipped]) -> list[str]:
    rows = defaultdict(list)
    for each in skipped:
        rows[each.what].append(str(each.row))
    return [f"Skipped, {what}: {len(of):,} (rows {some_of(of)})." for what, of in rows.items()]


def ask_what_if(*, draft: Draft, by: Person, raw: bytes | None, name: str, cash: str) -> WhatIf:
    """With no file it plays the account's own trades, from the equity that it had before them."""
    require(by, Action.CHANGE_POLICY)
    history, agents = (read_history(raw), {}) if raw is not None else _own_past(draft.account)
    book = sql.snapshot(draft.account).book
    usual = (book.live_equity() or 0) - (0 if raw is not None else book.lifetime_profit())
    start = starting_cash(cash or f"{usual:.2f}")
    always_open = raw is None and bool(draft.account.settings.get("always_open"))
    question = Question(
        history=history, policy=draft.policy, cash=start, agents=agents, always_open=always_open
    )
    title = f"{name[:60] or 'Its own trades'}, from {money(start, draft.account.currency)}"
    with locked(_LOCK):
        if WhatIf.objects.exclude(question=None).count() >= MOST_WAITING:
            raise Refused(f"{MOST_WAITING} histories are waiting already. Try again shortly.")
        WhatIf.objects.filter(draft=draft, question=None).delete()
        return WhatIf.objects.create(
            draft=draft, asked_by=by.actor, asked_at=clock.now(), title=title, question=question
        )


def _own_past(account: Account) -> tuple[History, dict[int, str]]:
    entries = Entry.objects.filter(account=account, kind__in=_KINDS).select_related(
        "agent", "order"
    )
    trades: list[PastTrade] = []
    agents = {}
    for entry in list(entries.order_by("-pk")[:MOST_OWN_TRADES])[::-1]:
        if not (entry.instrument and entry.size):
            continue
        trade = PastTrade(
            row=len(trades) + 1,
            at=entry.booked_at,
            symbol=entry.instrument.symbol,
            side=Side.BUY if entry.size > 0 else Side.SELL,
            size=abs(entry.size),
            price=round(entry.cost / entry.size, 10),
            fees=-entry.cash,
            multiplier=entry.instrument.point_value,
            kind=_KINDS[EntryKind(entry.kind)],
            opens=not entry.order.reduces if entry.order else None,
            order=entry.order_id or "",
        )
        trades.append(trade)
        agents[trade.row] = entry.agent.name if entry.agent else ""
    if not any(trade.kind is Kind.TRADE for trade in trades):
        raise Refused("This account has no trades yet. Choose a file of trades from elsewhere.")
    joined = with_fills_joined(trades)
    return History(source="the ledger", trades=joined, skipped=[], has_times=True), agents


def run_what_ifs() -> None:
    """One that was cut short by a restart is run again."""
    while waiting := WhatIf.objects.exclude(question=None).order_by("pk").first():
        try:
            _set(waiting, question=None, findings=_for_the_page(_run(waiting)))
        except (OSError, ValidationError):
            _set(waiting, question=None, problem="It did not finish. See the server's log.")


def _run(asked: WhatIf) -> Findings:
    def note(percent: int) -> None:
        if percent % 5 == 0:
            _set(asked, percent=percent)

    assert asked.question is not None
    return Findings.model_validate_json(ask_the_engine(asked.question.model_dump_json(), note=note))


def ask_the_engine(
    question: str,
    *options: str,
    note: Callable[[int], None] = lambda percent: None,
    seconds: float = LONGEST_SECONDS,
    niceness: int = _LOWEST_PRIORITY,
) -> str:
    """Returns the last line that it printed, which is its answer if it finished in time."""
    pipe, line = subprocess.PIPE, ""
    with subprocess.Popen(
        [*COMMAND, *options], stdin=pipe, stdout=pipe, encoding="utf-8"
    ) as process:
        assert process.stdin is not None
        assert process.stdout is not None
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, process.pid, max(niceness, os.nice(0)))
        deadline = threading.Timer(seconds, process.kill)
        deadline.daemon = True
        deadline.start()
        try:
            process.stdin.write(question)
            process.stdin.close()
            for line in process.stdout:
                if line.strip().isdecimal():
                    note(int(line))
        except BaseException:
            process.kill()
            raise
        finally:
            deadline.cancel()
    return line


def _for_the_page(found: Findings) -> Findings:
    stopped = [order for order in found.orders if order.outcome is not Outcome.ALLOWED]
    every = -(-len(found.curve) // _MOST_POINTS_KEPT)
    curve = found.curve[::-every][::-1]
    return found.model_copy(update={"orders": stopped[:_MOST_ORDERS_KEPT], "curve": curve})


def _set(asked: WhatIf, **changes: Any) -> None:
    with locked(_LOCK):
        WhatIf.objects.filter(pk=asked.pk).update(**changes)
