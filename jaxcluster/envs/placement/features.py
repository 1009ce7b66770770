"""What the agent of `Placement-v0` reads: a shortlist of nodes, each described in the same few numbers."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float32, Int32

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.dynamics.arrays import masked_argmin, reduce_min, take
from jaxcluster.envs.placement import least_waste, nodes
from jaxcluster.envs.placement.least_waste import GRAIN, NO_FIT
from jaxcluster.envs.placement.types import ANY_MODEL, SHARE_STEP, WHOLE, Observation

SHORTLIST = 6


class Features(struct.PyTreeNode):
    actions: Int32[Array, "2 shortlist ..."]
    listed: Bool[Array, "shortlist ..."]  # false where fewer nodes fit; the first is always true
    waste: Float32[Array, "shortlist ..."]  # GPUs, over that of the first
    nodes: Float32[Array, "features shortlist ..."]
    context: Float32[Array, "context ..."]


def of(seen: Observation) -> Features:
    rule, pod, mix = least_waste.LeastWaste(), seen.pod, seen.mix
    index, waste, listed = _shortlist(least_waste.ranks(rule, seen, nodes.tightest_gpu(pod, seen.nodes)[1]))

    chosen = nodes.at(seen.nodes, index)
    gpu, free = nodes.tightest_gpu(pod, chosen)
    rest = jnp.where(pod.shares, free - pod.share, 0)
    gpus_left = (chosen.free - pod.demand).astype(jnp.float32) / WHOLE
    cpu_left = (chosen.cpu - pod.cpu).astype(jnp.float32) / jnp.maximum(mix.cpu_per_gpu, 1)
    memory_left = (chosen.memory - pod.memory).astype(jnp.float32) / jnp.maximum(mix.memory_per_gpu, 1)
    fussy = (mix.typical.models != ANY_MODEL)[:, None] & nodes.accepts(jax.tree.map(_column, mix.typical), chosen)
    each = [
        jnp.tanh(10 * waste),
        gpus_left / 4,
        jnp.tanh((cpu_left - gpus_left) / 2),
        jnp.tanh((memory_left - gpus_left) / 4),
        jnp.tanh(cpu_left),
        nodes.idle_gpus(chosen) / 4,
        chosen.size / 4,
        chosen.used,
        free == WHOLE,
        rest / WHOLE,
        take(mix.larger_shares, rest // SHARE_STEP),
        4 * jnp.where(fussy, mix.weights[:, None], 0).sum(0) / mix.weights.sum(),  # the demand for its model alone
    ]
    context = [
        seen.demand,
        jnp.tanh(8 * (seen.demand - 0.9)),
        pod.shares,
        pod.gpus == 0,
        pod.demand / WHOLE / 2,
        jnp.tanh(pod.cpu / jnp.maximum(mix.cpu_per_gpu, 1)),
        jnp.where(mix.typical.shares, mix.weights, 0).sum() / mix.weights.sum(),
        jnp.where(mix.typical.gpus > 1, mix.weights, 0).sum() / mix.weights.sum(),
        1,
    ]
    actions = jnp.stack([index, jnp.where(pod.shares, gpu, 0)])
    return Features(actions, listed, waste, *(jnp.stack([jnp.float32(x) for x in part]) for part in (each, context)))


def _column(field: jax.Array) -> jax.Array:
    return field[:, None]


def _shortlist(ranks: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The nodes of the least distinct waste. With equals listed twice, a large cluster would offer no real choice."""
    least = [reduce_min(ranks)]
    for _ in range(SHORTLIST - 1):
        least.append(reduce_min(jnp.where(ranks > least[-1], ranks, NO_FIT)))
    values = fusion_barrier(jnp.stack(least))
    index = fusion_barrier(jax.vmap(lambda value: masked_argmin(0, ranks == value))(values))
    listed = values < NO_FIT
    return jnp.maximum(index, 0), jnp.where(listed, GRAIN * jnp.float32(values - values[0]), 0), listed.at[0].set(True)
