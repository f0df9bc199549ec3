"""The kill switch, and what it has stopped."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path

from brokers.models import Account
from guardrails_site.access.models import Agent
from guardrails_site.audit.models import Event
from guardrails_site.errors import Refused
from orders.desk.navigation import Link
from orders.desk.page import DeskRequest, action, done, page
from orders.desk.posted import posted_text
from orders.ledger.incidents import chain_of
from orders.ledger.shelf import every_book
from orders.models import Halt
from orders.monitoring.outstanding import standing_halts, unconfirmed_cancels
from orders.trading.halts import resume_opens, throw_kill_switch


@page
def halts(request: DeskRequest) -> HttpResponse:
    lifted = Halt.objects.exclude(lifted_at=None).select_related("account", "agent")
    context = {
        "title": "Halts",
        "halts": standing_halts().order_by("-pk"),
        "lifted": _with_who_resumed(list(lifted.order_by("-lifted_at")[:10])),
        "cancels": unconfirmed_cancels(),
        "closing": [
            (account, len(book.holdings)) for account, book in every_book() if book.flattens
        ],
    }
    return render(request, "desk/halts.html", context)


def _with_who_resumed(lifted: list[Halt]) -> list[tuple[Halt, Event | None]]:
    logs = {chain_of(halt.account) for halt in lifted}
    events = Event.objects.filter(chain__in=logs, kind="halt.lifted").order_by("-pk")
    lifts = {event.data["halt"]: event for event in events[: 2 * len(lifted)]}
    return [(halt, lifts.get(halt.pk)) for halt in lifted]


@action
def kill_switch(request: DeskRequest) -> HttpResponse:
    kind, _, name = posted_text(request, "scope").partition(":")
    if kind not in ("all", "account", "agent"):
        raise Refused("Choose what to stop. Nothing has been halted.")
    close_everything = posted_text(request, "action") == "close"
    halt = throw_kill_switch(
        by=request.user,
        # A long reason must not keep the switch from working.
        reason=request.POST.get("why", "").replace("\0", "")[:500],
        account=get_object_or_404(Account, name=name) if kind == "account" else None,
        agent=get_object_or_404(Agent, name=name) if kind == "agent" else None,
        close_everything=close_everything,
    )
    closing = " Positions are being closed at the market." if close_everything else ""
    return done(request, f"Opens are halted for {halt.scope}.{closing}", "desk:halts")


@action
def resume(request: DeskRequest, halt_id: int) -> HttpResponse:
    halt = get_object_or_404(Halt, pk=halt_id)
    resume_opens(halt=halt, by=request.user, reason=posted_text(request, "reason"))
    return done(request, f"The halt on {halt.scope} is lifted.")


urlpatterns = [
    path("halts/", halts, name="halts"),
    path("halts/new/", kill_switch, name="kill_switch"),
    path("halts/<int:halt_id>/resume/", resume, name="resume"),
]
sidebar = [Link("Halts", "desk:halts", "front_hand", order=30)]
