"""Minibatches as regular slices of a rollout. No sample is gathered, and none leaves the device that played it."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp

from jaxcluster.agents.config import TrainConfig


@dataclasses.dataclass(frozen=True)
class Slices:
    """A minibatch holds one of every `of_steps` steps, in one of every `of_episodes` episodes.

    Steps that follow each other are alike, so a minibatch takes few steps of many episodes. A recurrent network
    needs them in a row, and gets whole `sequences` of few episodes.
    """

    of_steps: int
    of_episodes: int
    sequences: bool

    @classmethod
    def of(cls, config: TrainConfig, sequences: bool) -> "Slices":
        if sequences:
            of_episodes = math.gcd(config.minibatches, config.num_envs)
            return cls(config.minibatches // of_episodes, of_episodes, True)
        of_steps = math.gcd(config.minibatches, config.rollout_length)
        return cls(of_steps, config.minibatches // of_steps, False)

    def sums(self, values: jax.Array) -> jax.Array:
        """The sum of [steps, ..., episodes] over each minibatch."""
        by_step = values.reshape(len(values), -1, self.of_episodes).sum(1)
        if self.sequences:
            return by_step.reshape(self.of_steps, -1, self.of_episodes).sum(1).ravel()
        return by_step.reshape(-1, self.of_steps, self.of_episodes).sum(0).ravel()

    def take(self, rollout: Any, index: jax.Array, axis: int) -> Any:
        """Minibatch `index` of leaves whose first axis is time, and in whose steps the episodes are along `axis`.

        That is 0 or -1. Unless they are `sequences`, its steps are joined along that axis too.
        """
        step, episode = jax.lax.div(index, jnp.int32(self.of_episodes)), jax.lax.rem(index, jnp.int32(self.of_episodes))

        def one_of(leaf: jax.Array, axis: int, parts: int, part: jax.Array, strided: bool) -> jax.Array:
            if parts == 1:
                return leaf
            length = leaf.shape[axis] // parts
            split = (length, parts) if strided else (parts, length)
            leaf = leaf.reshape(*leaf.shape[:axis], *split, *leaf.shape[axis + 1 :])
            return jax.lax.dynamic_index_in_dim(leaf, part, axis + strided, False, allow_negative_indices=False)

        def cut(leaf: jax.Array) -> jax.Array:
            place = 1 if axis == 0 else leaf.ndim - 1
            leaf = one_of(leaf, 0, self.of_steps, step, strided=not self.sequences)
            leaf = one_of(leaf, place, self.of_episodes, episode, strided=True)
            return leaf if self.sequences else jax.lax.collapse(jnp.moveaxis(leaf, 0, place - 1), place - 1, place + 1)

        return jax.tree.map(cut, rollout)
