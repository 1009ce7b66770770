"""The nodes and the jobs on them. A set of nodes is an integer with a bit for each."""

import bisect
from collections.abc import Iterator, Sequence

import numpy as np

from jaxcluster.replay.slurm.jobs import Request

NEVER = 2**40


def members(nodes: int) -> Iterator[int]:
    """From the lowest number up."""
    while nodes:
        lowest = nodes & -nodes
        yield lowest.bit_length() - 1
        nodes ^= lowest


class Nodes:
    def __init__(self, gpus: Sequence[int], partitions: Sequence[int], amounts: Sequence[int]) -> None:
        """`amounts` are the numbers of GPUs that jobs ask of one node, in order."""
        self.gpus, self.free, self.amounts = gpus, list(gpus), amounts
        self.having = [sum(1 << node for node, own in enumerate(gpus) if own >= amount) for amount in amounts]
        self.free_in = [sum(gpus[node] for node in members(nodes)) for nodes in partitions]
        self.runs: list[list[tuple[int, int, int]]] = [[] for _ in gpus]  # each one's due, job and GPUs, in order
        self._partitions = [[at for at, nodes in enumerate(partitions) if nodes >> n & 1] for n in range(len(gpus))]
        self._ready = np.zeros((len(amounts), len(gpus)), np.int64)
        self._changed = set(range(len(gpus)))

    def fitting(self, request: Request) -> int:
        """The nodes that have room for their part of this request now."""
        return self.having[request.amount] & request.allowed

    def occupy(self, node: int, run: tuple[int, int, int]) -> None:
        bisect.insort(self.runs[node], run)
        self.add_free(node, -run[2])

    def vacate(self, node: int, run: tuple[int, int, int]) -> None:
        self.runs[node].remove(run)
        self.add_free(node, run[2])

    def add_free(self, node: int, more: int) -> None:
        before = self.free[node]
        self.free[node] = after = before + more
        first, last = bisect.bisect(self.amounts, before), bisect.bisect(self.amounts, after)
        for amount in range(min(first, last), max(first, last)):
            self.having[amount] ^= 1 << node
        for partition in self._partitions[node]:
            self.free_in[partition] += more
        self._changed.add(node)

    def ready(self) -> np.ndarray:
        """[amounts, nodes]: from when a node has that many GPUs free, if each job runs to its time limit."""
        for node in self._changed:
            times, time, free, runs = [], 0, self.free[node], iter(self.runs[node])
            for amount in self.amounts:
                while free < amount:
                    time, _, freed = next(runs, (NEVER, 0, NEVER))
                    free += freed
                times.append(time)
            self._ready[:, node] = times
        self._changed.clear()
        return self._ready
