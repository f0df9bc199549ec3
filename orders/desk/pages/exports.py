"""Evidence packs: ask for one, watch it being made, download it."""

from django.http import FileResponse, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path

from guardrails_site.access.permissions import Action, require
from orders.desk.navigation import Link, Section
from orders.desk.once import only_once
from orders.desk.page import DeskRequest, action, done, page, refusals_on
from orders.desk.paging import paginate
from orders.models.compliance import Export
from orders.monitoring.compliance.exports import KEPT_FOR, ask_for_export, open_export
from orders.monitoring.compliance.forms import ExportForm
from orders.monitoring.compliance.scope import Scope


@page
def exports(request: DeskRequest) -> HttpResponse:
    require(request.user, Action.EXPORT)
    form = ExportForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        with refusals_on(form):
            only_once(request, "The pack is in the list.")
            chosen = form.cleaned_data
            names = tuple(account.name for account in chosen["accounts"])
            ask_for_export(scope=Scope(chosen["since"], chosen["until"], names), by=request.user)
            return done(request, "The pack is being made. You can leave this page.", "desk:exports")
    context = {
        "title": "Evidence packs",
        "form": form,
        "page": paginate(request, Export.objects.all(), size=20),
        "kept_days": KEPT_FOR.days,
    }
    return render(request, "desk/audit/exports.html", context)


@action
def download(request: DeskRequest, export_id: int) -> FileResponse:
    export = get_object_or_404(Export, pk=export_id)
    return FileResponse(open_export(export=export, by=request.user), as_attachment=True)


urlpatterns = [
    path("exports/", exports, name="exports"),
    path("exports/<int:export_id>/download/", download, name="download_export"),
]
sidebar = [
    Link("Evidence packs", "desk:exports", "folder_zip", Section.RECORDS, 80, needs=Action.EXPORT)
]
