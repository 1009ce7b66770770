"""An environment with the interface of gymnax, which need not be installed."""

import functools
import sys
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from jaxcluster.core import spaces
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError
from jaxcluster.core.keys import fold_in
from jaxcluster.wrappers.bridge import Bridge
from jaxcluster.wrappers.flat_observation import boxes


@jax.tree_util.register_pytree_node_class
class _Params:
    """The environment's parameters, with the episode limit that gymnax's clients read from them."""

    def __init__(self, own: Any, max_steps_in_episode: int) -> None:
        self._own, self.max_steps_in_episode = own, max_steps_in_episode

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._own, name)

    def replace(self, **changes: Any) -> "_Params":
        if "max_steps_in_episode" in changes:
            raise UsageError("the length of an episode is static: set the environment's options, such as max_steps")
        return _Params(self._own.replace(**changes), self.max_steps_in_episode)

    def tree_flatten(self) -> tuple[tuple[Any], int]:
        return (self._own,), self.max_steps_in_episode

    @classmethod
    def tree_unflatten(cls, limit: int, children: tuple[Any]) -> "_Params":
        return cls(*children, limit)


class _State(struct.PyTreeNode):
    inner: Any
    mask: jax.Array | None


def _as_gymnax(space: spaces.Space) -> Any:
    """Clients test for gymnax's own classes, so those are used once it is loaded. Ours have the same members."""
    theirs = sys.modules.get("gymnax.environments.spaces")
    if theirs is None or not isinstance(space, spaces.Box):
        return space
    if isinstance(space, spaces.Discrete):
        return theirs.Discrete(space.n)
    return theirs.Box(space.low, space.high, space.shape, space.dtype) if space.dtype.kind == "f" else space


class GymnaxEnv:
    """Pure `reset` and `step` in gymnax's order, with a flat observation and auto-reset.

    `step` gives (observation, state, reward, done, info), as gymnax 0.0.9 does. With `step_values=6`,
    `terminated` and `truncated` take the place of `done`, as in gymnax 1.

    Args:
        env: An environment, or its id.
        params: Its `default_params`: parameters, the name of a preset, or a dictionary of changes.
        step_values: 5 or 6.
        flat_action: The action is the environment's flat form, usually one integer. Otherwise it is its own.
        **options: Those of the id.
    """

    def __init__(
        self,
        env: Environment | str,
        *,
        params: Any = None,
        step_values: int = 5,
        flat_action: bool = True,
        **options: Any,
    ) -> None:
        if step_values not in (5, 6):
            raise UsageError(f"step_values must be 5 or 6, not {step_values!r}")
        self._bridge, self._step_values = Bridge.of(env, True, flat_action, options), step_values
        self._actions = self._bridge.actions.space
        self.name = self._bridge.env.id or type(self._bridge.env).__name__
        self.default_params = _Params(self._bridge.params(params), self._bridge.env.max_steps)

    def reset(self, key: jax.Array, params: Any = None) -> tuple[jax.Array, Any]:
        """Starts one episode from a random key, and gives its float32[features] observation and its state."""
        return _reset(self._bridge, key, self._own(params))

    def step(self, key: jax.Array, state: Any, action: Any, params: Any = None) -> tuple[Any, ...]:
        """Takes one action in one episode. The step that ends it gives the next one's first observation."""
        seen, state, reward, info = _step(self._bridge, key, state, action, self._own(params))
        ends = info["terminated"], info["truncated"]
        return seen, state, reward, *(ends if self._step_values == 6 else [jnp.logical_or(*ends)]), info

    def action_mask(self, state: Any) -> jax.Array:
        """bool[num_actions]: what is legal in a state from `reset` or `step`."""
        if state.mask is None:
            raise UsageError(f"the action of {self.name} is not one integer here, so it has no mask")
        return state.mask

    def observation_space(self, params: Any = None) -> Any:
        return _as_gymnax(self._bridge.observation_space)

    def action_space(self, params: Any = None) -> Any:
        return _as_gymnax(self._actions)

    @property
    def num_actions(self) -> int:
        """How many there are, or how many numbers make up one that is not discrete."""
        if isinstance(self._actions, spaces.Discrete):
            return self._actions.n
        return sum(box.low.size for box in jax.tree.leaves(boxes(self._actions)))

    def _own(self, params: Any) -> Any:
        params = self.default_params if params is None else params
        return params._own if isinstance(params, _Params) else params


@functools.partial(jax.jit, static_argnums=0)
def _reset(bridge: Bridge, key: jax.Array, params: Any) -> tuple[jax.Array, _State]:
    state, timestep = bridge.env.reset(key, params)
    return bridge.view(timestep.observation), _State(state, bridge.info(timestep).get("action_mask"))


@functools.partial(jax.jit, static_argnums=0)
def _step(bridge: Bridge, key: jax.Array, state: _State, action: Any, params: Any) -> tuple[Any, ...]:
    reset_key = fold_in(key, 0)
    inner, last = bridge.step(key, state.inner, action, params)
    inner, timestep = bridge.env.restart(reset_key, inner, last, params)
    info = bridge.info(timestep) | {
        "terminated": last.terminated,
        "truncated": last.truncated,
        "discount": 1 - jnp.asarray(last.terminated, jnp.float32),
        "final_observation": bridge.view(last.observation),
    }
    return bridge.view(timestep.observation), _State(inner, info.get("action_mask")), last.reward, info
