from datetime import timedelta

from guardrails_site import clock
from guardrails_site.celery import app
from orders.alerts.delivery import deliver_alerts
from orders.alerts.heartbeat import ALERTS_JOB, send_heartbeat
from orders.alerts.job_runs import note_run
from orders.alerts.services import load_apprise
from orders.alerts.sweep import queue_alerts, report_late_alerts
from orders.jobs.job import InstallationJob, Job
from orders.models.alerts import Alert, Destination

_REMINDER_LASTS_SECONDS = 5


@app.task
def deliver(*, destination_id: int) -> None:
    deliver_alerts(destination_id)


def send_alerts() -> None:
    """Each destination is served by a task of its own, so a slow one delays no other."""
    if Destination.objects.exists():
        load_apprise()
    report_late_alerts()
    queue_alerts()
    due = Alert.objects.filter(due_at__lte=clock.now())
    for destination_id in set(due.values_list("destination", flat=True)):
        deliver.apply_async(
            kwargs={"destination_id": destination_id}, expires=_REMINDER_LASTS_SECONDS
        )
    note_run(ALERTS_JOB)


def heartbeat() -> None:
    send_heartbeat()


JOBS: dict[str, Job] = {
    ALERTS_JOB: InstallationJob(send_alerts, timedelta(seconds=2)),
    "heartbeat": InstallationJob(heartbeat, timedelta(minutes=1)),
}
