from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError

from guardrails_site.access import first_admin
from guardrails_site.audit.rows import require_log


class Command(BaseCommand):
    help = "Print the code that creates the first administrator."

    def handle(self, **_: Any) -> None:
        require_log()
        if (code := first_admin.setup_code()) is None:
            raise CommandError("There is an administrator already. For a lost login: reset_login.")
        self.stdout.write(f"Enter this code at {settings.PUBLIC_URL}/welcome\n{code}")
