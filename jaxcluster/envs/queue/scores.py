"""Waiting time and bounded slowdown: as they accrue, and over an episode."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxcluster.dynamics.arrays import greatest, ratio, row, total
from jaxcluster.envs.queue import runs
from jaxcluster.envs.queue.types import SHORT, State

HOUR = 3600


class Outcome(NamedTuple):
    """[rows], in seconds. An unfinished job counts with its time so far."""

    wait: jax.Array
    held: jax.Array  # on GPUs, over all its runs
    useful: jax.Array


def _excess(duration: jax.Array, delay: jax.Array) -> jax.Array:
    """The part of a delay that raises a job's bounded slowdown above 1."""
    return jnp.maximum(delay - jnp.maximum(SHORT - duration, 0), 0)


def added_slowdown(duration: jax.Array, delay: jax.Array, more: jax.Array) -> jax.Array:
    """What `more` seconds add to the slowdown of a job that is already `delay` behind."""
    return ratio(_excess(duration, delay + more) - _excess(duration, delay), jnp.maximum(duration, SHORT))


def accrued(state: State, before: jax.Array, ended: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The hours waited since `before` and the slowdown added, with that of the row that has just `ended`, if any."""
    jobs = state.jobs
    since = jnp.maximum(jobs.submit, before)
    waited = jnp.where(state.waiting, state.now - since, 0)
    slowdown = total(added_slowdown(jobs.duration, since - jobs.submit, waited))

    job, setbacks, started = row((jobs, state.setbacks, state.started), ended)
    overhead = state.now - started - (job.duration - setbacks.saved)
    closing = 1 + added_slowdown(job.duration, started - job.submit - setbacks.saved, overhead)
    return total(waited.astype(jnp.float32)) / HOUR, slowdown + jnp.where(ended >= 0, closing, 0)


def by_job(state: State) -> Outcome:
    jobs, setbacks, latest = state.jobs, state.setbacks, runs.latest(state)
    wait = jnp.where(state.started < 0, state.now, state.started) - jobs.submit - setbacks.held
    useful = setbacks.saved + jnp.minimum(latest, jobs.duration - setbacks.saved)
    return Outcome(jnp.where(state.rows < state.arrived, wait, 0), latest + setbacks.held, useful)


def slowdowns(state: State) -> jax.Array:
    """[rows]; 0 for a job that has not arrived."""
    wait, held, useful = by_job(state)
    slowdown = 1 + added_slowdown(state.jobs.duration, jnp.int32(0), wait + held - useful)
    return jnp.where(state.rows < state.arrived, slowdown, 0)


def metrics(state: State) -> dict[str, jax.Array]:
    jobs, setbacks, (wait, held, useful) = state.jobs, state.setbacks, by_job(state)
    share = ratio(jobs.size, state.total)
    busy = total(share * held)
    return {
        "bounded_slowdown": ratio(total(slowdowns(state)), state.arrived),
        "wait": ratio(total(wait.astype(jnp.float32)), state.arrived),
        "longest_wait": greatest(wait),
        "makespan": state.now,
        "utilization_rate": ratio(busy, state.now),
        "goodput": jnp.where(busy > 0, total(share * useful) / jnp.maximum(busy, 1e-30), 1),
        "faults": state.faults,
        "restarts": total(setbacks.count),
        "unfinished_jobs": state.unfinished,
    }
