from argparse import ArgumentParser
from pathlib import Path
from typing import Any

import simplejson
from django.core.management import BaseCommand, CommandError

from guardrails_site.errors import Refused
from orders.drill.runner import Result, run_in_throwaway_databases
from orders.drill.scenario import built_in_scenarios


class Command(BaseCommand):
    help = "Run scenario files, or with none the built-in ones, against a simulated broker."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("files", nargs="*", type=Path, metavar="FILE")
        parser.add_argument("--json", action="store_true", help="print every step's result as JSON")

    def handle(self, *, files: list[Path], json: bool, **_: Any) -> None:
        results = []
        try:
            for result in run_in_throwaway_databases(files or built_in_scenarios()):
                results.append(result)
                if not json:
                    self.describe(result, name=str(result.file) if files else result.file.name)
        except Refused as error:
            raise CommandError(error) from error
        failed = sum(not result.passed for result in results)
        if json:
            self.stdout.write(simplejson.dumps([result.document() for result in results]))
        if failed:
            raise CommandError(f"{failed} of {len(results)} scenarios failed.")
        if not json:
            self.stdout.write(f"{len(results)} of {len(results)} scenarios passed.")

    def describe(self, result: Result, name: str) -> None:
        self.stdout.write(f"{'pass' if result.passed else 'FAIL'}  {name}  {result.title}".rstrip())
        for problem in filter(None, [*result.failures, result.error]):
            self.stdout.write(f"      {problem}")
