"""The sizes of the gangs: the default ones, a list, or the mix of a job log."""

import re
from typing import Any

import numpy as np

from jaxcluster.core.errors import UsageError, argument
from jaxcluster.envs.health.types import MOST_GANGS, MOST_NODES
from jaxcluster.workloads.traces.types import Trace

_DEFAULT_PARTS = (4, 4, 8, 8, 16, 16, 32, 32)  # of the cluster
_FULLEST = 15 / 16  # the share of the nodes that those take, and that a log's gangs may take


def by_default(nodes: int) -> tuple[int, ...]:
    return tuple(nodes // part for part in _DEFAULT_PARTS if nodes >= part) or (nodes,)


def listed(given: Any) -> tuple[int, ...]:
    """From a list, one number, or a text such as "64,32,32"."""
    parts = re.findall(r"[^\s,]+", given) if isinstance(given, str) else np.ravel(np.array(given, object)).tolist()
    sizes = [int(part) if isinstance(part, str) and part.isdecimal() else part for part in parts]
    if not all(isinstance(size, int | np.integer) and size is not True and 1 <= size <= MOST_NODES for size in sizes):
        raise UsageError(f"gangs must be numbers of nodes from 1 to {MOST_NODES:,}, such as 64,32,32, not {given!r}")
    if len(sizes) > MOST_GANGS:
        raise UsageError(f"there are {len(sizes):,} gangs, and the limit is {MOST_GANGS:,}")
    return tuple(map(int, sizes))


def of_trace(trace: Trace, nodes: int, per_node: int) -> tuple[tuple[int, ...], list[str]]:
    """Gangs in which each size of job has about its share of the log's node-hours; and notes on them.

    Jobs that fit on one node are the filler. What a size cannot use of its share passes to the next smaller one.
    """
    exact = trace.size / per_node
    spans, room = np.ceil(exact - 1e-9), int(_FULLEST * nodes)
    hours, large = np.where(spans > 1, spans, exact) * trace.duration, spans > 1
    if not large.any() or room < 2:
        raise UsageError(
            f"no job of the trace spans several of the nodes, which have {per_node} {trace.unit.upper()}s each, so "
            f"there are no gangs; check {argument('gpus_per_node')} and {argument('num_nodes')}"
        )
    share = hours[large].sum() / hours.sum()
    left = max(2, min(room, round(share * nodes)))
    kinds, kind = np.unique(np.minimum(spans[large], left).astype(int), return_inverse=True)
    due = np.bincount(kind, hours[large]) * left / hours[large].sum()
    sizes: list[int] = []
    cut, owed = int((spans > left).sum()), 0.0
    for size, part in zip(kinds[::-1].tolist(), due[::-1].tolist(), strict=True):
        count = max(0, min(round((owed + part) / size), left // size))
        sizes += [size] * count
        owed, left = owed + part - count * size, left - count * size
    mix = ", ".join(f"{sizes.count(size)} of {size}" for size in dict.fromkeys(sizes[:MOST_GANGS]))
    notes = [
        f"With {argument('gpus_per_node', per_node)}, jobs on several nodes hold {share:.0%} of the trace's "
        f"node-hours. The gangs are {mix} nodes."
    ]
    notes += [f"Jobs that are larger than all the gangs together ({cut:,}) count as that large."] * (cut > 0)
    notes += [f"Only the largest {MOST_GANGS:,} of {len(sizes):,} gangs are kept."] * (len(sizes) > MOST_GANGS)
    return tuple(sizes[:MOST_GANGS]), notes
