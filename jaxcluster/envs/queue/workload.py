"""A trace and a fault log in the simulator's whole numbers. This runs on the host."""

import dataclasses
from collections.abc import Mapping
from typing import TypeVar

import jax
import numpy as np

from jaxcluster.core.errors import UsageError, unknown
from jaxcluster.core.files import Location
from jaxcluster.dynamics.outages import NEVER, Log
from jaxcluster.envs.queue.types import HORIZON, LONGEST, MOST_GPUS, PARTS, Jobs
from jaxcluster.workloads import FaultLog, Trace, load_faults
from jaxcluster.workloads.traces.types import DATED, by_reason

T = TypeVar("T")


def accounting(trace: Trace) -> str:
    reasons = by_reason(trace.skipped)
    cut = f" ({trace.cut:,} of them unfinished, and cut at the export's end)" if trace.cut else ""
    return f"{trace.rows:,} {trace.format} rows: {len(trace):,} jobs{cut}; skipped: {reasons or 'none'}"


def select(table: T, which: np.ndarray | slice) -> T:
    return jax.tree.map(lambda column: column[which], table)


def peak_use(start: np.ndarray, duration: np.ndarray, size: np.ndarray) -> int:
    """The most that is held at once."""
    times, changes = np.append(start + duration, start), np.append(-size, size).astype(np.int64)
    return int(changes[np.argsort(times, kind="stable")].cumsum().max(initial=0))


