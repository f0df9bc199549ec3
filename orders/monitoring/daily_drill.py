"""Runs the built-in drill once a day, to show that each control still trips as installed."""

import json
import os
import subprocess
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from guardrails_site import clock
from guardrails_site.audit import chain
from guardrails_site.processes.command import OWN_COMMAND
from guardrails_site.storage.locks import locked
from orders.ledger.incidents import open_incident, resolve_incident
from orders.models import IncidentKind, Severity
from orders.models.drills import Drill

# In a process of its own, since it stops the clock and overwrites its database.
COMMAND = [*OWN_COMMAND, "drill", "--json"]
EVERY = timedelta(days=1)
AGAIN_AFTER_FAILURE = timedelta(hours=1)
# Start-up is when the jobs that protect positions have most to catch up on.
QUIET_START_SECONDS = 300
LONGEST_SECONDS = 1800
_LOWEST_PRIORITY = 19

_started = time.monotonic()


def drill_if_due() -> None:
    if time.monotonic() - _started < QUIET_START_SECONDS:
        return
    last = Drill.objects.order_by("pk").last()
    if last is None or clock.now() - last.at >= (EVERY if last.passed else AGAIN_AFTER_FAILURE):
        _record(_run())


def run_drill(*arguments: str) -> bytes:
    """What it printed. Raises TimeoutExpired or OSError."""
    command = [*COMMAND, *arguments]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, process.pid, _LOWEST_PRIORITY)
        try:
            return process.communicate(timeout=LONGEST_SECONDS)[0]
        finally:
            process.kill()


def _run() -> Drill:
    try:
        return _read(json.loads(run_drill()))
    except subprocess.TimeoutExpired:
        problem = f"The drill did not finish within {LONGEST_SECONDS // 60} minutes."
    except (OSError, ValueError):
        problem = "The drill could not be run. See the server's log."
    return Drill(scenarios=0, problems=[problem])


def _read(results: list[dict[str, Any]]) -> Drill:
    tripped: set[str] = set()
    failed: set[str] = set()
    problems = [] if results else ["The drill found no scenarios."]
    for result in results:
        path = Path(result["file"])
        (tripped if result["passed"] else failed).update(result["reasons"])
        if not result["passed"]:
            faults = filter(None, [*result["failures"], result["error"]])
            problems.append(f"{result['title'] or path.name}: {'; '.join(faults)}"[:500])
    return Drill(
        scenarios=len(results),
        tripped=sorted(tripped - failed),
        failed=sorted(failed),
        problems=problems,
    )


def _record(drill: Drill) -> None:
    with locked(chain.INSTALLATION):
        drill.at = clock.now()
        drill.save()
        logged = ("passed", "scenarios", "tripped", "failed", "problems")
        data = {name: getattr(drill, name) for name in logged}
        chain.append(chain.INSTALLATION, "drill.ran", actor=chain.SERVER, data=data)
        if drill.passed:
            resolve_incident(None, IncidentKind.DRILL_FAILED, resolution="The drill passed.")
            return
        codes = f": {', '.join(drill.failed)}" if drill.failed else ""
        open_incident(
            None,
            IncidentKind.DRILL_FAILED,
            title=f"The daily drill failed{codes}",
            detail="\n".join(drill.problems[:20]),
            severity=Severity.CRITICAL,
            parts=drill.failed,
        )
