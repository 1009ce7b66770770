"""The action as one vector of reals, for the adapters."""

from typing import Any

import chex
import jax
import jax.numpy as jnp

from jaxcluster.core import spaces
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import checking_shapes
from jaxcluster.core.flat_action import FlatAction, by_default
from jaxcluster.envs.health.types import Order


class Suspicions(FlatAction):
    """A number for each node. Up to 0 it serves, and each quarter from there to 1 is the next order."""

    def decode(self, action: Any) -> jax.Array:
        suspicion = jnp.asarray(action, jnp.float32)
        with checking_shapes("a flat action has a number for each node"):
            chex.assert_shape(suspicion, self.space.shape)  # type: ignore[attr-defined]
        return jnp.ceil(Order.REPAIR * jnp.clip(jnp.nan_to_num(suspicion), 0, 1)).astype(jnp.int32)


def flat_action(env: Environment) -> FlatAction:
    own = env.action_space
    if isinstance(own, spaces.MultiDiscrete) and (own.nvec == len(Order)).all():
        return Suspicions(spaces.Box(-1, 1, own.shape))
    return by_default(own)
