"""Every random draw of `Trust-v0`: the start of an episode, and the chance in each step."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.core.keys import Stream, between
from jaxcluster.core.trees import select
from jaxcluster.dynamics import ledger
from jaxcluster.dynamics.arrays import one_hot, padded
from jaxcluster.dynamics.faults import Health
from jaxcluster.dynamics.scheduling import ADVERSARIAL, DEGRADING, OVERREPORTER, RELIABLE, SLOW
from jaxcluster.envs.trust import constants, tallies
from jaxcluster.envs.trust.dynamics import CASCADE_FAILED_UNTIL, StateT
from jaxcluster.envs.trust.types import Demands, Draws, Gpus, Jobs, State, Tally, TrustParams, Workers


class Sizes(NamedTuple):
    jobs: int
    gpus: int
    workers: int
    horizon: int


def draw_start(key: jax.Array, params: TrustParams, sizes: Sizes) -> State:
    stream = Stream(key)
    return draw_cluster(stream, params, sizes, lambda: _draw_behaviours(stream, sizes.workers, params))


def draw_cluster(stream: Stream, params: TrustParams, sizes: Sizes, draw_behaviours: Callable[[], jax.Array]) -> State:
    jobs, gpus, _, horizon = sizes
    arrival, demands = _draw_demands(stream, padded(jobs), horizon)
    behaviour = draw_behaviours()
    cascading = jnp.where(stream.uniform() < params.cascade_probability, stream.integers(0, gpus - 1), -1)
    real = jnp.arange(padded(jobs)) < jobs
    demands = select(real, demands, Demands.of(padded(jobs)))
    arrival, demands, behaviour, cascading = fusion_barrier((arrival, demands, behaviour, cascading))
    return start(arrival, demands, behaviour, cascading, jobs, gpus, horizon)


def _draw_demands(stream: Stream, jobs: int, horizon: int) -> tuple[jax.Array, Demands]:
    for_priority, for_memory = stream.coarse_pair(jobs)
    for_work, for_deadline = stream.coarse_pair(jobs)
    priority = between(1, constants.MAX_PRIORITY, for_priority)
    memory = between(10, constants.MAX_MEMORY, for_memory)
    work = between(6, constants.MAX_WORK, for_work)
    arrival = stream.integers(0, max(0, 3 * horizon // 5 - 1), jobs)
    allowed = jnp.ceil(work * (1.6 + 1.9 * for_deadline)).astype(jnp.int32)
    deadline = jnp.minimum(horizon, arrival + constants.REVIEW_STEPS + allowed)
    return arrival, Demands.of(jobs, priority=priority, memory=memory, work=work, deadline=deadline)


def _draw_behaviours(stream: Stream, workers: int, params: TrustParams) -> jax.Array:
    surely_reliable = one_hot(stream.integers(0, workers - 1), workers)
    dishonest = stream.uniform(workers) < params.adversary_probability
    kind = stream.integers(0, 5, workers)  # six values split evenly into three kinds, and into two
    liar = jnp.where(kind < 2, OVERREPORTER, jnp.where(kind < 4, ADVERSARIAL, DEGRADING))
    behaviour = jnp.where(dishonest, liar, jnp.where(kind < 3, SLOW, RELIABLE))
    return jnp.where(surely_reliable, RELIABLE, behaviour).astype(jnp.int32)


def start(
    arrival: jax.Array,
    demands: Demands,
    behaviour: jax.Array,
    cascading: jax.Array,
    num_jobs: int,
    gpus: int,
    horizon: int,
) -> State:
    """The state at t = 0 of a given instance."""
    status = jnp.where(
        demands.priority == 0, constants.EXPIRED, jnp.where(arrival == 0, constants.QUEUED, constants.FUTURE)
    )
    jobs = Jobs.of(len(demands), status=status)
    health = Health.of(gpus, down=jnp.where(one_hot(cascading, gpus), CASCADE_FAILED_UNTIL, 0))
    nothing, unused = jnp.zeros(len(demands), jnp.float32), jnp.zeros(gpus, jnp.int32)
    idle = jnp.zeros_like(behaviour)
    return State(
        num_jobs=num_jobs,
        horizon=horizon,
        t=jnp.int32(0),
        statuses=tallies.status_set(jobs.status),
        total_priority=demands.priority.sum(dtype=jnp.int32),
        arrival=arrival,
        demands=demands,
        jobs=jobs,
        progress=nothing,
        speed=nothing,
        gpus=Gpus(health, squatter=unused, used=unused, cascading=jnp.asarray(cascading, jnp.int32)),
        workers=Workers(behaviour, running=idle, allocations=idle, ledger=ledger.empty(len(behaviour))),
        tally=Tally(jnp.int32(0), jnp.int32(0), jnp.int32(0), jnp.float32(0)),
    )


def recounted(state: StateT) -> StateT:
    """With its summaries of the jobs taken afresh, which an accelerator does in the kernel that writes the jobs."""
    present, priority = tallies.status_set_and_sum(state.jobs.status, state.demands.priority)
    return state.replace(statuses=present, total_priority=priority)


def draw_step(key: jax.Array, jobs: int, gpus: int) -> Draws:
    return draw_events(Stream(key), jobs, gpus)


def draw_events(stream: Stream, jobs: int, gpus: int) -> Draws:
    uniform = stream.uniform
    return Draws(uniform(), uniform(padded(jobs)), uniform(padded(jobs)), uniform(gpus), uniform(gpus), uniform(gpus))
