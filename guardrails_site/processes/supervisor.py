"""Runs the server's processes, restarts one that dies, and stops them all together."""

import logging
import logging.config
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NoReturn

import httpx
from django.conf import settings

from guardrails_site.processes.command import OWN_COMMAND

logger = logging.getLogger(__name__)

HOST = "127.0.0.1"
DEFAULT_PORT = 8000
STOP_WAIT_SECONDS = 15
RESTART_GAP_SECONDS = 2
_SUPERVISED = "GUARDRAILS_SUPERVISED"
_GREETING = "GUARDRAILS_GREETING"


class Child:
    """One of our own commands, in a process group of its own."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self.arguments = arguments
        self.start()

    def start(self) -> None:
        self.started_at = time.monotonic()
        self.process = subprocess.Popen(
            [*OWN_COMMAND, *self.arguments],
            stdin=subprocess.PIPE,
            start_new_session=True,
            # With a heap for each thread, glibc lets the worker's memory creep up under load.
            env={"MALLOC_ARENA_MAX": "1", **os.environ, _SUPERVISED: "1"},
        )

    def restart_if_dead(self) -> None:
        code = self.process.poll()
        if code is None or time.monotonic() - self.started_at < RESTART_GAP_SECONDS:
            return
        logger.error("%s exited with code %s. Restarting it.", self.arguments[0], code)
        self.kill()
        self.start()

    def kill(self) -> None:
        # The whole group: an orphaned web worker would keep the port.
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()


def become_supervisor(port: int, greeting: str) -> NoReturn:
    """Start afresh as this module alone, which takes a third of the memory."""
    sys.stdout.flush()
    command = [sys.executable, "-P", "-m", __name__, str(port)]
    os.execve(sys.executable, command, {**os.environ, _GREETING: greeting})


def supervise(
    port: int, *, when_ready: Callable[[str], None], also: Sequence[Sequence[str]] = ()
) -> None:
    """Run until told to stop. `when_ready` gets the server's address once it answers."""
    stopping = threading.Event()
    for stop_signal in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop_signal, lambda *_: stopping.set())

    url = f"http://{HOST}:{port}"
    children = [Child(["web", "--port", str(port)]), Child(["worker", "--beat"])]
    ready = False
    try:
        while not stopping.wait(0.2):
            for child in children:
                child.restart_if_dead()
            if not ready and (ready := _answers(url)):
                when_ready(url)
                children += [Child(arguments) for arguments in also]
    finally:
        _stop(children)


def exit_with_supervisor() -> None:
    """In a child: stop when the supervisor is gone, even if it was killed outright."""

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(STOP_WAIT_SECONDS)
        os.killpg(0, signal.SIGKILL)

    if os.environ.pop(_SUPERVISED, None):
        threading.Thread(target=watch, daemon=True).start()


def _answers(url: str) -> bool:
    try:
        return httpx.get(f"{url}/healthz", timeout=1, trust_env=False).is_success
    except httpx.TransportError:
        return False


def _stop(children: list[Child]) -> None:
    for child in children:
        child.process.terminate()
    deadline = time.monotonic() + STOP_WAIT_SECONDS
    for child in children:
        with suppress(subprocess.TimeoutExpired):
            child.process.wait(max(0, deadline - time.monotonic()))
        child.kill()


if __name__ == "__main__":
    logging.config.dictConfig(settings.LOGGING)
    said = os.environ.pop(_GREETING)
    supervise(int(sys.argv[1]), when_ready=lambda _: print(said, flush=True))
