"""Turns incidents, held orders and announcements into alerts, off the order path."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Count, Max, Q

from guardrails_site import clock
from guardrails_site.storage.locks import locked
from orders.ledger.incidents import open_incident, open_subjects, resolve_incident
from orders.models import Incident, IncidentKind, Severity
from orders.models.alerts import Alert, Announcement, Destination
from orders.models.incidents import News
from orders.monitoring.alerts.text import announcement_text, held_order_text, incident_text
from orders.monitoring.outstanding import waiting_orders

LOCK = "alerts"
REMINDER_EVERY = timedelta(minutes=10)
LATE_AFTER = timedelta(minutes=1)
# An incident can open and clear between two sweeps, or while the jobs are down.
_LATEST_LOOKED_AT = 100
# After this many alerts about one incident in a reminder's time, further news waits its turn.
_BURST = 3
_QUIET_AFTER_BURST = {News.WORSE: timedelta(minutes=1), News.BACK: timedelta(minutes=5)}


class _Told(NamedTuple):
    """What one destination has been sent about one incident at one severity."""

    times_raised: int
    lately: int
    queued_at: datetime
    # When the last was delivered or given up. One that is still due counts as just now.
    ended_at: datetime


def queue_alerts() -> None:
    """Never runs twice at once. It takes the lock only when there is something to write."""
    destinations, now = list(Destination.objects.all()), clock.now()
    announcements = list(Announcement.objects.filter(queued=False).order_by("pk"))
    new = list(_for_announcements(announcements, destinations, now))
    if destinations:
        new += [*_for_incidents(destinations, now), *_for_held_orders(destinations, now)]
    if new or announcements:
        with locked(LOCK):
            remaining = set(Destination.objects.values_list("pk", flat=True))
            Alert.objects.bulk_create(a for a in new if a.destination_id in remaining)
            Announcement.objects.filter(pk__in=[a.pk for a in announcements]).update(queued=True)


def _for_announcements(
    announcements: list[Announcement], destinations: list[Destination], now: datetime
) -> Iterator[Alert]:
    for announcement in announcements:
        for destination in destinations:
            wanted = destination.gets_digest or not announcement.digest_of
            if wanted and destination.created_at <= announcement.at:
                alert = _alert(destination, *announcement_text(announcement), now)
                alert.critical = not announcement.digest_of
                yield alert


def _for_incidents(destinations: list[Destination], now: datetime) -> Iterator[Alert]:
    every = Incident.objects.select_related("account")
    latest = every.order_by("-raised_at")[:_LATEST_LOOKED_AT]
    incidents = {*every.filter(resolved_at=None), *latest}
    already = _already_told(incidents, now)
    for incident in sorted(incidents, key=lambda incident: incident.pk):
        critical = incident.severity == Severity.CRITICAL
        for destination in destinations:
            told = already.get((destination.pk, incident.pk, critical))
            reminder = told is not None and told.times_raised >= incident.times_raised
            if _is_for(destination, incident) and (not told or _is_due(incident, told, now)):
                alert = _alert(destination, *incident_text(incident, reminder=reminder), now)
                alert.incident, alert.critical = incident, critical
                alert.times_raised = incident.times_raised
                yield alert


def _already_told(incidents: set[Incident], now: datetime) -> dict[tuple[int, int, bool], _Told]:
    rows = (
        Alert.objects.filter(incident__in=incidents)
        .values_list("destination", "incident", "critical")
        .annotate(
            raised=Max("times_raised"),
            lately=Count("pk", filter=Q(created_at__gt=now - REMINDER_EVERY)),
            queued=Max("created_at"),
            due=Max("due_at"),
            delivered=Max("delivered_at"),
        )
    )
    return {
        (destination, incident, critical): _Told(
            raised, lately, queued, now if due else max(delivered or queued, queued)
        )
        for destination, incident, critical, raised, lately, queued, due, delivered in rows
    }


def _is_due(incident: Incident, told: _Told, now: datetime) -> bool:
    if told.times_raised < incident.times_raised:
        quiet = _QUIET_AFTER_BURST[News(incident.news)]
        return told.lately < _BURST or now - told.queued_at >= quiet
    unheeded = not (incident.acknowledged_at or incident.resolved_at)
    critical = incident.severity == Severity.CRITICAL
    return critical and unheeded and now - told.ended_at >= REMINDER_EVERY


def _is_for(destination: Destination, incident: Incident) -> bool:
    if incident.resolved_at and incident.resolved_at <= destination.created_at:
        return False
    if incident.kind == IncidentKind.ALERT_FAILED and incident.subject == destination.name:
        return False
    return incident.severity == Severity.CRITICAL or destination.gets_warnings


def _for_held_orders(destinations: list[Destination], now: datetime) -> Iterator[Alert]:
    orders = sorted(waiting_orders(), key=lambda order: order.pk)
    told = set(Alert.objects.filter(order__in=orders).values_list("destination", "order"))
    for order in orders:
        for destination in destinations:
            if destination.gets_held_orders and (destination.pk, order.pk) not in told:
                alert = _alert(destination, *held_order_text(order), now)
                alert.order = order
                yield alert


def _alert(destination: Destination, title: str, body: str, now: datetime) -> Alert:
    return Alert(destination=destination, title=title, body=body, created_at=now, due_at=now)


def report_late_alerts() -> None:
    """Judged by age, so that a destination which hangs counts as well as one which refuses."""
    kind = IncidentKind.ALERT_FAILED
    overdue = Q(due_at__isnull=False, created_at__lte=clock.now() - LATE_AFTER)
    late = set(Alert.objects.filter(overdue).values_list("destination__name", flat=True))
    reported = open_subjects(None, kind)
    for name in sorted(late - reported):
        open_incident(
            None,
            kind,
            name,
            title=f"Alerts are not reaching {name}",
            detail="The Alerts page lists those that have not been delivered.",
            severity=Severity.CRITICAL,
        )
    for name in reported - late:
        # An alert that was given up proves nothing. Only a delivery does.
        if Destination.objects.filter(name=name, problem="").exists():
            resolve_incident(None, kind, name, resolution="Alerts are being delivered again.")
