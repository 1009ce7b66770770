"""An action in the form that other libraries expect: one integer with a mask, or one vector of reals."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from jaxcluster.core import spaces
from jaxcluster.core.errors import UsageError
from jaxcluster.core.policy import action_mask_of

_MOST_ACTIONS = 2**20

Block = Sequence[Sequence[int]]  # the values of each part, all of whose combinations are actions


class FlatAction:
    """What the adapters offer in place of an environment's action. This base changes nothing.

    Derive from it, and override `decode` and perhaps `mask`.

    Args:
        space: The space of the flat action.
    """

    def __init__(self, space: spaces.Space) -> None:
        self.space = space

    def decode(self, action: Any) -> Any:
        """The environment's own action for a member of `space`. It must be pure."""
        return action

    def mask(self, observation: Any) -> Bool[Array, " actions"] | None:
        """The legal members of a `Discrete` space, by default from the observation's `action_mask`; otherwise None."""
        if not isinstance(self.space, spaces.Discrete):
            return None
        return jnp.broadcast_to(jnp.asarray(action_mask_of(observation), bool), self.space.n)

    def fallback(self, mask: Bool[Array, " actions"]) -> Array | int:
        """The one action to leave legal where there is no choice: the last legal one, or the very last if none is."""
        return len(mask) - 1 - jnp.argmax(mask[::-1]).astype(jnp.int32)


class NumberedActions(FlatAction):
    """Numbers the actions of a `MultiDiscrete` space, block after block, with the last part running fastest.

    Args:
        own: The environment's action space.
        blocks: Each lists the values of every part, and stands for all their combinations. The very last action
            must always be legal.
        legal: From an observation, a mask for each block that broadcasts to the block's shape.
    """

    def __init__(self, own: spaces.MultiDiscrete, blocks: Sequence[Block], legal: Callable[[Any], list[Any]]) -> None:
        self._shapes, self._legal = [tuple(map(len, block)) for block in blocks], legal
        size = sum(map(math.prod, self._shapes))
        if size > _MOST_ACTIONS:
            raise UsageError(f"a flat action would have {size:,} values; use smaller sizes, or flat_action=False")
        super().__init__(spaces.Discrete(size))
        rows = [np.stack(np.meshgrid(*block, indexing="ij"), -1).reshape(-1, len(block)) for block in blocks]
        illegal = own.low[None] - 1  # what a number out of range stands for
        self._table = np.concatenate([illegal, *rows, illegal]).astype(np.int32)

    def decode(self, action: Any) -> Array:
        if jnp.shape(action):
            raise UsageError(f"a flat action is one integer, not an array of shape {jnp.shape(action)}")
        row = spaces.Discrete(len(self._table) - 2).coerce(action) + 1
        return jnp.asarray(self._table).at[row].get(mode="clip", wrap_negative_indices=False)

    def mask(self, observation: Any) -> Bool[Array, " actions"]:
        parts = zip(self._legal(observation), self._shapes, strict=True)
        return jnp.concatenate([jnp.broadcast_to(part, shape).ravel() for part, shape in parts])

    def fallback(self, mask: Bool[Array, " actions"]) -> int:
        return len(mask) - 1


def by_default(own: spaces.Space) -> FlatAction:
    """For an environment that names no flat action: every combination of a `MultiDiscrete`, or the action itself."""
    if isinstance(own, spaces.Tree):
        raise UsageError(f"there is no flat form of the action {own!r}; register one, or pass flat_action=False")
    if not isinstance(own, spaces.MultiDiscrete):
        return FlatAction(own)
    every = [range(low, high + 1) for low, high in zip(own.low, own.high, strict=True)]
    return NumberedActions(own, [every], lambda observation: [True])