def most_running(sizes: np.ndarray, total: int, window: int) -> int:
    """A bound on how many of any `window` consecutive jobs can run at once."""
    stride = max(window // 8, 8)
    stretches = (np.sort(sizes[first : first + window + stride]) for first in range(0, len(sizes), stride))
    most = max((int(np.searchsorted(one.cumsum(dtype=np.int64), total, "right")) for one in stretches), default=1)
    return min(most, window)


class _QueuedTrace(Trace):
    """A trace in the order in which its jobs became eligible, with their waits counted from then."""

    @classmethod
    def of(cls, trace: Trace) -> "_QueuedTrace":
        fields = {field.name: getattr(trace, field.name) for field in dataclasses.fields(trace)}
        return cls(**fields | {"wait": np.maximum(trace.wait - (trace.eligible - trace.submit), 0)})

    @staticmethod
    def _sort_key(columns: Mapping[str, np.ndarray]) -> np.ndarray:
        return columns["submit"] - columns["submit"].min() + columns.get("deferral", 0)


@dataclasses.dataclass(frozen=True)
class Workload:
    """A job arrives when it becomes eligible, and its wait counts from then."""

    trace: Trace  # in order of arrival
    jobs: Jobs  # of NumPy arrays, with a row for each job of the trace
    users: np.ndarray  # their names, by number
    oracle: bool  # the estimates are the true run times
    notes: tuple[str, ...]
    by_submit: np.ndarray  # the rows, in order of submission

    @classmethod
    def of(cls, trace: Trace, oracle: bool) -> "Workload":
        if (span := max(trace.eligible.max(), trace.duration.max())) > LONGEST:
            raise UsageError(
                f"the trace has a job that is submitted after, or runs for, {span / 86400 / 365.25:,.0f} years, and "
                "the limit is 17; times must be in seconds"
            )
        notes, order = list(trace.notes), np.argsort(trace.eligible, kind="stable")
        if deferred := np.count_nonzero(trace.eligible > trace.submit):
            notes.append(
                f"{deferred:,} jobs became eligible after they were submitted. They arrive, and wait, from then."
            )
            trace = _QueuedTrace.of(trace)
        submit, duration, known = np.round(trace.eligible), np.round(trace.duration).clip(1), ~np.isnan(trace.limit)
        if rounded := np.count_nonzero(np.maximum(abs(submit - trace.eligible), abs(duration - trace.duration)) > 1e-3):
            notes.append(
                f"The times of {rounded:,} jobs were rounded to whole seconds, and no job runs for less than 1."
            )
        oracle, estimate = oracle or not known.any(), duration
        if not oracle:
            estimate = np.ceil(np.where(known, trace.limit, trace.limit[known].max())).clip(1, LONGEST)
            if missing := np.count_nonzero(~known):
                notes.append(f"{missing:,} jobs have no time limit, and are taken to ask for the longest in the trace.")
        size = np.floor(trace.size.clip(max=MOST_GPUS + 1) * PARTS + 1e-6).clip(1)  # down, so that six sixths fit
        names: dict[str, int] = {}
        user = [names.setdefault(name, len(names)) for name in trace.user]
        columns = range(len(trace)), submit, duration, estimate, size, user
        jobs = Jobs(*(np.asarray(column, np.int32) for column in columns))
        return cls(trace, jobs, np.array(list(names), object), oracle, tuple(notes), np.argsort(order))

    @property
    def origin(self) -> float:
        """The submit time of the first job, as `f1` takes it."""
        return self.trace.origin if 0 <= self.trace.origin < DATED else 0.0

    def in_partition(self, name: str | None) -> np.ndarray:
        if name is None:
            return np.ones(len(self.trace), bool)
        inside = self.trace.partition == name
        if not inside.any():
            if not (names := sorted(set(self.trace.partition) - {""})):
                raise UsageError(f"the trace has no partitions, and so none named {name!r}")
            raise unknown("partition", name, names)
        return inside

    def guess_gpus(self, inside: np.ndarray) -> tuple[int, str]:
        """A size for the cluster, and a note that says where it is from."""
        unit = self.trace.unit.upper()
        if self.trace.capacity and inside.all():
            gpus, source = self.trace.capacity, "as the trace's header says"
        else:
            jobs = select(self.jobs, inside)
            start = jobs.submit + np.nan_to_num(self.trace.wait[inside])
            gpus = -(-peak_use(start, jobs.duration, jobs.size) // PARTS)
            source = "the most that the trace's jobs held at once"
        if gpus > MOST_GPUS:
            raise UsageError(f"the trace needs {gpus:,} {unit}s, and the limit is {MOST_GPUS:,}")
        return gpus, f"The cluster is taken to have {gpus:,} {unit}s, {source}; set gpus to change that."


@dataclasses.dataclass(frozen=True)
class Outages:
    """A fault log on a trace's clock. Each of its nodes has a fixed, scattered place among the `covered` nodes."""

    place: np.ndarray
    start: np.ndarray
    end: np.ndarray
    covered: int
    notes: tuple[str, ...]

    @classmethod
    def of(
        cls, source: Location | FaultLog, covered: int | None, nodes: int, trace: Trace | None, passed: float = 0
    ) -> "Outages":
        """`passed` is the seconds that were cut from the trace's start."""
        log = source if isinstance(source, FaultLog) else load_faults(source)
        named, notes = len(log.names), list(log.notes)
        if covered is None:
            covered = max(named, nodes)
            notes.append(
                f"The fault log names {named:,} nodes, and is taken to cover {covered:,}. If it covers more, which "
                "never failed, set fault_log_nodes, or faults come too often."
            )
        elif covered < named:
            raise UsageError(f"fault_log_nodes is {covered:,}, but the log names {named:,} nodes")
        if covered < nodes:
            notes.append(f"The fault log covers {covered:,} nodes; the cluster's other {nodes - covered:,} never fail.")
        if log.skipped:
            notes.append(f"Skipped in the fault log: {by_reason(log.skipped)}.")

        zero, first = passed, log.start.min(initial=np.inf)
        if len(log) and first >= DATED:
            zero = trace.origin if trace is not None and trace.origin >= DATED else first + passed
        start, end = log.start - zero, log.end - zero
        if trace is not None and not np.any((end > 0) & (start < (trace.eligible + trace.duration).max())):
            notes.append("No outage of the fault log falls within the trace's time.")
        elif trace is not None and start.max() < trace.submit[-1] / 2:
            notes.append(f"The last logged fault is on day {start.max() / 86400:,.0f}, before the middle of the trace.")
        place = np.random.RandomState(0).permutation(covered)[log.node]  # RandomState's stream is frozen
        return cls(place, start, end, covered, tuple(notes))

    def events(self, total: int, node_size: int, first_node: int = 0) -> Log:
        """For a cluster of `total`, whose nodes take the places from `first_node` on. It has room for every outage."""
        node = self.place - first_node
        size = np.clip(total - node * node_size, 0, node_size)
        start, end = (np.round(times).clip(-1, HORIZON) for times in (self.start, self.end))
        end = np.where(self.end > 0, np.maximum(end, start + 1), end)
        ours = (node >= 0) & (size > 0) & (end > 0) & (start < HORIZON)
        # Rounding can make a node's outages overlap. The earlier one then ends early.
        order = np.flatnonzero(ours)[np.argsort(node[ours], kind="stable")]
        node, size, start, end = node[order], size[order], start[order], end[order]
        end[:-1] = np.where(node[:-1] == node[1:], np.minimum(end[:-1], start[1:]), end[:-1])
        size, start, end = size[end > start], start[end > start], end[end > start]

        order = np.argsort(np.append(end, start), kind="stable")
        time, down = np.full(2 * len(self.place) + 1, NEVER), np.zeros(2 * len(self.place) + 1, np.int32)
        time[: len(order)] = np.where(np.append(end, start) >= HORIZON, NEVER, np.append(end, start))[order]
        down[1 : len(order) + 1] = np.append(-size, size)[order].cumsum()
        return Log(time, down)
