"""Decides stored decisions again."""

from collections.abc import Iterator

from policies.evaluate import evaluate
from policies.facts import Facts
from policies.intent import Intent
from policies.models import Decision, PolicyVersion
from policies.verdict import Verdict


def replay_decisions() -> Iterator[tuple[Decision, Verdict]]:
    """Each decision that the controls made, with what they make of its stored facts now."""
    policies = {(v.account_id, v.number): v.policy for v in PolicyVersion.objects.all()}
    for decision in Decision.objects.select_related("event").order_by("pk").iterator():
        data = decision.event.data
        if "facts" in data:
            policy = policies.get((decision.account_id or 0, data["policy_version"]))
            intent, facts = (
                Intent.model_validate(data["intent"]),
                Facts.model_validate(data["facts"]),
            )
            yield decision, evaluate(intent, facts, policy)
