from typing import Any

from django.core.management import BaseCommand

from guardrails_site.celery import app


class Command(BaseCommand):
    help = "Run the job scheduler alone."
    requires_system_checks = []

    def handle(self, **_: Any) -> None:
        app.start(["--quiet", "beat"])
