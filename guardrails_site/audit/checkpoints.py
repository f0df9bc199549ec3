"""Signed statements of every chain's head, kept outside the database, each linked to the last."""

import json
import mmap
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import rfc8785
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from django.conf import settings

from guardrails_site import clock
from guardrails_site.audit import relay, rows, signing
from guardrails_site.audit.chain import NO_HASH, digest, timestamp
from guardrails_site.audit.rows import Head
from guardrails_site.errors import Refused
from guardrails_site.storage.locks import only_runner

FORMAT = "trading-guardrails checkpoint 1"
_RELAYED = "checkpoints"


@dataclass(frozen=True)
class Checkpoint:
    number: int
    at: datetime
    prev: str
    heads: dict[str, Head]
    # The RFC 8785 form of the above, which is what is signed and what the next one links to.
    body: bytes
    signature: bytes

    @classmethod
    def parse(cls, line: bytes) -> "Checkpoint":
        try:
            signed = json.loads(line)
            fields = signed["checkpoint"]
            return cls(
                number=int(fields["number"]),
                at=datetime.strptime(fields["at"], "%Y-%m-%dT%H:%M:%S.%f%z"),
                prev=fields["prev"],
                heads={n: Head(int(h["rows"]), h["hash"]) for n, h in fields["heads"].items()},
                body=rfc8785.dumps(fields),
                signature=bytes.fromhex(signed["signature"]),
            )
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise Refused("A checkpoint cannot be read.") from error

    @property
    def hash(self) -> str:
        return digest(self.body)

    @property
    def line(self) -> bytes:
        return b'{"checkpoint":%b,"signature":"%b"}\n' % (self.body, self.signature.hex().encode())

    def is_signed_by(self, key: Ed25519PublicKey) -> bool:
        return signing.is_signed(key, self.body, self.signature)


def checkpoints_file() -> Path:
    return Path(settings.DATA_DIR, "checkpoints.jsonl")


def size() -> int:
    return checkpoints_file().stat().st_size if checkpoints_file().exists() else 0


def stored(offset: int = 0) -> Iterator[tuple[Checkpoint, int]]:
    """Oldest first, each with the offset of the next."""
    if not size():
        return
    with checkpoints_file().open("rb") as file:
        file.seek(offset)
        for line in file:
            # A line without its end is being written, or was when the power failed.
            if not line.endswith(b"\n"):
                return
            offset += len(line)
            yield Checkpoint.parse(line), offset


def latest() -> Checkpoint | None:
    catch_up()
    line, _ = _last_line()
    return Checkpoint.parse(line) if line else None


def has(checkpoint_hash: str, end: int) -> bool:
    """Whether the checkpoint that once ended at this offset is still there."""
    line, found_end = _last_line(end)
    return found_end == end and (not end or Checkpoint.parse(line).hash == checkpoint_hash)


def sign_heads() -> Checkpoint:
    """Signs whatever is there. Earlier checkpoints stay, so this cannot make a change look good."""
    key = signing.private_key()
    with _turn_to_write():
        _exchange()
        line, end = _last_line()
        last = Checkpoint.parse(line) if line else None
        if last and not last.is_signed_by(key.public_key()):
            # A signature vouches for all that it links to.
            raise Refused(f"Checkpoint {last.number} is not signed by this server's key.")
        number, prev = (last.number + 1, last.hash) if last else (1, NO_HASH)
        at, heads = clock.now(), rows.heads()
        body = rfc8785.dumps(
            {
                "format": FORMAT,
                "number": number,
                "at": timestamp(at),
                "key": signing.key_id(key.public_key()),
                "prev": prev,
                "heads": {name: head._asdict() for name, head in heads.items()},
            }
        )
        checkpoint = Checkpoint(number, at, prev, heads, body, key.sign(body))
        if relay.is_in_use():
            # First, or a crash here would leave a checkpoint whose number another machine reuses.
            relay.put(_RELAYED, number, checkpoint.line)
        _append([checkpoint.line], end)
    return checkpoint


def catch_up() -> None:
    """Each machine keeps a file of its own, and adds to it what the others have signed."""
    if relay.is_in_use() and relay.last_part(_RELAYED) != _last_number():
        with _turn_to_write():
            _exchange()


@contextmanager
def _turn_to_write() -> Iterator[None]:
    with only_runner("checkpoints_file", wait_seconds=30) as alone:
        if not alone:
            raise Refused("Another process has been signing a checkpoint for 30 seconds.")
        yield


def _exchange() -> None:
    """What the database has lost is put back. A file is only ever added to."""
    if not relay.is_in_use():
        return
    ours, theirs = _last_number(), relay.last_part(_RELAYED)
    for checkpoint, _ in stored() if ours > theirs else ():
        if checkpoint.number > theirs:
            relay.put(_RELAYED, checkpoint.number, checkpoint.line)
    line, end = _last_line()
    _append(_linked_to(Checkpoint.parse(line).hash if line else NO_HASH, ours), end)


def _linked_to(prev: str, number: int) -> Iterator[bytes]:
    key = signing.public_key()
    for checkpoint in map(Checkpoint.parse, relay.parts(_RELAYED, after=number)):
        if checkpoint.prev != prev or not checkpoint.is_signed_by(key):
            raise Refused(
                f"Checkpoint {checkpoint.number} in the database does not follow this machine's."
            )
        prev = checkpoint.hash
        yield checkpoint.line


def _append(lines: Iterable[bytes], end: int) -> None:
    with checkpoints_file().open("ab") as file:
        file.truncate(end)
        file.writelines(lines)
        file.flush()
        os.fsync(file.fileno())


def _last_number() -> int:
    line, _ = _last_line()
    return Checkpoint.parse(line).number if line else 0


def _last_line(before: int | None = None) -> tuple[bytes, int]:
    """The last whole line, and where it ends."""
    if not size():
        return b"", 0
    path = checkpoints_file()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        end = text.rfind(b"\n", 0, len(text) if before is None else before) + 1
        return text[text.rfind(b"\n", 0, max(end - 1, 0)) + 1 : end], end
