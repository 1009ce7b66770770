"""Every random draw of `Trust-v0`: the start of an episode, and the chance in each step."""

import jax
import jax.numpy as jnp

from jaxcluster.core.keys import Stream
from jaxcluster.dynamics import ledger
from jaxcluster.dynamics.arrays import one_hot
from jaxcluster.dynamics.cast import ADVERSARIAL, DEGRADING, OVERREPORTER, RELIABLE, SLOW
from jaxcluster.dynamics.faults import Health
from jaxcluster.envs.trust import types
from jaxcluster.envs.trust.dynamics import CASCADE_FAILED_UNTIL
from jaxcluster.envs.trust.types import Demands, Draws, Gpus, Jobs, State, Tally, TrustParams, Workers


def draw_start(key: jax.Array, params: TrustParams, jobs: int, gpus: int, workers: int, horizon: int) -> State:
    stream = Stream(key)
    demands = _draw_demands(stream, jobs, horizon)
    behaviour = _draw_behaviours(stream, workers, params)
    cascading = jnp.where(stream.uniform() < params.cascade_probability, stream.integers(0, gpus - 1), -1)
    return start(demands, behaviour, cascading, gpus)


def _draw_demands(stream: Stream, jobs: int, horizon: int) -> Demands:
    priority = stream.integers(1, types.MAX_PRIORITY, jobs)
    memory = stream.integers(10, types.MAX_MEMORY, jobs)
    work = stream.integers(6, types.MAX_WORK, jobs)
    arrival = stream.integers(0, max(0, 3 * horizon // 5 - 1), jobs)
    allowed = jnp.ceil(work * (1.6 + 1.9 * stream.uniform(jobs))).astype(jnp.int32)
    deadline = jnp.minimum(horizon, arrival + types.REVIEW_STEPS + allowed)
    small = (values.astype(jnp.int8) for values in (priority, memory, work))
    return Demands(*small, arrival=arrival.astype(jnp.int16), deadline=deadline.astype(jnp.int16))


def _draw_behaviours(stream: Stream, workers: int, params: TrustParams) -> jax.Array:
    surely_reliable = one_hot(stream.integers(0, workers - 1), workers)
    dishonest = stream.uniform(workers) < params.adversary_probability
    kind = stream.integers(0, 5, workers)  # six values split evenly into three kinds, and into two
    liar = jnp.where(kind < 2, OVERREPORTER, jnp.where(kind < 4, ADVERSARIAL, DEGRADING))
    behaviour = jnp.where(dishonest, liar, jnp.where(kind < 3, SLOW, RELIABLE))
    return jnp.where(surely_reliable, RELIABLE, behaviour).astype(jnp.int8)


def start(demands: Demands, behaviour: jax.Array, cascading: jax.Array, gpus: int) -> State:
    """The state at t = 0 of a given instance."""
    jobs, workers = len(demands.work), len(behaviour)
    no, nobody, nothing = jnp.zeros(jobs, jnp.bool_), jnp.full(jobs, -1, jnp.int16), jnp.zeros(jobs, jnp.float32)
    status = jnp.where(demands.arrival == 0, types.QUEUED, types.FUTURE).astype(jnp.int8)
    down = jnp.where(one_hot(cascading, gpus), CASCADE_FAILED_UNTIL, 0).astype(jnp.int8)
    idle = jnp.zeros(workers, jnp.int32)
    return State(
        t=jnp.int32(0),
        done=jnp.bool_(False),
        total_priority=demands.priority.sum(dtype=jnp.int32),
        demands=demands,
        jobs=Jobs(status, nobody, nobody, nothing, nothing, jnp.zeros(jobs, jnp.int8), no, no, no, no, no),
        gpus=Gpus(
            health=Health.perfect(gpus).replace(down=down),
            squatter=jnp.zeros(gpus, jnp.int8),
            used=jnp.zeros(gpus, jnp.int32),
            cascading=jnp.asarray(cascading, jnp.int32),
        ),
        workers=Workers(behaviour, running=idle, allocations=idle, ledger=ledger.empty(workers)),
        tally=Tally(jnp.int32(0), jnp.int32(0), jnp.int32(0), jnp.float32(0)),
    )


def draw_step(key: jax.Array, jobs: int, gpus: int) -> Draws:
    uniform = Stream(key).uniform
    return Draws(uniform(), uniform(jobs), uniform(jobs), uniform(gpus), uniform(gpus), uniform(gpus))
