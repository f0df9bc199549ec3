"""The scheduled signing and checking of the log."""

from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from django.conf import settings
from pydantic import TypeAdapter

from brokers.models import Account
from guardrails_site import clock
from guardrails_site.audit import checkpoints, copies, relay, rows
from guardrails_site.errors import Refused
from orders.ledger.incidents import open_incident, resolve_incident
from orders.ledger.rebuild import wrong_figures
from orders.models import IncidentKind, Severity
from orders.monitoring.compliance.inspection import Inspection, inspect_log, inspect_new_rows

# An idle log is signed too, so that a gap between checkpoints means something.
IDLE_CHECKPOINT = timedelta(hours=1)
# A short log is read in full often, and a long one at least daily.
_WHOLE_READ_SOONEST, _WHOLE_READ_LATEST = timedelta(minutes=10), timedelta(days=1)
_WHOLE_READ_PER_ROW = timedelta(milliseconds=50)

_INSPECTION = TypeAdapter(Inspection)


def keep_checkpoints() -> None:
    kind = IncidentKind.CHECKPOINT_FAILED
    try:
        last = checkpoints.latest()
        if not last or last.heads != rows.heads() or clock.now() - last.at >= IDLE_CHECKPOINT:
            checkpoints.sign_heads()
        copies.send_copies()
    except (Refused, OSError) as error:
        title = "A checkpoint of the audit log could not be signed or copied"
        open_incident(None, kind, title=title, detail=str(error))
    else:
        resolve_incident(None, kind, resolution="Checkpoints are being stored again.")


def watch_log() -> None:
    earlier = last_inspection()
    if earlier and clock.now() - earlier.whole_at < _between_whole_reads(earlier):
        found = inspect_new_rows(earlier)
    else:
        found = inspect_log(earlier=earlier)
    relay.write_note(_file(), _INSPECTION.dump_json(found).decode())
    raise_alarm(found)
    whole_and_sound = found.whole_at == found.at and not found.problems
    for account in Account.objects.all() if whole_and_sound else ():
        check_book(account)


def check_book(account: Account) -> list[str]:
    """Returns the running totals that its entries and orders do not bear out."""
    if wrong := wrong_figures(account):
        open_incident(
            account,
            IncidentKind.STORAGE,
            "book",
            title="The running totals that orders are judged by disagree with the ledger",
            detail=f"Halt the account and run check_book. Wrong: {', '.join(wrong[:20])}.",
            severity=Severity.CRITICAL,
            parts=wrong[:20],
        )
    else:
        resolve_incident(account, IncidentKind.STORAGE, "book", resolution="They agree again.")
    return wrong


def raise_alarm(found: Inspection) -> None:
    """It never resolves by itself: a record that was changed and changed back needs a person."""
    if found.problems:
        open_incident(
            None,
            IncidentKind.AUDIT_BROKEN,
            title="The audit log, or a record that it covers, has been changed",
            detail="\n".join(found.problems),
            severity=Severity.CRITICAL,
            parts=found.problems,
        )


def last_inspection() -> Inspection | None:
    """Whoever changes the log cannot mark it as checked, since this is a file or is sealed."""
    try:
        found = _INSPECTION.validate_json(relay.read_note(_file()) or "")
    except ValueError:
        found = None
    # It may rest on checkpoints that another machine signed. `keep_checkpoints` reports a failure.
    with suppress(Refused):
        checkpoints.catch_up()
    return found


def _between_whole_reads(earlier: Inspection) -> timedelta:
    return min(max(earlier.rows * _WHOLE_READ_PER_ROW, _WHOLE_READ_SOONEST), _WHOLE_READ_LATEST)


def _file() -> Path:
    return Path(settings.DATA_DIR, "audit_status.json")
