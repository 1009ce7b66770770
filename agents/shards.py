"""The few exchanges between the devices of a run, from inside `shard_map`. On one device they do nothing."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from jaxcluster.core.devices import AXIS

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Shards:
    """`count` devices, each with an equal run of neighbouring episodes."""

    count: int = 1

    def episodes(self, total: int) -> jax.Array:
        """The numbers of this device's episodes."""
        own = jnp.arange(total // self.count, dtype=jnp.int32)
        return own if self.count == 1 else own + jax.lax.axis_index(AXIS) * len(own)

    def sum(self, tree: T) -> T:
        return tree if self.count == 1 else jax.lax.psum(tree, AXIS)

    def mean(self, values: jax.Array) -> jax.Array:
        return self.sum(values.mean()) / self.count

    def joined(self, rollout: T) -> T:
        """Leaves of [steps, episodes], with the episodes of all devices."""
        return rollout if self.count == 1 else jax.lax.all_gather(rollout, AXIS, axis=1, tiled=True)

    def own(self, rollout: Any) -> Any:
        """Undoes `joined`."""

        def part(leaf: jax.Array) -> jax.Array:
            size = leaf.shape[1] // self.count
            return jax.lax.dynamic_slice_in_dim(leaf, jax.lax.axis_index(AXIS) * size, size, 1)

        return rollout if self.count == 1 else jax.tree.map(part, rollout)

    def divided(self, function: Callable[..., T], *arguments: Any) -> T:
        """`function` of whole arrays that every device holds, with the work divided along their first axis."""
        if self.count == 1:
            return function(*arguments)
        total = len(jax.tree.leaves(arguments)[0])
        own = jnp.minimum(self.episodes(total + -total % self.count), total - 1)
        parts = function(*jax.tree.map(lambda leaf: leaf[own], arguments))
        return jax.tree.map(lambda leaf: leaf[:total], jax.lax.all_gather(parts, AXIS, tiled=True))
