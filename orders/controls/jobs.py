from datetime import timedelta

from orders.controls.last_blocks import note_blocks
from orders.controls.missing_inputs import report_missing_inputs
from orders.jobs.job import AccountJob, Job

JOBS: dict[str, Job] = {
    "note_blocks": AccountJob(note_blocks, timedelta(seconds=15)),
    "missing_inputs": AccountJob(report_missing_inputs, timedelta(minutes=3)),
}
