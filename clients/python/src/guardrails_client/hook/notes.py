"""What one run of the hook leaves for a later one: order ids, and nothing secret."""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

_KEPT_SECONDS = 24 * 3600


class Notes:
    def __init__(self) -> None:
        # Beside the server's data, which the lockdown settings keep the agent out of.
        home = Path.home() / ".trading-guardrails"
        self._folder = home / "hook"
        for folder in (home, self._folder):
            folder.mkdir(mode=0o700, exist_ok=True)

    def __setitem__(self, key: str, value: str) -> None:
        # A call that is denied or fails after the hook has passed it never collects its note.
        for old in self._folder.iterdir():
            with suppress(FileNotFoundError):
                if time.time() - old.stat().st_mtime > _KEPT_SECONDS:
                    old.unlink()
        draft = self._own_file()
        draft.write_text(value)
        draft.replace(self._file(key))

    def pop(self, key: str, default: None) -> str | None:
        try:
            # Of two hooks that run at once, only one can rename it.
            taken = self._file(key).replace(self._own_file())
        except FileNotFoundError:
            return default
        value = taken.read_text()
        taken.unlink()
        return value

    def _file(self, key: str) -> Path:
        return self._folder / hashlib.sha256(key.encode()).hexdigest()

    def _own_file(self) -> Path:
        return self._folder / f"process-{os.getpid()}"
