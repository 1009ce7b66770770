"""Several policies in one compiled program."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from flax import struct

from jaxcluster.core.policy import Policy, restarted
from jaxcluster.core.trees import box, unbox


class _Member(Policy, struct.PyTreeNode):
    """Acts as `policies[index]`, where the index is traced. Its memory has a place for each of them."""

    index: Any
    policies: tuple[Any, ...]
    observe: Callable[[Any], Any] | None = struct.field(pytree_node=False)

    @property
    def privileged(self) -> bool:  # type: ignore[override]
        return any(unbox(policy).privileged for policy in self.policies)

    def _with_views(self, given: Any) -> list[tuple[Policy, Any]]:
        seen = self.observe(given) if self.privileged and self.observe else given
        return [(policy, given if policy.privileged else seen) for policy in map(unbox, self.policies)]

    def init(self, observation: Any) -> tuple[Any, ...]:
        return tuple(policy.init(view) for policy, view in self._with_views(observation))

    def _restarted_memory(self, done: jax.Array, memory: tuple[Any, ...], observation: Any) -> tuple[Any, ...]:
        members = zip(self._with_views(observation), memory, strict=True)
        return tuple(restarted(policy, done, own, view) for (policy, view), own in members)

    def act(self, key: jax.Array, memory: tuple[Any, ...], observation: Any) -> tuple[Any, Any]:
        def choose(place: int, policy: Policy, view: Any, key: jax.Array) -> tuple[Any, Any]:
            own, action = policy.act(key, memory[place], view)
            return (*memory[:place], own, *memory[place + 1 :]), action

        branches = [functools.partial(choose, place, *pair) for place, pair in enumerate(self._with_views(observation))]
        return jax.lax.switch(self.index, branches, key)


def lineup(policies: Mapping[str, Policy], observe: Callable[[Any], Any] | None = None) -> dict[str, Policy]:
    """`policies` in a form that makes the same choices, but shares one compilation as an argument of `jit`.

    The environment is most of what is compiled, so this pays where episodes are few; each step is slower.
    If some policies are privileged, the others need `observe`, which gives the observation of a state.
    """
    if observe is None and len({policy.privileged for policy in policies.values()}) > 1:
        raise ValueError("a lineup in which only some policies are privileged needs `observe`")
    everyone = tuple(map(box, policies.values()))
    return {name: _Member(np.int32(index), everyone, observe) for index, name in enumerate(policies)}
