"""Which Robinhood account a login trades, and what Robinhood lets it do."""

import hashlib
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from brokers.errors import BrokerRefused
from brokers.robinhood import shapes
from brokers.robinhood.venue import OPTION_TOOLS, STOCK_TOOLS
from guardrails_site import clock
from guardrails_site.formats.values import printable

if TYPE_CHECKING:
    from brokers.robinhood.tools import Tools

_KEPT_FOR = timedelta(minutes=10)

# By our account: a digest of the token and setting that found it, when, and Robinhood's account.
known_accounts: dict[int, tuple[str, datetime, shapes.Account]] = {}


def agentic_account(tools: "Tools") -> shapes.Account:
    """A login can read all of a person's accounts. Only this one may be used."""
    wanted = tools.settings.account_number
    login = hashlib.sha256(f"{tools.token()} {wanted}".encode()).hexdigest()
    known = known_accounts.get(tools.account.pk)
    if known and known[0] == login and clock.now() - known[1] < _KEPT_FOR:
        return known[2]
    accounts = [
        account
        for account in tools.read_all("get_accounts", "accounts", shapes.Account)
        if account.agentic_allowed and wanted in ("", account.account_number)
    ]
    if len(accounts) > 1:
        raise BrokerRefused("Enter the number of one Agentic account in the connection settings.")
    if not accounts:
        raise BrokerRefused(f"The login has no Agentic account{' of that number' * bool(wanted)}.")
    known_accounts[tools.account.pk] = (login, clock.now(), accounts[0])
    return accounts[0]


def probe_surface(tools: "Tools") -> str:
    offered, needed = tools.offered(), [tools.name_of(t) for t in (*STOCK_TOOLS, *OPTION_TOOLS)]
    if missing := [name for name in needed if name not in offered]:
        raise BrokerRefused(
            f"Robinhood does not offer {printable(', '.join(missing), 300)}. If it has renamed a "
            "tool, enter the new name in the connection settings."
        )
    if tools.name_of("get_trade_approval_setting") in offered:
        number = agentic_account(tools).account_number
        reply = tools.read("get_trade_approval_setting", dict, account_number=number)
        if reply["setting"]["human_must_approve_trades"]:
            raise BrokerRefused(
                "Turn trade approvals off in the Robinhood app. An order approved there can be "
                "edited, or sent long after the gate checked it."
            )
    return f"all {len(needed)} tools are offered"
