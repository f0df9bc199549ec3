from typing import Any

from django.conf import settings
from django.core.management import BaseCommand

from guardrails_site.celery import app


class Command(BaseCommand):
    help = "Run a job worker alone."
    requires_system_checks = []

    def handle(self, **_: Any) -> None:
        # Threads, since a job spends its time waiting for a broker.
        app.worker_main(
            [
                "--quiet",
                "worker",
                "--pool=threads",
                f"--concurrency={settings.JOB_THREADS}",
                "--without-gossip",
                "--without-mingle",
                "--without-heartbeat",
            ]
        )
