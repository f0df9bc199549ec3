"""Real server processes on loopback, each set with a data folder and a database of its own."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psycopg

ROOT = Path(__file__).parents[2]
POSTGRES = os.environ.get("TEST_DATABASE_URL", "")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=90):
    """The condition's first truthy value. The limit only ends a hung test."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if value := condition():
                return value
        time.sleep(0.1)
    raise AssertionError(f"Still waiting for {condition} after {seconds} s.")


class Installation:
    """Use it as a context manager. It is on PostgreSQL if the tests are."""

    def __init__(self, folder, on_postgres=True, **environment):
        self.folder = Path(folder) / "data"
        self.log = Path(folder) / "output.log"
        self.processes = []
        self.database = f"guardrails_{uuid.uuid4().hex}" if POSTGRES and on_postgres else None
        url = (
            urlsplit(POSTGRES)._replace(path=f"/{self.database}").geturl() if self.database else ""
        )
        self.environment = os.environ | {
            "GUARDRAILS_DATA_DIR": str(self.folder),
            "DATABASE_URL": url,
        }
        self.environment |= environment

    def __enter__(self):
        if self.database:
            with psycopg.connect(POSTGRES, autocommit=True) as postgres:
                postgres.execute(f"CREATE DATABASE {self.database}")
        return self

    def __exit__(self, *_):
        self.kill_all()
        if self.log.exists():
            print(self.log.read_text())
        if self.database:
            with psycopg.connect(POSTGRES, autocommit=True) as postgres:
                postgres.execute(f"DROP DATABASE {self.database} WITH (FORCE)")

    def start(self, *arguments):
        with self.log.open("a") as log:
            process = subprocess.Popen(
                self._command(arguments),
                env=self.environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.processes.append(process)
        return process

    def run(self, *arguments):
        return subprocess.run(
            self._command(arguments),
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=300,
        )

    def python(self, code):
        """Run code with Django set up. Returns what it printed."""
        done = self.run("shell", "--no-imports", "-c", code)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def start_demo(self, *arguments):
        """Returns the supervisor and the contents of demo.json."""
        ready = self.folder / "demo.json"
        ready.unlink(missing_ok=True)
        process = self.start("demo", "--port", free_port(), *arguments)
        wait_for(lambda: ready.exists() or process.poll() is not None)
        return process, json.loads(ready.read_text())

    def start_web(self):
        """One web server, with no supervisor. Returns it and its address."""
        url = f"http://127.0.0.1:{(port := free_port())}"
        process = self.start("web", "--port", port)
        wait_for(lambda: httpx.get(f"{url}/healthz", trust_env=False).is_success)
        return process, url

    def kill(self, process):
        """kill -9, for it and all that it started."""
        if process.poll() is None:
            for pid in [process.pid, *descendants(process.pid)]:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        process.wait()

    def kill_all(self):
        for process in reversed(self.processes):
            self.kill(process)

    def _command(self, arguments):
        return [sys.executable, str(ROOT / "manage.py"), *map(str, arguments)]


def descendants(pid):
    """Their command lines, by process id."""
    table = subprocess.check_output(["ps", "-axww", "-o", "pid=,ppid=,command="], text=True)
    rows = [line.split(None, 2) for line in table.splitlines()]
    found, parents = {}, {pid}
    while children := {int(row[0]): row[2] for row in rows if int(row[1]) in parents}:
        found |= children
        parents = set(children)
    return found


def agent_client(url, key):
    headers = {"Authorization": f"Bearer {key}"}
    return httpx.Client(base_url=f"{url}/api/v1/", headers=headers, timeout=60, trust_env=False)
