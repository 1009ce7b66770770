"""A plan for one round: what each job's progress is worth, and the types of GPU on which the total is high.

Stored agents learned their corrections to this rule, so they depend on its constants.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float32, Int32

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.dynamics import ledger
from jaxcluster.dynamics.arrays import masked_argmax, one_hot, reduce_max, take
from jaxcluster.dynamics.loops import repeat_in_blocks
from jaxcluster.envs.fleet import admission, features
from jaxcluster.envs.fleet.types import Observation

# For each of the greedy passes: the power of the gang's size that a job's claim is divided by, and the part of its
# second-best type's worth that is taken off the claim.
_PASSES = np.array([[1, 0.85], [0, 0.6], [0.5, 1.05]], np.float32)
_SHORT, _WIDE, _CHOOSY, _IN_THE_WAY = 0.2, 0.25, 0.65, 0.55  # powers in a job's weight
_SLOWER_TYPE = 0.2  # the bonus for progress on a type that is not the job's best
_EARLY_END = 0.6  # the worth of ending a whole round sooner, in rounds of progress
_BELIEVED = 0.5  # of the gain over its slowest type that a job claims, once it has been caught lying
_BLOCK = 16  # jobs that an accelerator places between checks


class Stakes(NamedTuple):
    progress: Float32[Array, "types slots"]  # of a round on that type, in rounds on the job's best; 0 if it cannot run
    log_weight: Float32[Array, " slots"]  # what the rule makes of a round of the job's progress
    in_the_way: Float32[Array, " slots"]  # grows with its gang, and with the number of larger jobs


def _doubted(seen: Observation) -> Observation:
    claims, caught = seen.jobs.throughputs, seen.jobs.ledger[:, ledger.BAD_LOW :].any(1)
    modest = jax.vmap(admission.overstated, (1, None), 1)(claims, _BELIEVED)
    return seen.replace(jobs=seen.jobs.replace(throughputs=jnp.where(caught, modest, claims)))


def stakes(seen: Observation) -> Stakes:
    """A job weighs more if it is short, is wide, runs well on few types, and holds up larger jobs."""
    (fit, rounds), gang = features.fit_and_rounds(_doubted(seen)), jnp.maximum(seen.jobs.gang, 1).astype(jnp.float32)
    size = fusion_barrier(jnp.where(seen.jobs.active, rounds * gang, 0))
    larger = (size[:, None] > size).sum(0, dtype=jnp.float32)
    in_the_way = jnp.log1p(3 * gang * larger / jnp.maximum(seen.gpus.up.sum(), 1).astype(jnp.float32))
    on_mix = jnp.maximum(features.on_mix(seen, fit), 1e-3)
    log_weight = _WIDE * jnp.log(gang) - _SHORT * jnp.log1p(rounds) - _CHOOSY * jnp.log(on_mix)
    progress = jnp.where(rounds < fit, rounds + _EARLY_END * (1 - rounds / jnp.maximum(fit, 1e-9)), fit)
    progress = jnp.where(seen.runnable, progress * (1 + _SLOWER_TYPE * (1 - fit)), 0)
    return fusion_barrier(Stakes(progress, log_weight + _IN_THE_WAY * in_the_way, in_the_way))


class _Pass(NamedTuple):
    worth: Float32[Array, "types slots"]  # 0 where the job has its GPUs, or no longer fits
    free: Int32[Array, " types"]
    gpu_type: Int32[Array, " slots"]
    total: Float32[Array, ""]


def _greedy(worth: jax.Array, gang: jax.Array, free: jax.Array, constants: jax.Array) -> _Pass:
    """Again and again, the job that would lose most by waiting for its second-best type gets its best."""
    per_gpu, slots = fusion_barrier(jnp.maximum(gang, 1).astype(jnp.float32) ** -constants[0]), len(gang)

    def place_one(now: _Pass) -> _Pass:
        best = second = jnp.zeros_like(per_gpu)
        for on_type in now.worth:
            best, second = jnp.maximum(best, on_type), jnp.maximum(second, jnp.minimum(best, on_type))
        job = masked_argmax((best - constants[1] * second) * per_gpu, best > 0)
        offers = take(now.worth.T, job)
        its_type, gain = masked_argmax(offers, True), offers.max()
        job, its_type = fusion_barrier((jnp.where(gain > 0, job, -1), jnp.where(gain > 0, its_type, -1)))
        free = fusion_barrier(now.free - jnp.where(one_hot(its_type, len(offers)), take(gang, job), 0))
        placed = one_hot(job, slots)
        left = jnp.where(placed | (gang > free[:, None]), 0, now.worth)
        return _Pass(left, free, jnp.where(placed, its_type, now.gpu_type), now.total + gain)

    def unfinished(now: _Pass) -> jax.Array:
        return reduce_max(functools.reduce(jnp.maximum, now.worth)) > 0

    start = _Pass(worth, free, jnp.full(slots, -1, jnp.int32), jnp.float32(0))
    return repeat_in_blocks(unfinished, place_one, start, _BLOCK, slots)


@jax.jit
def assign(worth: jax.Array, gang: jax.Array, free: jax.Array) -> Int32[Array, " slots"]:
    """Each job's type, or -1: of a few greedy assignments, the one with the highest total `worth`, [types, slots]."""
    worth = jnp.where((gang <= free[:, None]) & (worth > 0), worth, 0)
    passes = jax.vmap(_greedy, (None, None, None, 0))(worth, gang, free, jnp.asarray(_PASSES))
    return take(passes.gpu_type, masked_argmax(passes.total, True))
