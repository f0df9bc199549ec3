"""Fills the disk under a running `serve`, then frees it. Run it as root: it mounts a small tmpfs.

python -m tests.benchmarks.full_disk
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.benchmarks.kill_test import RECORDS, SEED, SETTLE, Agent, faults_in
from tests.support.server import Installation, free_port, wait_for

FULL_FOR_SECONDS = 40


def main():
    folder = Path(tempfile.mkdtemp(prefix="guardrails-disk-"))
    print(f"Logs are in {folder}", flush=True)
    installation, port = Installation(folder, on_postgres=False), free_port()
    installation.folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", installation.folder]
    subprocess.run(mount, check=True)
    with ExitStack() as stack:
        stack.callback(subprocess.run, ["umount", "--lazy", installation.folder])
        stack.callback(installation.kill_all)
        keys = installation.python(SEED).split()
        agents = [Agent([f"http://127.0.0.1:{port}"], key) for key in keys]
        installation.start("serve", "--port", port)
        for agent in agents:
            agent.start()
        wait_for(lambda: all(len(agent.answers) > 5 for agent in agents))

        ballast = installation.folder / "ballast"
        with ballast.open("wb", buffering=0) as file:
            # SQLite goes on for a while in the space that its files already have.
            while not all(agent.failures[503] > 3 for agent in agents):
                fill(file)
            until = time.monotonic() + FULL_FOR_SECONDS
            while time.monotonic() < until:
                fill(file)
        ballast.unlink()

        freed = time.time()

        def trading():
            print(installation.python(SETTLE), end="")
            return all(max(agent.filled_at.values()) > freed for agent in agents)

        wait_for(trading, 180)
        print(f"Trading again within {time.time() - freed:.0f} s of space being freed.")
        for agent in agents:
            agent.stopping.set()
            agent.join()
        checkpoints = installation.folder / "checkpoints.jsonl"
        wait_for(lambda: checkpoints.stat().st_mtime > freed)
        print(installation.python(SETTLE), end="")
        records = json.loads(installation.python(RECORDS))
        litter = [p for p in installation.folder.rglob("[.m]*") if p.stat().st_mtime < freed]

    print("Sent again after:", [dict(agent.failures) for agent in agents])
    for incident in records["incidents"]:
        print("Open incident: {title}. {detail}".format_map(incident))
    faults = list(faults_in(records, [answer for agent in agents for answer in agent.answers]))
    faults += [f"{path} was left behind." for path in litter]
    print("\n".join(faults) or "Nothing was lost or doubled. The log verifies and replays.")
    return bool(faults)


def fill(file):
    with suppress(OSError):
        while file.write(bytes(4096)):
            pass
    time.sleep(0.05)


if __name__ == "__main__":
    sys.exit(main())
