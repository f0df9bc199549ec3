import sqlite3
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand
from django.db import DatabaseError

from guardrails_site.management.refusals import without_traceback
from orders.administration.restore import restore_installation


class Command(BaseCommand):
    help = "Load a backup into an empty database and data folder, or move it to PostgreSQL."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("folder", type=Path)
        parser.add_argument(
            "--key", type=Path, help="a copy of backup_key, if it is no longer where it was"
        )
        parser.add_argument(
            "--no-halt",
            dest="halt",
            action="store_false",
            help="leave opens allowed: only if the server was stopped before the backup",
        )

    def handle(self, *, folder: Path, key: Path | None, halt: bool, **_: Any) -> None:
        with without_traceback(OSError, DatabaseError, sqlite3.Error):
            taken_at = restore_installation(folder=folder, key_file=key, halt=halt)
        self.stdout.write(f"Restored as of {taken_at:%Y-%m-%d %H:%M:%S} UTC. Run audit_verify.")
        if halt:
            self.stdout.write("Opens are halted until a person resumes them at the desk.")
