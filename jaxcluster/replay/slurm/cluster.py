"""A whole cluster under the policy `slurm`, event by event."""

import heapq
import math
from collections.abc import Iterator, Sequence

import numpy as np

from jaxcluster.envs.queue.types import HORIZON, PARTS
from jaxcluster.replay import draws
from jaxcluster.replay.draws import NO_OUTAGE, Outage
from jaxcluster.replay.ledger import Ledger
from jaxcluster.replay.plan import Plan, Setting
from jaxcluster.replay.schedule import CAUSES, LIMIT, NO_FREE_GPUS, RESERVATION, SCATTERED, Progress, Schedule
from jaxcluster.replay.slurm import backfill
from jaxcluster.replay.slurm.jobs import Jobs
from jaxcluster.replay.slurm.lines import Allowance, Line
from jaxcluster.replay.slurm.nodes import Nodes
from jaxcluster.replay.slurm.policy import Slurm
from jaxcluster.replay.slurm.reservations import Reservations

_REPORTED = 2**10  # instants between two reports of progress


def _outages(plan: Plan, setting: Setting, gpus: Sequence[int]) -> Iterator[Outage]:
    """A node that is down at first fails at a time of 0 or less."""
    if plan.outages is None:
        return draws.modelled_outages(plan.seed, 0, np.array(gpus) * PARTS, setting.fault_multiplier)
    events = []
    for node in np.unique(plan.outages.place[plan.outages.place < len(gpus)]).tolist():
        log = plan.outages.events(1, 1, first_node=node)
        changes = zip(log.time.tolist(), (-np.diff(log.down)).tolist(), strict=False)
        events += [Outage(time, change, node, 0.0) for time, change in changes if change]
    return iter(sorted(events, key=lambda outage: outage.time))


