"""Fragmentation as Weng et al. define it: the free GPU that a typical pod could not use.

Amounts here are thousandths of a GPU, times the weight of the typical pods. They are whole numbers, so a change of
nothing is exactly 0.
"""

import jax
import jax.numpy as jnp

from jaxcluster.core.fusion import by_platform, fusion_barrier
from jaxcluster.envs.placement.nodes import accepts
from jaxcluster.envs.placement.types import Mix, Nodes, Pod

_BLOCK = 64  # the most typical pods whose terms are written out together


def _within_reach(typical: Pod, node: Nodes) -> jax.Array:
    """For each typical pod, what is free on those GPUs of one node that have its share free."""
    free = node.gpus.astype(jnp.int32)[:, None]
    return jnp.where(free >= typical.share, free, 0).sum(0, dtype=jnp.int32)


def _weights(mix: Mix, node: Nodes) -> jax.Array:
    """Those of the typical pods that want GPUs of this node's model, and 0 for the others."""
    return jnp.where((mix.typical.gpus > 0) & accepts(mix.typical, node), mix.weights, 0)


def usable(mix: Mix, node: Nodes) -> jax.Array:
    """What is not fragmented on one node."""
    reach = _within_reach(mix.typical, node)
    served = (reach >= mix.typical.demand) & (mix.typical.cpu <= node.cpu)
    return jnp.where(served, _weights(mix, node) * reach, 0).sum(dtype=jnp.int32)


def fragmented(mix: Mix, nodes: Nodes) -> jax.Array:
    """The thousandths of a GPU that are fragmented on each node, in float32."""
    kept = jax.vmap(usable, (None, -1))(mix, nodes)
    return nodes.free.astype(jnp.float32) - kept.astype(jnp.float32) / mix.weights.sum(dtype=jnp.int32)


def relief(mix: Mix, node: Nodes, pods: Pod, free: jax.Array) -> jax.Array:
    """How far one node's fragmentation falls if `pods` take their share of GPUs that each have `free`.

    The two broadcast against each other.
    """
    typical = mix.typical
    terms = (typical.cpu, typical.share, typical.demand, _weights(mix, node), _within_reach(typical, node))
    terms, before = fusion_barrier((terms, usable(mix, node)))
    cpu_left, taken, left = node.cpu - pods.cpu, pods.gpus * free, pods.gpus * (free - pods.share)

    def usable_by(*term: jax.Array) -> jax.Array:
        cpu, share, demand, weight, reach = term
        reach = reach - jnp.where(free >= share, taken, 0) + jnp.where(left >= share, left, 0)
        return jnp.where((reach >= demand) & (cpu <= cpu_left), weight * reach, 0)

    def written_out(terms: tuple[jax.Array, ...]) -> jax.Array:
        """A CPU sums over a leading axis without vectors, but it gives them to a chain of additions."""
        blocks = -(-len(mix.weights) // _BLOCK)
        table = jnp.pad(jnp.stack(terms, axis=1), ((0, -len(mix.weights) % blocks), (0, 0))).reshape(blocks, -1, 5)

        def add(total: jax.Array, block: jax.Array) -> tuple[jax.Array, None]:
            return sum((usable_by(*jnp.unstack(term)) for term in jnp.unstack(block)), total), None

        return jax.lax.scan(add, jnp.zeros_like(left), fusion_barrier(table))[0]

    def reduced(terms: tuple[jax.Array, ...]) -> jax.Array:
        return jax.vmap(usable_by)(*terms).sum(0, dtype=jnp.int32)

    after = by_platform(terms, cpu=written_out, accelerator=reduced)
    return mix.weights.sum(dtype=jnp.int32) * pods.demand - before + after
