"""One episode at a time, as a Gymnasium `Env`."""

import functools
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError
from jaxcluster.core.keys import fold_in
from jaxcluster.wrappers import gymnasium_host as host
from jaxcluster.wrappers.bridge import Bridge


class GymnasiumEnv(gymnasium.Env):
    """What `gymnasium.make("jaxcluster:Trust-v0")` builds: one episode at a time, with NumPy arrays.

    Args:
        env: An environment, or its id.
        params: The parameters, the name of a preset, or a dictionary of changes to the defaults.
        flat_observation: The observation is one float32 vector. Otherwise it is a `Dict` of the unscaled fields.
        flat_action: The action is the environment's flat form, usually one integer. Otherwise it is its own.
        render_mode: Is accepted, but nothing is drawn.
        **options: Those of the id.
    """

    def __init__(
        self,
        env: Environment | str,
        *,
        params: Any = None,
        flat_observation: bool = True,
        flat_action: bool = True,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        host.share_the_accelerator()
        self._bridge = bridge = Bridge.of(env, flat_observation, flat_action, options)
        # Nothing goes to a device before `reset`: AsyncVectorEnv builds one of these, and then forks.
        self._params, self._read = bridge.params(params), host.ActionReader(bridge.actions.space)
        self.observation_space = host.as_gymnasium(bridge.observation_space)
        self.action_space = host.as_gymnasium(bridge.actions.space)
        self._carry: Any = None
        self._mask: np.ndarray | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=None if seed is None else host.checked_seed(seed))
        self._params = jax.device_put(host.reset_params(self._bridge, options, self._params))
        self._carry, shown = _reset(self._bridge, host.key_words(seed, self.np_random), self._params)
        return self._on_host(*shown)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._carry is None:
            raise gymnasium.error.ResetNeeded("call reset before step")
        self._carry, shown, outcome = _step(self._bridge, self._carry, self._read(action), self._params)
        (observation, info), (reward, terminated, truncated) = self._on_host(*shown), np.asarray(outcome).tolist()
        if terminated or truncated:
            metrics = _metrics(self._bridge, self._carry[0])
            info["metrics"] = {name: value.item() for name, value in metrics.items()}
        return observation, reward, bool(terminated), bool(truncated), info

    def action_masks(self) -> np.ndarray:
        """Which actions are legal now, under the name that sb3-contrib's `MaskablePPO` calls."""
        if self._mask is None:
            raise UsageError("there is a mask only after reset, and only for a Discrete action")
        return self._mask.astype(bool)

    def _on_host(self, observation: Any, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        info = jax.tree.map(lambda leaf: np.array(leaf)[()], info)
        self._mask = info["action_mask"].copy() if "action_mask" in info else None
        return jax.tree.map(np.array, observation), info


def shown(bridge: Bridge, timestep: Any) -> tuple[Any, dict[str, Any]]:
    """The observation and the `info`. A mask is int8, which is what `action_space.sample` takes."""
    info = bridge.info(timestep)
    if "action_mask" in info:
        info["action_mask"] = info["action_mask"].astype(jnp.int8)
    return host.by_name(bridge.view(timestep.observation)), info


def split(words: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The words to carry on, a key for a step and a key for a reset."""
    key = host.key_of(words)
    return jax.random.key_data(fold_in(key, 0)), fold_in(key, 1), fold_in(key, 2)


@functools.partial(jax.jit, static_argnums=0)
def _reset(bridge: Bridge, words: jax.Array, params: Any) -> Any:
    words, _, key = split(words)
    state, timestep = bridge.env.reset(key, params)
    return (state, words), shown(bridge, timestep)


@functools.partial(jax.jit, static_argnums=0)
def _step(bridge: Bridge, carry: Any, action: Any, params: Any) -> Any:
    words, key, _ = split(carry[1])
    state, timestep = bridge.step(key, carry[0], action, params)
    outcome = jnp.array([timestep.reward, timestep.terminated, timestep.truncated], jnp.float32)
    return (state, words), shown(bridge, timestep), outcome


@functools.partial(jax.jit, static_argnums=0)
def _metrics(bridge: Bridge, state: Any) -> dict[str, jax.Array]:
    return bridge.env.metrics(state)
