"""Puts a policy in force."""

from brokers.models import Account
from guardrails_site.audit import chain
from guardrails_site.errors import Refused
from guardrails_site.locks import locked
from policies.models import PolicyVersion
from policies.policy import Policy


def version_in_force(account: Account) -> PolicyVersion | None:
    return PolicyVersion.objects.filter(account=account).order_by("number").last()


def publish_policy(*, account: Account, policy: Policy, actor: str) -> PolicyVersion:
    with locked(account.chain):
        account.refresh_from_db()
        check_fits(policy, paper=account.paper, shadow=account.shadow)
        last = version_in_force(account)
        version = PolicyVersion.objects.create(
            account=account,
            number=last.number + 1 if last else 1,
            document=policy.model_dump_json(exclude_none=True),
            created_by=actor,
        )
        data = {"version": version.number, "policy": policy.document()}
        chain.append(account.chain, "policy.published", actor=actor, data=data)
    return version


def check_fits(policy: Policy, *, paper: bool, shadow: bool) -> None:
    if policy.health.allow_delayed_quotes and not paper:
        raise Refused("Only a paper account may set health.allow_delayed_quotes.")
    if not shadow and (missing := policy.missing_to_trade()):
        raise Refused(f"An account that trades must set {' and '.join(missing)}.")
