from datetime import timedelta

from orders.compliance.exports import run_exports
from orders.compliance.watch import keep_checkpoints, watch_log
from orders.jobs.job import InstallationJob, Job

JOBS: dict[str, Job] = {
    "checkpoint": InstallationJob(keep_checkpoints, timedelta(minutes=1)),
    "verify_log": InstallationJob(watch_log, timedelta(minutes=1)),
    "exports": InstallationJob(run_exports, timedelta(seconds=5)),
}
