"""Distributions over the actions of one episode. Illegal actions have no probability."""

from collections.abc import Sequence
from typing import Any, Protocol

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float32

from jaxcluster.core.errors import checking_shapes
from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.core.keys import Stream, fold_in
from jaxcluster.dynamics.arrays import masked_argmax, one_hot

# Finite, because -inf would make the entropy and its gradient NaN.
ILLEGAL = -1e9


class Distribution(Protocol):
    """What a network gives PPO, for one observation. Any object with these three pure methods will do."""

    def sample(self, key: jax.Array) -> Any:
        """A random action, drawn with this key."""

    def mode(self) -> Any:
        """The action of a greedy agent."""

    def score(self, action: Any) -> tuple[Float32[Array, ""], Float32[Array, ""]]:
        """The log-probability of `action`, and the entropy of the choices that were made on the way to it."""


def log_total_and_entropy(logits: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The logarithm of the softmax's denominator, and its entropy, along the last axis."""
    largest = jax.lax.stop_gradient(logits).max(-1)
    shifted = logits - largest[..., None]
    weights = jnp.exp(shifted)
    total = weights.sum(-1)
    return largest + jnp.log(total), jnp.log(total) - (weights * shifted).sum(-1) / total


class Categorical:
    """One choice, which is an int32 from 0.

    Args:
        logits: float32[choices].
        mask: bool[choices], the legal ones. If it holds nowhere, the choice is uniform.
    """

    def __init__(self, logits: Float32[Array, " choices"], mask: ArrayLike = True) -> None:
        with checking_shapes("Categorical takes the logits of one observation, and a mask of their shape"):
            chex.assert_rank(logits, 1)
            chex.assert_is_broadcastable(jnp.shape(mask), logits.shape)
        self._logits = jnp.where(mask, logits, ILLEGAL)

    def sample(self, key: jax.Array) -> jax.Array:
        uniform = jnp.maximum(Stream(key).uniform(len(self._logits)), 2.0**-25)
        logits = jax.lax.stop_gradient(self._logits)
        return masked_argmax(fusion_barrier(logits - logits.max() - jnp.log(-jnp.log(uniform))), True)

    def mode(self) -> jax.Array:
        return masked_argmax(self._logits, True)

    def score(self, action: ArrayLike) -> tuple[jax.Array, jax.Array]:
        log_total, entropy = log_total_and_entropy(self._logits)
        return jnp.where(one_hot(action, len(self._logits)), self._logits, 0).sum() - log_total, entropy

    def probabilities(self) -> Float32[Array, " choices"]:
        """The probability of each choice."""
        return jax.nn.softmax(self._logits)

    def log_prob_of_any(self, chosen: jax.Array) -> jax.Array:
        """The log-probability of making one of the choices where `chosen`, a bool[choices], holds."""
        return (
            log_total_and_entropy(jnp.where(chosen, self._logits, ILLEGAL))[0] - log_total_and_entropy(self._logits)[0]
        )


class Independent:
    """Several choices made side by side, for a `MultiDiscrete` action.

    Args:
        parts: A distribution for each entry of the action.
        start: The least value of each entry, or of all.
    """

    def __init__(self, parts: Sequence[Categorical], start: Sequence[int] | int = 0) -> None:
        self.parts, self.start = parts, jnp.array(start, jnp.int32)

    def sample(self, key: jax.Array) -> jax.Array:
        return jnp.stack([part.sample(fold_in(key, i)) for i, part in enumerate(self.parts)]) + self.start

    def mode(self) -> jax.Array:
        return jnp.stack([part.mode() for part in self.parts]) + self.start

    def score(self, action: jax.Array) -> tuple[jax.Array, jax.Array]:
        scores = jnp.array([part.score(choice) for part, choice in zip(self.parts, action - self.start, strict=True)])
        return scores[:, 0].sum(), scores[:, 1].sum()
