"""From a caller's arguments to a plan, with the notes that the caller should be told of it."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from jaxcluster.core.errors import UsageError, argument
from jaxcluster.core.settings import declarations
from jaxcluster.envs.queue import workload
from jaxcluster.envs.queue.env import QueueEnv
from jaxcluster.envs.queue.types import TraceParams
from jaxcluster.replay import window
from jaxcluster.replay.plan import Plan, Setting, nodes
from jaxcluster.workloads import Trace

Cluster = int | str | Mapping[str, int]

_MOST_SETTINGS = 256
_EXAMPLE = "a=160,b=16"
_DECLARED = declarations(QueueEnv) | declarations(TraceParams)


def checked(name: str, value: Any) -> Any:
    """An option of `Queue-v0`, within the limits that it has there."""
    return _DECLARED[name].cast(name, value)


def count(name: str, value: Any) -> int:
    return int(dataclasses.replace(_DECLARED[name], default=1).cast(argument(name), value))


def _several(name: str, given: Any) -> list[Any]:
    values = list(given) if np.iterable(given) and not isinstance(given, str | Mapping) else [given]
    if not values:
        raise UsageError(f"{argument(name)} needs at least one value")
    return values


def _rates(name: str, given: Any) -> list[float]:
    values = _several(name, given)
    for value in values:
        if np.iterable(value):
            raise UsageError(f"{argument(name)} must be a number, not {value!r}")
        _DECLARED[name].cast(argument(name), value)
    return list(dict.fromkeys(map(float, values)))


def _cluster(given: Any) -> dict[str | None, int]:
    if isinstance(given, Mapping):
        pairs = list(given.items())
    elif isinstance(given, str) and "=" in given:
        parts = (part.strip().rpartition("=") for part in given.split(","))
        pairs = [(name, _as_number(gpus)) for name, _, gpus in parts]
    else:
        return {None: count("gpus", given)}
    names = {name for name, _ in pairs if isinstance(name, str) and name}
    if not pairs or len(names) < len(pairs):
        raise UsageError(f"{argument('gpus')} by partition names each one once, as in {_EXAMPLE}; not {given!r}")
    return {name: count("gpus", gpus) for name, gpus in pairs}


def _as_number(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


@dataclasses.dataclass(frozen=True)
class Grid:
    """The values whose combinations are replayed. With no `clusters`, the size is taken from the trace."""

    clusters: list[dict[str | None, int]]
    loads: list[float]
    fault_multipliers: list[float]

    @classmethod
    def of(cls, gpus: Cluster | Iterable[Cluster] | None, load: Any, fault_multiplier: Any) -> "Grid":
        clusters = [] if gpus is None else [_cluster(one) for one in _several("gpus", gpus)]
        loads = _rates("load", load)
        multipliers = _rates("fault_multiplier", 0 if fault_multiplier is None else fault_multiplier)
        if (settings := max(len(clusters), 1) * len(loads) * len(multipliers)) > _MOST_SETTINGS:
            raise UsageError(f"these values give {settings:,} settings, and the limit is {_MOST_SETTINGS}")
        return cls(clusters, loads, multipliers)


def make_plan(
    trace: Trace,
    grid: Grid,
    *,
    since: window.Moment | None,
    until: window.Moment | None,
    oracle: bool,
    fault_log: Any,
    fault_log_nodes: int | None,
    **options: Any,
) -> tuple[Plan, list[str]]:
    """The plan and its notes. `options` are further fields of `Plan`, with `gpus_per_node` among them."""
    whole_origin, clusters = trace.origin, grid.clusters
    trace, of_window = window.restrict(trace, since, until)
    source = workload.Workload.of(trace, oracle)
    notes = [workload.accounting(trace), *of_window, *source.notes]
    if not clusters:
        gpus, note = source.guess_gpus(np.ones(len(trace), bool))
        clusters, notes = [{None: gpus}], [*notes, note.replace("set gpus", f"use {argument('gpus')}")]
    partitions = set(trace.partition) - {""}
    if len(partitions) > 1 and any(None in cluster for cluster in clusters):
        notes.append(
            f"The trace's {len(partitions):,} partitions share one pool here. If they have GPUs of their own, "
            f"give each its capacity, as in {argument('gpus', _EXAMPLE)}."
        )
    outages = None
    if fault_log is not None:
        most = max(sum(nodes(gpus, options["gpus_per_node"]) for gpus in cluster.values()) for cluster in clusters)
        outages = workload.Outages.of(fault_log, fault_log_nodes, most, trace, trace.origin - whole_origin)
        notes += outages.notes
    notes.append(f"Node placement is ignored: a job starts whenever enough {trace.unit.upper()}s are free in all.")
    settings = tuple(Setting(*values) for values in itertools.product(clusters, grid.loads, grid.fault_multipliers))
    return Plan(source, settings, outages=outages, **options), notes
