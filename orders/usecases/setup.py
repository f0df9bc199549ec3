"""Adds accounts and agents."""

from collections.abc import Iterable
from typing import Any

from brokers.models import Account
from guardrails_site.access.models import Agent, Person
from guardrails_site.audit import chain
from guardrails_site.locks import locked
from orders.ledger.book import Book
from orders.models import Grant, StoredBook


def add_account(
    *,
    name: str,
    venue: str,
    paper: bool,
    actor: str,
    currency: str = "USD",
    settings: dict[str, Any] | None = None,
) -> Account:
    """It starts in shadow mode with no policy. Its first reconcile adopts its positions."""
    with locked(chain.INSTALLATION):
        account = Account.objects.create(
            name=name, venue=venue, paper=paper, currency=currency, settings=settings or {}
        )
        StoredBook.objects.create(account=account, book=Book())
        data = {"account": name, "venue": venue, "paper": paper, "currency": currency}
        for log in (chain.INSTALLATION, account.chain):
            chain.append(log, "account.added", actor=actor, subject=account.chain, data=data)
    return account


def add_agent(
    *, name: str, owner: Person, accounts: Iterable[Account], actor: str, purpose: str = ""
) -> Agent:
    with locked(chain.INSTALLATION):
        agent = Agent.objects.create(name=name, owner=owner, purpose=purpose)
        grants = Grant.objects.bulk_create(Grant(agent=agent, account=a) for a in accounts)
        names = [grant.account.name for grant in grants]
        data = {"agent": name, "owner": owner.username, "purpose": purpose, "accounts": names}
        chain.append(chain.INSTALLATION, "agent.added", actor=actor, subject=agent.actor, data=data)
    return agent
