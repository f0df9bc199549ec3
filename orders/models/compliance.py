from pathlib import Path

from django.conf import settings
from django.db import models


class ExportState(models.TextChoices):
    WAITING = "waiting"
    RUNNING = "running"
    READY = "ready"
    FAILED = "failed"
    EXPIRED = "expired"


class Export(models.Model):
    """An evidence pack that a person asked for in the browser. A job makes it."""

    asked_by = models.CharField(max_length=170)
    asked_at = models.DateTimeField()
    since = models.DateTimeField(null=True)
    until = models.DateTimeField(null=True)
    # Accounts' names. With none, it is of every account.
    accounts = models.JSONField(default=list)
    state = models.CharField(
        max_length=10, choices=ExportState.choices, default=ExportState.WAITING, db_index=True
    )
    percent = models.PositiveSmallIntegerField(default=0)
    # Why it failed, or that the log in it is broken.
    note = models.TextField(blank=True)

    @property
    def file(self) -> Path:
        folder: Path = settings.DATA_DIR
        return folder / "exports" / f"evidence-{self.asked_at:%Y%m%d-%H%M%S}-{self.pk}.zip"
