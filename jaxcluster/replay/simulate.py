"""Feeding a long trace to the device a table at a time.

A table holds the jobs that wait or run, then as many later ones as there is room for. So a step costs in proportion
to the backlog, and not to the trace's length.
"""

import dataclasses
import operator
import time
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxcluster.core.policy import Policy
from jaxcluster.core.trees import box
from jaxcluster.dynamics.arrays import foldable
from jaxcluster.dynamics.outages import NEVER
from jaxcluster.envs.queue import scores, workload
from jaxcluster.envs.queue.types import PARTS, Jobs, Layout, Running, State
from jaxcluster.replay import device
from jaxcluster.replay.plan import Plan, Pool, nodes
from jaxcluster.replay.schedule import FINISHED, TOO_LARGE, UNFINISHED, Progress, Schedule, quietly

# A table has a row for each slot of a running job, and a queue. Each size is compiled for, so sizes are far apart.
_SHORTEST_QUEUE, _GROWTH = 512, 4
_VISIT_SECONDS, _FIRST_STEPS, _MOST_STEPS = 0.5, 256, 2**24  # of one call to the device
_NO_JOB = Jobs(number=-1, submit=NEVER, duration=1, estimate=1, size=1, user=0)
_NO_RUN = Running(row=0, size=0, end=NEVER, due=NEVER, freed=0)


def _filled(column: np.ndarray, length: int, filler: Any) -> np.ndarray:
    result = np.full(length, filler, np.int32)
    result[: len(column)] = column[:length]
    return result


