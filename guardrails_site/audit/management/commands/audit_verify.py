from typing import Any

from django.core.management import BaseCommand, CommandError

from guardrails_site.audit.verify import verify_chains


class Command(BaseCommand):
    help = "Verify the hash chains of the audit log."

    def handle(self, **_: Any) -> None:
        broken = 0
        for finding in verify_chains():
            if finding.problem:
                broken += 1
                status = f"broken at row {finding.sound_rows + 1}: {finding.problem}"
            else:
                status = f"{finding.sound_rows} rows link up"
            self.stdout.write(f"{finding.chain}: {status}")
        if broken:
            raise CommandError("The audit log has been changed.")
