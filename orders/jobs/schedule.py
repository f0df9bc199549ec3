"""Every job, and how often it runs."""

from datetime import timedelta

from brokers.models import Account
from brokers.venues import connect
from guardrails_site import clock
from guardrails_site.locks import only_runner
from orders import sql
from orders.alerts import jobs as alerts
from orders.alerts.job_runs import note_run
from orders.compliance import jobs as compliance
from orders.drill import daily
from orders.guard.job import assignment_guard, has_options_to_guard
from orders.jobs import logins
from orders.jobs.fill_audit import fill_audit
from orders.jobs.job import AccountJob, InstallationJob, Job
from orders.jobs.loss_watch import loss_watch
from orders.jobs.reconcile import reconcile
from orders.jobs.selftest import is_failing, selftest
from orders.jobs.sync import sweep, try_to_read_orders
from orders.models import CloseOut, Order
from orders.reference.market_state import refresh_market_state
from orders.usecases.brackets import follow_positions
from orders.usecases.cancel import send_cancels
from orders.usecases.close_outs import finish_close_outs
from orders.usecases.flatten import continue_flatten
from policies import cadence

# With nothing of ours to follow, the broker's request budget is better kept for orders.
_IDLE_SYNC = timedelta(seconds=10)


def sync_orders(account: Account) -> None:
    broker = connect(account)
    # If it fails, so does reconcile, which is what blocks opens and calls a person.
    try_to_read_orders(account, broker)
    sweep(account)
    follow_positions(account, broker)
    send_cancels(account, broker)
    finish_close_outs(account)
    continue_flatten(account)


def _has_orders_to_follow(account: Account) -> bool:
    book = sql.snapshot(account).book
    return (
        book.synced_at is None
        or clock.now() - book.synced_at >= _IDLE_SYNC
        or book.flatten is not None
        or Order.objects.filter(account=account, live=True).exists()
        or CloseOut.objects.filter(account=account).exists()
    )


def reconcile_and_cancel(account: Account) -> None:
    reconcile(account)
    send_cancels(account, connect(account))


JOBS: dict[str, Job] = {
    "sync_orders": AccountJob(sync_orders, cadence.SYNC_ORDERS, is_due=_has_orders_to_follow),
    "loss_watch": AccountJob(loss_watch, cadence.LOSS_WATCH),
    "reconcile": AccountJob(reconcile_and_cancel, cadence.RECONCILE),
    "selftest": AccountJob(selftest, cadence.SELFTEST),
    "selftest_again": AccountJob(selftest, cadence.SELFTEST_AFTER_FAILURE, "selftest", is_failing),
    "assignment_guard": AccountJob(
        assignment_guard, cadence.ASSIGNMENT_GUARD, is_due=has_options_to_guard
    ),
    "fill_audit": AccountJob(fill_audit, cadence.FILL_AUDIT),
    "market_state": AccountJob(refresh_market_state, cadence.MARKET_STATE),
    **logins.JOBS,
    **alerts.JOBS,
    **compliance.JOBS,
    **daily.JOBS,
}


def run_job(name: str, account: Account | None = None) -> None:
    """Does nothing if the job is already running."""
    job = JOBS[name]
    if isinstance(job, InstallationJob):
        with only_runner(name) as alone:
            if alone:
                job.run()
        return
    assert account is not None
    with only_runner(f"{job.shares_lock_with or name}:{account.pk}") as alone:
        if alone:
            job.run(account)
            note_run(name, account)
