from datetime import timedelta

from orders.controls.last_blocks import note_blocks
from orders.jobs.job import AccountJob, Job

JOBS: dict[str, Job] = {"note_blocks": AccountJob(note_blocks, timedelta(seconds=15))}
