"""What the critic may know of `Trust-v0` in training, and a scheduler never does."""

import jax
import jax.numpy as jnp

from jaxcluster.dynamics import scheduling
from jaxcluster.dynamics.arrays import ratio, reduce_sum
from jaxcluster.envs.trust import tallies
from jaxcluster.envs.trust.constants import ACCEPTED, FUTURE, QUEUED, REVIEW, RUNNING
from jaxcluster.envs.trust.dynamics import worker_speed
from jaxcluster.envs.trust.types import State

SPOILT_PERCENT, SOUND_PERCENT = 10, 90  # of its value, what a job that has a worker is taken to be worth
_UNRELIABLE = (scheduling.OVERREPORTER, scheduling.SLOW, scheduling.ADVERSARIAL, scheduling.DEGRADING)


def potential(state: State) -> jax.Array:
    """The value of the unsettled jobs, each at a rough chance that it will be accepted good."""
    jobs = state.jobs
    percent = jnp.where(jobs.status < RUNNING, 55, jnp.where(jobs.bad, SPOILT_PERCENT, SOUND_PERCENT))
    worth = jnp.where(jobs.status < ACCEPTED, percent * state.demands.priority, 0)
    return ratio(reduce_sum(worth), 100 * state.total_priority)


def values_by_situation(state: State, special: jax.Array) -> jax.Array:
    """The value of the jobs in each of ten situations, one of which is where `special` holds."""
    jobs, work = state.jobs, state.demands.work
    slack, left = state.demands.deadline - state.t, work - state.progress
    queued, sound = jobs.status == QUEUED, (jobs.status == RUNNING) & ~jobs.bad
    spoilt, time_for_another_run = _spoilt(state), slack > work + 1
    situations = (
        jobs.status == FUTURE,
        queued & (slack >= left),
        queued & (slack >= 2 * left),
        sound & (slack * worker_speed(jobs.slow) >= left),
        sound & ~jobs.checked,
        (jobs.status == REVIEW) & ~jobs.bad,
        spoilt & time_for_another_run,
        spoilt & ~time_for_another_run,
        special,
        spoilt & jobs.checked,
    )
    sums = tallies.sums_where(situations, state.demands.priority)
    places = jnp.arange(len(situations), dtype=jnp.int32)
    scale = jnp.where(places == 0, 2.5, 8).astype(jnp.float32)  # there are many more jobs to come than in sight
    return scale * ratio(sums, state.total_priority)


def _spoilt(state: State) -> jax.Array:
    return (state.jobs.status >= RUNNING) & (state.jobs.status <= REVIEW) & state.jobs.bad


def features(state: State) -> jax.Array:
    """The value of the jobs in each situation, the shares of the kinds of worker, the time and the cascade."""
    by_situation = values_by_situation(state, _spoilt(state) & state.jobs.early)
    shares = (state.workers.behaviour == jnp.array(_UNRELIABLE, jnp.int32)[:, None]).mean(1, dtype=jnp.float32)
    rest = jnp.stack([ratio(state.t, state.horizon), state.gpus.cascading >= 0])
    return jnp.concatenate([by_situation, 2 * shares, rest])
