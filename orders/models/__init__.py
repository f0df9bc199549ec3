from orders.models.ledger import Entry, EntryKind, Listing, StoredBook
from orders.models.order import CloseOut, Order
from orders.models.oversight import Grant, Halt, Incident, IncidentKind, Severity

__all__ = [
    "CloseOut",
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
]
