"""What an agent makes of the eight numbers, and of its own past actions; and what its critic is told."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.dynamics.arrays import one_hot, ratio
from jaxcluster.dynamics.packed import Bits, Packed
from jaxcluster.envs.autotune import dynamics, types
from jaxcluster.envs.autotune.observe import settings
from jaxcluster.envs.autotune.types import AutotuneParams, Pool, State

_ROOMY = 16  # a pool of half this size meets neither limit in one step


class Notes(Packed):
    """The settings that follow from the actions alone. A GPU counts as starting even if the pool was full."""

    starting = Bits(types.STARTUP_STEPS)
    batch = Bits(3)
    mode = Bits(2)
    mode_left = Bits(3)
    preempted = Bits(3)


def _pool(notes: Notes) -> Pool:
    up, down = jnp.int32(_ROOMY // 2), jnp.int32(0)
    return Pool(up, down, notes.starting, notes.batch, notes.mode, notes.mode_left, notes.preempted)


def first_notes() -> Notes:
    return Notes(jnp.int32(0)).replace(batch=types.FIRST_BATCH)


def _noted(notes: Notes, pool: Pool) -> Notes:
    return notes.replace(
        starting=pool.starting, batch=pool.batch, mode=pool.mode, mode_left=pool.mode_left, preempted=pool.preempted
    )


def adjusted(notes: Notes, action: jax.Array) -> Notes:
    return _noted(notes, dynamics.adjusted(_pool(notes), action, _ROOMY))


def aged(notes: Notes) -> Notes:
    return _noted(notes, dynamics.aged(_pool(notes)))


def next_notes(notes: Notes, action: jax.Array) -> Notes:
    return aged(adjusted(notes, action))


def of(observation: jax.Array, notes: Notes) -> jax.Array:
    """Each number, and its fourth root, since a queue at a hundredth of its bound already matters."""
    own = [value for name, value in settings(_pool(notes), _ROOMY).items() if name != "gpus_up"]
    return 4 * jnp.concatenate([observation, jnp.sqrt(jnp.sqrt(observation)), jnp.stack(own)]) - 2


def hidden(state: State, params: AutotuneParams) -> jax.Array:
    """For the critic alone: the arrivals to expect now and later, bursts, broken GPUs and the pace of trouble."""
    clock = state.start + state.t + np.array([0, 8, 20], np.int32)
    usual = params.arrival_rate / (types.GPU_RATE * state.max_gpus)
    ahead = 4 * usual * jnp.asarray(dynamics.DAILY_CYCLE)[clock % types.STEPS_PER_DAY] - 2
    burst = 4 * usual * params.burst_size * one_hot(state.burst, 3)
    pace = 30 * params.burst_probability * params.burst_size, 100 * params.failure_probability, 100 * params.drift_rate
    pool = ratio(4 * state.pool.up, state.max_gpus) - 2, ratio(16 * state.pool.down, state.max_gpus)
    queues = jnp.sqrt(dynamics.sum3(state.waiting) / types.REWARD_UNIT)
    return jnp.clip(jnp.concatenate([ahead, burst, queues, jnp.stack([*pace, *pool])]), -6, 6)
