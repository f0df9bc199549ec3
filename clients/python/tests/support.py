import json
import re
import socket
import sys
import time
from pathlib import Path

LOOPBACK = "127.0.0.1"
ROOT = Path(__file__).parents[3]
BIN = Path(sys.executable).parent
PAGE = (ROOT / "docs/integrations.md").read_text()


def snippet(name):
    """The block that follows `<!-- tested: NAME -->` on the docs page."""
    [block] = re.findall(rf"<!-- tested: {name} -->\n```\w+\n(.*?)```", PAGE, re.DOTALL)
    return block


def free_port():
    with socket.create_server((LOOPBACK, 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=90):
    """The limit only ends a hung test."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Still waiting for {condition}."
        time.sleep(0.1)
    return value


def edited(order=None, **fields):
    """For a relay: the real decision, with these changes to it and to its order."""

    def change(response):
        reply = response.json() | fields
        if isinstance(order, dict):
            reply["order"] |= order
        elif order == "missing":
            reply["order"] = None
        return 200, json.dumps(reply).encode()

    return change
