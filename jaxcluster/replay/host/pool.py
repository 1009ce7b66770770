"""One baseline on one pool of GPUs, event by event. A test holds it equal to `Queue-v0`."""

import bisect
import collections
import heapq
from collections.abc import Iterator

import numpy as np

from jaxcluster.core.policy import Policy
from jaxcluster.envs.queue.types import HORIZON, PARTS, LoggedFaults, ModelledFaults
from jaxcluster.replay import draws
from jaxcluster.replay.draws import NO_OUTAGE, Outage
from jaxcluster.replay.host.queues import QUEUES, Capacity
from jaxcluster.replay.ledger import Ledger
from jaxcluster.replay.plan import Plan, Pool
from jaxcluster.replay.schedule import CAUSES, NO_FREE_GPUS, RESERVATION, Progress, Schedule

_REPORTED = 2**13  # ends between two reports of progress


def _outages(pool: Pool, node_size: int, seed: int) -> tuple[int, Iterator[Outage]]:
    if isinstance(pool.params, LoggedFaults):
        return draws.logged_outages(pool.params.log)
    assert isinstance(pool.params, ModelledFaults)
    sizes = np.minimum(pool.total - np.arange(0, pool.total, node_size), node_size)
    return 0, draws.modelled_outages(seed, pool.number, sizes, float(pool.params.fault_multiplier))


class PoolSimulation:
    def __init__(self, plan: Plan, pool: Pool, policy: Policy) -> None:
        self.pool, self.commit, self.node_size = pool, plan.commit, plan.gpus_per_node * PARTS
        down, self.outages = _outages(pool, self.node_size, plan.seed)
        self.capacity = Capacity(up=pool.total - down, free=pool.total - down)
        self.queue = QUEUES[type(policy)](policy, pool, plan, self.capacity)
        self.ledger = Ledger(pool.jobs.submit, pool.jobs.duration, pool.params)
        self.size: list[int] = pool.jobs.size.tolist()
        self.waiting: dict[int, int] = collections.defaultdict(int)  # the number of jobs of each size
        self.sizes: list[int] = []  # those that some waiting job has, in order
        self.aside: list[int] = []  # jobs that wait for a repair
        self.ends: list[tuple[int, int, int]] = []  # a heap of the running jobs' ends, slots and rows
        self.free_slots: list[int] = []  # a heap. As in the table of running jobs, slots settle ties
        self.chosen, self.faults = -1, 0
        self.scored: list[bool] = plan.scored[pool.jobs.number].tolist()
        self.waiting_scored: dict[int, int] = collections.defaultdict(int)
        self.counts_causes = plan.faulty  # otherwise they follow from the schedule, which is quicker

    def run(self, schedule: Schedule, progress: Progress) -> None:
        """Events at one instant come in the order: arrivals, ends, faults and repairs."""
        submit, ends, ledger = [*self.pool.jobs.submit.tolist(), HORIZON], self.ends, self.ledger
        arrived, now, outage = 0, 0, next(self.outages, NO_OUTAGE)
        while ledger.unfinished:
            later = min(submit[arrived], ends[0][0] if ends else HORIZON, outage.time)
            if (self.commit or later > now) and self._starts_one(now):
                continue
            if self.counts_causes:
                self._elapse(schedule, min(later, HORIZON) - now)
            if (now := later) >= HORIZON:
                break
            if submit[arrived] == now:
                self._join(arrived)
                arrived += 1
            elif ends and ends[0][0] == now:
                _, slot, row = heapq.heappop(ends)
                self._release(slot, row, now)
                ledger.complete(row, now, ledger.work[row])
                if not ledger.unfinished % _REPORTED:
                    progress(1 - ledger.unfinished / len(self.size), arrived - len(self.size) + ledger.unfinished)
            else:
                self._strike(outage)
                outage = next(self.outages, NO_OUTAGE)
        ledger.write(schedule, self.pool.jobs.number)
        schedule.faults += self.faults

    def _elapse(self, schedule: Schedule, seconds: int) -> None:
        schedule.causes = causes = schedule.causes or [0] * len(CAUSES)
        for size in self.sizes:
            causes[NO_FREE_GPUS if size > self.capacity.free else RESERVATION] += seconds * self.waiting_scored[size]

    def _join(self, row: int) -> None:
        size = self.size[row]
        if not self.waiting[size]:
            bisect.insort(self.sizes, size)
        self.waiting[size] += 1
        self.waiting_scored[size] += self.scored[row]
        self.queue.add(row)

    def _starts_one(self, now: int) -> bool:
        capacity, row = self.capacity, self.chosen
        if row < 0:
            if not self.sizes or self.sizes[0] > (capacity.up if self.commit else capacity.free):
                return False
            row = self._decide(now)
            if row < 0 or (not self.commit and self.size[row] > capacity.free):
                return False
            self.queue.take(row)
        size = self.size[row]
        if size > capacity.free:
            self.chosen = row
            return False
        self.chosen = -1
        self.waiting[size] -= 1
        self.waiting_scored[size] -= self.scored[row]
        if not self.waiting[size]:
            self.sizes.remove(size)
        capacity.free -= size
        slot = heapq.heappop(self.free_slots) if self.free_slots else len(self.ends)
        heapq.heappush(self.ends, (self.ledger.begin(row, now, self.ledger.work[row]), slot, row))
        self.queue.started(row, now)
        return True

    def _decide(self, now: int) -> int:
        """Every baseline passes over a job that needs more GPUs than are working."""
        self.queue.prepare(now)
        while (row := self.queue.pick(now)) >= 0 and self.size[row] > self.capacity.up:
            self.queue.take(row)
            self.aside.append(row)
        return row

    def _release(self, slot: int, row: int, now: int) -> None:
        heapq.heappush(self.free_slots, slot)
        self.capacity.free += self.size[row]
        self.queue.stopped(row, now)

    def _strike(self, outage: Outage) -> None:
        if outage.change < 0:
            self.faults += 1
            for run in self._victims(-outage.change, outage.luck):
                self.ends.remove(run)
                self._release(run[1], run[2], outage.time)
                self.ledger.interrupt(run[2], outage.time)
                self._join(run[2])
            heapq.heapify(self.ends)
        self.capacity.up += outage.change
        self.capacity.free += outage.change
        while outage.change > 0 and self.aside:
            self.queue.add(self.aside.pop())

    def _victims(self, lost: int, luck: float) -> list[tuple[int, int, int]]:
        """The runs on a random working node, if all were packed onto the nodes from the largest down."""
        nodes = (self.capacity.up - 1) // self.node_size + 1
        first = min(self.node_size * int(np.float32(luck) * np.float32(nodes)), self.capacity.up - lost)
        victims, before = [], 0
        for run in sorted(self.ends, key=lambda run: (-self.size[run[2]], run[1])):
            if first - self.size[run[2]] < before < first + lost:
                victims.append(run)
            before += self.size[run[2]]
        return victims
