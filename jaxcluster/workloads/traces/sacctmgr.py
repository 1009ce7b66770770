"""Each quality of service (QOS) of a cluster, as Slurm's `sacctmgr show qos` lists them."""

import functools
import math
from typing import NamedTuple

import numpy as np

from jaxcluster.core.files import Location
from jaxcluster.workloads.traces.cells import BAD, clean, clock
from jaxcluster.workloads.traces.header import Layout
from jaxcluster.workloads.traces.listings import read_listing, require_sound
from jaxcluster.workloads.traces.source import excerpt
from jaxcluster.workloads.traces.table import Table

EXPORT = "sacctmgr -P show qos format=Name,Priority,MaxTRESPU,MaxJobsPU,MaxWall,GrpTRES,GrpJobs"
_LISTS = {"user_gpus": "MaxTRESPU MaxTRESPerUser", "gpus": "GrpTRES"}
_COUNTS = {"user_jobs": "MaxJobsPU MaxJobsPerUser", "jobs": "GrpJobs"}
_NOT_APPLIED = "Preempt GrpTRESMins GrpTRESRunMins GrpWall MaxTRESPerNode MaxTRESMins MaxTRESPA MaxJobsPA"
_LAYOUT = Layout(
    "sacctmgr",
    needed={"name": "Name"},
    optional={"priority": "Priority", "time": "MaxWall MaxWallDurationPerJob", **_LISTS, **_COUNTS}
    | {title: title for title in _NOT_APPLIED.split()},
)


class Qos(NamedTuple):
    """A priority and limits. The limits are on what runs at once, for each user and for the whole QOS."""

    priority: float = 0
    user_gpus: float = math.inf
    user_jobs: float = math.inf
    gpus: float = math.inf
    jobs: float = math.inf
    time: float = math.inf  # the longest time limit, in seconds


def load_qos(path: Location, unit: str, only_type: str = "") -> tuple[dict[str, Qos], list[str]]:
    """Each QOS by its name in lower case, and notes. `unit` says which resource the limits on GPUs stand for.

    If all GPUs are of the `only_type`, a limit on that type is one on GPUs.
    """
    table = read_listing(path, "list of QOS", _LAYOUT, EXPORT, has_empty_cells=True)
    table.whole = True
    resource = "gres/gpu" if unit == "gpu" else "cpu"
    names = {resource, f"{resource}:{only_type}"} if only_type else {resource}
    amount = functools.partial(_amount, names=names)
    columns = {role: table.values(role, amount, f"a list such as {resource}=16") for role in _LISTS}
    columns |= {role: table.numbers(role) for role in (*_COUNTS, "priority")}
    columns["time"] = table.values("time", functools.partial(clock, slurm=True), "[D-]HH:MM:SS")

    found: dict[str, Qos] = {}
    for row, name in enumerate(table.text("name")):
        qos = Qos(**{role: float(column[row]) for role, column in columns.items() if not np.isnan(column[row])})
        if not name:
            table.reject(row, "it names no QOS")
        elif min(qos) < 0 or qos.time < 1:
            table.reject(row, "it has a negative number, or a MaxWall of 0")
        elif found.setdefault(name.lower(), qos) != qos:
            table.reject(row, f"{excerpt(name)} has other values in an earlier row")
    require_sound(table)
    ignored = ", ".join(_not_applied(table, names))
    return found, [f"The list of QOS has settings that are not applied: {ignored}."] * bool(ignored) + table.notes


def _entries(cell: str) -> dict[str, str]:
    parts = (entry.partition("=") for entry in clean(cell).lower().split(",") if entry.strip())
    return {name.strip(): amount.strip() for name, _, amount in parts}


def _amount(cell: str, names: set[str]) -> float:
    entries = _entries(cell)
    if not all(entries.values()):
        return BAD
    amounts = [entries[name] for name in names & entries.keys()]
    return min(map(float, amounts), default=math.nan) if all(map(str.isdecimal, amounts)) else BAD


def _not_applied(table: Table, applied: set[str]) -> list[str]:
    ignored = [title for title in _NOT_APPLIED.split() if any(table.text(title))]
    for role in _LISTS:
        others = {name for cell in table.text(role) for name in _entries(cell)} - applied
        ignored += [f"{excerpt(name, 40)} in {table.titles[role]}" for name in sorted(others)]
    return ignored
