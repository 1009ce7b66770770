"""Layers that the networks share."""

import flax.linen as nn
import jax
import jax.numpy as jnp

SMALL = nn.initializers.normal(0.01, jnp.float32)  # for last layers, so that a new agent tries everything
HIDDEN = nn.initializers.variance_scaling(2.0, "fan_in", "uniform", dtype=jnp.float32)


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
