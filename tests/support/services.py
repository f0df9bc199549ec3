"""A PostgreSQL and a Redis on loopback, for a benchmark. Each is a context manager."""

import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

import psycopg

from tests.support.server import free_port, wait_for


class Postgres:
    """With its default settings, so every commit is flushed to disk."""

    def __enter__(self):
        programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        self.cluster, self.port = Path(tempfile.mkdtemp()), free_port()
        # PostgreSQL refuses to run as root.
        user = "postgres" if self.cluster.owner() == "root" else None
        if user:
            shutil.chown(self.cluster, user)
        quietly = {
            "user": user,
            "cwd": "/",
            "stdout": subprocess.DEVNULL,
            "stderr": subprocess.DEVNULL,
        }
        subprocess.run(
            [programs / "initdb", "-D", self.cluster, "-U", "postgres", "-E", "UTF8", "--no-sync"],
            check=True,
            **quietly,
        )
        options = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        self.process = subprocess.Popen(
            [programs / "postgres", "-D", self.cluster, *options], **quietly
        )
        wait_for(self.new_database)
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        shutil.rmtree(self.cluster)

    def new_database(self):
        """Its address, or None while the server is starting."""
        server, name = f"postgres://postgres@127.0.0.1:{self.port}", f"db_{uuid.uuid4().hex}"
        with (
            suppress(psycopg.OperationalError),
            psycopg.connect(server, autocommit=True) as postgres,
        ):
            postgres.execute(f"CREATE DATABASE {name}")
            return f"{server}/{name}"
        return None


class Redis:
    def __enter__(self):
        self.url = f"redis://127.0.0.1:{(port := free_port())}"
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
