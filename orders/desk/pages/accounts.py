"""Accounts: their health, limits, positions and live orders."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal

from django.contrib import messages
from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path

from brokers.market.instruments import read_symbol
from brokers.models import Account
from brokers.venues import all_venues
from guardrails_site.access.models import Agent
from guardrails_site.errors import Refused
from orders.administration.by_hand import (
    close_by_hand,
    pause_own_closes,
    read_broker_now,
)
from orders.administration.handover import (
    hand_to_agent,
    hand_to_server,
    take_from_agent,
    traders_on,
)
from orders.book.holding import Holding
from orders.desk.agent_record import AgentRecord
from orders.desk.condition import condition_of
from orders.desk.navigation import Link
from orders.desk.page import DeskRequest, action, done, page
from orders.desk.performance import Performance
from orders.desk.posted import posted_count, posted_text
from orders.ledger import sql
from orders.ledger.shelf import every_book
from orders.models import Duty, Order
from orders.monitoring.outstanding import open_incidents, standing_halts
from orders.trading.sub_accounts import owners_names, read_ledger

_MOST_LIVE_ORDERS = 100


@dataclass(frozen=True)
class Position:
    holding: Holding
    managed: bool
    # By agent.
    names: Mapping[int | None, str]

    @property
    def owners(self) -> list[tuple[int | None, str, Decimal]]:
        return [(each, self.names[each], self.holding.owned(each)) for each in self.holding.owners]

    @property
    def value(self) -> Decimal | None:
        return self.holding.value(self.holding.position) if self.holding.mark else None

    @property
    def open_profit(self) -> Decimal | None:
        held = self.holding
        return None if held.mark is None or held.drift else round(held.open_profit(), 2)


@page
def accounts(request: DeskRequest) -> HttpResponse:
    venues = all_venues()
    rows = [(account, book, venues[account.venue]) for account, book in every_book()]
    return render(request, "desk/accounts.html", {"title": "Accounts", "rows": rows})


@page
def account(request: DeskRequest, account_id: int) -> HttpResponse:
    found = get_object_or_404(Account, pk=account_id)
    condition, ledger = condition_of(found), read_ledger(found)
    book, names = ledger.book, owners_names(ledger.book)
    traders = Q(grants__account=found, grants__duty=Duty.TRADER) | Q(pk__in=book.sub_books)
    agents = Agent.objects.filter(traders).distinct().order_by("name")
    held = [
        holding for _, holding in sorted(book.holdings.items()) if holding.position or holding.size
    ]
    covering = Q(account=found) | Q(account=None, agent=None) | Q(agent__grants__account=found)
    live = Order.objects.filter(account=found, live=True).select_related("account")
    context = {
        "title": "Summary",
        "account": found,
        "venue": all_venues()[found.venue],
        "condition": condition,
        "book": book,
        "positions": [Position(holding, book.manages(holding), names) for holding in held],
        "takers": traders_on(found) if any(holding.owned(None) for holding in held) else [],
        "performance": Performance(ledger),
        "records": [AgentRecord(ledger, agent) for agent in agents],
        "orders": live.order_by("symbol")[:_MOST_LIVE_ORDERS],
        "halts": standing_halts().filter(covering).distinct(),
        "incidents": open_incidents().filter(account=found),
    }
    return render(request, "desk/account.html", context)


@page
def position(request: DeskRequest, account_id: int) -> HttpResponse:
    found, symbol = get_object_or_404(Account, pk=account_id), request.GET.get("symbol", "")
    book = sql.snapshot(found).book
    holding = book.holdings.get(symbol)
    if holding is None or not holding.position:
        return redirect("desk:account", account_id)
    context = {
        "title": symbol,
        "account": found,
        "symbol": symbol,
        "paused": book.paused,
        "teams": holding.owned(None),
        "takers": traders_on(found) if holding.owned(None) else [],
        "givers": Agent.objects.filter(pk__in=filter(None, holding.owners)).order_by("name"),
        "position": Position(holding, book.manages(holding), owners_names(book)),
        "orders": Order.objects.filter(account=found, symbol=symbol, live=True).select_related(
            "account"
        ),
    }
    return render(request, "desk/position.html", context)


@action
def close(request: DeskRequest, account_id: int) -> HttpResponse:
    found = get_object_or_404(Account, pk=account_id)
    answers = close_by_hand(account=found, symbol=_symbol(request), by=request.user)
    if not (sent := [each.order for each in answers if each.order and each.order.cleared]):
        raise Refused(answers[0].verdict.message)
    for answer in answers:
        if answer.order and answer.accepted:
            messages.success(request, f"The order to {answer.order.terms} was sent.")
        else:
            state = answer.order.state if answer.order else "blocked"
            messages.error(request, f"The close is {state}. {answer.why}")
    return redirect("desk:order", sent[0].pk)


@action
def hand(request: DeskRequest, account_id: int) -> HttpResponse:
    symbol, handed_over = _symbol(request), posted_text(request, "action") == "hand_over"
    hand_to_server(
        account=get_object_or_404(Account, pk=account_id),
        symbol=symbol,
        handed_over=handed_over,
        by=request.user,
        reason=posted_text(request, "reason"),
    )
    may = "may now" if handed_over else "may no longer"
    return done(request, f"The server {may} close the team's {symbol} unasked.")


@action
def change_owner(request: DeskRequest, account_id: int) -> HttpResponse:
    """Without a symbol, everything that the team holds goes to the agent."""
    found, symbol = get_object_or_404(Account, pk=account_id), posted_text(request, "symbol")
    agent = get_object_or_404(Agent, pk=posted_count(request, "agent"))
    by, reason = request.user, posted_text(request, "reason")
    if posted_text(request, "action") == "take_back":
        take_from_agent(account=found, symbol=symbol, agent=agent, by=by, reason=reason)
        return done(request, f"{symbol} is the team's again, and no longer {agent}'s.")
    symbols = [symbol] if symbol else None
    moved = hand_to_agent(account=found, symbols=symbols, agent=agent, by=by, reason=reason)
    what = moved[0] if len(moved) == 1 else f"{len(moved)} positions"
    return done(request, f"{agent} now owns {what}.")


@action
def pause(request: DeskRequest, account_id: int) -> HttpResponse:
    found = get_object_or_404(Account, pk=account_id)
    paused = posted_text(request, "action") == "pause"
    pause_own_closes(
        account=found, paused=paused, by=request.user, reason=posted_text(request, "reason")
    )
    return done(request, f"The server's own closes are {'paused' if paused else 'on again'}.")


@action
def read_broker(request: DeskRequest, account_id: int) -> HttpResponse:
    found = get_object_or_404(Account, pk=account_id)
    read_broker_now(account=found, by=request.user)
    book = sql.snapshot(found).book
    for check in (book.reconcile, book.selftest):
        if check and check.problem:
            raise Refused(f"The broker could not be read. {check.problem}")
    return done(request, "The broker was read just now.")


def _symbol(request: DeskRequest) -> str:
    try:
        return read_symbol(posted_text(request, "symbol"))
    except ValueError as error:
        raise Refused(f"The symbol {error}.") from None


urlpatterns = [
    path("accounts/", accounts, name="accounts"),
    path("accounts/<int:account_id>/", account, name="account"),
    path("accounts/<int:account_id>/position/", position, name="position"),
    path("accounts/<int:account_id>/close/", close, name="close_position"),
    path("accounts/<int:account_id>/owner/", change_owner, name="change_owner"),
    path("accounts/<int:account_id>/hand-over/", hand, name="hand_over"),
    path("accounts/<int:account_id>/pause/", pause, name="pause_closes"),
    path("accounts/<int:account_id>/read/", read_broker, name="read_broker"),
]
sidebar = [Link("Accounts", "desk:accounts", "account_balance", order=40)]
account_links = [Link("Summary", "desk:account", order=0)]
