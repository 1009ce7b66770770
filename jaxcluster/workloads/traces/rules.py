"""The rules that every format shares: which rows are jobs, and why the others are not."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaxcluster.workloads.traces.cells import clean
from jaxcluster.workloads.traces.table import Table
from jaxcluster.workloads.traces.types import Trace

_STATES = {
    "completed": "COMPLETED PASS SUCCEEDED TERMINATED",
    "failed": "FAILED OUT_OF_MEMORY OUT_OF_ME",
    "cancelled": "CANCELLED CANCELED KILLED",
    "timeout": "TIMEOUT DEADLINE",
    "interrupted": "NODE_FAIL BOOT_FAIL PREEMPTED REQUEUED RESIZING INTERRUPTED",
}
_OUTCOMES = {state: outcome for outcome, states in _STATES.items() for state in states.split()}
_NO_LIMIT = ("unlimited", "partition_limit", "invalid", "infinite", "inf")
_YEAR = 365.25 * 86400
_MUCH = 0.05  # of the resource time, in unfinished jobs


@dataclasses.dataclass(frozen=True, eq=False)
class Jobs:
    """What a reader found, with an entry for each row of its table. NaN is a missing value."""

    table: Table
    submit: np.ndarray
    start: np.ndarray
    duration: np.ndarray  # so far, if the job is unfinished
    size: np.ndarray
    state: np.ndarray  # as `states` gives it
    reasons: Mapping[str, np.ndarray]  # to skip a row, which the values above do not show
    limit: np.ndarray | None = None
    names: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)  # in place of the table's own
    capacity: int | None = None
    no_size_advice: str = ""  # for when no job has a size


def states(table: Table) -> np.ndarray:
    """The first word of each row's state, in capitals."""
    return table.text("state", lambda cell: re.split(r"[\s+.]", clean(cell).upper(), maxsplit=1)[0])


def is_running(state: np.ndarray) -> np.ndarray:
    return (state == "RUNNING") | (state == "SUSPENDED")


def limits(table: Table, parse: Callable[[str], float]) -> np.ndarray:
    """The time limits that were asked for."""

    def limit(cell: str) -> float:
        return np.nan if clean(cell).lower() in _NO_LIMIT else parse(cell)

    return table.values("limit", limit, "a time limit", needed=False)


def export_end(table: Table, *times: np.ndarray) -> float:
    """The latest time in the file's sound rows."""
    return max(np.fmax.reduce(column[~table.malformed], initial=-np.inf) for column in times)


def run_times(table: Table, submit: np.ndarray, start: np.ndarray, end: np.ndarray, state: np.ndarray) -> np.ndarray:
    """End minus start. A job with no end runs to the export's, unless its state says that it is over."""
    open_ended = np.isnan(end) & (_outcomes(state) == "unknown")
    return np.where(open_ended, export_end(table, submit, start, end), end) - start


def assemble(jobs: Jobs, format: str, unit: str, keep_unfinished: bool) -> Trace:
    table, none = jobs.table, np.zeros(len(jobs.table), bool)
    unfinished = jobs.reasons.get("unfinished", none)
    _reject_totals(table)
    applies = {
        "malformed": table.malformed,
        "step": jobs.reasons.get("step", none),
        "duplicate": jobs.reasons.get("duplicate", none),
        "no_submit": np.isnan(jobs.submit),
        "never_started": jobs.reasons.get("never_started", none),
        "no_resources": ~(jobs.size > 0),
        "unfinished": unfinished & ~(jobs.duration > 0) if keep_unfinished else unfinished,
        "no_duration": ~(jobs.duration > 0),
    }
    usable, counted = ~none, {}
    for reason, mask in applies.items():
        counted[reason], usable = usable & mask, usable & ~mask
    counts = {reason: int(mask.sum()) + table.broken * (reason == "malformed") for reason, mask in counted.items()}
    skipped = {reason: count for reason, count in counts.items() if count}
    if not usable.any():
        raise table.source.error(_why_no_job(jobs, skipped, keep_unfinished))

    seconds = jobs.size * np.fmax(jobs.duration, 0)
    left_out, notes = float(seconds[counted["unfinished"]].sum()), table.remarks()
    share = left_out / (left_out + seconds[usable].sum()) if left_out else 0
    if share >= _MUCH:
        notes.append(
            f"The unfinished jobs ({counts['unfinished']:,}) hold {share:.0%} of the {unit.upper()} time so far, and"
            " are left out, so the load is too low. They can be kept, cut at the export's end."
        )
    if (gap := np.diff(np.sort(jobs.submit[usable])).max(initial=0) / _YEAR) > 10:
        notes.append(f"No job is submitted for {gap:,.0f} years: look for a stray time, such as 0 or 1970-01-01.")
    wait = (jobs.start - jobs.submit)[usable]
    limit = np.full(len(wait), np.nan) if jobs.limit is None else jobs.limit[usable]
    in_table = [role for role in ("id", "user", "partition") if role in table and role not in jobs.names]
    names: dict[str, Any] = {role: table.text(role) for role in in_table} | dict(jobs.names)
    return Trace(
        jobs.submit[usable],
        jobs.duration[usable],
        jobs.size[usable],
        **{role: column[usable] for role, column in names.items()},
        outcome=_outcomes(jobs.state[usable]),
        limit=np.where(limit > 0, limit, np.nan),
        wait=np.where(wait >= 0, wait, np.nan),
        unit=unit,
        format=format,
        capacity=jobs.capacity,
        skipped=skipped,
        unfinished_seconds=left_out,
        cut=int((usable & unfinished).sum()),
        notes=tuple(notes),
    )


def _outcomes(state: np.ndarray) -> np.ndarray:
    return np.fromiter(map(_OUTCOMES.get, state, itertools.repeat("unknown")), object, len(state))


def _reject_totals(table: Table) -> None:
    """A spreadsheet's last row of sums would pass for an enormous job."""
    last = {clean(cell).lower().rstrip(":") for cell in table.columns.get("id", [])[-1:]}
    if last & {"total", "totals", "grand total", "sum"}:
        table.reject(len(table) - 1, "it is a row of totals")


def _why_no_job(jobs: Jobs, skipped: Mapping[str, int], keep_unfinished: bool) -> str:
    if not skipped:
        return "has no jobs: there are no rows under its header"
    problem = f"has no usable job. Its rows: {', '.join(f'{count:,} {reason}' for reason, count in skipped.items())}"
    if "malformed" in skipped:
        problem += f". The first malformed one is at {jobs.table.example()}"
    if "unfinished" in skipped and not keep_unfinished:
        problem += ". Unfinished jobs can be kept, cut at the export's end"
    elif "no_resources" in skipped and jobs.no_size_advice:
        problem += f". {jobs.no_size_advice}"
    return problem
