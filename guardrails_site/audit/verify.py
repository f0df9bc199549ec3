"""Finds the first row of each chain that does not hold, by its links and by the checkpoints."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from guardrails_site.audit import checkpoints, rows, signing
from guardrails_site.audit.chain import NO_HASH, digest, timestamp
from guardrails_site.audit.checkpoints import Checkpoint
from guardrails_site.audit.models import Event
from guardrails_site.audit.rows import Head, Row
from guardrails_site.errors import Refused


@dataclass
class Finding:
    """What is known of one chain. A later check can carry on from it."""

    chain: str
    # The rows that link up, and the last one's hash.
    sound_rows: int = 0
    hash: str = NO_HASH
    # How many a checkpoint vouches for.
    anchored_rows: int = 0
    broken_at: int | None = None
    problem: str | None = None

    def break_at(self, row: int, problem: str) -> None:
        if self.broken_at is None or row < self.broken_at:
            self.broken_at, self.problem = row, problem

    def __str__(self) -> str:
        if self.problem:
            return f"broken at row {self.broken_at}: {self.problem}"
        if not self.anchored_rows:
            return f"not yet anchored: {self.sound_rows:,} rows link up, and no checkpoint has them"
        waiting = self.sound_rows - self.anchored_rows
        tail = f", the last {waiting:,} not yet anchored" if waiting > 0 else ""
        return f"intact: {self.sound_rows:,} rows{tail}"


@dataclass
class Bookmark:
    """The last checkpoint that was checked, and where the next one starts in their file."""

    number: int = 0
    hash: str = NO_HASH
    offset: int = 0


def verify_chains() -> Iterator[Finding]:
    """By the links alone, which cannot show a cut tail or a chain with fresh hashes."""
    for chain, head in rows.heads().items():
        finding = Finding(chain)
        follow_links(finding, last=head.rows)
        yield finding


def follow_links(
    finding: Finding, *, last: int, reader: Callable[[list[Row]], None] = lambda batch: None
) -> None:
    """Check the rows after the sound ones. `reader` gets them all, even past a break."""
    linked = True
    for batch in rows.batches(finding.chain, after=finding.sound_rows or None, last=last):
        for row in batch if linked else ():
            if problem := _fault(row, finding.sound_rows + 1, finding.hash):
                finding.break_at(finding.sound_rows + 1, problem)
                linked = False
                break
            finding.sound_rows, finding.hash = row.seq, row.hash
        reader(batch)


@dataclass
class Anchors:
    """Holds the stored chains to heads that were seen before."""

    findings: dict[str, Finding]
    _waiting: dict[str, dict[Head, str]] = field(default_factory=lambda: defaultdict(dict))

    def hold_to(self, checkpoint: Checkpoint) -> None:
        for chain, head in checkpoint.heads.items():
            self._waiting[chain].setdefault(head, f"checkpoint {checkpoint.number}")
            if len(self._waiting[chain]) >= rows.BATCH:
                self._compare(chain, self._waiting.pop(chain), anchors=True)

    def finish(self) -> None:
        while self._waiting:
            self._compare(*self._waiting.popitem(), anchors=True)

    def hold_to_earlier_check(self, earlier: Finding) -> None:
        if earlier.sound_rows:
            head = Head(earlier.sound_rows, earlier.hash)
            self._compare(earlier.chain, {head: "the last check"}, anchors=False)

    def _compare(self, chain: str, seen: Mapping[Head, str], *, anchors: bool) -> None:
        finding = self.findings.setdefault(chain, Finding(chain))
        events = Event.objects.filter(chain=chain)
        wanted = events.filter(seq__in=[head.rows for head in seen])
        hashes = dict(wanted.values_list("seq", "hash"))
        for head, witness in sorted(seen.items()):
            if head.rows not in hashes:
                before = events.filter(seq__lt=head.rows).order_by("-seq")
                left = before.values_list("seq", flat=True).first() or 0
                gone = "rows are missing" if left else "the whole chain is missing"
                finding.break_at(left + 1, f"{gone}: {witness} saw {head.rows:,} rows")
            elif hashes[head.rows] != head.hash:
                problem = f"it or an earlier row was rewritten: {witness} saw another hash"
                finding.break_at(head.rows, problem)
            elif anchors:
                finding.anchored_rows = max(finding.anchored_rows, head.rows)


def follow_checkpoints(
    anchors: Anchors, start: Bookmark, key: Ed25519PublicKey | None = None
) -> Bookmark:
    """Holds the chains to each checkpoint after `start`. Raises Refused if one is not genuine."""
    mark, last = start, None
    for last, offset in checkpoints.stored(start.offset):
        if (last.number, last.prev) != (mark.number + 1, mark.hash):
            raise Refused(f"Checkpoint {last.number} does not follow the one before it.")
        anchors.hold_to(last)
        mark = Bookmark(last.number, last.hash, offset)
    # Each holds the hash of the one before, so the last signature covers them all.
    if last and not last.is_signed_by(key or signing.public_key()):
        raise Refused(f"Checkpoint {last.number} is not signed by the public key.")
    return mark


def _fault(row: Row, seq: int, last_hash: str) -> str | None:
    if row.seq != seq:
        return "the row is missing" if row.seq > seq else "a row was put in before it"
    if digest(row.record.encode()) != row.hash:
        return "the record does not match its hash"
    if row.fields.get("prev") != last_hash:
        return "it does not follow the row before"
    columns = {
        "chain": row.chain,
        "seq": row.seq,
        "kind": row.kind,
        "actor": row.actor,
        "subject": row.subject,
        # SQLite gives None for a time that it cannot read.
        "at": row.at and timestamp(row.at),
    }
    if not columns.items() <= row.fields.items():
        return "its columns disagree with its record"
    return None
