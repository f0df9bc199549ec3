from django.db import models
from django.db.models import Q

from brokers.models import Account
from guardrails_site.access.models import Agent


class Grant(models.Model):
    """An agent's keys work on the accounts that it has been granted, and no others."""

    agent = models.ForeignKey(Agent, on_delete=models.PROTECT, related_name="grants")
    account = models.ForeignKey(Account, on_delete=models.PROTECT, related_name="grants")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "account"], name="one_grant")]


class Halt(models.Model):
    """Stops opens for an agent, for an account or, with neither, for everything."""

    account = models.ForeignKey(Account, on_delete=models.PROTECT, null=True, blank=True)
    agent = models.ForeignKey(Agent, on_delete=models.PROTECT, null=True, blank=True)
    # A suspension follows too many blocks. It leaves the agent's working orders alone.
    suspension = models.BooleanField(default=False)
    reason = models.TextField()
    created_at = models.DateTimeField()
    created_by = models.CharField(max_length=170)
    lifted_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        indexes = [models.Index(fields=["lifted_at"], name="halt_lifted")]

    @property
    def scope(self) -> str:
        if self.agent:
            return f"agent {self.agent}"
        return f"account {self.account}" if self.account else "every account"


class Severity(models.TextChoices):
    WARNING = "warning"
    CRITICAL = "critical"


class IncidentKind(models.TextChoices):
    DRIFT = "drift", "Position drift"
    UNKNOWN_ORDER = "unknown_order", "Unknown order"
    RECONCILE_FAILED = "reconcile_failed", "Reconcile failed"
    SELFTEST_FAILED = "selftest_failed", "Self-test failed"
    UNPRICED = "unpriced", "Position without a price"
    UNAUTHORIZED_ORDER = "unauthorized_order", "Unauthorized order"
    REPORT_NOT_FOUND = "report_not_found", "Reported order not found"
    REJECTIONS = "rejections", "Broker rejections"
    CANCEL_FAILED = "cancel_failed", "Cancel not confirmed"
    CLOSE_FAILED = "close_failed", "Close failed"
    CLOSE_CANCELED = "close_canceled", "Resting close cancelled"
    LOSS_LIMIT = "loss_limit", "Loss limit reached"
    AGENT_STOPPED = "agent_stopped", "Agent stopped"
    CONTROL_FAILED = "control_failed", "Control failed"
    CONCERN = "concern", "Agent's concern"


class Incident(models.Model):
    """Something that needs a person. One stays open for each kind and subject."""

    account = models.ForeignKey(Account, on_delete=models.PROTECT, null=True, blank=True)
    kind = models.CharField(max_length=30, choices=IncidentKind.choices)
    # What it is about: a symbol, an order's id, an agent.
    subject = models.CharField(max_length=170, blank=True)
    key = models.CharField(max_length=240, db_index=True)
    severity = models.CharField(max_length=10, choices=Severity.choices)
    title = models.CharField(max_length=300)
    detail = models.TextField(blank=True)
    opened_at = models.DateTimeField("opened")
    resolved_at = models.DateTimeField("resolved", null=True, blank=True)
    resolved_by = models.CharField(max_length=170, blank=True)
    resolution = models.TextField(blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["key"], condition=Q(resolved_at=None), name="one_open_incident"
            )
        ]

    def __str__(self) -> str:
        return self.title
