"""The rules that every format shares: which rows are jobs, and why the others are not."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxcluster.core.errors import argument
from jaxcluster.workloads.traces import doubts
from jaxcluster.workloads.traces.cells import clean, is_total
from jaxcluster.workloads.traces.doubts import Doubt
from jaxcluster.workloads.traces.table import Table
from jaxcluster.workloads.traces.types import Trace, by_reason

_STATES = {
    "completed": "COMPLETED PASS SUCCEEDED TERMINATED",
    "failed": "FAILED OUT_OF_MEMORY OUT_OF_ME",
    "cancelled": "CANCELLED CANCELED KILLED",
    "timeout": "TIMEOUT DEADLINE",
    "interrupted": "NODE_FAIL BOOT_FAIL PREEMPTED REQUEUED RESIZING INTERRUPTED",
}
_OUTCOMES = {state: outcome for outcome, states in _STATES.items() for state in states.split()}
_NO_LIMIT = ("unlimited", "partition_limit", "invalid", "infinite", "inf")
_HOUR, _DAY, _YEAR = 3600, 86400, 365.25 * 86400
_KEEP = argument("unfinished", "keep")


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
    advice: Mapping[str, str] = dataclasses.field(default_factory=dict)  # by reason, for when no row is a job
    eligible: np.ndarray | None = None
    under_way: np.ndarray | None = None  # when the trace began, so that they have no submit time
    doubts: Sequence[Doubt] = ()
    lists_every_size: bool = True  # so that a missing one is unknown, and not 0
    nodes: np.ndarray | None = None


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
    limit = np.full(len(table), np.nan) if jobs.limit is None else np.where(jobs.limit > 0, jobs.limit, np.nan)
    stale = unfinished & (jobs.state != "SUSPENDED") & (jobs.duration > limit + _HOUR)
    submit, start = jobs.submit, jobs.start
    if keep_unfinished and jobs.under_way is not None:
        submit, start = np.where(jobs.under_way, start, submit), np.where(jobs.under_way, np.nan, start)
    _reject_totals(table)
    applies = {
        "step": jobs.reasons.get("step", none),
        "duplicate": jobs.reasons.get("duplicate", none),
        "no_submit": np.isnan(submit),
        "never_started": jobs.reasons.get("never_started", none),
        "no_resources": ~(jobs.size > 0),
        "unfinished": stale | (unfinished & ~(jobs.duration > 0)) if keep_unfinished else unfinished,
        "no_duration": ~(jobs.duration > 0),
    }
    usable, counted, skipped = table.sift(applies)
    seconds = np.fmax(jobs.size, 0) * np.fmax(jobs.duration, 0)
    left_out = float(seconds[counted["unfinished"]].sum())
    fates: dict[str | None, np.ndarray] = {None: usable, **counted}  # type: ignore[dict-item]
    seconds[table.malformed | counted["step"] | counted["duplicate"] | stale | table.unset.get("start", none)] = 0
    if not usable.any():
        causes = doubts.notes([doubt for doubt in jobs.doubts if doubt.always], fates, seconds, unit)
        raise table.source.error(_why_no_job(jobs, skipped, keep_unfinished, causes))

    notes = table.remarks() + doubts.notes([*_doubts(jobs, usable, stale, limit), *jobs.doubts], fates, seconds, unit)
    if (gap := np.diff(np.sort(submit[usable])).max(initial=0) / _YEAR) > 10:
        notes.append(f"No job is submitted for {gap:,.0f} years: look for a stray time, such as 0 or 1970-01-01.")
    wait = (start - submit)[usable]
    held = None if jobs.eligible is None else np.fmax(np.minimum(jobs.eligible, np.fmin(start, np.inf)) - submit, 0)
    nodes = np.full(len(table), np.nan) if jobs.nodes is None else jobs.nodes
    in_table = [role for role in ("id", "user", "partition", "qos") if role in table and role not in jobs.names]
    names: dict[str, Any] = {role: table.text(role) for role in in_table} | dict(jobs.names)
    return Trace(
        submit[usable],
        jobs.duration[usable],
        jobs.size[usable],
        **{role: column[usable] for role, column in names.items()},
        outcome=_outcomes(jobs.state[usable]),
        limit=limit[usable],
        wait=np.where(wait >= 0, wait, np.nan),
        unit=unit,
        format=format,
        capacity=jobs.capacity,
        skipped=skipped,
        unfinished_seconds=left_out,
        cut=int((usable & unfinished).sum()),
        notes=tuple(notes),
        deferral=held[usable] if held is not None and held[usable].any() else None,
        nodes=np.where(nodes >= 1, nodes, np.nan)[usable],
    )


def _doubts(jobs: Jobs, usable: np.ndarray, stale: np.ndarray, limit: np.ndarray) -> list[Doubt]:
    """Those that any format can raise."""
    every, run = np.ones(len(usable), bool), np.fmax(jobs.duration, 0)
    unfinished, early = jobs.reasons.get("unfinished", ~every), ~every if jobs.under_way is None else jobs.under_way
    lost = "({count}) hold {share}, and are left out, so the load is too low."
    longest = max(2 * run[usable & ~unfinished].max(initial=0), 30 * _DAY)
    ancient = unfinished & is_running(jobs.state) & np.isnan(limit) & (run > longest)
    runaway = "`sacctmgr show runawayjobs` lists such records."
    no_size = np.isnan(jobs.size) & jobs.lists_every_size
    return [
        Doubt(~stale, "unfinished", f"The unfinished jobs {lost} With {_KEEP} they are cut at the export's end."),
        Doubt(
            stale,
            "unfinished",
            f"Unfinished jobs that are past their time limit ({{count}}) are taken as stale, and left out. {runaway}",
            always=True,
        ),
        Doubt(ancient, None, f"Jobs running for over 30 days ({{count}}, with {{share}}) may be stale. {runaway}"),
        Doubt(run > 2 * limit + _DAY, None, "Jobs that ran far past their time limit ({count}) hold {share}."),
        Doubt(early, "no_submit", f"Jobs with no submit time {lost} With {_KEEP} they start with the trace."),
        Doubt(early, None, "Jobs that began before the trace ({count}, with {share}) are taken to start with it."),
        Doubt(~early, "no_submit", f"Rows with no submit time {lost}"),
        Doubt(jobs.state != "PENDING", "never_started", f"Rows with a run time but no start {lost}"),
        Doubt(no_size, "no_resources", "Rows with a run time but no size ({count}) are left out.", weights=run),
        Doubt(
            ~(jobs.duration >= 0),
            "no_duration",
            "Rows with a size, but a missing or negative run time ({count}), are left out.",
            weights=np.fmax(jobs.size, 0),
        ),
    ]


def _outcomes(state: np.ndarray) -> np.ndarray:
    return np.fromiter(map(_OUTCOMES.get, state, itertools.repeat("unknown")), object, len(state))


def _reject_totals(table: Table) -> None:
    if any(map(is_total, table.columns.get("id", [])[-1:])):
        table.reject(len(table) - 1, "it is a row of totals")


def _why_no_job(jobs: Jobs, skipped: Mapping[str, int], keep_unfinished: bool, causes: Sequence[str]) -> str:
    if not skipped:
        return "has no jobs: there are no rows under its header"
    problem = f"has no usable job. Its rows: {by_reason(skipped)}"
    if "malformed" in skipped:
        problem += f". The first malformed one is at {jobs.table.example()}"
    if "unfinished" in skipped and not keep_unfinished:
        problem += ". Unfinished jobs can be kept, cut at the export's end"
    elif causes:
        problem += f". {' '.join(causes)}"
    elif reason := next((reason for reason in jobs.advice if reason in skipped), None):
        problem += f". {jobs.advice[reason]}"
    return problem
