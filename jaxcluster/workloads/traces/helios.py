"""SenseTime's Helios traces and Shanghai AI Lab's Acme traces, which share their main columns."""

import numpy as np

from jaxcluster.workloads.traces.header import Header, Layout
from jaxcluster.workloads.traces.rows import Rows
from jaxcluster.workloads.traces.rules import Jobs, is_running, run_times, states
from jaxcluster.workloads.traces.source import Source

_NEEDED = {"submit": "submit_time", "start": "start_time", "end": "end_time", "gpus": "gpu_num"}
_OPTIONAL = {"id": "job_id", "user": "user", "state": "state", "cpus": "cpu_num"}
HELIOS = Layout("helios", _NEEDED, _OPTIONAL | {"partition": "vc"}, hints="node_num queue")
ACME = Layout("acme", _NEEDED, _OPTIONAL, hints="node_num queue type gpu_time")


def read(source: Source, header: Header, unit: str) -> Jobs:
    """The `duration` column is not read: in Acme's Kalos trace it includes the wait."""
    table = Rows(source, header, HELIOS).read()
    submit, start, end = table.times("submit", "start", "end")
    size, state = table.numbers("gpus" if unit == "gpu" else table.require("cpus", "cpu_num")), states(table)
    reasons = {"never_started": np.isnan(start), "unfinished": np.isnan(end) | is_running(state)}
    return Jobs(table, submit, start, run_times(table, submit, start, end, state), size, state, reasons)
