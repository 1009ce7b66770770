"""Every random draw of `Autotune-v0`."""

import jax
import jax.numpy as jnp

from jaxcluster.core.keys import Stream
from jaxcluster.envs.autotune import types
from jaxcluster.envs.autotune.types import Draws, Pool, State, Tally


def draw_start(key: jax.Array, max_gpus: int) -> State:
    """Empty queues and half of the largest pool, at any time of day."""
    stream, zero, nothing = Stream(key), jnp.int32(0), jnp.float32(0)
    return State(
        max_gpus=max_gpus,
        t=zero,
        start=stream.integers(0, types.STEPS_PER_DAY - 1),
        waiting=jnp.zeros((3, 3), jnp.float32),
        age=jnp.zeros(3, jnp.float32),
        burst=jnp.int32(-1),
        drift=0.3 * stream.uniform(),
        pool=Pool(jnp.int32(max_gpus // 2), zero, zero, jnp.int32(types.FIRST_BATCH), zero, zero, zero),
        utilization=jnp.float32(0.5),
        failure_rate=nothing,
        tally=Tally(*[nothing] * 7),
    )


def draw_step(key: jax.Array) -> Draws:
    uniform = Stream(key).uniform
    return Draws(uniform(3), uniform(), uniform(), uniform(), uniform(), uniform())
