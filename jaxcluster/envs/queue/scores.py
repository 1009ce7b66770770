"""Waiting time and bounded slowdown: as they accrue, and over an episode."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int32

from jaxcluster.core.trees import select
from jaxcluster.dynamics.arrays import ratio, reduce_max, reduce_sum, row, take
from jaxcluster.dynamics.loops import if_any
from jaxcluster.envs.queue import runs, waitlist
from jaxcluster.envs.queue.types import SHORT, Queued, State

HOUR = 3600
PATIENCE = 6 * HOUR  # under the objective `long_wait`, the part of a wait beyond this counts twice
_LATEST = 2**31 - 128  # both int32 and float32 hold it


class Outcome(NamedTuple):
    """Each job's seconds. An unfinished job counts with its time so far."""

    wait: Int32[Array, " rows"]
    held: Int32[Array, " rows"]  # on GPUs, over all its runs
    useful: Int32[Array, " rows"]


def _excess(duration: jax.Array, delay: jax.Array) -> jax.Array:
    """The part of a delay that raises a job's bounded slowdown above 1."""
    return jnp.maximum(delay - jnp.maximum(SHORT - duration, 0), 0)


def added_slowdown(duration: jax.Array, delay: jax.Array, more: jax.Array) -> jax.Array:
    """What `more` seconds add to the slowdown of a job that is already `delay` behind."""
    return ratio(_excess(duration, delay + more) - _excess(duration, delay), jnp.maximum(duration, SHORT))


