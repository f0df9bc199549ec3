import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

import simplejson
from django.core.management.base import BaseCommand

from brokers.statements.read import read_history
from guardrails_site.errors import Refused
from guardrails_site.formats.amounts import money, plain
from guardrails_site.formats.sheets import MOST_BYTES
from guardrails_site.management.refusals import without_traceback
from orders.administration.policy_files import load_policy
from orders.administration.whatif import skipped_in_words, starting_cash
from orders.drill.whatif.database import make_tables
from orders.drill.whatif.play import play
from orders.models.whatif import Findings, Question
from policies.presets import preset, preset_names
from policies.vocabulary.verdict import Outcome

_MOST_LISTED = 30
_BAR_WIDTH = 40


class Command(BaseCommand):
    help = "Play a trade history through a policy, and say what it would have changed."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "file", type=Path, help="a broker's export, or date,symbol,side,size,price"
        )
        parser.add_argument("--policy", required=True, help="a TOML file, or a preset's name")
        parser.add_argument("--cash", required=True, help="what the account had at the start")
        parser.add_argument("--agent", default="", help="also apply this agent's table")
        parser.add_argument("--reject-held", action="store_true", help="no held order trades")
        parser.add_argument("--json", action="store_true", help="print every order as JSON")

    def handle(self, *, json: bool, **asked: Any) -> None:
        self.shown = -1
        with without_traceback(OSError):
            question = self.question(asked)
            make_tables()
            found = play(question, self.show_progress)
        if json:
            self.stdout.write(simplejson.dumps(found.model_dump(mode="json")))
        else:
            self.describe(found)

    def question(self, asked: dict[str, Any]) -> Question:
        name, agent = asked["policy"], asked["agent"].lower()
        is_preset = name in preset_names() and not Path(name).exists()
        policy = preset(name) if is_preset else load_policy(Path(name))
        if agent and agent not in policy.agents:
            raise Refused(f"The policy has no table for the agent {agent}.")
        with asked["file"].open("rb") as file:
            history = read_history(file.read(MOST_BYTES + 1))
        return Question(
            history=history,
            policy=policy,
            cash=starting_cash(asked["cash"]),
            agents={trade.row: agent for trade in history.trades},
            approve_held=not asked["reject_held"],
        )

    def show_progress(self, percent: int) -> None:
        if percent != self.shown and sys.stderr.isatty():
            bar = "#" * (percent * _BAR_WIDTH // 100)
            sys.stderr.write(f"\r[{bar:{_BAR_WIDTH}}] {percent}%" if percent < 100 else "\r\033[K")
        self.shown = percent

    def describe(self, found: Findings) -> None:
        say, counts = self.stdout.write, found.outcomes
        stopped = [order for order in found.orders if order.outcome is not Outcome.ALLOWED]
        for order in stopped[:_MOST_LISTED]:
            what = f"{order.side} {plain(order.size)} {order.symbol}"
            verb = "held" if order.outcome is Outcome.REVIEW else "blocked"
            say(f"Row {order.row}, {order.at:%Y-%m-%d}: {what} is {verb}. {order.message}")
        if len(stopped) > _MOST_LISTED:
            say(f"{len(stopped) - _MOST_LISTED:,} more are not listed. --json has them all.")
        say(
            f"\n{len(found.orders):,} orders ({found.source}): "
            f"{counts[Outcome.ALLOWED]:,} allowed, "
            f"{counts[Outcome.REVIEW]:,} held, {counts[Outcome.BLOCKED]:,} blocked."
        )
        for code, count in found.reasons.items():
            say(f"{count:>8,}  {code}")
        say(f"Profit as it was:        {money(found.profit.actual, 'USD')}")
        say(f"Profit under the policy: {money(found.profit.with_policy, 'USD')}\n\n")
        for needs in dict.fromkeys(each.needs for each in found.not_judged):
            titles = "; ".join(each.title for each in found.not_judged if each.needs == needs)
            say(f"Not judged, for want of {needs}: {titles}.")
        for line in (*skipped_in_words(found.skipped), *found.notes):
            say(line)
