"""Tells an outside monitor that the jobs are running, by falling silent when they are not."""

from datetime import timedelta

from brokers.models import Account
from guardrails_site import clock, vault
from guardrails_site.errors import Refused
from guardrails_site.locks import locked
from orders.alerts.services import ping
from orders.alerts.sweep import LOCK
from orders.jobs.job import AccountJob
from orders.models.alerts import Heartbeat, JobRun

ALERTS_JOB = "send_alerts"
# Beyond a job's own interval: time for a slow broker, and for the run to be noted.
GRACE = timedelta(minutes=2)


def stopped_jobs() -> list[str]:
    """Every account's jobs, and the one that sends alerts, that have not finished a run lately."""
    # The schedule imports this module.
    from orders.jobs.schedule import JOBS

    now = clock.now()
    ran = {(run.job, run.account_id): run.at for run in JobRun.objects.all()}
    stopped = [
        f"{name.replace('_', ' ')} on {account}"
        for account in Account.objects.order_by("name")
        for name, job in JOBS.items()
        if isinstance(job, AccountJob)
        and now - ran.get((name, account.pk), account.created_at) > job.every + GRACE
    ]
    alerted_at = ran.get((ALERTS_JOB, None))
    return stopped if alerted_at and now - alerted_at <= GRACE else ["alerts", *stopped]


def send_heartbeat() -> str | None:
    """Returns why none arrived, if none did."""
    heartbeat = Heartbeat.objects.first()
    if heartbeat is None:
        return "No heartbeat URL is set."
    problem: str | None
    if stopped := stopped_jobs():
        problem = f"Withheld, since these jobs are not running: {', '.join(stopped)}"[:299] + "."
    else:
        try:
            problem = ping(vault.unseal(heartbeat.sealed_url))
        except Refused as refusal:
            problem = str(refusal)
    with locked(LOCK):
        Heartbeat.objects.filter(pk=heartbeat.pk).update(
            problem=problem or "", sent_at=heartbeat.sent_at if problem else clock.now()
        )
    return problem
