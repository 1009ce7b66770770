"""The action as one integer, for the adapters."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError
from jaxcluster.core.flat_action import FlatAction, by_default
from jaxcluster.core.spaces import Discrete, MultiDiscrete
from jaxcluster.envs.placement.types import Observation


class _NodeAndGpu(FlatAction):
    """The node times the most GPUs of a node, plus the GPU."""

    def __init__(self, own: MultiDiscrete) -> None:
        self._width = int(own.high[1]) + 1
        self._pairs = Discrete((int(own.high[0]) + 1) * self._width)
        super().__init__(self._pairs)

    def decode(self, action: Any) -> jax.Array:
        if jnp.shape(action):
            raise UsageError(f"a flat action is one integer, not an array of shape {jnp.shape(action)}")
        return jnp.stack(jnp.divmod(self._pairs.coerce(action), self._width))

    def mask(self, observation: Observation) -> jax.Array:
        return observation.gpu_mask.T.ravel()


def flat_action(env: Environment) -> FlatAction:
    own = env.action_space
    return _NodeAndGpu(own) if isinstance(own, MultiDiscrete) else by_default(own)
