"""Every answer that the gate has given, refusals included."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path

from orders.desk.filters import DecisionSearch
from orders.desk.navigation import Link, Section
from orders.desk.page import DeskRequest, page
from orders.desk.paging import paginate
from orders.desk.timeline import in_words
from policies.models import Decision


@page
def decisions(request: DeskRequest) -> HttpResponse:
    search = DecisionSearch(request.GET)
    found = paginate(request, search.decisions().prefetch_related("account", "event"))
    context = {"title": "Decisions", "search": search, "page": found}
    return render(request, "desk/decisions.html", context)


@page
def decision(request: DeskRequest, decision_id: str) -> HttpResponse:
    found = get_object_or_404(Decision.objects.select_related("account", "event"), pk=decision_id)
    data = found.event.data
    asked = dict(data.get("intent") or {})
    facts = data.get("facts", {})
    context = {
        "title": "Decision",
        "decision": found,
        "verdict": found.verdict,
        "rationale": asked.pop("rationale", None),
        "asked": list(in_words(asked or data.get("request") or {})),
        "facts": list(in_words(facts)),
        # A loan's facts hold the account's within them.
        "known": facts.get("account", facts),
    }
    return render(request, "desk/decision.html", context)


urlpatterns = [
    path("decisions/", decisions, name="decisions"),
    path("decisions/<slug:decision_id>/", decision, name="decision"),
]
sidebar = [Link("Decisions", "desk:decisions", "fact_check", Section.RECORDS, order=20)]