def accrued(state: State, before: jax.Array, ended: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The hours waited since `before` and the slowdown added, with that of the row that has just `ended`, if any."""

    def terms(jobs: Queued) -> tuple[list[jax.Array], list[jax.Array]]:
        since = jnp.maximum(jobs.submit, before)
        waited = state.layout.if_scored(jobs.row, state.now - since)
        return [], [waited.astype(jnp.float32), added_slowdown(jobs.duration, since - jobs.submit, waited)]

    wait, slowdown = waitlist.survey(state, terms)
    job, setbacks, started = row((state.jobs, state.setbacks, state.started), ended)
    overhead = state.now - started - (job.duration - setbacks.saved)
    closing = 1 + added_slowdown(job.duration, started - job.submit - setbacks.saved, overhead)
    return wait / HOUR, slowdown + jnp.where(ended >= 0, state.layout.if_scored(ended, closing), 0)


def _overdue(wait: jax.Array) -> jax.Array:
    return jnp.maximum(wait - PATIENCE, 0)


def accrued_overdue(state: State, before: jax.Array) -> jax.Array:
    """Of the hours waited since `before`, those that were beyond a job's patience."""

    def terms(jobs: Queued) -> tuple[list[jax.Array], list[jax.Array]]:
        overdue = _overdue(state.now - jobs.submit - take(state.setbacks.held, jobs.row))
        return [], [state.layout.if_scored(jobs.row, jnp.minimum(overdue, state.now - before)).astype(jnp.float32)]

    return waitlist.survey(state, terms)[0] / HOUR


def with_use(state: State, before: jax.Array) -> State:
    """With `used` brought up to date, given that the same jobs have run since `before`."""
    if state.used is None:
        return state
    seconds = jnp.maximum(jnp.minimum(state.now, state.jobs.submit[-1]) - before, 0)
    return state.replace(used=state.used + seconds * ratio(state.up - state.free, state.total))


def _scored(state: State, values: jax.Array) -> jax.Array:
    return state.layout.if_scored(state.rows, values)


def scored_jobs(state: State) -> int:
    return len(state.started) if state.layout.scored is None else len(range(*state.layout.scored))


def scored_so_far(state: State) -> jax.Array:
    """The number of jobs that count and have arrived."""
    scored = state.layout.scored
    return state.arrived if scored is None else jnp.clip(state.arrived, *scored) - scored[0]


def by_job(state: State) -> Outcome:
    jobs, setbacks, latest = state.jobs, state.setbacks, runs.latest(state)
    wait = jnp.where(state.started < 0, state.now, state.started) - jobs.submit - setbacks.held
    useful = setbacks.saved + jnp.minimum(latest, jobs.duration - setbacks.saved)
    return Outcome(jnp.where(state.rows < state.arrived, wait, 0), latest + setbacks.held, useful)


def slowdowns(state: State) -> jax.Array:
    """[rows]; 0 for a job that has not arrived, or does not count."""
    wait, held, useful = by_job(state)
    slowdown = 1 + added_slowdown(state.jobs.duration, jnp.int32(0), wait + held - useful)
    return jnp.where(state.rows < state.arrived, _scored(state, slowdown), 0)


def _played_out(state: State) -> tuple[jax.Array, jax.Array, jax.Array]:
    """For an episode that is cut off, [rows] the seconds still to wait and the final slowdown; and the makespan.

    It ends as it would under a policy that always waits: once all jobs have arrived and none runs, those that are left
    run one at a time, oldest first. So being cut off is never better than doing nothing.
    """
    jobs, setbacks, running, left = state.jobs, state.setbacks, state.running, state.started < 0
    needed = runs.seconds_needed(jobs.duration - setbacks.saved, setbacks.count > 0, state.checkpoints)
    comes_in = jnp.maximum(jobs.submit - state.now, 0)
    first = jnp.maximum(reduce_max(comes_in), reduce_max(jnp.where(running.size > 0, running.end - state.now, 0)))
    ends = jnp.cumsum(jnp.where(left, needed, 0).astype(jnp.float32))
    to_go = jnp.where(left, first - comes_in + jnp.append(0, ends[:-1]), 0)
    delay = to_go + by_job(state).wait + (setbacks.held + (needed - jobs.duration))
    final = 1 + added_slowdown(jobs.duration, jnp.int32(0), delay)
    return _scored(state, to_go), _scored(state, final), ends[-1] + first + state.now


def charge(state: State) -> dict[str, jax.Array]:
    """The costs of all that is still to come in an episode that is cut off."""
    jobs, running, (to_go, final, _) = state.jobs, state.running, _played_out(state)
    delay = jnp.maximum(jnp.where(state.started < 0, state.now, state.started) - jobs.submit - state.setbacks.saved, 0)
    more = _scored(state, final - added_slowdown(jobs.duration, jnp.int32(0), delay))
    unfinished = reduce_sum(jnp.where(state.started < 0, more, 0))
    unfinished += reduce_sum((running.size > 0) * take(more, running.row))
    wait, overdue = reduce_sum(to_go), reduce_sum(jnp.minimum(_overdue(by_job(state).wait + to_go), to_go))
    return {"wait_cost": wait / HOUR, "slowdown_cost": unfinished, "long_wait_cost": (wait + overdue) / HOUR}


def mean_overdue(state: State, cut_off: jax.Array) -> jax.Array:
    """The seconds that a job waited beyond its patience, on average, in an episode that is over."""
    waits = _scored(state, by_job(state).wait) + jnp.where(cut_off, _played_out(state)[0], 0)
    return reduce_sum(_overdue(waits)) / scored_jobs(state)


def _final_figures(state: State) -> dict[str, jax.Array]:
    to_go, final, end = _played_out(state)
    waits, jobs = _scored(state, by_job(state).wait) + to_go, scored_jobs(state)
    longest, end = (jnp.minimum(time, _LATEST).astype(jnp.int32) for time in (reduce_max(waits), end))
    means = {"bounded_slowdown": reduce_sum(final) / jobs, "wait": reduce_sum(waits) / jobs}
    return means | {"longest_wait": longest, "makespan": end}


def metrics(state: State, cut_off: jax.Array) -> dict[str, jax.Array]:
    jobs, setbacks, (wait, held, useful) = state.jobs, state.setbacks, by_job(state)
    share, wait, arrived = ratio(jobs.size, state.total), _scored(state, wait), scored_so_far(state)
    busy = reduce_sum(share * held)
    use = (busy, state.now) if state.used is None else (state.used, jnp.minimum(state.now, jobs.submit[-1]))
    so_far = {
        "bounded_slowdown": ratio(reduce_sum(slowdowns(state)), arrived),
        "wait": ratio(reduce_sum(wait.astype(jnp.float32)), arrived),
        "longest_wait": reduce_max(wait),
        "makespan": state.now,
    }
    final = if_any(cut_off, lambda old: select(cut_off, _final_figures(state), old), so_far)
    return {
        **{name: final[name] for name in so_far},
        "utilization_rate": ratio(*use),
        "goodput": jnp.where(busy > 0, reduce_sum(share * useful) / jnp.maximum(busy, 1e-30), ~cut_off),
        "faults": state.faults,
        "restarts": reduce_sum(setbacks.count),
        "unfinished_jobs": state.unfinished,
    }
