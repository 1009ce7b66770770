"""Waiting time by cause. If the simulation did not count it, it follows from the starts and the ends."""

from collections.abc import Sequence

import numpy as np

from jaxcluster.replay.plan import Plan, Pool
from jaxcluster.replay.schedule import CAUSES, NO_FREE_GPUS, RESERVATION, Schedule


def seconds(plan: Plan, pools: Sequence[Pool], schedule: Schedule) -> list[int] | None:
    """The scored jobs' waiting time by CAUSES. After a fault, a schedule does not show what was free."""
    if schedule.causes is not None:
        return schedule.causes
    if schedule.faults or plan.outages is not None:
        return None
    found = [0] * len(CAUSES)
    for pool in pools:
        wait = np.where(plan.scored, schedule.wait, 0)[pool.jobs.number].astype(np.int64)
        lacking = _without_room(pool, schedule, wait)
        found[NO_FREE_GPUS] += lacking
        found[RESERVATION] += int(wait.sum()) - lacking
    return found


def _without_room(pool: Pool, schedule: Schedule, wait: np.ndarray) -> int:
    """The part of these waits in which fewer GPUs were free than the job needs."""
    jobs, submit = pool.jobs, pool.jobs.submit.astype(np.int64)
    start = submit + schedule.wait[jobs.number]
    times = np.concatenate([start, start + schedule.held[jobs.number], submit])
    order = np.argsort(times, kind="stable")
    free = pool.total + np.concatenate([-jobs.size, jobs.size, 0 * jobs.size])[order].cumsum(dtype=np.int64)[:-1]
    places, lengths = np.empty_like(order), np.diff(times[order])
    places[order] = np.arange(len(order))
    started, _, arrived = places.reshape(3, -1)
    total = 0
    for size in np.unique(jobs.size[wait > 0]):
        before, ours = np.append(0, (lengths * (free < size)).cumsum()), (jobs.size == size) & (wait > 0)
        total += int((before[started[ours]] - before[arrived[ours]]).sum())
    return total
