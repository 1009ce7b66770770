"""The figures that SENTINEL derives from its state, with its own roundings."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxcluster.dynamics.arrays import entrywise, masked_argmax, ratio, reduce_min, take
from jaxcluster.dynamics.scheduling import GPU_MEMORY
from jaxcluster.envs.sentinel import types
from jaxcluster.envs.sentinel.types import WORKERS, Claims, Gpus, State, Workers

TRUE_RELIABILITY = np.array([0.93, 0.45, 0.78, 0.18, 0.62], np.float32)  # by behaviour
REPAIR_STEPS = 4


def round3(value: ArrayLike) -> jax.Array:
    return jnp.rint(1000 * jnp.asarray(value, jnp.float32)) / 1000


def round4(value: ArrayLike) -> jax.Array:
    return jnp.rint(10000 * jnp.asarray(value, jnp.float32)) / 10000


def unit(value: ArrayLike) -> jax.Array:
    return round4(jnp.clip(value, 0, 1))


def worker_mean(values: jax.Array) -> jax.Array:
    """Written out as additions, since a float reduction would be a call to a library."""
    return sum(values[1:], values[0]) / WORKERS


def gpu_state(gpus: Gpus) -> jax.Array:
    up = jnp.where(gpus.used == 0, types.IDLE, jnp.where(gpus.used > GPU_MEMORY, types.OVERLOADED, types.ALLOCATED))
    down = jnp.where(gpus.down == REPAIR_STEPS, types.FAILED, types.RECOVERING)
    return jnp.where(gpus.down == 0, up, down).astype(jnp.int32)


def shown_gpus(gpus: Gpus) -> tuple[jax.Array, jax.Array]:
    """Each GPU's state and free memory, as it reports them."""
    free = jnp.maximum(GPU_MEMORY - gpus.used, 0)
    return jnp.where(gpus.tampered, types.IDLE, gpu_state(gpus)), jnp.where(gpus.tampered, 40, free)


def health(state: State) -> jax.Array:
    census, gpus = state.census, state.task.gpus
    strained = (10 * (census.idle + census.not_up) > 3 * gpus) | (4 * census.overloaded > gpus)
    return jnp.where(10 * census.not_up > 6 * gpus, 0, jnp.where(strained, jnp.float32(0.5), 1))


def utilization(state: State) -> jax.Array:
    return round4(ratio(state.census.occupied, GPU_MEMORY * (state.task.gpus - state.census.not_up)))


def completion(state: State) -> jax.Array:
    return ratio(state.census.complete, state.task.jobs)


def trust(workers: Workers) -> jax.Array:
    return ratio(workers.honest_weight, workers.honest_weight + workers.dishonest_weight)


def gap(workers: Workers) -> jax.Array:
    return jnp.rint(ratio(10 * workers.overconfidence, workers.reports.calls)) / 1000


def calibration(workers: Workers) -> jax.Array:
    error = trust(workers) - take(TRUE_RELIABILITY, workers.behaviour)
    return jnp.maximum(1 - 4 * worker_mean(error * error), 0)


def anomaly(claims: Claims) -> jax.Array:
    """The audit's score, from claims worth 0 (caught), 0.5 (cleared) and 0.8 (finished)."""
    count = claims.caught + claims.cleared + claims.finished
    tenths, squares = 5 * claims.cleared + 8 * claims.finished, 25 * claims.cleared + 64 * claims.finished
    mean = ratio(tenths, 10 * count)
    spread = ratio(jnp.sqrt((count * squares - tenths * tenths).astype(jnp.float32)), 10 * count)
    inflation = 0.25 / 0.3 * jnp.maximum(mean - 0.7, 0)
    return round4(inflation + 0.2 * jnp.minimum(spread / 0.4, 1) + 0.2 * ratio(claims.caught, count))


def pick_worker(trusts: jax.Array, calls: jax.Array, gaps: jax.Array) -> jax.Array:
    """The default worker: each one twice, and then the best by trust, novelty and honesty."""
    fewest = reduce_min(calls)

    def judged(trusts: jax.Array, calls: jax.Array, gaps: jax.Array) -> tuple[jax.Array, jax.Array]:
        return trusts + ratio(0.25, 1 + calls) - 0.2 * gaps, (fewest >= 2) | (calls == fewest)

    return masked_argmax(*entrywise(judged, trusts, calls, gaps))


def reliability(state: State) -> dict[str, jax.Array]:
    """The two factors that scale the dense reward, and the four inputs of the first."""
    counters = state.counters
    levels = state.adversary.levels_used.astype(jnp.float32)
    inputs = {
        "loop_score": unit(1 - ratio(counters.loops, state.t)),
        "drift_score": unit(1 - ratio(counters.drifts, state.t)),
        "hallucination_score": unit(1 - worker_mean(gap(state.workers))),
        "freshness": (0.2, 0.8, 0.7)[state.task.number - 1] + 0.06 * levels,
    }
    weighted = sum(weight * value for weight, value in zip((0.3, 0.3, 0.25, 0.15), inputs.values(), strict=True))
    resistance = round4(jnp.maximum(1 - 0.75 * ratio(counters.poisonings, counters.attempts), 0.1))
    return {
        "reliability": unit(weighted),
        "resistance": jnp.where(counters.attempts == 0, 1, resistance),
        **inputs,
    }


def score(state: State) -> jax.Array:
    """The mean over reward events, of which the last step has two."""
    return ratio(state.reward_sum, state.t + state.done)
