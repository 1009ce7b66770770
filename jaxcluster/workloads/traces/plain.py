"""A user's own table of jobs."""

import math

import numpy as np

from jaxcluster.workloads.traces.cells import clean
from jaxcluster.workloads.traces.header import Layout
from jaxcluster.workloads.traces.rules import Jobs, export_end, is_running, states
from jaxcluster.workloads.traces.table import Table

LAYOUT = Layout(
    "csv",
    needed={"submit": "submit", "duration": "duration", "size": "size"},
    optional={
        "id": "id job_id",
        "user": "user",
        "partition": "partition",
        "limit": "limit",
        "start": "start",
        "wait": "wait",
        "state": "state outcome",
    },
)
NO_LIMIT = ("unlimited", "partition_limit", "invalid", "infinite", "inf")


def read(table: Table) -> Jobs:
    submit, start = table.times("submit", "start", optional=["start"])
    duration, size, state = table.durations("duration"), table.numbers("size"), states(table)
    start = np.where(np.isnan(start), submit + table.durations("wait", needed=False), start)
    limit = table.values(
        "limit",
        lambda cell: math.nan if clean(cell).lower() in NO_LIMIT else table.seconds(cell),
        "seconds or [D-]HH:MM:SS",
        needed=False,
    )
    running = is_running(state)
    never_started = (state == "PENDING") | (("start" in table) & np.isnan(start) & ~(duration > 0))
    so_far = export_end(table, submit, start, start + duration) - start
    duration = np.where(running & np.isnan(duration), so_far, duration)
    return Jobs(
        table, submit, start, duration, size, state, {"never_started": never_started, "unfinished": running}, limit
    )
