"""For each baseline, the waiting jobs in a structure from which its choice comes quickly."""

import abc
import bisect
import dataclasses
import heapq
import math
from typing import Any

import numpy as np

from jaxcluster.core.keys import word_at
from jaxcluster.envs.queue import baselines
from jaxcluster.envs.queue.types import LONGEST, PARTS
from jaxcluster.replay import draws
from jaxcluster.replay.host.first_fit import FirstFit
from jaxcluster.replay.plan import Plan, Pool

_MOST_HASHED = 1024  # waiting jobs, up to which `random` draws a number for each


@dataclasses.dataclass(slots=True)
class Capacity:
    up: int
    free: int


class Queue(abc.ABC):
    """Jobs go by their row in the pool, which is their order of arrival."""

    def __init__(self, policy: Any, pool: Pool, plan: Plan, capacity: Capacity) -> None:
        self.capacity = capacity
        self.size: list[int] = pool.jobs.size.tolist()
        self.estimate: list[int] = pool.jobs.estimate.tolist()
        self.set_up(policy, pool, plan)

    @abc.abstractmethod
    def set_up(self, policy: Any, pool: Pool, plan: Plan) -> None: ...

    @abc.abstractmethod
    def add(self, row: int) -> None: ...

    @abc.abstractmethod
    def pick(self, now: int) -> int:
        """The baseline's choice, or -1. Some job waits."""

    @abc.abstractmethod
    def take(self, row: int) -> None:
        """Removes the job that was just picked."""

    def prepare(self, now: int) -> None:  # noqa: B027
        """Called once for each decision."""

    def started(self, row: int, now: int) -> None:  # noqa: B027
        """The job has taken its GPUs."""

    def stopped(self, row: int, now: int) -> None:  # noqa: B027
        """It has given them back."""


class Ranked(Queue):
    """For a baseline under which two jobs never change their order."""

    def set_up(self, policy: Any, pool: Pool, plan: Plan) -> None:
        order = np.argsort(self.keys(policy, pool), kind="stable")
        self.rows: list[int] = order.tolist()
        self.ranks: list[int] = np.argsort(order).tolist()
        self.heap: list[int] = []

    @staticmethod
    def keys(policy: Any, pool: Pool) -> np.ndarray:
        jobs = pool.jobs
        if isinstance(policy, baselines.F1):
            area = np.log(jobs.estimate.astype(np.float32)) * (jobs.size.astype(np.float32) / PARTS)
            return area + float(policy.age_weight) * np.log(np.maximum(pool.origin + jobs.submit, 1))
        return np.asarray(jobs.estimate if isinstance(policy, baselines.Sjf) else jobs.submit)

    def add(self, row: int) -> None:
        heapq.heappush(self.heap, self.ranks[row])

    def pick(self, now: int) -> int:
        return self.rows[self.heap[0]]

    def take(self, row: int) -> None:
        heapq.heappop(self.heap)


class Random(Queue):
    """Any waiting job, with equal chances. A long queue takes one draw, where `Queue-v0` has one for each job."""

    def set_up(self, policy: Any, pool: Pool, plan: Plan) -> None:
        self.seeds = draws.decision_seeds(plan.seed, pool.number)
        self.number: list[int] = pool.jobs.number.tolist()
        self.numbers = np.zeros(len(self.number), np.uint32)  # of the waiting jobs, as in `rows`
        self.rows: list[int] = []
        self.place = 0

    def add(self, row: int) -> None:
        self.numbers[len(self.rows)] = self.number[row]
        self.rows.append(row)

    def prepare(self, now: int) -> None:
        self.seed = next(self.seeds)

    def pick(self, now: int) -> int:
        count = len(self.rows)
        if count > _MOST_HASHED:
            self.place = int(word_at(self.seed, np.array([count]))[0]) * count >> 32  # type: ignore[arg-type]
        else:
            numbers = self.numbers[:count]
            words = word_at(self.seed, numbers) >> 2  # type: ignore[arg-type]
            self.place = int((words.astype(np.int64) << 32 | numbers).argmin())
        return self.rows[self.place]

    def take(self, row: int) -> None:
        self.rows[self.place], self.numbers[self.place] = self.rows[-1], self.numbers[len(self.rows) - 1]
        self.rows.pop()