def _stacked(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


@dataclasses.dataclass
class _Simulation:
    """One policy on one pool, between two visits to the device."""

    pool: Pool
    schedule: Schedule
    state: State  # of NumPy arrays
    arrived: int = 0  # of the pool's jobs

    @property
    def over(self) -> bool:
        return bool(self.state.terminated | self.state.out_of_time)

    def active(self) -> np.ndarray:
        """The rows of the jobs that wait or run."""
        active, running = self.state.started[: self.state.arrived] < 0, self.state.running
        active[running.row[running.size > 0]] = True
        return np.flatnonzero(active)

    def load(self, layout: Layout, rows: int) -> State:
        """The state, with a new table."""
        state, kept = self.state, self.active()
        later = slice(self.arrived, self.arrived + rows)
        jobs = jax.tree.map(
            lambda old, new, filler: _filled(np.append(old[kept], new[later]), rows, filler),
            state.jobs,
            self.pool.jobs,
            _NO_JOB,
        )
        running = state.running.replace(row=np.searchsorted(kept, state.running.row))
        self.state = state.replace(
            layout=layout,
            jobs=jobs,
            started=_filled(state.started[kept], rows, -1),
            setbacks=jax.tree.map(lambda column: _filled(column[kept], rows, 0), state.setbacks),
            running=jax.tree.map(lambda column, filler: _filled(column, layout.runners, filler), running, _NO_RUN),
            arrived=np.int32(len(kept)),
            chosen=np.int32(np.searchsorted(kept, state.chosen) if state.chosen >= 0 else -1),
        ).with_waitlist()
        return self.state

    def record(self, state: State, outcome: scores.Outcome) -> None:
        self.arrived += int(state.arrived - self.state.arrived)
        self.state, schedule, come = state, self.schedule, slice(0, state.arrived)
        number, setbacks = state.jobs.number[come], workload.select(state.setbacks, come)
        schedule.status[number] = FINISHED
        schedule.status[state.jobs.number[self.active()]] = UNFINISHED
        schedule.start[number] = np.where(setbacks.count > 0, setbacks.first_start, state.started[come])
        schedule.wait[number], schedule.held[number] = outcome.wait[come], outcome.held[come]
        schedule.restarts[number] = setbacks.count


def _queue_for(backlog: int, queue: int) -> int:
    """At least a quarter is left for new jobs, and it shrinks only when it is mostly empty."""
    while 4 * backlog > 3 * queue:
        queue *= _GROWTH
    while queue > _SHORTEST_QUEUE and 2 * _GROWTH * backlog < queue:
        queue //= _GROWTH
    return queue


def _likely_running(pool: Pool) -> int:
    """A little more than would run at once if nothing queued, or else as many as ever could."""
    jobs = pool.jobs
    unqueued = workload.peak_use(jobs.submit.astype(np.int64), jobs.duration, np.ones_like(jobs.size))
    return 1 + min(unqueued * 5 // 4 + 32, workload.most_running(jobs.size, pool.total, len(jobs.size)))


def simulate(plan: Plan, policies: Sequence[Policy], progress: Progress = quietly) -> list[list[Schedule]]:
    """A schedule for each policy and setting. `progress` gets the finished share, and the largest backlog."""
    count = len(plan.source.trace)
    pools, boxed, seed = plan.pools(), jax.device_put([box(policy) for policy in policies]), np.uint32(plan.seed)
    schedules = [[Schedule.blank(count) for _ in plan.settings] for _ in policies]
    runners = foldable(max(map(_likely_running, pools)))
    layout = Layout(runners, plan.window, len(plan.source.users), plan.gpus_per_node * PARTS, plan.commit)
    most_nodes = max(nodes(pool.total, layout.node_size) for pool in pools) if plan.faulty else 0

    def at_first(pool: Pool) -> Any:
        table = jax.tree.map(
            lambda column, filler: _filled(column, runners + _SHORTEST_QUEUE, filler), pool.jobs, _NO_JOB
        )
        counts = np.int32(len(pool.jobs.size)), np.int32(pool.total)
        return table, *counts, np.float32(pool.origin), pool.params, np.int32(pool.number)

    arguments = _stacked([at_first(pool) for pool in pools])
    first, memories = jax.device_get(device.begin(layout, most_nodes, boxed, seed, *arguments))
    fixed = jax.device_put((seed, *arguments[-2:]))
    simulations = []
    for own in schedules:
        for place, pool in enumerate(pools):
            own[pool.setting].status[pool.jobs.number] = UNFINISHED
            own[pool.setting].status[pool.too_large] = TOO_LARGE
            simulations.append(_Simulation(pool, own[pool.setting], jax.tree.map(operator.itemgetter(place), first)))

    queue, shape, jobs = (
        _SHORTEST_QUEUE,
        (len(policies), len(pools)),
        sum(len(one.pool.jobs.size) for one in simulations),
    )
    steps = _FIRST_STEPS
    while not all(one.over for one in simulations):
        if any(one.state.busy == layout.runners for one in simulations):
            layout = dataclasses.replace(layout, runners=2 * layout.runners)
        backlog = max(len(one.active()) for one in simulations)
        queue = _queue_for(backlog - layout.runners, queue)
        states = _stacked([one.load(layout, layout.runners + queue) for one in simulations])
        states = jax.tree.map(lambda leaf: leaf.reshape(*shape, *leaf.shape[1:]), states)
        states, paused = jax.device_put(states), True
        while paused:
            started = time.monotonic()
            memories, states, outcomes, goes_on = device.run(boxed, memories, states, np.int32(steps), *fixed)
            paused, unfinished = jax.device_get((goes_on, states.unfinished))
            pace = _VISIT_SECONDS / max(time.monotonic() - started, 1e-6)
            steps = int(np.clip(steps * min(pace, _GROWTH if paused else 1), 1, _MOST_STEPS))
            progress(1 - unfinished.sum() / jobs, backlog)
        results = jax.device_get([states, outcomes])
        for one, cell in zip(simulations, np.ndindex(shape), strict=True):
            one.record(*jax.tree.map(operator.itemgetter(cell), results))
    for one in simulations:
        one.schedule.faults += int(one.state.faults)
    return schedules
