"""Many accounts' policies in one query, for pages that list across accounts."""

from django.db.models import OuterRef, Q, Subquery

from brokers.models import Account
from guardrails_site import clock
from policies.models import PolicyVersion, read_policy
from policies.policy import Policy


def policies_in_force() -> dict[int, Policy]:
    """By account id. An account with none is left out."""
    unended = Q(ends_at=None) | Q(ends_at__gt=clock.now())
    versions = PolicyVersion.objects.filter(unended, account=OuterRef("pk")).order_by("-number")
    accounts = Account.objects.annotate(document=Subquery(versions.values("document")[:1]))
    return {pk: read_policy(text) for pk, text in accounts.values_list("pk", "document") if text}
