import json
import os
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

import httpx
from django.core.management import BaseCommand, CommandError
from django.db import DatabaseError

from brokers.connection.descriptor import is_loopback
from brokers.models import Account
from guardrails_site.access.models import Person
from guardrails_site.access.permissions import Action, may
from guardrails_site.errors import Refused
from guardrails_site.management.refusals import without_traceback
from orders.administration import policy_files
from orders.administration.policy_files import Comparison, PolicyFile, Proposal, load_policy
from policies.changes.contradictions import refuse_contradictions
from policies.document.toml_files import write_toml
from policies.models.drafts import DraftState
from policies.policy import Policy


class Command(BaseCommand):
    help = (
        "Check, export, compare or propose a policy file. With GUARDRAILS_URL and "
        "GUARDRAILS_API_KEY set it calls that server, and otherwise it works on this one."
    )
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        check = actions.add_parser("check", help="validate files, with no account")
        check.add_argument("files", nargs="+", type=Path, metavar="FILE")
        export = actions.add_parser("export", help="print the account's policy")
        diff = actions.add_parser("diff", help="say what a file would change")
        diff.add_argument("--exit-code", action="store_true", help="exit 1 if it differs")
        propose = actions.add_parser("propose", help="propose a file, for a person to sign")
        propose.add_argument("--reason", required=True)
        propose.add_argument("--as", dest="person", help="on the server: who proposes it")
        for action in (diff, propose):
            action.add_argument("file", type=Path, metavar="FILE")
        for action in (export, diff, propose):
            action.add_argument("--account", help="needed when there are several")

    def handle(self, *, action: str, **asked: Any) -> None:
        with without_traceback():
            if action == "check":
                self.check_files(asked["files"])
            else:
                self.work_on_account(action, asked)

    def work_on_account(self, action: str, asked: dict[str, Any]) -> None:
        server = (_Remote if os.environ.get("GUARDRAILS_API_KEY") else _Local)(asked["account"])
        if action == "export":
            self.stdout.write(server.export().toml)
        elif action == "propose":
            policy = load_policy(asked["file"])
            self.describe(server.propose(policy, asked["reason"], asked["person"]))
        else:
            self.describe(comparison := server.compare(load_policy(asked["file"])))
            if asked["exit_code"] and comparison.differs:
                raise Refused("The file is not the account's policy.")

    def check_files(self, files: list[Path]) -> None:
        faults = []
        for file in files:
            try:
                refuse_contradictions(policy := load_policy(file), prefix=f"{file}: ")
                missing = " and ".join(policy.missing_to_trade())
            except Refused as fault:
                faults.append(str(fault))
            else:
                note = missing and f", but an account cannot leave shadow mode without {missing}"
                self.stdout.write(f"{file} is valid{note}.")
        if faults:
            raise CommandError("\n".join(faults))

    def describe(self, found: Comparison) -> None:
        say = self.stdout.write
        if found.version is None:
            say(f"This is the first policy of {found.account}.")
        elif not found.changes:
            say(f"The file is the policy of {found.account}, version {found.version}.")
            return
        for change in found.changes:
            before, after = (_written(value) for value in (change.before, change.after))
            effect = "tightens" if change.tightens else "needs a signature"
            say(f"{change.setting}: {before} -> {after}  ({effect})")
        if found.raised_until:
            say(f"It replaces the raise that ends {found.raised_until:%Y-%m-%d %H:%M} UTC.")
        if isinstance(found, Proposal):
            applied = found.state is DraftState.APPLIED
            say(f"Change {found.change} {'is in force' if applied else 'waits for a signature'}.")


class _Local:
    def __init__(self, name: str | None) -> None:
        try:
            accounts = {account.name: account for account in Account.objects.order_by("name")}
        except DatabaseError as error:
            raise Refused(
                f"There is no server's database here ({error}). Set GUARDRAILS_DATA_DIR, or else "
                "GUARDRAILS_URL and GUARDRAILS_API_KEY."
            ) from None
        self.account = accounts[_one_of(list(accounts), name, "--account")]

    def export(self) -> PolicyFile:
        return policy_files.export_policy(self.account)

    def compare(self, policy: Policy) -> Comparison:
        return policy_files.compare_policy(self.account, policy)

    def propose(self, policy: Policy, reason: str, person: str | None) -> Proposal:
        able = {p.username: p for p in Person.objects.all() if may(p, Action.CHANGE_POLICY)}
        by = able[_one_of(sorted(able), person, "--as")]
        return policy_files.propose_policy(self.account, policy, by=by, reason=reason)


class _Remote:
    def __init__(self, name: str | None) -> None:
        self.url = os.environ.get("GUARDRAILS_URL", "http://127.0.0.1:8000").strip().rstrip("/")
        if not (self.url.startswith("https://") or is_loopback(self.url)):
            raise Refused("GUARDRAILS_URL must begin with https://, unless it is this machine.")
        self.account = {"account": name} if name else {}

    def export(self) -> PolicyFile:
        return PolicyFile(**self._call("GET", "policy", params=self.account))

    def compare(self, policy: Policy) -> Comparison:
        body = {"toml": write_toml(policy), **self.account}
        return Comparison(**self._call("POST", "policy/diff", json=body))

    def propose(self, policy: Policy, reason: str, person: str | None) -> Proposal:
        if person:
            raise Refused("--as cannot be used with a key, which proposes as its agent's owner.")
        body = {"toml": write_toml(policy), "reason": reason, **self.account}
        return Proposal(**self._call("POST", "policy/proposals", json=body))

    def _call(self, method: str, path: str, **options: Any) -> Any:
        headers = {"Authorization": f"Bearer {os.environ['GUARDRAILS_API_KEY'].strip()}"}
        options |= {"headers": headers, "timeout": 60, "trust_env": not is_loopback(self.url)}
        try:
            response = httpx.request(method, f"{self.url}/api/v1/{path}", **options)
            reply = response.json()
        # An httpx error can quote a header, so only its kind is passed on.
        except (httpx.HTTPError, ValueError) as error:
            raise Refused(f"{self.url} gave no answer ({type(error).__name__}).") from None
        if not response.is_success:
            raise Refused(reply.get("message", f"HTTP {response.status_code}"))
        return reply


def _one_of(names: list[str], given: str | None, option: str) -> str:
    if given is None and len(names) == 1:
        return names[0]
    if given is None or given not in names:
        raise Refused(f"Give {option} as one of: {', '.join(names) or 'there are none'}.")
    return given


def _written(value: Any) -> str:
    return "off" if value is None else json.dumps(value, ensure_ascii=False)
