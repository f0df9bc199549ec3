from django.db import models

from brokers.models import Account


class Drill(models.Model):
    """One run of the built-in scenarios."""

    at = models.DateTimeField()
    scenarios = models.PositiveIntegerField()
    # Reason codes: those whose scenarios all passed, and those with one that did not.
    tripped = models.JSONField(default=list)
    failed = models.JSONField(default=list)
    # In words: each failed scenario, or why the drill could not run.
    problems = models.JSONField(default=list)

    @property
    def passed(self) -> bool:
        return not self.problems


class LastBlock(models.Model):
    """When each reason last stopped an order, so that no page has to search the decisions."""

    account = models.ForeignKey(Account, on_delete=models.CASCADE, db_index=False, related_name="+")
    code = models.CharField(max_length=40)
    at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["account", "code"], name="one_last_block")]


class BlocksRead(models.Model):
    """The last decision that `LastBlock` takes in. Delete it and they are all read again."""

    account = models.OneToOneField(
        Account, on_delete=models.CASCADE, primary_key=True, related_name="+"
    )
    at = models.DateTimeField()
    decision_id = models.CharField(max_length=40)
