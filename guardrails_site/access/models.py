from django.contrib.auth.models import AbstractUser
from django.db import models

from guardrails_site import clock


class Role(models.TextChoices):
    VIEWER = "viewer"
    REVIEWER = "reviewer"
    RISK_MANAGER = "risk_manager", "Risk manager"
    AUDITOR = "auditor"
    ADMINISTRATOR = "administrator"


class Person(AbstractUser):
    role = models.CharField(max_length=20, choices=Role.choices, default=Role.VIEWER)
    zone = models.CharField("time zone", max_length=60, default="America/New_York")

    class Meta:
        verbose_name_plural = "people"

    @property
    def actor(self) -> str:
        return f"person:{self.username}"


class Agent(models.Model):
    name = models.SlugField(max_length=60, unique=True)
    owner = models.ForeignKey(Person, on_delete=models.PROTECT, related_name="agents")
    purpose = models.CharField(max_length=300, blank=True)
    created_at = models.DateTimeField(default=clock.now)

    def __str__(self) -> str:
        return self.name

    @property
    def actor(self) -> str:
        return f"agent:{self.name}"


class ApiKey(models.Model):
    agent = models.ForeignKey(Agent, on_delete=models.PROTECT, related_name="keys")
    hash = models.CharField(max_length=64, unique=True)
    label = models.CharField(max_length=12, help_text="The key's first letters, to tell it apart.")
    created_at = models.DateTimeField(default=clock.now)
    revoked_at = models.DateTimeField(null=True, blank=True)

    def __str__(self) -> str:
        return f"{self.label}…"
