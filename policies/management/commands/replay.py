from typing import Any

from django.core.management import BaseCommand, CommandError

from policies.replay import replay_decisions


class Command(BaseCommand):
    help = "Decide stored decisions again from their stored facts, and report any that differ."

    def handle(self, **_: Any) -> None:
        replayed = differing = 0
        for decision, verdict in replay_decisions():
            replayed += 1
            if verdict != decision.verdict:
                differing += 1
                self.stdout.write(f"{decision.id}\n  then: {decision.verdict.message}")
                self.stdout.write(f"  now:  {verdict.message}")
        self.stdout.write(f"{replayed} decisions replayed, {differing} differ.")
        if differing:
            raise CommandError("Some decisions do not replay.")
