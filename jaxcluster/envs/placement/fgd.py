"""Fragmentation gradient descent, with its scores cached."""

import functools

import jax
import jax.numpy as jnp

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.core.policy import Policy
from jaxcluster.dynamics.arrays import masked_argmin, padded, take
from jaxcluster.dynamics.loops import skip_unless
from jaxcluster.envs.placement import fragmentation, nodes
from jaxcluster.envs.placement.types import WHOLE, Mix, Nodes, Observation, Pod

_FEW_KINDS = 16


@jax.tree_util.register_static
class Fgd(Policy[Observation, jax.Array]):
    """Takes the node and GPU where fragmentation grows least, as in Weng et al. (USENIX ATC 2023).

    Its memory holds a score for every shape of pod on every used node, and each step renews those of one node. So pass
    the memory on from step to step, or call `init` again, which is slow once nodes are in use.
    """

    def init(self, observation: Observation) -> jax.Array:
        cluster, mix = observation.nodes, observation.mix

        def every_node(_: jax.Array) -> jax.Array:
            numbers = jnp.arange(len(cluster.cpu), dtype=jnp.int32)
            return jax.lax.map(lambda number: _on_used_node(mix, nodes.at(cluster, number)), numbers).T

        blank = jnp.zeros((len(mix.shapes.cpu), len(cluster.cpu)), jnp.int16)
        return skip_unless(cluster.used.any(), every_node, blank)

    def _restarted_memory(self, done: jax.Array, memory: jax.Array, observation: Observation) -> jax.Array:
        """A new episode has no used node, so no old score is read."""
        return memory

    def act(self, key: jax.Array, memory: jax.Array, observation: Observation) -> tuple[jax.Array, jax.Array]:
        cluster, mix, pod, last = observation.nodes, observation.mix, observation.pod, observation.last_node
        renewed = _on_used_node(mix, fusion_barrier(nodes.at(cluster, last)))
        memory = nodes.with_column(memory, last, renewed)

        kinds = observation.node_kinds
        unused = nodes.empty(kinds, jnp.arange(len(kinds.cpu), dtype=jnp.int32), len(cluster.gpus))
        by_kind = fusion_barrier(jax.vmap(_on_unused_node, (None, -1, None))(mix, unused, pod))
        choices = jnp.where(cluster.used, take(memory, pod.shape), _of_each_node(by_kind, cluster.kind))
        node = jnp.maximum(masked_argmin(-(choices >> 4), observation.node_mask), 0)
        gpu = jnp.where(take(cluster.used, node), 15 - (memory[pod.shape, node] & 15), 0)
        return memory, jnp.stack([node, gpu.astype(jnp.int32)])


def _on_used_node(mix: Mix, node: Nodes) -> jax.Array:
    """For each shape, 16 times its best score, plus 15 less the lowest GPU that has that score."""
    size = len(mix.shapes.cpu)
    shapes = fusion_barrier(jax.tree.map(lambda field: jnp.pad(field, (0, padded(size) - size)), mix.shapes))
    free = fusion_barrier(jnp.where(shapes.shares, node.gpus.astype(jnp.int32)[:, None], WHOLE))
    choices = _score(mix, fragmentation.relief(mix, node, shapes, free)) << 4 | 15 - nodes.gpu_numbers(len(free), 1)
    # Fused into the maximum, the scores would be worked out without vectors.
    return fusion_barrier(jnp.where(free >= shapes.share, choices, 0)).max(0)[:size].astype(jnp.int16)


def _of_each_node(by_kind: jax.Array, kind: jax.Array) -> jax.Array:
    """`take`. With few kinds, a pass for each is quicker, since a CPU looks up one entry at a time."""
    if len(by_kind) > _FEW_KINDS:
        return take(by_kind, kind)
    return functools.reduce(jnp.add, [value * (kind == index) for index, value in enumerate(jnp.unstack(by_kind))])


def _on_unused_node(mix: Mix, node: Nodes, pod: Pod) -> jax.Array:
    after = nodes.placed(pod, node, jnp.int32(0))
    kept = fragmentation.usable(mix, after) - fragmentation.usable(mix, node)
    return (_score(mix, mix.weights.sum(dtype=jnp.int32) * pod.demand + kept) << 4).astype(jnp.int16)


def _score(mix: Mix, relief: jax.Array) -> jax.Array:
    """100 times the logistic function of the relief in GPUs, rounded down. Written so, the least loss gives 49."""
    gpus = relief.astype(jnp.float32) / (WHOLE * mix.weights.sum(dtype=jnp.int32))
    return jnp.minimum(50 + jnp.floor(50 * jnp.tanh(gpus / 2)).astype(jnp.int32), 99)
