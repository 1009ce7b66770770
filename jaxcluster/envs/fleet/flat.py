"""The action as one vector of reals, for the adapters."""

import math
from typing import Any

import chex
import jax.numpy as jnp

from jaxcluster.core import spaces
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import checking_shapes
from jaxcluster.core.flat_action import FlatAction, by_default
from jaxcluster.envs.fleet.types import Action


class Priorities(FlatAction):
    """An action of `Fleet-v0` as its priorities alone; the rest is as `observation.action` fills it in."""

    def __init__(self, own: Action) -> None:
        self._own = own
        self._size = sum(math.prod(box.shape) for box in (own.priority, own.pair_priority) if box is not None)
        super().__init__(spaces.Box(-1, 1, [self._size]))

    def decode(self, action: Any) -> Action:
        with checking_shapes(f"a flat action is {self._size} priorities"):
            chex.assert_shape(jnp.asarray(action), (self._size,))
        own, (types, slots) = self._own, self._own.priority.shape
        alone, pairs = jnp.split(jnp.asarray(action, jnp.float32), [types * slots])
        decoded = Action(alone.reshape(types, slots), jnp.ones((types, slots), bool))
        if own.pair_priority is not None:
            pairs = pairs.reshape(own.pair_priority.shape)
            decoded = decoded.replace(pair_priority=pairs, pair_eligible=jnp.ones(pairs.shape, bool))
        if own.hold is not None:
            decoded = decoded.replace(type_order=jnp.arange(types, dtype=jnp.int32)[::-1], hold=jnp.zeros(slots, bool))
        return decoded


def flat_action(env: Environment) -> FlatAction:
    own = env.action_space
    if isinstance(own, spaces.Tree) and isinstance(own.spaces, Action):
        return Priorities(own.spaces)
    return by_default(own)