class FairShare(Queue):
    def set_up(self, policy: Any, pool: Pool, plan: Plan) -> None:
        users, user = np.unique(pool.jobs.user, return_inverse=True)
        self.user: list[int] = user.tolist()
        self.heaps: list[list[int]] = [[] for _ in users]
        self.usage, self.held = np.zeros((2, len(users)), np.float32)  # which rounds as the device does
        self.holding = [0] * len(users)
        self.barred = np.full(len(users), np.inf, np.float32)  # 0 for a user who has a waiting job
        self.half_life, self.time = np.float32(policy.half_life), 0

    def add(self, row: int) -> None:
        heapq.heappush(self.heaps[self.user[row]], row)
        self.barred[self.user[row]] = 0

    def prepare(self, now: int) -> None:
        if now > self.time:
            exponent = np.float32(self.time - now) * math.log(2) / self.half_life
            self.usage -= (self.held - self.usage) * np.float32(math.expm1(exponent))
            self.time = now

    def pick(self, now: int) -> int:
        usage = self.usage + self.barred
        return min(self.heaps[user][0] for user in (usage == usage[usage.argmin()]).nonzero()[0].tolist())

    def take(self, row: int) -> None:
        heap = self.heaps[self.user[row]]
        heapq.heappop(heap)
        if not heap:
            self.barred[self.user[row]] = np.inf

    def started(self, row: int, now: int) -> None:
        self._hold(self.user[row], self.size[row], now)

    def stopped(self, row: int, now: int) -> None:
        self._hold(self.user[row], -self.size[row], now)

    def _hold(self, user: int, more: int, now: int) -> None:
        self.prepare(now)
        self.holding[user] += more
        self.held[user] = self.holding[user]


class Reserve(Queue):
    def set_up(self, policy: Any, pool: Pool, plan: Plan) -> None:
        self.kept = int(np.float32(pool.total) * np.float32(policy.kept_share))
        self.short = float(policy.short_seconds)
        self.heaps: dict[int, list[tuple[int, int]]] = {}  # by size

    def add(self, row: int) -> None:
        heapq.heappush(self.heaps.setdefault(self.size[row], []), (self.estimate[row], row))

    def pick(self, now: int) -> int:
        free = self.capacity.free
        for_long = free if free == self.capacity.up else free - self.kept
        heaps, short = self.heaps.items(), self.short
        heads = (heap[0] for size, heap in heaps if size <= (free if heap[0][0] <= short else for_long))
        return min(heads, default=(0, -1))[1]

    def take(self, row: int) -> None:
        heap = self.heaps[self.size[row]]
        heapq.heappop(heap)
        if not heap:
            del self.heaps[self.size[row]]


class Easy(Queue):
    def set_up(self, policy: Any, pool: Pool, plan: Plan) -> None:
        self.trees = {size: FirstFit() for size in sorted(set(self.size))}
        self.waits = bytearray(len(self.size))
        self.head = 0  # no earlier row waits
        self.due = [0] * len(self.size)
        self.dues: list[tuple[int, int]] = []  # of the running jobs, with their sizes, in order

    def add(self, row: int) -> None:
        self.waits[row] = True
        if row < self.head:
            self.head = row
        self.trees[self.size[row]].add(row, self.estimate[row])

    def pick(self, now: int) -> int:
        self.head = head = self.waits.index(True, self.head)
        free = self.capacity.free
        if not free < self.size[head] <= self.capacity.up:
            return head
        ready, spare = now, free - self.size[head]
        for due, size in self.dues:
            if spare >= 0 and due > ready:
                break
            ready, spare = max(ready, due), spare + size
        harmless = []
        for size, tree in self.trees.items():
            if size > free:
                break
            if (row := tree.first(LONGEST if size <= spare else ready - now)) >= 0:
                harmless.append(row)
        return min(harmless, default=-1)

    def take(self, row: int) -> None:
        self.waits[row] = False
        self.trees[self.size[row]].remove(row)

    def started(self, row: int, now: int) -> None:
        self.due[row] = now + self.estimate[row]
        bisect.insort(self.dues, (self.due[row], self.size[row]))

    def stopped(self, row: int, now: int) -> None:
        del self.dues[bisect.bisect_left(self.dues, (self.due[row], self.size[row]))]


QUEUES: dict[type, type[Queue]] = {  # by the exact class, since a subclass may choose otherwise
    baselines.Random: Random,
    baselines.Fcfs: Ranked,
    baselines.Sjf: Ranked,
    baselines.F1: Ranked,
    baselines.FairShare: FairShare,
    baselines.Reserve: Reserve,
    baselines.Easy: Easy,
}
