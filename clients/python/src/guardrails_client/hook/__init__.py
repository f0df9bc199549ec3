"""`guardrails-hook`: a Claude Code hook around a broker's own MCP tools.

Claude Code runs the tool after any exit code but 2, a traceback's included. So this module imports
nothing that could fail, and the rest of the hook uses the standard library alone.
"""

import os
import signal
import threading
from typing import NoReturn

# Under the 10 seconds that the settings allow, since Claude Code's own timeout lets the tool run.
DEADLINE_SECONDS = 5
# A failure can come before the event is read, so these words must suit either one.
_EITHER_WAY = "A tool that has not run is refused. One that has run is not undone."


def main() -> NoReturn:
    try:
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, lambda *_: _fail("was stopped"))
        late = f"had no answer within {DEADLINE_SECONDS} seconds"
        threading.Timer(DEADLINE_SECONDS, _fail, [late]).start()

        from guardrails_client.hook.events import answer_event

        objection = answer_event()
    except BaseException as error:
        # Only the type: an unforeseen error's text could hold the key.
        _fail(f"could not run ({type(error).__name__})")
    if objection is not None:
        _block(objection)
    # A pass prints nothing, which leaves Claude Code's own permission rules in force.
    os._exit(0)


def _fail(what_happened: str) -> NoReturn:
    _block(f"HOOK_FAILED: guardrails-hook {what_happened}. {_EITHER_WAY}")


def _block(message: str) -> NoReturn:
    try:
        os.write(2, f"{message}\n".encode(errors="replace"))
    finally:
        os._exit(2)
