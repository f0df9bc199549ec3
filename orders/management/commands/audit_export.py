from argparse import ArgumentParser
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand

from guardrails_site.audit import signing
from guardrails_site.audit.rows import require_log
from guardrails_site.errors import Refused
from guardrails_site.formats.values import printable
from guardrails_site.management.refusals import without_traceback
from orders.monitoring.compliance.pack import write_pack
from orders.monitoring.compliance.scope import Scope

# Whoever can run commands on the server. It has no login to name them by.
OPERATOR = "operator"


class Command(BaseCommand):
    help = "Write an evidence pack that an outsider can verify."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--out", type=Path, required=True, metavar="PACK.zip")
        when = "such as 2026-11-10, in UTC, or 2026-11-10T09:30-05:00"
        parser.add_argument("--since", metavar="WHEN", help=f"the first day or moment, {when}")
        parser.add_argument(
            "--until", metavar="WHEN", help="the last day, or the moment to stop before"
        )
        parser.add_argument(
            "--account", action="append", default=[], metavar="NAME", help="may be repeated"
        )

    def handle(
        self, *, out: Path, since: str | None, until: str | None, account: list[str], **_: Any
    ) -> None:
        require_log()
        with without_traceback():
            scope = Scope(_moment(since), _moment(until, day_ends=True), tuple(account))
            manifest = write_pack(out=out, scope=scope, actor=OPERATOR, progress=self.show_progress)
        counts = ", ".join(f"{count:,} {name}" for name, count in manifest["counts"].items())
        self.stdout.write(
            f"Wrote {out}{', a filtered extract' if scope.is_extract else ''}: {counts}."
        )
        self.stdout.write(f"Give the auditor {signing.public_key_file()} separately.")
        if manifest["problems"]:
            self.stderr.write("The log is broken, so this pack will not verify:")
        for problem in manifest["problems"]:
            self.stderr.write(printable(problem, most=1000))

    def show_progress(self, percent: int) -> None:
        if self.stdout.isatty():
            self.stdout.write(f"{percent}%", ending="\r")
            self.stdout.flush()


def _moment(text: str | None, *, day_ends: bool = False) -> datetime | None:
    if text is None:
        return None
    try:
        if len(text) <= len("2026-11-10"):
            day = date.fromisoformat(text) + timedelta(days=day_ends)
            return datetime.combine(day, time(), UTC)
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise Refused(
            f"{printable(text)} is not a date. Write 2026-11-10, or 2026-11-10T09:30-05:00."
        ) from None
