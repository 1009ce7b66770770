"""A user's own table of jobs."""

import numpy as np

from jaxcluster.workloads.traces.header import Header, Layout, key
from jaxcluster.workloads.traces.rows import Rows
from jaxcluster.workloads.traces.rules import Jobs, export_end, is_running, limits, run_times, states
from jaxcluster.workloads.traces.source import Source

_ENDS = "end end_time finish_time"
_NO_STARTS = "A start of 0 means that a job never started; if the starts are unknown, leave their column out"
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
        "eligible": "eligible",
        "cpus": "cpus",
        "qos": "qos",
        "nodes": "num_nodes",
    },
    synonyms={
        "submit": "submit_time submitted submitted_time submitted_at submission_time arrival arrival_time arrive_time",
        "duration": f"run_time running_time execution_time elapsed elapsed_time {_ENDS}",
        "size": "gpus num_gpus num_gpu n_gpus n_gpu gpu_num gpu_count gpus_requested requested_gpus gpu",
        "user": "user_name user_id",
        "start": "start_time",
        "wait": "wait_time",
        "state": "status",
        "eligible": "eligible_time",
        "cpus": "num_cpus num_cpu n_cpus cpu_num cpu_count",
    },
)


def read(source: Source, header: Header, unit: str) -> Jobs:
    table = Rows(source, header, LAYOUT).read()
    state, ends = states(table), key(table.titles["duration"]) in map(key, _ENDS.split())
    others = ["eligible"] * ("eligible" in table) + ["duration"] * ends
    submit, start, *rest = table.times("submit", "start", *others, optional=["start", "eligible"])
    times, unset = dict(zip(others, rest, strict=True)), table.unset["start"]
    start = np.where(np.isnan(start) & ~unset, submit + table.durations("wait", needed=False), start)
    running = is_running(state)
    if ends:
        if "start" not in table and "wait" not in table:
            raise source.error(f"lacks a duration, and has no start to take from its {table.titles['duration']}")
        duration = run_times(table, submit, start, times["duration"], state)
        running |= np.isnan(times["duration"])
    else:
        duration = table.durations("duration")
    in_gpus = "gpu" in key(table.titles["size"])
    size = table.numbers(table.require("cpus", "cpus") if unit == "cpu" and in_gpus else "size")
    never_started = (state == "PENDING") | unset | (("start" in table) & np.isnan(start) & ~(duration > 0))
    so_far = export_end(table, submit, start, start + duration) - start
    duration = np.where(running & np.isnan(duration), so_far, duration)
    reasons = {"never_started": never_started, "unfinished": running}
    limit = limits(table, table.seconds)
    advice = {"never_started": _NO_STARTS} if unset.any() else {}
    return Jobs(
        *(table, submit, start, duration, size, state, reasons, limit),
        advice=advice,
        eligible=times.get("eligible"),
        nodes=table.numbers("nodes", needed=False) if "nodes" in table else None,
    )