class ClusterSimulation:
    def __init__(self, plan: Plan, setting: Setting, policy: Slurm) -> None:
        nodes = plan.nodes_of(setting)
        self.policy, self.jobs = policy, Jobs.of(plan, setting, nodes, policy.fair_share)
        jobs, gpus = self.jobs, [node.gpus for node in nodes]
        self.nodes = Nodes(gpus, jobs.partitions, jobs.amounts)
        self.reservations, self.outages = Reservations(self.nodes, jobs.partitions), _outages(plan, setting, gpus)
        left = {quota: Allowance(quota.gpus, quota.jobs) for kind in jobs.kinds for quota in kind.quotas}
        self.lines = [Line(kind, [left[quota] for quota in kind.quotas]) for kind in jobs.kinds]
        self.waiting: dict[Line, None] = {}  # the lines that have jobs

        self.submit = plan.submit(setting)[jobs.numbers]
        self.ledger = Ledger(self.submit, plan.source.jobs.duration[jobs.numbers], plan.params)
        self.scored: list[bool] = plan.scored[jobs.numbers].tolist()
        self.age: list[float] = list(jobs.age)
        self.youngest = 0.0  # the highest age so far
        self.ends: list[tuple[int, int]] = []  # a heap of the running jobs' ends
        self.running: dict[int, tuple[int, list[tuple[int, tuple[int, int, int]]]]] = {}  # work, and runs by node
        self.usage, self.held = np.zeros((2, len(plan.source.users)))
        self.causes, self.faults = [0] * len(CAUSES), 0

    def run(self, schedule: Schedule, progress: Progress) -> None:
        submit, ends, ledger = [*self.submit.tolist(), HORIZON], self.ends, self.ledger
        arrived, now, instants, outage = 0, 0, 0, next(self.outages, NO_OUTAGE)
        while ledger.unfinished:
            later = max(min(submit[arrived], ends[0][0] if ends else HORIZON, outage.time, HORIZON), 0)
            self._elapse(later - now)
            if (now := later) == HORIZON:
                break
            while submit[arrived] == now:
                self._join(arrived)
                arrived += 1
            while ends and ends[0][0] == now:
                self._complete(heapq.heappop(ends)[1], now)
            while outage.time <= now and ledger.unfinished:
                self._strike(outage, now)
                outage = next(self.outages, NO_OUTAGE)
            self._schedule(now)
            if not (instants := instants + 1) % _REPORTED:
                progress(1 - ledger.unfinished / len(self.age), arrived - len(self.age) + ledger.unfinished)
        schedule.status[:], schedule.faults, schedule.causes = self.jobs.status, self.faults, self.causes
        ledger.write(schedule, self.jobs.numbers)

    def _elapse(self, seconds: int) -> None:
        nodes = self.nodes
        for line in self.waiting:
            request = line.request
            if line.is_held():
                cause = LIMIT
            elif nodes.free_in[request.partition] < request.gpus:
                cause = NO_FREE_GPUS
            else:
                cause = SCATTERED if nodes.fitting(request).bit_count() < request.nodes else RESERVATION
            self.causes[cause] += seconds * line.scored
        if self.policy.fair_share:
            self.usage -= (self.held - self.usage) * math.expm1(-seconds * math.log(2) / self.policy.half_life)

    def _join(self, job: int) -> None:
        line = self.lines[self.jobs.kind[job]]
        line.add(self.age[job], job, self.jobs.limit[job])
        line.scored += self.scored[job]
        self.waiting[line], self.youngest = None, max(self.youngest, self.age[job])

    def _schedule(self, now: int) -> None:
        lines, fitting = [line for line in self.waiting if not line.is_held()], self.nodes.fitting
        if not any(fitting(line.request).bit_count() >= line.request.nodes for line in lines):
            return
        self.reservations.forget(now)
        ranks = {line: (-line.priority, self.usage.item(line.user)) for line in lines}
        for line, place, nodes in backfill.starts(ranks, self.reservations, self.policy.backfill_depth):
            self._start(line, line.pop(place), nodes, now)

    def _start(self, line: Line, job: int, nodes: list[int], now: int) -> None:
        line.scored -= self.scored[job]
        if not line.jobs:
            del self.waiting[line]
        line.charge(1)
        self.held[line.user] += line.request.gpus
        limit, work = self.jobs.limit[job], self.ledger.work[job]
        if self.jobs.pieces[job] > 1:
            work = min(work, limit)
        each, more = divmod(line.request.gpus, len(nodes))
        runs = [(node, (now + limit, job, each + (place < more))) for place, node in enumerate(nodes)]
        for node, run in runs:
            self.nodes.occupy(node, run)
            self.reservations.refresh(node)
        self.running[job] = work, runs
        heapq.heappush(self.ends, (self.ledger.begin(job, now, work), job))

    def _release(self, job: int) -> int:
        """Gives the work that the run was to do."""
        line, (work, runs) = self.lines[self.jobs.kind[job]], self.running.pop(job)
        line.charge(-1)
        self.held[line.user] -= line.request.gpus
        for node, run in runs:
            self.nodes.vacate(node, run)
        return work

    def _complete(self, job: int, now: int) -> None:
        """The next piece of a long job is submitted now, so it goes behind the jobs that have come."""
        self.ledger.complete(job, now, self._release(job))
        if self.ledger.work[job]:
            self.jobs.pieces[job] -= 1
            self.age[job] = self.youngest + 2.0**-24
            self._join(job)

    def _strike(self, outage: Outage, now: int) -> None:
        """A job that is hit goes back to its old place in the queue."""
        gpus = self.nodes.gpus[outage.node]
        if outage.change > 0:
            self.nodes.add_free(outage.node, gpus)
            return
        self.faults += outage.time > 0
        hit = [job for _, job, _ in self.nodes.runs[outage.node]]
        for job in hit:
            self._release(job)
            self.ledger.interrupt(job, now)
            self._join(job)
        self.ends[:] = sorted(end for end in self.ends if end[1] not in hit)
        self.nodes.add_free(outage.node, -gpus)
