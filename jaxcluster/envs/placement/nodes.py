"""What fits on a node, and what placing a pod does to it. Each function takes one node or many."""

import functools

import jax
import jax.numpy as jnp

from jaxcluster.core.keys import Stream, word_at
from jaxcluster.dynamics.arrays import has_bit, row, take
from jaxcluster.envs.placement.types import WHOLE, NodeKinds, Nodes, Pod

_SHUFFLE_ROUNDS = 16


def empty(kinds: NodeKinds, kind: jax.Array, width: int) -> Nodes:
    """Nodes of these kinds with nothing on them. `width` is the most GPUs that one has."""
    own = row(kinds, kind)
    free = (WHOLE * own.gpus).astype(jnp.int16)
    gpus = jnp.where(gpu_numbers(width, kind.ndim) < own.gpus, jnp.int16(WHOLE), jnp.int16(0))
    size, model = own.gpus.astype(jnp.int8), own.model.astype(jnp.int8)
    nothing = jnp.zeros_like(own.cpu)
    return Nodes(own.cpu, own.memory, gpus, free, free, size, model, kind.astype(jnp.int16), nothing, nothing > 0)


def shuffled(key: jax.Array, values: jax.Array) -> jax.Array:
    """`values` in a random order, by the swap-or-not shuffle of Hoang, Morris and Rogaway, which needs no sort."""
    stream, size = Stream(key), len(values)
    pivots, seeds = stream.integers(0, size - 1, _SHUFFLE_ROUNDS), stream.bits(_SHUFFLE_ROUNDS, 2)
    place = jnp.arange(size, dtype=jnp.int32)
    for turn in range(_SHUFFLE_ROUNDS):
        partner = pivots[turn] - place + jnp.where(pivots[turn] < place, jnp.int32(size), 0)
        place = jnp.where(word_at(seeds[turn], jnp.maximum(place, partner)) >> 31 == 1, partner, place)
    return take(values, place)


def gpu_numbers(width: int, node_axes: int) -> jax.Array:
    """0 to `width` - 1, shaped to broadcast against `Nodes.gpus`."""
    return jnp.arange(width, dtype=jnp.int32).reshape(width, *[1] * node_axes)


def at(nodes: Nodes, index: jax.Array) -> Nodes:
    """The node or nodes at `index`, which is clamped."""
    return jax.tree.map(lambda field: field.at[..., index].get(mode="clip", wrap_negative_indices=False), nodes)


def with_column(table: jax.Array, index: jax.Array, column: jax.Array) -> jax.Array:
    """A table of [..., nodes] with one node's entries replaced, in place; unchanged for -1."""
    return table.at[..., index].set(column, mode="drop", wrap_negative_indices=False)


def accepts(pod: Pod, nodes: Nodes) -> jax.Array:
    return has_bit(pod.models, nodes.model.astype(jnp.int32))


def fits(pod: Pod, nodes: Nodes) -> jax.Array:
    return (pod.cpu <= nodes.cpu) & (pod.memory <= nodes.memory) & (pod.demand <= nodes.room) & accepts(pod, nodes)


def idle_gpus(nodes: Nodes) -> jax.Array:
    return nodes.room.astype(jnp.int32) // WHOLE


def tightest_gpu(pod: Pod, nodes: Nodes) -> tuple[jax.Array, jax.Array]:
    """The fullest GPU that has the pod's share free, the lowest of equals; and what is free of it."""
    each = enumerate(jnp.unstack(nodes.gpus.astype(jnp.int32)))
    best = functools.reduce(jnp.minimum, [jnp.where(free >= pod.share, free, WHOLE + 1) << 4 | i for i, free in each])
    return best & 15, best >> 4


def placed(pod: Pod, node: Nodes, gpu: jax.Array) -> Nodes:
    """One node with the pod on it. A sharing pod takes `gpu`, and any other the lowest idle ones."""
    before = jnp.unstack(node.gpus.astype(jnp.int32))
    after, wanted = [], pod.gpus
    for number, free in enumerate(before):
        taken = jnp.where(pod.shares, gpu == number, (free == WHOLE) & (wanted > 0))
        wanted -= taken.astype(jnp.int32)
        after.append(free - jnp.where(taken, pod.share, 0))
    idle = sum(jnp.where(free == WHOLE, free, 0) for free in after)
    return node.replace(
        cpu=node.cpu - pod.cpu,
        memory=node.memory - pod.memory,
        gpus=jnp.stack(after).astype(jnp.int16),
        free=node.free - pod.demand.astype(jnp.int16),
        room=functools.reduce(jnp.maximum, after, jnp.asarray(idle)).astype(jnp.int16),
        classes=node.classes | class_bit(pod),
        used=jnp.bool_(True),
    )


def class_bit(pod: Pod) -> jax.Array:
    """The pod's bit of `Nodes.classes`; 0 if it needs no GPU."""
    return jnp.where(pod.shares, 1, jnp.where(pod.gpus > 0, 1 << pod.gpus, 0))
