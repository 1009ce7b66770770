"""Alibaba's single-table traces: the pods of 2023, the serving instances of 2025, and the spot jobs of 2026."""

import numpy as np

from jaxcluster.workloads.traces.header import Header, Layout
from jaxcluster.workloads.traces.rows import Rows
from jaxcluster.workloads.traces.rules import Jobs, run_times, states
from jaxcluster.workloads.traces.source import Source
from jaxcluster.workloads.traces.table import Table
from jaxcluster.workloads.traces.types import DATED

_LIFE = {"submit": "creation_time", "start": "scheduled_time", "end": "deletion_time"}
PODS = Layout(
    "alibaba2023",
    _LIFE | {"gpus": "num_gpu", "share": "gpu_milli"},
    {"id": "name", "state": "pod_phase", "cpus": "cpu_milli"},
    hints="memory_mib gpu_spec qos",
)
INSTANCES = Layout(
    "alibaba2025",
    _LIFE | {"gpus": "gpu_request"},
    {"id": "instance_sn", "cpus": "cpu_request"},
    hints="role app_name gpu_limit",
)
SPOT = Layout(
    "alibaba_spot",
    {"submit": "submit_time", "duration": "duration", "gpus": "gpu_request", "workers": "worker_num"},
    {"id": "job_name", "user": "organization", "cpus": "cpu_request"},
    hints="gpu_model job_type",
)
NODES = Layout("alibaba2023 node list", {"id": "sn", "gpus": "gpu", "model": "model"}, {}, "cpu_milli memory_mib")


def read_pods(source: Source, header: Header, unit: str) -> Jobs:
    table = Rows(source, header, PODS).read()
    if unit == "cpu":
        return _lives(table, table.numbers(table.require("cpus", "cpu_milli")) / 1000)
    gpus = table.numbers("gpus")
    return _lives(table, np.where(gpus == 1, table.numbers("share") / 1000, gpus))


def read_instances(source: Source, header: Header, unit: str) -> Jobs:
    table = Rows(source, header, INSTANCES).read()
    return _lives(table, _request(table, unit), lists_earlier=True)


def read_spot(source: Source, header: Header, unit: str) -> Jobs:
    table = Rows(source, header, SPOT).read()
    (submit,), size = table.times("submit"), _request(table, unit) * table.numbers("workers")
    return Jobs(table, submit, np.full(len(table), np.nan), table.durations("duration"), size, states(table), {})


def refuse_nodes(source: Source, header: Header, unit: str) -> Jobs:
    table = Rows(source, header, NODES).read()
    raise source.error(
        f"is a list of {len(table):,} nodes with {np.nansum(table.numbers('gpus')):,.0f} GPUs, and has no jobs;"
        " give a pod list, such as openb_pod_list_default.csv"
    )


def _request(table: Table, unit: str) -> np.ndarray:
    return table.numbers("gpus" if unit == "gpu" else table.require("cpus", "cpu_request"))


def _lives(table: Table, size: np.ndarray, lists_earlier: bool = False) -> Jobs:
    """The phase `Running` does not make a pod unfinished: most such pods have a deletion time.

    A trace that `lists_earlier` jobs, which were running when it began, gives them no creation time.
    """
    (submit, start, end), state = table.times("submit", "start", "end"), states(table)
    under_way = np.isnan(submit) & lists_earlier
    first = np.fmin.reduce(np.concatenate([submit, start, end]), initial=np.inf)
    start = np.where(under_way & np.isnan(start), first if DATED <= first < np.inf else 0, start)
    reasons = {"never_started": np.isnan(start), "unfinished": np.isnan(end)}
    return Jobs(
        table, submit, start, run_times(table, submit, start, end, state), size, state, reasons, under_way=under_way
    )
