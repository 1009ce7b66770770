"""Alibaba's PAI trace of 2020: a job table and a task table, published without headers."""

import os
import re
from pathlib import Path

import numpy as np

from jaxcluster.workloads.traces.cells import clean
from jaxcluster.workloads.traces.header import Header, Layout, assume_header, find_header, first_lines, split
from jaxcluster.workloads.traces.rows import Rows
from jaxcluster.workloads.traces.rules import Jobs, run_times, states
from jaxcluster.workloads.traces.source import Source, read_source

JOBS = Layout(
    "alibaba2020",
    {"submit": "start_time", "end": "end_time", "id": "job_name", "state": "status", "instance": "inst_id"},
    {"user": "user"},
)
TASKS = Layout(
    "alibaba2020 task table",
    {"start": "start_time", "id": "job_name", "instances": "inst_num", "gpu": "plan_gpu", "cpu": "plan_cpu"},
    {},
    hints="task_name plan_mem gpu_type",
)
_COLUMNS = {
    JOBS.name: "job_name inst_id user status start_time end_time",
    TASKS.name: "job_name task_name inst_num status start_time end_time plan_cpu plan_mem plan_gpu gpu_type",
}
_STATUSES = ("terminated", "failed", "running", "waiting")


def recognise(source: Source, layout: Layout) -> Header | None:
    """The header that a file without one would have, if it is this table: its fourth column is a status."""
    names = _COLUMNS[layout.name].split()
    header = assume_header(source, names)
    if header is None:
        return None
    rows = [split(line, header.delimiter) for at, line in first_lines(source) if at >= header.start]
    fitting = [row for row in rows if len(row) >= len(names) and not "".join(row[len(names) :]).strip()]
    return header if sum(clean(row[3]).lower() in _STATUSES for row in fitting) > len(rows) / 2 else None


def read(source: Source, header: Header, unit: str) -> Jobs:
    task_source, task_header = _task_table(source)
    table, tasks = Rows(source, header, JOBS).read(), Rows(task_source, task_header, TASKS).read()
    (submit, end), state = table.times("submit", "end"), states(table)
    (task_start,), percent = tasks.times("start"), tasks.numbers("instances") * tasks.numbers(unit)

    # Jobs of one name share a slot. The last slot takes the tasks of jobs that the job table lacks.
    id = table.text("id")
    slots = {name: row for row, name in enumerate(id.tolist())}
    job_slot, task_slot = (
        np.array([slots.get(n, -1) for n in names.tolist()], int) for names in (id, tasks.text("id"))
    )
    if len(table) and not (task_slot >= 0).any():
        raise source.error(f"shares no job name with the task table {task_source.path}")
    start, size = np.full(len(table) + 1, np.nan), np.zeros(len(table) + 1)
    np.fmin.at(start, task_slot, task_start)
    np.add.at(size, task_slot, np.nan_to_num(percent))
    start, size = start[job_slot], size[job_slot] / 100
    for row in np.flatnonzero(np.isin(job_slot, task_slot[tasks.malformed])).tolist():
        table.reject(row, "one of its tasks is malformed")
    if orphans := int((task_slot < 0).sum()):
        tasks.notes.append(f"{orphans:,} of {len(tasks):,} tasks belong to no job of the job table.")
    table.notes += [f"In {task_source.path}: {remark}" for remark in tasks.remarks()]

    unfinished = np.isnan(end) | (state == "RUNNING") | (state == "WAITING")
    reasons = {"never_started": np.isnan(start), "unfinished": unfinished}
    return Jobs(
        table, submit, start, run_times(table, submit, start, end, state), size, state, reasons, names={"id": id}
    )


def refuse_tasks(source: Source, header: Header, unit: str) -> Jobs:
    raise source.error("is Alibaba 2020's task table; give the job table, pai_job_table.csv, with this one beside it")


def _task_table(jobs: Source) -> tuple[Source, Header]:
    """The file beside the job table whose name has `task` for `job`, or else has its published name."""
    path = Path(jobs.path)
    own = re.sub(r"(?i)job(?!.*job)", "task", path.name).lower().removesuffix(".gz")
    wanted = [name + suffix for name in (own, "pai_task_table.csv") for suffix in ("", ".gz")]
    try:
        beside = {name.lower(): name for name in os.listdir(path.parent) if name != path.name}
    except OSError:
        beside = {}
    name = next((beside[name] for name in wanted if name in beside), None)
    if name is None:
        raise jobs.error("is Alibaba 2020's job table, which has no sizes; put pai_task_table.csv, unpacked, beside it")
    source = read_source(path.with_name(name), "task table")
    found = find_header(source, [TASKS])
    header = found[0] if found and not TASKS.missing(found[0].names) else recognise(source, TASKS)
    if header is None:
        raise source.error(f"does not have the columns {_COLUMNS[TASKS.name].replace(' ', ', ')}")
    return source, header
