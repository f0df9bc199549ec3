from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError

from guardrails_site.audit import signing
from guardrails_site.audit.checkpoints import Checkpoint
from guardrails_site.audit.rows import require_log
from guardrails_site.formats.values import printable
from guardrails_site.management.refusals import without_traceback
from orders.monitoring.compliance.inspection import MOST_FAULTS, inspect_log
from orders.monitoring.compliance.verify_pack import verify_pack
from orders.monitoring.compliance.watch import last_inspection


class Command(BaseCommand):
    help = "Verify the database's audit log, or an evidence pack."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("pack", nargs="?", type=Path, metavar="PACK.zip")
        parser.add_argument(
            "--public-key", type=Path, metavar="FILE", help="the server's audit_key.pub"
        )
        parser.add_argument(
            "--checkpoint",
            type=Path,
            action="append",
            default=[],
            metavar="FILE",
            help="a checkpoint that you kept, which the log must still agree with; may be repeated",
        )

    def handle(
        self, *, pack: Path | None, public_key: Path | None, checkpoint: list[Path], **_: Any
    ) -> None:
        if pack is None:
            with without_traceback(OSError):
                self.verify_database(public_key, checkpoint)
            return
        if public_key is None:
            raise CommandError("Give --public-key FILE: the audit_key.pub of the pack's server.")
        result = verify_pack(pack, public_key, checkpoint)
        self.stdout.write("\n".join(result.lines()))
        if result.problems:
            raise CommandError("The pack does not verify.")
        if result.unproven:
            raise CommandError("Your checkpoint could not be used.")

    def verify_database(self, public_key: Path | None, own: list[Path]) -> None:
        require_log()
        found = inspect_log(
            earlier=last_inspection(),
            key=signing.public_key(public_key) if public_key else None,
            own_checkpoints=[Checkpoint.parse(path.read_bytes()) for path in own],
        )
        lines = [f"{found.title(name)}: {finding}" for name, finding in found.chains.items()]
        for line in (*lines, *found.faults):
            self.stdout.write(printable(line, most=1000))
        if len(found.faults) >= MOST_FAULTS:
            self.stdout.write(f"Only the first {MOST_FAULTS} disagreements are listed.")
        if found.problems:
            raise CommandError("The audit log, or a record that it covers, has been changed.")
        self.stdout.write(f"Nothing is wrong in {found.rows:,} rows.")
