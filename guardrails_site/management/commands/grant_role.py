from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand
from django.db import DatabaseError

from guardrails_site.audit.rows import require_log
from guardrails_site.management.refusals import without_traceback
from guardrails_site.storage.roles import grant_server_role


class Command(BaseCommand):
    help = "Let a PostgreSQL role run the server but not alter its records. Run it as the owner."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("role")

    def handle(self, *, role: str, **_: Any) -> None:
        with without_traceback(DatabaseError):
            require_log()
            records = grant_server_role(role)
        self.stdout.write(f"{role} can run the server, and only add to: {', '.join(records)}.")
