"""The self-test: proves, without trading, that every read which the gate depends on works."""

from collections.abc import Callable
from dataclasses import dataclass

from brokers.errors import BrokerUnavailable
from brokers.models import Account
from brokers.protocol import Broker
from brokers.venues import connect
from guardrails_site import clock
from guardrails_site.amounts import money, plain
from orders import sql
from orders.incidents import open_incident, resolve_incident
from orders.ledger.ledger import open_ledger
from orders.models import IncidentKind, Severity
from orders.problems import describe_problem
from policies.facts import Check


@dataclass(frozen=True)
class Probe:
    name: str
    passed: bool
    finding: str


def probe_broker(account: Account) -> list[Probe]:
    probes: dict[str, Callable[[Broker], str]] = {
        "account": lambda broker: f"equity {money(broker.balances().equity, account.currency)}",
        "positions": lambda broker: f"{len(broker.positions())} held",
        "orders": lambda broker: f"{len(broker.orders(clock.now()))} listed",
        "quote": _quote_canary,
    }
    results = []
    for name, probe in probes.items():
        try:
            results.append(Probe(name, True, probe(connect(account))))
        except Exception as error:
            results.append(Probe(name, False, describe_problem(error)))
    return results


def selftest(account: Account) -> None:
    began = clock.now()
    problem = " ".join(f"{p.name}: {p.finding}" for p in probe_broker(account) if not p.passed)
    with open_ledger(account) as ledger:
        ledger.book.selftest = Check(at=began, problem=problem or None)
        if problem:
            open_incident(
                account,
                IncidentKind.SELFTEST_FAILED,
                title="The broker connection failed its self-test, so opens are blocked",
                detail=problem,
                severity=Severity.CRITICAL,
            )
        else:
            resolve_incident(account, IncidentKind.SELFTEST_FAILED, resolution="It passes again.")


def is_failing(account: Account) -> bool:
    last = sql.snapshot(account).book.selftest
    return last is None or last.problem is not None


def _quote_canary(broker: Broker) -> str:
    instrument = broker.canary()
    if instrument is None:
        raise BrokerUnavailable("The broker lists nothing to quote.")
    quote = broker.quotes([instrument]).get(instrument.symbol)
    if quote is None:
        raise BrokerUnavailable(f"The broker gave no quote for {instrument.symbol}.")
    return (
        f"{instrument.symbol} {plain(quote.bid)}/{plain(quote.ask)}, tick {plain(instrument.tick)}"
    )
