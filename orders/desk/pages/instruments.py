"""The forms for a holding that has taken a new symbol, or become worthless."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import path

from brokers.models import Account
from orders.administration.instruments import record_rename, write_off
from orders.desk.page import DeskRequest, action, done
from orders.desk.posted import posted_text


@action
def rename(request: DeskRequest, account_id: int) -> HttpResponse:
    symbol = posted_text(request, "symbol")
    record_rename(
        account=get_object_or_404(Account, pk=account_id),
        symbol=symbol,
        new_symbol=posted_text(request, "new_symbol"),
        by=request.user,
        reason=posted_text(request, "reason"),
    )
    said = f"{symbol} has its new symbol, and keeps its owners and stops."
    return done(request, said, "desk:account", account_id)


@action
def worthless(request: DeskRequest, account_id: int) -> HttpResponse:
    account, symbol = get_object_or_404(Account, pk=account_id), posted_text(request, "symbol")
    write_off(
        account=account, symbol=symbol, by=request.user, reason=posted_text(request, "reason")
    )
    return done(request, f"{symbol} is written off.", "desk:account", account_id)


urlpatterns = [
    path("accounts/<int:account_id>/rename/", rename, name="record_rename"),
    path("accounts/<int:account_id>/write-off/", worthless, name="write_off"),
]
