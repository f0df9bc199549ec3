"""Is anything wrong, and does anyone need me?"""

from django.http import HttpResponse
from django.shortcuts import render

from brokers.models import Account
from orders.desk.chart import recent_decisions
from orders.desk.condition import condition_of
from orders.desk.navigation import Link
from orders.desk.page import DeskRequest, page
from orders.monitoring.outstanding import open_incidents, unconfirmed_cancels, waiting_orders
from policies.changes.drafts import waiting_drafts

MOST_SHOWN = 6


@page
def overview(request: DeskRequest) -> HttpResponse:
    conditions = [condition_of(account) for account in Account.objects.order_by("paper", "name")]
    held, incidents, drafts = waiting_orders(), open_incidents(), waiting_drafts()
    held_count, incident_count = held.count(), incidents.count()
    waiting = held_count + incident_count + len(drafts)
    context = {
        "title": "Overview",
        "waiting": waiting,
        "held": held[:MOST_SHOWN],
        "held_count": held_count,
        "incidents": incidents[:MOST_SHOWN],
        "incident_count": incident_count,
        "drafts": drafts,
        "cancels": unconfirmed_cancels(),
        "conditions": conditions,
        "unfit": [condition.account for condition in conditions if not condition.fit],
        "chart": recent_decisions(),
    }
    return render(request, "desk/overview.html", context)


sidebar = [Link("Overview", "admin:index", "dashboard", order=0)]
