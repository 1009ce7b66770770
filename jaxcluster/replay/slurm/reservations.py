"""The reservations of one pass over the queue. Each takes whole nodes, for the length of a job's time limit."""

import numpy as np

from jaxcluster.replay.slurm.jobs import Request
from jaxcluster.replay.slurm.nodes import NEVER, Nodes, members

_NODE_BITS = 20  # a time and a node make one number, so that the least is the earliest time's lowest node


class Reservations:
    """Keeps the gaps between reservations: for each its node, its end, and from when it has each amount of GPUs."""

    def __init__(self, nodes: Nodes, partitions: list[int]) -> None:
        count = len(nodes.gpus)
        self._nodes, self._numbers = nodes, np.arange(count)
        self._outside = {allowed: ~np.isin(self._numbers, list(members(allowed))) for allowed in partitions}
        self._everywhere = (1 << count) - 1
        self._node = np.zeros(2 * count, np.int64)
        self._node[:count] = self._numbers
        self._opens = np.zeros((len(nodes.amounts), 2 * count), np.int64)
        self._closes = np.zeros(2 * count, np.int64)
        self.forget(0)

    def forget(self, now: int) -> None:
        self._now, self._gaps = now, 0
        self._first: dict[int, int] = {}  # for a node with free GPUs, the seconds until its first reservation
        self._reserved = 0  # those nodes

    def longest(self, request: Request) -> int:
        """The longest time limit with which this request could start now."""
        fitting = self._nodes.fitting(request)
        lacking = request.nodes - (fitting & ~self._reserved).bit_count()
        if lacking <= 0:
            return NEVER
        seconds = sorted(map(self._first.__getitem__, members(fitting & self._reserved)))
        return seconds[-lacking] if lacking <= len(seconds) else 0

    def usable(self, request: Request, limit: int) -> int:
        """The nodes on which it could start now."""
        fitting = self._nodes.fitting(request)
        return fitting - sum(1 << node for node in members(fitting & self._reserved) if self._first[node] < limit)

    def refresh(self, node: int) -> None:
        """After a job has started on this node."""
        if self._gaps:
            ready = self._nodes.ready()[:, node] << _NODE_BITS | node
            self._opens[:, node] = np.maximum(self._opens[:, node], ready)

    def reserve(self, request: Request, limit: int) -> bool:
        """At the earliest time, on the lowest nodes. Gives whether that narrows what can start now."""
        if not self._gaps:
            self._open()
        opens, length = self._opens[request.amount, : self._gaps], limit << _NODE_BITS
        latest = self._closes[: self._gaps] - length
        unfit = opens > latest
        if request.allowed != self._everywhere:
            unfit |= self._outside[request.allowed][self._node[: self._gaps]]
        time, gaps = self._one(opens, unfit) if request.nodes == 1 else self._several(opens, latest, unfit, request)
        narrows = False
        for gap in gaps:
            narrows |= self._split(gap, time, limit)
        return narrows

    def _open(self) -> None:
        """A job that is past its limit is expected to end in a second."""
        self._gaps = count = len(self._numbers)
        self._opens[:, :count] = np.maximum(self._nodes.ready(), self._now + 1) << _NODE_BITS | self._numbers
        self._closes[:count] = NEVER << _NODE_BITS

    @staticmethod
    def _one(opens: np.ndarray, unfit: np.ndarray) -> tuple[int, list[int]]:
        gap = int(np.where(unfit, NEVER << _NODE_BITS, opens).argmin())
        return opens.item(gap) >> _NODE_BITS, [] if unfit[gap] else [gap]

    def _several(
        self, opens: np.ndarray, latest: np.ndarray, unfit: np.ndarray, request: Request
    ) -> tuple[int, list[int]]:
        """The first time that lies between the earliest and the latest start of enough gaps."""
        gaps = (~unfit).nonzero()[0]
        earliest, latest = opens[gaps] >> _NODE_BITS, latest[gaps] >> _NODE_BITS
        times = np.sort(earliest)
        enough = (np.arange(1, len(gaps) + 1) - np.sort(latest).searchsorted(times) >= request.nodes).nonzero()[0]
        if not len(enough):
            return NEVER, []
        time = times.item(enough[0])
        gaps = gaps[(earliest <= time) & (latest >= time)]
        return time, gaps[self._node[gaps].argsort()[: request.nodes]].tolist()

    def _split(self, gap: int, time: int, limit: int) -> bool:
        """The gap keeps its part before the reservation, so a node's first gap has the node's number."""
        if (later := self._gaps) == len(self._closes):
            tables = self._node, self._opens, self._closes
            self._node, self._opens, self._closes = (np.concatenate([one, one], -1) for one in tables)
        self._gaps += 1
        self._node[later] = node = self._node.item(gap)
        self._opens[:, later] = np.maximum(self._opens[:, gap], (time + limit) << _NODE_BITS | node)
        self._closes[later], self._closes[gap] = self._closes[gap], time << _NODE_BITS | node
        if gap != node or not self._nodes.free[node]:
            return False
        self._first[node] = time - self._now
        self._reserved |= 1 << node
        return True
