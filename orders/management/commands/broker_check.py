from argparse import ArgumentParser
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from brokers.connection.recording import recording
from brokers.market.instruments import read_symbol
from brokers.models import Account
from guardrails_site.errors import Refused
from guardrails_site.management.refusals import without_traceback
from guardrails_site.storage.locks import only_runner
from orders.administration.connection import check_connection
from orders.monitoring.trial.plan import Plan, plan_trial
from orders.monitoring.trial.report import begin_report, finish_report
from orders.monitoring.trial.runs import TRIAL_JOB, ask_for_trial
from orders.reconciliation.selftest import Probe, problem_in
from orders.schedule.jobs import broker_trial, run_job
from policies.history.decisions import Requester


class Command(BaseCommand):
    help = "Prove an account's broker connection. Without --trade, it only reads."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="ACCOUNT")
        parser.add_argument(
            "--allow-refresh", action="store_true", help="refresh the access token if it is due"
        )
        parser.add_argument(
            "--trade", action="store_true", help="also try the smallest orders, through the gate"
        )
        parser.add_argument(
            "--symbol",
            action="append",
            type=read_symbol,
            default=[],
            help="with --trade, trade only this; may be repeated",
        )
        parser.add_argument(
            "--record",
            type=Path,
            metavar="FILE",
            help="save every call, without secrets or account numbers",
        )

    def handle(self, *, name: str, record: Path | None, **options: Any) -> None:
        accounts = {account.name: account for account in Account.objects.order_by("name")}
        if name not in accounts:
            known = ", ".join(accounts) or "none"
            raise CommandError(f"There is no account named {name!r}. The accounts are: {known}.")
        if options["symbol"] and not options["trade"]:
            raise CommandError("--symbol needs --trade.")
        self.account = accounts[name]
        self.findings: list[Probe] = []
        self.plan: Plan | None = None
        with ExitStack() as stack:
            if record:
                self._record_to(record, stack)
            self._check(allow_refresh=options["allow_refresh"])
            if not options["trade"]:
                self.stdout.write(f"The connection of {name} works. Nothing was traded.")
                return
            with without_traceback():
                self._trade(options["symbol"])

    def _record_to(self, path: Path, stack: ExitStack) -> None:
        try:
            # Before anything is traded.
            file = stack.enter_context(path.open("x", encoding="utf-8"))
        except OSError as error:
            raise CommandError(f"Cannot write {path}: {error.strerror}.") from None
        report, calls = begin_report(self.account), stack.enter_context(recording())

        @stack.callback
        def write() -> None:
            file.write(finish_report(self.account, report, self.plan, self.findings, calls))
            self.stdout.write(f"The calls are in {path}. It shows your balances and positions.")

    def _check(self, *, allow_refresh: bool) -> None:
        for probe in check_connection(account=self.account, by=None, allow_refresh=allow_refresh):
            self._tell(probe, width=13)
        if problem_in(self.findings):
            raise CommandError(f"The connection of {self.account} failed its check.")

    def _trade(self, symbols: list[str]) -> None:
        account = self.account
        # The gate opens nothing without these, and the server may not be running.
        for job in ("reconcile", "selftest"):
            run_job(job, account)
        plan = plan_trial(account, Requester(), symbols)
        for asset_class, why in plan.left_out.items():
            self.stdout.write(f"skip  {asset_class:<20}  {why}")
        if plan.picks:
            self.stdout.write(plan.in_words(account.currency))
        typed = self._ask_for_its_name() if plan.picks and not account.paper else ""
        with only_runner(f"{TRIAL_JOB}:{account.pk}") as alone:
            if not alone:
                raise Refused("A trial of this account is under way.")
            # The last one may have been cut short.
            broker_trial(account, self._tell)
            trial = ask_for_trial(account=account, plan=plan, by=None, typed=typed)
            self.plan = plan
            try:
                broker_trial(account, self._tell)
            except BaseException:
                self.stdout.write("Stopped. Cleaning up first, which can take a minute.")
                broker_trial(account, self._tell)
                raise
            finally:
                trial.refresh_from_db()
                if trial.left_behind or not trial.ended_at:
                    left = trial.left_behind or "Check the account in the broker's own app now."
                    self.stderr.write(f"IT COULD NOT CLEAN UP. {left}")
        if not trial.passed:
            raise CommandError(f"The broker of {account} failed its trial.")
        untried = f" Not tried: {', '.join(plan.left_out)}." if plan.left_out else ""
        self.stdout.write(f"The broker of {account} passed its trial. Nothing is left.{untried}")

    def _ask_for_its_name(self) -> str:
        self.stdout.flush()
        try:
            return input("This is real money. Type the account's name to go on: ")
        except EOFError:
            return ""

    def _tell(self, probe: Probe, width: int = 20) -> None:
        self.findings.append(probe)
        verdict = "pass" if probe.passed else "FAIL"
        self.stdout.write(f"{verdict}  {probe.name:<{width}}  {probe.finding}")
        self.stdout.flush()
