"""Keeps a venue's answers for all our processes, where asking again is rationed or slow."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

from pydantic import BaseModel, RootModel

from brokers.models import Account, Remembered
from guardrails_site import clock
from guardrails_site.storage.locks import locked

Kept = TypeVar("Kept", bound=BaseModel)


@dataclass(frozen=True)
class Memory:
    account: Account
    # The venue's name for the account. If a person changes it, nothing of the old one is recalled.
    scope: str

    def recall(self, key: str, shape: type[Kept]) -> Kept | None:
        row = Remembered.objects.filter(key=self._key(key), until__gt=clock.now()).first()
        return shape.model_validate_json(row.value) if row else None

    def keep(self, key: str, value: BaseModel, lasts: timedelta) -> None:
        now, text = clock.now(), value.model_dump_json(by_alias=True)
        with locked("memory"):
            Remembered.objects.filter(until__lte=now).delete()
            Remembered(key=self._key(key), value=text, until=now + lasts).save()

    def mark(self, key: str, lasts: timedelta) -> None:
        """Keep only that something happened."""
        self.keep(key, RootModel[int](1), lasts)

    def is_marked(self, key: str) -> bool:
        return self.recall(key, RootModel[int]) is not None

    def forget(self, key: str) -> None:
        with locked("memory"):
            Remembered.objects.filter(key=self._key(key)).delete()

    def recall_or(
        self, key: str, shape: type[Kept], lasts: timedelta, ask: Callable[[], Kept]
    ) -> Kept:
        value = self.recall(key, shape)
        if value is None:
            value = ask()
            self.keep(key, value, lasts)
        return value

    def _key(self, key: str) -> str:
        return f"{self.account.pk}:{self.scope}:{key}"
