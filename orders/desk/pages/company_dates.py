"""Earnings and ex-dividend dates, and uploading them."""

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path

from brokers.market.calendars import new_york_day
from guardrails_site import clock
from guardrails_site.access.permissions import Action, require
from guardrails_site.formats.tables import some_of
from guardrails_site.formats.values import printable
from orders.desk.fields import TableForm
from orders.desk.navigation import Link, Section
from orders.desk.page import DeskRequest, action, done, page, refusals_on
from orders.desk.posted import posted_text
from orders.market.company_dates import remove_dates
from orders.market.date_files import upload_dates
from orders.models import CompanyDate


class UploadForm(TableForm):
    plain_date = forms.ChoiceField(
        label="A column headed only Date holds",
        required=False,
        choices=[
            ("", "Not known"),
            ("earnings", "Earnings dates"),
            ("ex_dividend", "Ex-dividend dates"),
        ],
    )


@page
def company_dates(request: DeskRequest) -> HttpResponse:
    form = UploadForm()
    if request.method == "POST":
        require(request.user, Action.ADMINISTER)
        form = UploadForm(request.POST, request.FILES)
    if form.is_valid():
        with refusals_on(form):
            stored = upload_dates(
                raw=form.cleaned_data.pop("file"), by=request.user, **form.cleaned_data
            )
            messages.success(request, f"Rows stored: {stored.count:,}. {stored.columns}")
            for why, rows_skipped in stored.skipped.items():
                named = some_of(rows_skipped)
                messages.warning(request, f"Rows skipped, {why}: {len(rows_skipped):,}. {named}.")
            return redirect("desk:company_dates")
    symbol = printable(request.GET.get("symbol", "")).strip().upper()
    rows = CompanyDate.objects.exclude(earnings=None, ex_dividend=None).select_related("account")
    rows = (rows.filter(symbol=symbol) if symbol else rows).order_by("symbol", "pk")
    context = {
        "title": "Company dates",
        "form": form,
        "symbol": symbol,
        "today": new_york_day(clock.now()),
        "page": Paginator(rows, 100).get_page(request.GET.get("page")),
    }
    return render(request, "desk/markets/company_dates.html", context)


@action
def remove(request: DeskRequest, row_id: int) -> HttpResponse:
    row = get_object_or_404(CompanyDate, pk=row_id)
    remove_dates(row=row, by=request.user, reason=posted_text(request, "reason"))
    return done(request, f"Those dates for {row.symbol} are deleted.")


urlpatterns = [
    path("company-dates/", company_dates, name="company_dates"),
    path("company-dates/<int:row_id>/remove/", remove, name="remove_dates"),
]
sidebar = [Link("Company dates", "desk:company_dates", "calendar_month", Section.RISK, order=50)]
