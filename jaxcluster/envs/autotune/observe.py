"""What a controller sees of `Autotune-v0`."""

import jax
import jax.numpy as jnp

from jaxcluster.dynamics.arrays import ratio
from jaxcluster.envs.autotune import types
from jaxcluster.envs.autotune.dynamics import share, sum3
from jaxcluster.envs.autotune.encoder import StateEncoder
from jaxcluster.envs.autotune.types import Pool, State

SETTINGS = tuple(setting.name.lower() for setting in types.Setting)


def observe(state: State, show_settings: bool) -> jax.Array:
    lengths, by_priority, pool = sum3(state.waiting.T), sum3(state.waiting), state.pool
    urgency = share(2 * state.age, types.DEADLINES)
    vector = StateEncoder().encode(
        queue_high=lengths[types.HIGH],
        queue_medium=lengths[types.MEDIUM],
        queue_low=lengths[types.LOW],
        gpu_utilization=state.utilization,
        avg_sla_urgency=share(sum3(urgency * by_priority), jnp.maximum(sum3(by_priority), 1)),
        cost_pressure=ratio(pool.size, state.max_gpus),
        drift_score=state.drift,
        failure_rate=state.failure_rate,
    )
    if not show_settings:
        return vector
    return jnp.concatenate([vector, jnp.clip(jnp.stack(list(settings(pool, state.max_gpus).values())), 0, 1)])


def settings(pool: Pool, max_gpus: int) -> dict[str, jax.Array]:
    values = [
        ratio(pool.batch, types.LAST_BATCH),
        ratio(pool.up, max_gpus),
        ratio(jax.lax.population_count(pool.starting), types.STARTUP_STEPS),
        *(ratio(pool.mode_left * (pool.mode == mode), types.MODE_STEPS) for mode in (types.FAST, types.LIGHT)),
        ratio(pool.preempted, types.PREEMPT_STEPS),
    ]
    return dict(zip(SETTINGS, values, strict=True))
