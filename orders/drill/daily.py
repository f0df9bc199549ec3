from orders.jobs.job import Job

JOBS: dict[str, Job] = {}
