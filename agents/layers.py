"""Layers that the networks share."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

SMALL = nn.initializers.normal(0.01, jnp.float32)  # for last layers, so that a new agent tries everything
ZERO = nn.initializers.constant(0, jnp.float32)  # for last layers that correct a rule
HIDDEN = nn.initializers.variance_scaling(2.0, "fan_in", "uniform", dtype=jnp.float32)


def hidden_then_small(count: int) -> nn.initializers.Initializer:
    """For a layer whose first `count` outputs go on to hidden layers, and whose others are final."""

    def initialize(key: jax.Array, shape: Any, dtype: Any = jnp.float32, out_sharding: Any = None) -> jax.Array:
        return HIDDEN(key, shape, dtype) * jnp.where(jnp.arange(shape[1]) < count, 1, 0.05).astype(dtype)

    return initialize


def hidden(width: int, name: str) -> nn.Dense:
    return nn.Dense(width, kernel_init=HIDDEN, name=name)


class EachEntity(nn.Module):
    """A dense layer from [features, entities] to [width, entities].

    In this order a CPU needs no transposes, either forwards or for the gradient.
    """

    width: int
    kernel_init: nn.initializers.Initializer = HIDDEN

    @nn.compact
    def __call__(self, features: jax.Array, offset: jax.Array | None = None) -> jax.Array:
        kernel = self.param("kernel", self.kernel_init, (len(features), self.width))
        if offset is None:
            offset = self.param("bias", nn.initializers.zeros, (self.width,), jnp.float32)
        return kernel.T @ features + offset[:, None]


class Linear(nn.Module):
    """A layer without a bias, from [features, ...] to [width, ...], as one matrix product."""

    width: int
    kernel_init: nn.initializers.Initializer = HIDDEN

    @nn.compact
    def bound_to(self, features: int) -> Callable[[jax.Array], jax.Array]:
        """The layer as a plain function, which can still be called once the network has returned."""
        kernel = self.param("kernel", lambda key: self.kernel_init(key, (features, self.width), jnp.float32).T)
        return lambda inputs: (kernel @ inputs.reshape(features, -1)).reshape(self.width, *inputs.shape[1:])

    def __call__(self, inputs: jax.Array) -> jax.Array:
        return self.bound_to(len(inputs))(inputs)


def gated(memory: jax.Array, gate: jax.Array, candidate: jax.Array) -> jax.Array:
    """The update of a gated recurrent unit."""
    return memory + nn.sigmoid(gate) * (nn.tanh(candidate) - memory)
