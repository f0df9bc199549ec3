"""Celery carries only reminders to run a job. The work itself waits in database rows."""

from celery import Celery
from django.conf import settings

app = Celery("guardrails", include=["orders.tasks"])
app.conf.update(
    task_ignore_result=True,
    task_publish_retry=False,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    # Nothing about the schedule needs to outlive beat: every job runs at start-up.
    beat_scheduler="celery.beat:Scheduler",
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    worker_redirect_stdouts=False,
    # With a prefetch limit, a thread pool's acknowledgements can stall the queue for seconds.
    worker_prefetch_multiplier=0,
)
if settings.REDIS_URL:
    app.conf.update(broker_url=settings.REDIS_URL)
else:
    app.conf.update(broker_transport="guardrails_site.transport:Transport")
