"""Opens and resolves incidents: one for each trouble, however often a job sees it."""

from collections.abc import Iterable
from datetime import timedelta
from decimal import Decimal
from typing import Any

from brokers.models import Account
from guardrails_site import clock
from guardrails_site.audit import chain
from guardrails_site.storage.locks import locked
from orders.models import Incident, IncidentKind, Severity
from orders.models.incidents import News

# Trouble that returns this soon after clearing by itself is the same trouble.
_FLAPPING = timedelta(minutes=15)
_MOST_ORDERS = 100
_EVENTS = {
    News.OPENED: "incident.opened",
    News.WORSE: "incident.escalated",
    News.BACK: "incident.opened",
}


def open_incident(
    account: Account | None,
    kind: IncidentKind,
    subject: str = "",
    *,
    title: str,
    detail: str = "",
    severity: Severity = Severity.WARNING,
    size: Decimal | int | None = None,
    parts: Iterable[str] | None = None,
    order_id: str = "",
    actor: str = chain.SERVER,
) -> Incident:
    """Call it whenever the trouble is seen. People are called again only if it has got worse.

    Worse is a higher severity, a larger `size`, a new one of its `parts`, or a further order.
    With neither `size` nor `parts`, any other title is worse, so a title that holds a moving
    figure needs one of them.
    """
    key, title = _key(account, kind, subject), title[:300]
    measured = size is not None or parts is not None
    seen: dict[str, Any] = {
        "title": title,
        "detail": detail,
        "size": None if size is None else Decimal(size),
        "parts": sorted(set(parts or ())),
    }
    with locked(chain_of(account)):
        incident = Incident.objects.filter(key=key).order_by("pk").last()
        news: News | None
        if incident and incident.resolved_at is None:
            if incident.severity == Severity.CRITICAL != severity and not measured:
                # Milder words must not cover up the critical ones.
                return incident
            worse = (
                severity == Severity.CRITICAL != incident.severity
                or (order_id and order_id not in incident.order_ids)
                or (
                    _has_grown(incident, size, seen["parts"])
                    if measured
                    else title != incident.title
                )
            )
            news = News.WORSE if worse else None
        elif incident and _cleared_lately(incident):
            news = News.BACK
        else:
            incident = Incident(account=account, kind=kind, subject=subject, key=key)
            news = News.OPENED

        changed = [name for name, value in seen.items() if getattr(incident, name) != value]
        for name in changed:
            setattr(incident, name, seen[name])
        if order_id and order_id not in incident.order_ids:
            incident.order_ids = [*incident.order_ids, order_id][-_MOST_ORDERS:]
        if news:
            _raise(incident, news, severity, actor)
        elif changed:
            incident.save(update_fields=changed)
    return incident


def _has_grown(incident: Incident, size: Decimal | int | None, parts: Iterable[str]) -> bool:
    return (size or 0) > (incident.size or 0) or not set(parts) <= set(incident.parts)


def _cleared_lately(incident: Incident) -> bool:
    at = incident.resolved_at
    return at is not None and incident.resolved_by == chain.SERVER and clock.now() - at < _FLAPPING


def _raise(incident: Incident, news: News, severity: Severity, actor: str) -> None:
    incident.news, incident.raised_at = news, clock.now()
    if news != News.OPENED:
        incident.times_raised += 1
    if news != News.WORSE:
        incident.opened_at = incident.raised_at
    if news != News.WORSE or severity == Severity.CRITICAL:
        incident.severity = severity
    incident.resolved_at, incident.resolved_by, incident.resolution = None, "", ""
    incident.owner = incident.acknowledged_at = None
    _save(incident, _EVENTS[news], actor)


def resolve_incident(
    account: Account | None,
    kind: IncidentKind,
    subject: str = "",
    *,
    resolution: str,
    actor: str = chain.SERVER,
) -> None:
    """Does nothing if none is open."""
    with locked(chain_of(account)):
        for incident in Incident.objects.filter(key=_key(account, kind, subject), resolved_at=None):
            incident.resolved_at, incident.resolved_by = clock.now(), actor
            incident.resolution = resolution
            _save(incident, "incident.resolved", actor)


def open_subjects(account: Account | None, kind: IncidentKind) -> set[str]:
    """What the open incidents of this kind are about."""
    unresolved = Incident.objects.filter(account=account, kind=kind, resolved_at=None)
    return set(unresolved.values_list("subject", flat=True))


def chain_of(account: Account | None) -> str:
    return account.chain if account else chain.INSTALLATION


def _key(account: Account | None, kind: IncidentKind, subject: str) -> str:
    return f"{chain_of(account)}/{kind}/{subject}"


def _save(incident: Incident, event: str, actor: str) -> None:
    incident.save()
    data = {"incident": incident.pk, "kind": str(incident.kind), "title": incident.title}
    if incident.resolved_at:
        data["resolution"] = incident.resolution
    else:
        data |= {"severity": str(incident.severity), "detail": incident.detail}
    chain.append(
        chain_of(incident.account), event, actor=actor, subject=incident.subject, data=data
    )
