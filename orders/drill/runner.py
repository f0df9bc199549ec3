"""Runs scenario files, each on a stopped clock and in a database of its own."""

import logging
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from django.core.management import call_command
from django.db import connection

from guardrails_site import clock
from guardrails_site.errors import Refused
from guardrails_site.formats.amounts import plain
from orders.drill.expectations import misses
from orders.drill.scenario import BadScenario, load_scenario
from orders.drill.stage import Played, Stage
from orders.drill.whatif.database import claim_empty_database

logger = logging.getLogger(__name__)


@dataclass
class Result:
    file: Path
    title: str = ""
    # The file could not be loaded, or a step could not be carried out.
    error: str | None = None
    failures: list[str] = field(default_factory=list)
    steps: list[Played] = field(default_factory=list)
    # The codes that its steps expect.
    reasons: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return self.error is None and not self.failures

    def document(self) -> dict[str, Any]:
        return {
            "file": str(self.file),
            "title": self.title,
            "passed": self.passed,
            "error": self.error,
            "failures": self.failures,
            "reasons": self.reasons,
            "steps": [_step_document(step) for step in self.steps],
        }


def run_scenario(path: Path) -> Result:
    """In the current database, which must be empty."""
    result, where = Result(path), ""
    try:
        scenario = load_scenario(path)
        result.title = scenario.title
        result.reasons = sorted({s.expect.reason for s in scenario.steps if s.expect.reason})
        with clock.stopped(scenario.now):
            stage = Stage(scenario)
            result.steps = stage.played
            for number, step in enumerate(scenario.steps, start=1):
                where = f"step {number}: "
                played = stage.play(step)
                said = played.reply.body.get("message") if played.reply else None
                for miss in misses(step.expect, played):
                    result.failures.append(f"{where}{miss}" + (f" ({said})" if said else ""))
    except (BadScenario, Refused) as error:
        result.error = f"{where}{error}"
    except Exception as error:
        logger.exception("%s crashed.", path)
        result.error = f"{where}crashed with {error!r}"
    return result


def prepare_throwaway_database() -> None:
    claim_empty_database("A drill")
    call_command("migrate", verbosity=0)


def run_in_throwaway_databases(paths: Iterable[Path]) -> Iterator[Result]:
    """Overwrites the database before each file."""
    prepare_throwaway_database()
    with closing(sqlite3.connect(":memory:")) as empty:
        connection.connection.backup(empty)
        for path in paths:
            empty.backup(connection.connection)
            yield run_scenario(path)


def _step_document(step: Played) -> dict[str, Any]:
    return {
        "status": step.reply.status if step.reply else None,
        "reply": step.reply.body if step.reply else None,
        "positions": {symbol: plain(size) for symbol, size in step.positions.items()},
        "broker_orders": [
            {
                "symbol": order.terms.instrument.symbol,
                "side": order.terms.side,
                "size": plain(order.terms.size),
                "state": order.status,
            }
            for order in step.broker_orders
        ],
    }
