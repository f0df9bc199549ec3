"""A control that nothing feeds blocks everything or protects nothing, so a person is told."""

from brokers.models import Account
from orders.ledger.incidents import open_incident, open_subjects, resolve_incident
from orders.models import IncidentKind
from orders.monitoring.inputs import inputs_of


def report_missing_inputs(account: Account) -> None:
    kind = IncidentKind.INPUT_MISSING
    missing = {each.name: each.missing for each in inputs_of(account) if each.missing}
    reported = open_subjects(account, kind)
    for name in sorted(missing.keys() - reported):
        title = f"A control has no source for {name.lower()}"
        open_incident(account, kind, name, title=title, detail=missing[name])
    for name in reported - missing.keys():
        resolve_incident(account, kind, name, resolution="It has a source now, or is not needed.")
