from django.db import models

from brokers.models import Account
from guardrails_site.access.models import Person
from policies.models.versions import PolicyVersion, read_policy
from policies.policy import Policy


class DraftState(models.TextChoices):
    WAITING = "waiting", "Waiting for sign-off"
    APPLIED = "applied"
    REJECTED = "rejected"
    WITHDRAWN = "withdrawn"


class Draft(models.Model):
    """A proposed change of policy or mode. It is never edited, so what is signed was seen."""

    account = models.ForeignKey(Account, on_delete=models.PROTECT, related_name="drafts")
    # What was in force when it was proposed.
    base = models.ForeignKey(PolicyVersion, on_delete=models.PROTECT, null=True, related_name="+")
    base_shadow = models.BooleanField()

    document = models.TextField()
    shadow = models.BooleanField()
    ends_at = models.DateTimeField(null=True)
    reason = models.TextField()
    proposed_by = models.ForeignKey(Person, on_delete=models.PROTECT, related_name="+")
    proposed_at = models.DateTimeField()
    # Nobody else could have signed it then.
    proposed_alone = models.BooleanField()

    state = models.CharField(
        max_length=10, choices=DraftState.choices, default=DraftState.WAITING, db_index=True
    )
    # Empty for a change that applied at once.
    closed_by = models.ForeignKey(Person, on_delete=models.PROTECT, null=True, related_name="+")
    closed_at = models.DateTimeField(null=True)
    closing_note = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"Change {self.pk}"

    @property
    def policy(self) -> Policy:
        return read_policy(self.document)

    @property
    def changes_mode(self) -> bool:
        return self.shadow != self.base_shadow
