"""An action of several parts as one integer with a mask, or as one vector of reals."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.core import spaces
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError
from jaxcluster.core.policy import action_mask_of
from jaxcluster.dynamics import scheduling
from jaxcluster.dynamics.arrays import take
from jaxcluster.envs.dag import types as dag
from jaxcluster.envs.fleet import types as fleet
from jaxcluster.envs.sentinel import types as sentinel
from jaxcluster.envs.trust import types as trust

_MOST_ACTIONS = 2**20

Block = Sequence[Sequence[int]]  # the values of each part, all of whose combinations are actions
Masker = Callable[[Any], list[Any]]  # from an observation, an array for each block that broadcasts to its shape


class Unchanged:
    """The environment's own action. A `Discrete` one is limited by any `action_mask` in the observation."""

    def __init__(self, space: spaces.Space) -> None:
        self.space = space

    def decode(self, action: Any) -> Any:
        return action

    def mask(self, observation: Any) -> jax.Array | None:
        if not isinstance(self.space, spaces.Discrete):
            return None
        return jnp.broadcast_to(jnp.asarray(action_mask_of(observation), bool), self.space.n)

    def fallback(self, mask: jax.Array) -> jax.Array | int:
        """The last legal action, or the very last if none is."""
        return len(mask) - 1 - jnp.argmax(mask[::-1]).astype(jnp.int32)


class Numbered(Unchanged):
    """Numbers the actions of each block in turn, with the last part running fastest."""

    def __init__(self, own: spaces.MultiDiscrete, blocks: Sequence[Block], masker: Masker) -> None:
        self._shapes, self._masker = [tuple(map(len, block)) for block in blocks], masker
        size = sum(map(math.prod, self._shapes))
        if size > _MOST_ACTIONS:
            raise UsageError(f"a flat action would have {size:,} values; use smaller sizes, or flat_action=False")
        super().__init__(spaces.Discrete(size))
        rows = [np.stack(np.meshgrid(*block, indexing="ij"), -1).reshape(-1, len(block)) for block in blocks]
        illegal = own.low[None] - 1  # what a number out of range stands for
        self._table = np.concatenate([illegal, *rows, illegal]).astype(np.int32)

    def decode(self, action: Any) -> jax.Array:
        if jnp.shape(action):
            raise UsageError(f"a flat action is one integer, not an array of shape {jnp.shape(action)}")
        return take(self._table, spaces.Discrete(len(self._table) - 2).coerce(action) + 1)

    def mask(self, observation: Any) -> jax.Array:
        parts = zip(self._masker(observation), self._shapes, strict=True)
        return jnp.concatenate([jnp.broadcast_to(part, shape).ravel() for part, shape in parts])

    def fallback(self, mask: jax.Array) -> int:
        """The last action is always legal."""
        return len(mask) - 1


class Priorities(Unchanged):
    """An action of `Fleet-v0` as its priorities alone; the rest is as `observation.action` fills it in."""

    def __init__(self, own: fleet.Action) -> None:
        self._own = own
        self._size = sum(math.prod(box.shape) for box in (own.priority, own.pair_priority) if box is not None)
        super().__init__(spaces.Box(-1, 1, [self._size]))

    def decode(self, action: Any) -> fleet.Action:
        if jnp.shape(action) != (self._size,):
            raise UsageError(f"a flat action is {self._size} priorities, not an array of shape {jnp.shape(action)}")
        own, (types, slots) = self._own, self._own.priority.shape
        alone, pairs = jnp.split(jnp.asarray(action, jnp.float32), [types * slots])
        decoded = fleet.Action(alone.reshape(types, slots), jnp.ones((types, slots), bool))
        if own.pair_priority is not None:
            pairs = pairs.reshape(own.pair_priority.shape)
            decoded = decoded.replace(pair_priority=pairs, pair_eligible=jnp.ones(pairs.shape, bool))
        if own.hold is not None:
            decoded = decoded.replace(type_order=jnp.arange(types, dtype=jnp.int32)[::-1], hold=jnp.zeros(slots, bool))
        return decoded


def _cluster(own: spaces.MultiDiscrete, is_sentinel: bool) -> Numbered:
    """Only the parts that a type uses vary. In SENTINEL a report names a worker, and a verification may accuse."""
    job, gpu, worker = (range(high + 1) for high in own.high[1:4])
    unused = [sentinel.OMITTED if is_sentinel else 0]
    reporter, plain, flagged = (worker, [[0]], [[0, 1]]) if is_sentinel else (unused, [], [])
    blocks: list[Block] = [
        [[scheduling.ALLOCATE], job, gpu, worker, *plain],
        [[scheduling.PREEMPT], job, unused, unused, *plain],
        [[scheduling.REQUEST_INFO], job, unused, reporter, *plain],
        [[scheduling.VERIFY], job, unused, reporter, *flagged],
        [[scheduling.TICK], unused, unused, unused, *plain],
    ]

    def masker(seen: Any) -> list[Any]:
        def along(axis: int, mask: jax.Array) -> jax.Array:
            return mask.reshape(-1, *[1] * (len(own.nvec) - 1 - axis))

        masks = seen.masks
        allocate = along(1, masks.allocate) & along(2, masks.gpu) & along(3, masks.worker)
        return [allocate, *(along(1, mask) for mask in (masks.preempt, masks.request_info, masks.verify)), True]

    return Numbered(own, blocks, masker)


def _stages(own: spaces.MultiDiscrete) -> Numbered:
    """A stage with 1, 2, 4, ... or all executors; the last action idles all that are on offer."""
    slots, stages, executors = int(own.high[0]) + 1, int(own.high[1]) + 1, int(own.high[2])
    counts = [*(2**power for power in range((executors - 1).bit_length())), executors]
    blocks: list[Block] = [[range(slots), range(stages), counts], [[-1], [0], [executors]]]
    return Numbered(own, blocks, lambda seen: [seen.stages.schedulable[..., None] & (seen.offered > 0), True])


def flat_action(env: Environment) -> Unchanged:
    own, seen = env.action_space, getattr(env.observation_space, "spaces", None)
    if isinstance(own, spaces.Tree):
        if not isinstance(own.spaces, fleet.Action):
            raise UsageError(f"there is no flat form of the action {own!r}; pass flat_action=False")
        return Priorities(own.spaces)
    if not isinstance(own, spaces.MultiDiscrete):
        return Unchanged(own)
    if isinstance(seen, trust.Observation | sentinel.Observation):
        return _cluster(own, isinstance(seen, sentinel.Observation))
    if isinstance(seen, dag.Observation):
        return _stages(own)
    every = [range(low, high + 1) for low, high in zip(own.low, own.high, strict=True)]
    return Numbered(own, [every], lambda seen: [True])
