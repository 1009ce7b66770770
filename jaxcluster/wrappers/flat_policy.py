"""The way back from the adapters: an agent that another library trained, as a `Policy`."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxcluster.core.environment import Environment, TimeStep
from jaxcluster.core.errors import UsageError
from jaxcluster.core.policy import Policy
from jaxcluster.core.spaces import Box, alike
from jaxcluster.wrappers.bridge import Bridge
from jaxcluster.wrappers.flat_observation import flat_space


@jax.tree_util.register_static
class FlatPolicy(Policy):
    """Plays an agent that was trained through the Gymnasium or gymnax adapter, so that it can meet the baselines.

    Args:
        env: The environment, or its id, at the sizes that the agent was trained at.
        agent: `agent(key, observation, mask)` gives the flat action. It is a JAX function of one episode:
            `observation` is float32[features], and `mask` is bool[actions], or None if the action is not one integer.
        on_host: The agent is ordinary Python instead, such as a PyTorch model. `agent(observations, masks)` then gets
            NumPy arrays with the episodes along the first axis, and gives an action for each. That is much slower.
        flat_action: As it was for the adapter.
    """

    def __init__(
        self, env: Environment | str, agent: Callable[..., Any], *, on_host: bool = False, flat_action: bool = True
    ) -> None:
        self._bridge, self._agent, self._on_host = Bridge.of(env, True, flat_action, {}), agent, on_host
        if not callable(agent):
            raise UsageError(f"the agent must be a function, not {agent!r}")
        if on_host and not isinstance(self._bridge.actions.space, Box):
            raise UsageError("an agent on the host must give one array as its action; leave flat_action on")

    def _require_suited(self, env: Environment) -> None:
        ours, theirs = self._bridge.observation_space, flat_space(env.observation_space)
        if not alike(ours, theirs):
            raise UsageError(f"the flat agent was made for the observation {ours}, and here it is {theirs}")

    def act(self, key: jax.Array, memory: Any, observation: Any) -> tuple[Any, Any]:
        seen, mask = self._bridge.view(observation), self._bridge.info(TimeStep(observation)).get("action_mask")
        action = self._from_the_host(seen, mask) if self._on_host else self._agent(key, seen, mask)
        return memory, self._bridge.actions.decode(action)

    def _from_the_host(self, seen: jax.Array, mask: jax.Array | None) -> jax.Array:
        space: Any = self._bridge.actions.space

        def for_a_batch(seen: Any, mask: Any) -> np.ndarray:
            rows = jax.tree.map(lambda leaf: np.array(leaf).reshape(-1, leaf.shape[-1]), (seen, mask))
            return np.asarray(self._agent(*rows), space.dtype).reshape(seen.shape[:-1] + space.shape)

        action = jax.ShapeDtypeStruct(space.shape, space.dtype)
        return jax.pure_callback(for_a_batch, action, seen, mask, vmap_method="broadcast_all")
