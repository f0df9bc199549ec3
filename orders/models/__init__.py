from orders.models import alerts, compliance, drills
from orders.models.incident_kinds import IncidentKind
from orders.models.incidents import Incident, Severity
from orders.models.ledger import Entry, EntryKind, Listing, StoredBook
from orders.models.order import CloseOut, Order
from orders.models.oversight import Duty, Grant, Halt

__all__ = [
    "CloseOut",
    "Duty",
    "Entry",
    "EntryKind",
    "Grant",
    "Halt",
    "Incident",
    "IncidentKind",
    "Listing",
    "Order",
    "Severity",
    "StoredBook",
    "alerts",
    "compliance",
    "drills",
]
