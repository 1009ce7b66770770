"""What an agent makes of the eight numbers, and of its own past actions."""

import jax
import jax.numpy as jnp

from jaxcluster.dynamics.packed import Bits, Packed
from jaxcluster.envs.autotune import dynamics, types
from jaxcluster.envs.autotune.observe import settings
from jaxcluster.envs.autotune.types import Pool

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


def next_notes(notes: Notes, action: jax.Array) -> Notes:
    pool = dynamics.aged(dynamics.adjusted(_pool(notes), action, _ROOMY))
    return notes.replace(
        starting=pool.starting, batch=pool.batch, mode=pool.mode, mode_left=pool.mode_left, preempted=pool.preempted
    )


def of(observation: jax.Array, notes: Notes) -> jax.Array:
    """Each number, and its fourth root, since a queue at a hundredth of its bound already matters."""
    own = [value for name, value in settings(_pool(notes), _ROOMY).items() if name != "gpus_up"]
    return 4 * jnp.concatenate([observation, jnp.sqrt(jnp.sqrt(observation)), jnp.stack(own)]) - 2
