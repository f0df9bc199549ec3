"""Walks the stored chains and finds the first link of each that does not hold."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from guardrails_site.audit.chain import NO_HASH, digest, timestamp
from guardrails_site.audit.models import Event


@dataclass(frozen=True)
class Finding:
    chain: str
    sound_rows: int
    problem: str | None = None


def verify_chains() -> Iterator[Finding]:
    for chain in Event.objects.order_by("chain").values_list("chain", flat=True).distinct():
        yield _verify(chain)


def _verify(chain: str) -> Finding:
    seq, last_hash = 0, NO_HASH
    for event in Event.objects.filter(chain=chain).order_by("seq").iterator():
        if problem := _fault(event, seq + 1, last_hash):
            return Finding(chain, seq, problem)
        seq, last_hash = event.seq, event.hash
    return Finding(chain, seq)


def _fault(event: Event, seq: int, last_hash: str) -> str | None:
    if event.seq != seq:
        return "the row is missing"
    if digest(event.record.encode()) != event.hash:
        return "the record does not match its hash"
    record = json.loads(event.record)
    if record["prev"] != last_hash:
        return "it does not follow the row before"
    columns = {name: getattr(event, name) for name in ("chain", "seq", "kind", "actor", "subject")}
    if not (columns | {"at": timestamp(event.at)}).items() <= record.items():
        return "its columns disagree with its record"
    return None
