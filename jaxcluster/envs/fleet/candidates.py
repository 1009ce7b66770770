"""What competes for GPUs, along one axis: each slot alone and then, when packing, each pair of slots."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np


@dataclasses.dataclass(frozen=True)
class Candidates:
    slots: int
    packing: bool

    @functools.cached_property
    def members(self) -> np.ndarray:
        """int32[2, candidates]: each candidate's two slots, which are the same for a job alone."""
        alone = np.tile(np.arange(self.slots), (2, 1))
        return np.concatenate([alone, np.triu_indices(self.slots if self.packing else 0, 1)], axis=1).astype(np.int32)

    def first(self, by_slot: jax.Array) -> jax.Array:
        """From [..., slots] to [..., candidates], by each candidate's first member."""
        return by_slot[..., self.members[0]] if self.packing else by_slot

    def combine(self, how: Callable[[jax.Array, jax.Array], jax.Array], by_slot: jax.Array) -> jax.Array:
        """Likewise from both members. `how` must give back a value that it is given twice."""
        return how(by_slot[..., self.members[0]], by_slot[..., self.members[1]]) if self.packing else by_slot

    def join(self, alone: jax.Array, pairs: jax.Array | None) -> jax.Array:
        """[types, slots] and the part of [types, slots, slots] above the diagonal, as [types, candidates]."""
        if not self.packing:
            return alone
        assert pairs is not None
        first, second = self.members[:, self.slots :]
        return jnp.concatenate([alone, pairs.reshape(len(pairs), -1)[:, first * self.slots + second]], axis=1)

    def split(self, joined: jax.Array) -> tuple[jax.Array, jax.Array | None]:
        """The reverse of `join`. The pairs come out symmetric."""
        if not self.packing:
            return joined, None
        (first, second), place = self.members, np.empty((self.slots, self.slots), np.int32)
        place[first, second] = place[second, first] = np.arange(len(first))
        return joined[:, : self.slots], joined[:, place]
