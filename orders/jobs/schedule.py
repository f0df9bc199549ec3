"""The jobs that run for each account, and how often."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from brokers.models import Account
from brokers.venues import connect
from guardrails_site.locks import only_runner
from orders.jobs.loss_watch import loss_watch
from orders.jobs.reconcile import reconcile
from orders.jobs.selftest import selftest, selftest_unless_passing
from orders.jobs.sync import read_orders, sweep
from orders.problems import describe_problem
from orders.usecases.cancel import send_cancels
from orders.usecases.close import finish_close_outs
from policies import cadence


@dataclass(frozen=True)
class Job:
    run: Callable[[Account], None]
    every: timedelta
    # The job whose lock it takes, if not its own.
    shares_lock_with: str | None = None


def sync_orders(account: Account) -> None:
    broker = connect(account)
    try:
        read_orders(account, broker)
    except Exception as error:
        # Reconcile makes the same read, and is what blocks opens and calls a person.
        describe_problem(error)
    sweep(account)
    send_cancels(account, broker)
    finish_close_outs(account)


def reconcile_and_cancel(account: Account) -> None:
    reconcile(account)
    send_cancels(account, connect(account))


JOBS = {
    "sync_orders": Job(sync_orders, cadence.SYNC_ORDERS),
    "loss_watch": Job(loss_watch, cadence.LOSS_WATCH),
    "reconcile": Job(reconcile_and_cancel, cadence.RECONCILE),
    "selftest": Job(selftest, cadence.SELFTEST),
    "selftest_again": Job(selftest_unless_passing, cadence.SELFTEST_AFTER_FAILURE, "selftest"),
}


def run_job(name: str, account: Account) -> None:
    """Does nothing if the job is already running for this account."""
    job = JOBS[name]
    with only_runner(f"{job.shares_lock_with or name}:{account.pk}") as alone:
        if alone:
            job.run(account)
