"""What the readers return."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float64, Int32, Shaped

from jaxcluster.core.errors import UsageError, unknown
from jaxcluster.core.frozen import normalize_fields

UNITS = ("gpu", "cpu")
DATED = 10**8  # a time from here on, which is in 1973, is taken for a Unix time
_DERIVED: Any = None  # the default of a field that the constructor fills in


@dataclasses.dataclass(frozen=True, eq=False)
class Trace:
    """The jobs of a cluster's log. Text is held in arrays of Python strings.

    The constructor takes arrays or lists, and needs only the first three. It puts the jobs in order of submission (ties
    keep their order), and moves the first submit time into `origin`.

    Attributes:
        submit: The seconds from the first job's submission to this one's.
        duration: The seconds that the job ran.
        size: What it held, in `unit`s. It may be fractional.
        id: Its name in the log, which is not always unique. By default it is its place in the input, from 1.
        outcome: "completed", "failed", "cancelled", "timeout", "interrupted" or "unknown".
        limit: The seconds that it asked for; NaN if that is unknown or unlimited.
        wait: The seconds that it waited on the real cluster; NaN if that is unknown.
        user: Its user, or "".
        partition: Its partition, or "".
        origin: `submit + origin` is the file's own time.
        unit: "gpu" or "cpu".
        format: The file's format, or "arrays".
        capacity: The size of the cluster, if the file gives it.
        rows: The rows of the file, which are the jobs and the skipped rows.
        skipped: The number of rows that gave no job, by reason.
        unfinished_seconds: Size times run time so far, summed over the jobs that were skipped as unfinished.
        cut: The number of unfinished jobs that were kept, and that end with the export.
        notes: What the user should be warned of.
        deferral: The seconds after `submit` until the job could join the queue; None if no job was held.
        qos: Its quality of service in Slurm, or "".
        nodes: The number of nodes that it ran on; NaN if that is unknown.
    """

    submit: Float64[np.ndarray, " jobs"]
    duration: Float64[np.ndarray, " jobs"]
    size: Float64[np.ndarray, " jobs"]
    id: Shaped[np.ndarray, " jobs"] = _DERIVED
    outcome: Shaped[np.ndarray, " jobs"] = _DERIVED
    limit: Float64[np.ndarray, " jobs"] = _DERIVED
    wait: Float64[np.ndarray, " jobs"] = _DERIVED
    user: Shaped[np.ndarray, " jobs"] = _DERIVED
    partition: Shaped[np.ndarray, " jobs"] = _DERIVED
    origin: float = 0.0
    unit: str = "gpu"
    format: str = "arrays"
    capacity: int | None = None
    rows: int = _DERIVED
    skipped: Mapping[str, int] = dataclasses.field(default_factory=dict)
    unfinished_seconds: float = 0.0
    cut: int = 0
    notes: tuple[str, ...] = ()
    deferral: Float64[np.ndarray, " jobs"] | None = None
    qos: Shaped[np.ndarray, " jobs"] = _DERIVED
    nodes: Float64[np.ndarray, " jobs"] = _DERIVED

    def __post_init__(self) -> None:
        if self.unit not in UNITS:
            raise unknown("unit", self.unit, UNITS)
        columns = {name: _numbers(name, getattr(self, name)) for name in ("submit", "duration", "size")}
        count = len(columns["submit"])
        for name in ("limit", "wait", "nodes"):
            given = getattr(self, name)
            columns[name] = np.full(count, np.nan) if given is None else _numbers(name, given)
        if self.deferral is not None:
            columns["deferral"] = deferral = _numbers("deferral", self.deferral)
            _require("deferral", deferral, np.isfinite(deferral) & (deferral >= 0), "finite and 0 or more")
        columns["id"] = _strings("id", range(1, count + 1) if self.id is None else self.id)
        for name, default in (("outcome", "unknown"), ("user", ""), ("partition", ""), ("qos", "")):
            given = getattr(self, name)
            columns[name] = _strings(name, [default] * count if given is None else given)
        _require_one_length(columns)
        if not count:
            raise UsageError("a trace needs at least one job")

        submit, limit, wait = columns["submit"], columns["limit"], columns["wait"]
        _require("submit", submit, np.isfinite(submit), "finite")
        for name in ("duration", "size"):
            _require(name, columns[name], np.isfinite(columns[name]) & (columns[name] > 0), "finite and above 0")
        _require("limit", limit, ~(limit <= 0), "above 0, or NaN")
        _require("wait", wait, ~((wait < 0) | np.isinf(wait)), "finite and 0 or more, or NaN")
        _require("nodes", columns["nodes"], ~(columns["nodes"] < 1), "1 or more, or NaN")

        first, order = float(submit.min()), np.argsort(self._sort_key(columns), kind="stable")
        columns |= {"submit": submit - first, "limit": np.where(np.isinf(limit), np.nan, limit)}
        ordered = {name: column[order] for name, column in columns.items()}
        rows = count + sum(self.skipped.values()) if self.rows is None else self.rows
        normalize_fields(self, **ordered, origin=self.origin + first, rows=rows)

    @staticmethod
    def _sort_key(columns: Mapping[str, np.ndarray]) -> np.ndarray:
        return columns["submit"]

    def __len__(self) -> int:
        return len(self.submit)

    @property
    def eligible(self) -> Float64[np.ndarray, " jobs"]:
        """When each job could first start, after any dependency or `--begin`. It is on the clock of `submit`."""
        return self.submit if self.deferral is None else self.submit + self.deferral


@dataclasses.dataclass(frozen=True, eq=False)
class FaultLog:
    """Outages of nodes. The constructor merges the faults that overlap on a node, and sorts them by their start.

    Attributes:
        node: The node's place in `names`.
        start: When it failed, in seconds on the log's own clock.
        end: When it came back, or infinity if it never did.
        names: The nodes' names. A log names only those that failed.
        faults: The number of faults before merging.
        skipped: The number of rows or events that gave no fault, by reason.
        notes: What the user should be warned of.
    """

    node: Int32[np.ndarray, " outages"]
    start: Float64[np.ndarray, " outages"]
    end: Float64[np.ndarray, " outages"]
    names: tuple[str, ...] = _DERIVED
    faults: int = _DERIVED
    skipped: Mapping[str, int] = dataclasses.field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        columns = {name: _numbers(name, getattr(self, name)) for name in ("node", "start", "end")}
        _require_one_length(columns)
        node, start, end = columns.values()
        nodes = 2**20 if self.names is None else len(self.names)
        _require("node", node, (node >= 0) & (node < nodes) & (node == np.floor(node)), f"an index below {nodes}")
        _require("start", start, np.isfinite(start), "finite")
        _require("end", end, end >= start, "at or after its start")

        outages: list[list[float]] = []
        latest: dict[float, list[float]] = {}
        for fault in np.stack([node, start, end], 1)[np.argsort(start, kind="stable")].tolist():
            outage = latest.get(fault[0])
            if outage and fault[1] < outage[2]:
                outage[2] = max(outage[2], fault[2])
            else:
                latest[fault[0]] = fault
                outages.append(fault)
        merged = np.array(outages).reshape(-1, 3).T.copy()
        names = range(int(node.max(initial=-1)) + 1) if self.names is None else self.names
        normalize_fields(
            self,
            node=merged[0].astype(np.int32),
            start=merged[1],
            end=merged[2],
            names=tuple(map(str, names)),
            faults=len(node) if self.faults is None else self.faults,
        )

    def __len__(self) -> int:
        return len(self.node)


def by_reason(skipped: Mapping[str, int]) -> str:
    """The counts of skipped rows, in words."""
    return ", ".join(f"{count:,} {reason}" for reason, count in skipped.items())


def _numbers(name: str, given: Any) -> np.ndarray:
    try:
        values = np.asarray(given)
    except ValueError:  # ragged
        values = np.asarray(None)
    if values.ndim != 1 or values.dtype.kind not in "iuf":
        raise UsageError(f"{name} must be a list of numbers")
    return values.astype(np.float64)


def _strings(name: str, given: Any) -> np.ndarray:
    if isinstance(given, str | bytes) or not np.iterable(given):
        raise UsageError(f"{name} must be a list of strings")
    values = given if isinstance(given, np.ndarray) and given.ndim == 1 else list(given)
    if set(map(type, values)) == {str}:
        return np.asarray(values, object)
    return np.fromiter(map(str, values), object, len(values))


def _require_one_length(columns: Mapping[str, np.ndarray]) -> None:
    (first, count), *others = ((name, len(column)) for name, column in columns.items())
    for name, length in others:
        if length != count:
            raise UsageError(f"{first} and {name} must have one length, not {count} and {length}")


def _require(name: str, values: np.ndarray, holds: np.ndarray, rule: str) -> None:
    if not holds.all():
        place = int(holds.argmin())
        raise UsageError(f"every {name} must be {rule}, but {name}[{place}] is {values[place]:g}")
