from argparse import ArgumentParser
from pathlib import Path
from typing import Any

import simplejson
from django.core.management import BaseCommand, CommandError
from pydantic import TypeAdapter, ValidationError

from guardrails_site.formats.amounts import PositiveAmount
from guardrails_site.formats.values import describe_faults
from guardrails_site.management.refusals import without_traceback
from orders.administration.policy_files import load_policy
from orders.drill.damage.trials import measure_damage
from orders.drill.runner import Result, prepare_throwaway_database, run_in_throwaway_databases
from orders.drill.scenario import built_in_scenarios
from policies.changes.damage import USUAL_EQUITY, in_words


class Command(BaseCommand):
    help = "Run scenario files, or with none the built-in ones, against a simulated broker."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("files", nargs="*", type=Path, metavar="FILE")
        parser.add_argument("--json", action="store_true", help="print every step's result as JSON")
        parser.add_argument(
            "--policy", type=Path, metavar="FILE", help="report what hostile agents lose under it"
        )
        parser.add_argument("--equity", default=USUAL_EQUITY, help="the account's, with --policy")

    def handle(
        self, *, files: list[Path], json: bool, policy: Path | None, equity: str, **_: Any
    ) -> None:
        if policy and files:
            raise CommandError("Give either scenario files or --policy.")
        if policy:
            self.report_damage(policy, equity, json=json)
        else:
            self.run_scenarios(files, json=json)

    def report_damage(self, file: Path, equity: str, *, json: bool) -> None:
        try:
            amount = TypeAdapter(PositiveAmount).validate_python(equity)
        except ValidationError as error:
            raise CommandError(f"--equity {describe_faults(error)}") from None
        with without_traceback():
            policy = load_policy(file)
            prepare_throwaway_database()
        damage = measure_damage(policy, amount)
        self.stdout.write(damage.model_dump_json() if json else "\n".join(in_words(damage)))

    def run_scenarios(self, files: list[Path], *, json: bool) -> None:
        results = []
        with without_traceback():
            for result in run_in_throwaway_databases(files or built_in_scenarios()):
                results.append(result)
                if not json:
                    self.describe(result, name=str(result.file) if files else result.file.name)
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
