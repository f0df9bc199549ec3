"""Once a trading day is over: each agent's day, and what still needs a person."""

from datetime import date, datetime, timedelta
from decimal import Decimal

from django.db.models import Q

from brokers.models import Account
from guardrails_site.access.models import Agent
from guardrails_site.formats.amounts import ZERO, money
from orders.book.states import State
from orders.ledger.equity import history, note_equity
from orders.ledger.ledger import Ledger, open_ledger
from orders.models import Trade
from orders.models.alerts import Announcement, Destination
from orders.monitoring.outstanding import open_incidents, standing_halts
from orders.trading.sub_accounts import read_ledger
from policies.changes.drafts import waiting_drafts
from policies.history.decisions import blocked_orders
from policies.trading_day import day_start

# A chat message holds about 2,000 letters.
_MOST_AGENTS = 15


def write_digest(account: Account) -> None:
    """A day with nothing to say is noted, and not sent."""
    if not Destination.objects.filter(gets_digest=True).exists():
        return
    day = read_ledger(account).today - timedelta(days=1)
    key = f"{account.pk} {day}"
    if Announcement.objects.filter(digest_of=key).exists():
        return
    with open_ledger(account) as ledger:
        note_equity(ledger)
    made, agents, waiting = _profit_on(account, None, day), _agents_days(ledger, day), []
    if (opened := ledger.book.opened_at) and opened < ledger.day_began:
        waiting = _needs_a_person(ledger)
    lines = [
        f"The account: {_signed(made, account)}.",
        *agents[:_MOST_AGENTS],
        *([f"And {len(agents) - _MOST_AGENTS} more agents."] * (len(agents) > _MOST_AGENTS)),
        f"Needs a person: {', '.join(waiting)}." if waiting else "Nothing needs a person.",
    ]
    Announcement.objects.create(
        title=f"Daily digest for {account}, {day:%a %b} {day.day}",
        body="\n".join(lines),
        page="desk:agents",
        at=ledger.now,
        digest_of=key,
        queued=not (made or agents or waiting),
    )


def _agents_days(ledger: Ledger, day: date) -> list[str]:
    """Those that did anything, the worst day first."""
    account, days = ledger.account, []
    began, ended = day_start(day, ledger.policy.sessions), ledger.day_began
    known = Q(grants__account=account) | Q(pk__in=ledger.book.sub_books)
    for agent in Agent.objects.filter(known).distinct():
        made, counts = _profit_on(account, agent, day), _counts(ledger, agent, began, ended)
        if made or counts:
            days.append((made, f"{agent}: {', '.join([_signed(made, account), *counts])}."))
    return [line for _, line in sorted(days)]


def _counts(ledger: Ledger, agent: Agent, began: datetime, ended: datetime) -> list[str]:
    trades = Trade.objects.filter(account=ledger.account, agent=agent)
    filled = ledger.orders().filter(agent=agent, filled_at__gte=began, filled_at__lt=ended)
    blocked = blocked_orders(ledger.account, agent.pk, began).filter(at__lt=ended)
    return _counted(
        (filled.count(), "order{} filled"),
        (trades.filter(closed_at__gte=began, closed_at__lt=ended).count(), "trade{} finished"),
        (blocked.count(), "order{} blocked"),
    )


def _needs_a_person(ledger: Ledger) -> list[str]:
    here = Q(account=ledger.account) | Q(account=None)
    ours = Q(agent=None) | Q(agent__grants__account=ledger.account)
    return _counted(
        (open_incidents().filter(here).count(), "open incident{}"),
        (standing_halts().filter(here, ours).count(), "halt{} to resume"),
        (len(ledger.live_orders(state=State.HELD)), "order{} to review"),
        (len(waiting_drafts(ledger.account)), "policy change{} to sign"),
    )


def _counted(*counts: tuple[int, str]) -> list[str]:
    return [f"{count} {what.format('s' * (count > 1))}" for count, what in counts if count]


def _profit_on(account: Account, agent: Agent | None, day: date) -> Decimal:
    points = history(account, agent)
    last, before = points.filter(day__lte=day).last(), points.filter(day__lt=day).last()
    return (last.profit if last else ZERO) - (before.profit if before else ZERO)


def _signed(amount: Decimal, account: Account) -> str:
    return "+" * (amount > 0) + money(amount, account.currency)
