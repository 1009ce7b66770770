"""Microsoft's Philly trace, `cluster_job_log`: a JSON record for each job, with its attempts to run."""

from typing import Any

import numpy as np

from jaxcluster.workloads.traces.header import key
from jaxcluster.workloads.traces.records import read_records, text_of
from jaxcluster.workloads.traces.rules import Jobs, export_end, states
from jaxcluster.workloads.traces.sacct import EXPORT
from jaxcluster.workloads.traces.source import Source
from jaxcluster.workloads.traces.table import Table

_NAMES = {"id": "jobid", "user": "user", "partition": "vc", "state": "status"}
_TIMES = {"submit": "submitted_time", "start": "start_time", "end": "end_time"}


def read(source: Source, unit: str) -> Jobs:
    records = read_records(source)
    _require_philly(source, records, unit)
    columns = {role: [text_of(record, name) for record in records] for role, name in _NAMES.items()}
    table = Table(source, columns, range(1, len(records) + 1), place_name="record")

    # A row for each attempt, and a blank one for a job that made none.
    owners, attempts = [], []
    for row, record in enumerate(records):
        made = _list_of_records(record, "attempts")
        if made is None:
            table.reject(row, "it is not a job with a list of attempts")
        attempts += made or [{}]
        owners += [row] * len(made or [{}])
    owner = np.array(owners, int)
    holders = {"submit": [records[row] for row in owners], "start": attempts, "end": attempts}
    times = {
        role: [text_of(holder, name) for holder in holders[role]] for role in _TIMES for name in [key(_TIMES[role])]
    }
    runs = Table(source, times, (owner + 1).tolist(), _TIMES, place_name="record", notes=table.notes)
    submit, start, end = runs.times("submit", "start", "end")
    table.malformed[owner[runs.malformed]] = True
    if runs.first_problem:
        table.reject(runs.first_problem[0] - 1, runs.first_problem[1])

    last = np.searchsorted(owner, np.arange(len(records)), side="right") - 1
    unfinished = np.isnan(end[last])
    end[last[unfinished]] = export_end(runs, submit, start, end)
    duration = np.bincount(owner, np.fmax(end - start, 0), len(records))

    started = np.flatnonzero(~np.isnan(start))
    first_start, size = np.full((2, len(records)), np.nan)
    for row, first in zip(*np.unique(owner[started], return_index=True), strict=True):
        first_start[row], size[row] = start[started[first]], _gpus(attempts[started[first]])
        if np.isnan(size[row]):
            table.reject(row, "its detail is not a list of machines, each with a list of gpus")
    reasons = {"never_started": np.isnan(first_start), "unfinished": unfinished}
    return Jobs(table, submit[last], first_start, duration, size, states(table), reasons)


def _require_philly(source: Source, records: list[Any], unit: str) -> None:
    keys = {name for record in records if isinstance(record, dict) for name in record}
    if not records:
        raise source.error("has no jobs")
    if {"meta", "jobs"} <= keys:
        raise source.error(f"is sacct's JSON, which is not read. Export with -P: {EXPORT}")
    if "eventtype" in keys:
        raise source.error("is a log of faults, not of jobs")
    if missing := [name for name in ("submitted_time", "attempts") if key(name) not in keys]:
        raise source.error(f"is JSON, but not Philly's list of jobs: its records lack {', '.join(missing)}")
    if unit != "gpu":
        raise source.error("is a Philly log, which counts only GPUs; leave the unit out")


def _list_of_records(record: Any, name: str) -> list[dict[str, Any]] | None:
    """Empty if the value is missing, and None if it is anything but a list of records."""
    value = (record.get(name) or []) if isinstance(record, dict) else None
    return value if isinstance(value, list) and all(isinstance(entry, dict) for entry in value) else None


def _gpus(attempt: dict[str, Any]) -> float:
    machines = _list_of_records(attempt, "detail")
    lists = [machine.get("gpus") or [] for machine in machines or []]
    return sum(map(len, lists)) if machines is not None and all(isinstance(gpus, list) for gpus in lists) else np.nan
