"""What the readers return."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxcluster.core.errors import UsageError, unknown

UNITS = ("gpu", "cpu")
DATED = 10**8  # a time from here on, which is in 1973, is taken for a Unix time
_DERIVED: Any = None  # the default of a field that the constructor fills in


@dataclasses.dataclass(frozen=True, eq=False)
class Trace:
    """Jobs, with one entry for each in every array. Text is held in arrays of Python strings.

    The constructor takes arrays or lists, puts the jobs in order of submission (ties keep their order), and moves
    the first submit time into `origin`.
    """

    submit: np.ndarray  # seconds after the first job's
    duration: np.ndarray  # seconds
    size: np.ndarray  # in `unit`s, possibly fractional
    id: np.ndarray = _DERIVED  # not always unique; by default the job's place in the input, from 1
    outcome: np.ndarray = _DERIVED  # completed, failed, cancelled, timeout, interrupted or unknown
    limit: np.ndarray = _DERIVED  # the seconds requested; NaN if unknown or unlimited
    wait: np.ndarray = _DERIVED  # the seconds that it waited on the real cluster; NaN if unknown
    user: np.ndarray = _DERIVED  # "" if unknown
    partition: np.ndarray = _DERIVED  # "" if unknown
    origin: float = 0.0  # `submit + origin` is the file's own time
    unit: str = "gpu"
    format: str = "arrays"
    capacity: int | None = None  # of the cluster, where the file says
    rows: int = _DERIVED  # in the file: the jobs and the skipped rows
    skipped: Mapping[str, int] = dataclasses.field(default_factory=dict)  # rows, by reason
    unfinished_seconds: float = 0.0  # size times run time so far, over the jobs skipped as unfinished
    cut: int = 0  # unfinished jobs that were kept, and end with the export
    notes: tuple[str, ...] = ()  # what the user should be warned of
    deferral: np.ndarray | None = None  # the seconds after `submit` until it could queue; None if no job was held

    def __post_init__(self) -> None:
        if self.unit not in UNITS:
            raise unknown("unit", self.unit, UNITS)
        columns = {name: _numbers(name, getattr(self, name)) for name in ("submit", "duration", "size")}
        count = len(columns["submit"])
        for name in ("limit", "wait"):
            given = getattr(self, name)
            columns[name] = np.full(count, np.nan) if given is None else _numbers(name, given)
        if self.deferral is not None:
            columns["deferral"] = deferral = _numbers("deferral", self.deferral)
            _require("deferral", deferral, np.isfinite(deferral) & (deferral >= 0), "finite and 0 or more")
        columns["id"] = _strings("id", range(1, count + 1) if self.id is None else self.id)
        for name, default in (("outcome", "unknown"), ("user", ""), ("partition", "")):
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

        first, order = float(submit.min()), np.argsort(submit, kind="stable")
        columns |= {"submit": submit - first, "limit": np.where(np.isinf(limit), np.nan, limit)}
        vars(self).update({name: column[order] for name, column in columns.items()}, origin=self.origin + first)
        if self.rows is None:
            vars(self).update(rows=count + sum(self.skipped.values()))

    def __len__(self) -> int:
        return len(self.submit)

    @property
    def eligible(self) -> np.ndarray:
        """When each job could first start, after any dependency or `--begin`. It is on the clock of `submit`."""
        return self.submit if self.deferral is None else self.submit + self.deferral


@dataclasses.dataclass(frozen=True, eq=False)
class FaultLog:
    """Outages of nodes. The constructor merges the faults that overlap on a node, and sorts them by their start."""

    node: np.ndarray  # int32: its place in `names`
    start: np.ndarray  # seconds, on the log's own clock
    end: np.ndarray  # infinite if the node never came back
    names: tuple[str, ...] = _DERIVED  # of the nodes; a log names only those that failed
    faults: int = _DERIVED  # before merging
    skipped: Mapping[str, int] = dataclasses.field(default_factory=dict)  # rows or events, by reason
    notes: tuple[str, ...] = ()  # what the user should be warned of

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
        vars(self).update(node=merged[0].astype(np.int32), start=merged[1], end=merged[2], names=tuple(map(str, names)))
        if self.faults is None:
            vars(self).update(faults=len(node))

    def __len__(self) -> int:
        return len(self.node)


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
