import json
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand

from orders.demo.script import run_scripts


class Command(BaseCommand):
    help = "Run the demo's scripted agents. `demo` starts this itself."
    requires_system_checks = []

    def handle(self, **_: Any) -> None:
        demo = json.loads((settings.DATA_DIR / "demo.json").read_text())
        run_scripts(demo["url"], demo["agents"])
