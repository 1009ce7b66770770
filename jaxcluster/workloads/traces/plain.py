"""A user's own table of jobs."""

import numpy as np

from jaxcluster.workloads.traces.header import Header, Layout
from jaxcluster.workloads.traces.rows import Rows
from jaxcluster.workloads.traces.rules import Jobs, export_end, is_running, limits, states
from jaxcluster.workloads.traces.source import Source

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


def read(source: Source, header: Header, unit: str) -> Jobs:
    table = Rows(source, header, LAYOUT).read()
    submit, start = table.times("submit", "start", optional=["start"])
    duration, size, state = table.durations("duration"), table.numbers("size"), states(table)
    start = np.where(np.isnan(start), submit + table.durations("wait", needed=False), start)
    running = is_running(state)
    never_started = (state == "PENDING") | (("start" in table) & np.isnan(start) & ~(duration > 0))
    so_far = export_end(table, submit, start, start + duration) - start
    duration = np.where(running & np.isnan(duration), so_far, duration)
    reasons = {"never_started": never_started, "unfinished": running}
    return Jobs(table, submit, start, duration, size, state, reasons, limits(table, table.seconds))
