"""The real cluster, as far as it is known, and the clusters of other sizes that are modelled on it."""

import collections
import dataclasses
import heapq
import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from jaxcluster.core.errors import UsageError, argument, unknown
from jaxcluster.envs.queue import workload
from jaxcluster.envs.queue.types import MOST_GPUS, PARTS
from jaxcluster.replay.plan import Setting, nodes
from jaxcluster.replay.words import plain
from jaxcluster.workloads import Trace
from jaxcluster.workloads.traces.sinfo import Node

Capacities = Mapping[str | None, int]

_SLACK = 1.05  # times are whole seconds, so a job may seem to overlap the next on its GPUs


def used_nodes(listed: Sequence[Node], trace: Trace) -> tuple[tuple[Node, ...], list[str]]:
    """The nodes of the trace's partitions, and notes. Partitions are forgotten where they set no job apart."""
    used, named = set(trace.partition), {name for node in listed for name in node.partitions}
    if used == {""} or not named:
        return tuple(Node(node.gpus) for node in listed), []
    if not used & named:
        problem = unknown("partition", max(used), sorted(named))
        raise UsageError(f"{argument('nodes')} has none of the trace's partitions: {problem}")
    kept = [Node(node.gpus, node.partitions & used) for node in listed if node.partitions & used]
    notes = []
    if len(kept) < len(listed):
        notes.append(f"{len(listed) - len(kept):,} nodes are left out, since no job is of their partitions.")
    if missing := ", ".join(map(plain, sorted(used - named)[:10])):
        notes.append(f"The list of nodes has no GPUs for these partitions of the trace: {missing}.")
    if all(node.partitions == used for node in kept):
        kept = [Node(node.gpus) for node in kept]
    return tuple(kept), notes


def _in_proportion(listed: Sequence[Node]) -> Iterator[Node]:
    """Nodes without end, in an order that keeps each kind near its share of those listed."""
    counts = collections.Counter(listed)
    turns = [zip(itertools.count(0, 1 / count), itertools.repeat(node)) for node, count in counts.items()]
    return (node for _, node in heapq.merge(*turns, key=lambda turn: turn[0]))


def _resized(listed: Sequence[Node], gpus: int) -> list[Node]:
    """Nodes of one kind stand together, and the last to be added may have fewer GPUs."""
    chosen, kinds = [], {node: place for place, node in enumerate(dict.fromkeys(listed))}
    for node in _in_proportion(listed):
        chosen.append((kinds[node], Node(min(node.gpus, gpus), node.partitions)))
        if (gpus := gpus - node.gpus) <= 0:
            break
    return [node for _, node in sorted(chosen, key=lambda pair: pair[0])]


def _of_nodes(cluster: Sequence[Node]) -> Setting:
    """Partitions are pools of their own, unless some node is in several."""
    gpus = collections.Counter[str | None]()
    apart = all(len(node.partitions) == 1 for node in cluster)
    for node in cluster:
        gpus[min(node.partitions) if apart else None] += node.gpus
    return Setting(dict(gpus), nodes=tuple(cluster))


@dataclasses.dataclass(frozen=True)
class Site:
    real: Setting
    known_from: str  # "nodes", "real_gpus", "header" or "peak"
    gpus_per_node: int
    gpu_type: str = ""  # if all listed GPUs are of one

    @classmethod
    def of_nodes(cls, listed: Sequence[Node], gpus_per_node: int, gpu_type: str) -> "Site":
        if (gpus := sum(node.gpus for node in listed)) > MOST_GPUS:
            raise UsageError(f"{argument('nodes')} has {gpus:,} GPUs, and the limit is {MOST_GPUS:,}")
        return cls(_of_nodes(listed), "nodes", gpus_per_node, gpu_type)

    @classmethod
    def of_trace(cls, source: workload.Workload, typed: Sequence[Capacities], gpus_per_node: int) -> "Site":
        """A size that was typed is taken as real if the jobs at their peak held all but a part of one node."""
        names = list(typed[0]) if typed else [None]
        if names == [None] and source.trace.capacity:
            return cls(Setting({None: min(source.trace.capacity, MOST_GPUS)}), "header", gpus_per_node)
        peaks = {name: _peak(source, name) for name in names}

        def is_near(gpus: Capacities) -> bool:
            return gpus.keys() == peaks.keys() and all(
                peak <= gpus[name] <= nodes(peak, gpus_per_node) * gpus_per_node for name, peak in peaks.items()
            )

        real = min(filter(is_near, typed), key=lambda gpus: sum(gpus.values()), default=peaks)
        return cls(Setting(real), "peak", gpus_per_node)

    def doubts(self, source: workload.Workload) -> list[str]:
        """A note if the log could not have happened on this cluster."""
        if self.known_from not in ("nodes", "real_gpus") or np.isnan(source.trace.wait).any():
            return []
        unit = source.trace.unit.upper()
        return [
            f"The log's jobs held {peak:,} {unit}s at once{'' if name is None else f' in {plain(name)}'}, and "
            f"{argument(self.known_from)} gives only {gpus:,}. The cluster may have been larger then."
            for name, gpus in self.real.gpus.items()
            if (peak := _peak(source, name)) > _SLACK * gpus
        ]

    def sized(self, gpus: Capacities) -> Setting:
        listed = self.real.nodes
        if not listed:
            return Setting(gpus)
        if gpus in (self.real.gpus, {None: sum(self.real.gpus.values())}):
            return self.real
        if None in gpus:
            return _of_nodes(_resized(listed, gpus[None]))
        if any(len(node.partitions) > 1 for node in listed):
            raise UsageError(f"{argument('nodes')} has partitions that share nodes, so give {argument('gpus')} in all")
        cluster = []
        for name, own in gpus.items():
            alike = [Node(node.gpus, frozenset([str(name)])) for node in listed if node.partitions <= {name}]
            if not alike:
                raise unknown("partition", name, map(str, self.real.gpus))
            cluster += _resized(alike, own)
        return _of_nodes(cluster)

    def with_nodes(self, count: int) -> Setting:
        if not self.real.nodes:
            return Setting({None: count * self.gpus_per_node})
        return self.sized({None: sum(node.gpus for node in itertools.islice(_in_proportion(self.real.nodes), count))})

    @property
    def node_count(self) -> int:
        return len(self.real.nodes) or nodes(sum(self.real.gpus.values()), self.gpus_per_node)


def _peak(source: workload.Workload, partition: str | None) -> int:
    inside = source.in_partition(partition)
    jobs = workload.select(source.jobs, inside)
    start = jobs.submit + np.nan_to_num(source.trace.wait[inside])
    return min(-(-workload.peak_use(start, jobs.duration, jobs.size) // PARTS), MOST_GPUS)
