"""What is not yet settled, for the pages that list it and the jobs that watch it."""

from django.db.models import QuerySet

from guardrails_site import clock
from orders.book.states import State
from orders.models import Halt, Incident, Order


def waiting_orders() -> QuerySet[Order]:
    """The one with least time left comes first."""
    held = Order.objects.filter(live=True, state=State.HELD, reviewed_by="")
    return held.filter(expires_at__gt=clock.now()).select_related("account").order_by("expires_at")


def unconfirmed_cancels() -> QuerySet[Order]:
    asked = Order.objects.filter(live=True, cancel_requested_at__isnull=False)
    return asked.select_related("account").order_by("cancel_requested_at")


def standing_halts() -> QuerySet[Halt]:
    return Halt.objects.filter(lifted_at=None).select_related("account", "agent")


def open_incidents() -> QuerySet[Incident]:
    """Critical before warning, and then the oldest."""
    unresolved = Incident.objects.filter(resolved_at=None).select_related("account", "owner")
    return unresolved.order_by("severity", "opened_at")
