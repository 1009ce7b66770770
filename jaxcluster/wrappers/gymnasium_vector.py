"""Many episodes in one compiled step, as a Gymnasium `VectorEnv`."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from jaxcluster.core import machine
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError, look_up
from jaxcluster.core.settings import Declaration
from jaxcluster.core.trees import select, total_bytes
from jaxcluster.wrappers import gymnasium_host as host
from jaxcluster.wrappers.bridge import Bridge
from jaxcluster.wrappers.gymnasium_env import shown, split

_NUM_ENVS = Declaration(1, low=1, high=2**24, static=True)
_MODES = {mode.value: mode for mode in AutoresetMode}


class GymnasiumVectorEnv(gymnasium.vector.VectorEnv):
    """What `gymnasium.make_vec` builds: `GymnasiumEnv` under `vmap`, with the same arguments.

    Args:
        num_envs: How many episodes are stepped at once. Every array has them along its first axis.
        autoreset_mode: When a finished episode starts anew, as Gymnasium defines it.
    """

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": []}  # noqa: RUF012

    def __init__(
        self,
        env: Environment | str,
        num_envs: int = 1,
        *,
        params: Any = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        flat_observation: bool = True,
        flat_action: bool = True,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        mode = look_up("autoreset_mode", str(getattr(autoreset_mode, "value", autoreset_mode)), _MODES)
        self.metadata, self._mode = self.metadata | {"autoreset_mode": mode}, mode
        self.num_envs = _NUM_ENVS.cast("num_envs", num_envs)
        host.share_the_accelerator()
        self._bridge = bridge = Bridge.of(env, flat_observation, flat_action, options)
        self._params = jax.device_put(bridge.params(params))
        one = total_bytes(_reset.eval_shape(bridge, np.zeros((1, 2), np.uint32), self._params))
        machine.require_memory(4 * one * self.num_envs, f"a batch of {self.num_envs:,}", "lower num_envs")
        self._read = host.ActionReader(bridge.actions.space, (self.num_envs,))
        self.single_observation_space = host.as_gymnasium(bridge.observation_space)
        self.single_action_space = host.as_gymnasium(bridge.actions.space)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._carry: Any = None
        self._shown: Any = None

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """With one `seed`, episode i gets seed + i, and plays as a `GymnasiumEnv` with that seed does.

        `options["reset_mask"]`, which is bool[num_envs], says which episodes to reset; the others go on.
        """
        options = dict(options or {})
        chosen = self._chosen(options.pop("reset_mask", None), "params" in options)
        seeds: Any = [None] * self.num_envs if seed is None else seed
        if not np.ndim(seeds):
            seeds = range(first := host.checked_seed(seed), first + self.num_envs)
        if len(seeds) != self.num_envs:
            raise UsageError(f"expected one seed or {self.num_envs}, not {len(seeds)}")
        super().reset(seed=None if seeds[0] is None else host.checked_seed(seeds[0]))
        self._params = host.reset_params(self._bridge, options, self._params)
        words = np.stack([host.key_words(one, self.np_random) for one in seeds])
        fresh = _reset(self._bridge, words, self._params)
        self._carry, self._shown = fresh if chosen.all() else _where(chosen, fresh, (self._carry, self._shown))
        return self._on_host(chosen)

    def _chosen(self, reset_mask: Any, new_params: bool) -> np.ndarray:
        chosen = np.ones(self.num_envs, bool) if reset_mask is None else np.asarray(reset_mask)
        if chosen.shape != (self.num_envs,) or chosen.dtype != bool:
            raise UsageError(
                f"reset_mask must be bool of shape ({self.num_envs},), not {chosen.dtype} of shape {chosen.shape}"
            )
        if not chosen.any():
            raise UsageError("reset_mask must choose at least one episode")
        if not chosen.all() and new_params:
            raise UsageError("all episodes share their params, so a reset that changes them must reset all")
        if not chosen.all() and self._carry is None:
            raise gymnasium.error.ResetNeeded("reset all episodes before you reset some")
        return chosen

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if self._carry is None:
            raise gymnasium.error.ResetNeeded("call reset before step")
        arguments = self._bridge, self._mode, self._carry, self._read(actions), self._params
        self._carry, self._shown, outcome, last = _step(*arguments)
        observation, info = self._on_host(np.ones(self.num_envs, bool))
        reward, terminated, truncated = map(np.array, outcome)
        if self._mode is AutoresetMode.SAME_STEP and (done := terminated | truncated).any():
            finals, last = np.full(self.num_envs, None, object), jax.device_get(last)
            for index in np.flatnonzero(done):
                finals[index] = jax.tree.map(np.array, jax.tree.map(operator.itemgetter(index), last[0]))
            info |= {"final_obs": finals, "final_info": _marked(last[1], done), "_final_obs": done, "_final_info": done}
        return observation, reward, terminated, truncated, info

    def action_masks(self) -> np.ndarray:
        """bool[num_envs, actions]: which are legal now."""
        if self._shown is None or "action_mask" not in self._shown[1]:
            raise UsageError("there is a mask only after reset, and only for a Discrete action")
        return np.array(self._shown[1]["action_mask"], bool)

    def _on_host(self, present: np.ndarray) -> tuple[Any, dict[str, Any]]:
        observation, info = self._shown
        return jax.tree.map(np.array, observation), _marked(info, present)


def _marked(info: dict[str, Any], present: np.ndarray) -> dict[str, Any]:
    """Gymnasium's form of a batched `info`: `_name` says which episodes have `name`."""
    marked = {}
    for name, value in info.items():
        marked[name] = _marked(value, present) if isinstance(value, dict) else np.array(value)
        marked[f"_{name}"] = present.copy()
    return marked


@functools.partial(jax.jit, static_argnums=0)
def _reset(bridge: Bridge, words: jax.Array, params: Any) -> Any:
    def reset(words: jax.Array) -> Any:
        words, _, key = split(words)
        state, timestep = bridge.env.reset(key, params)
        return (state, words, timestep.done), shown(bridge, timestep)

    return jax.vmap(reset)(words)


_where = jax.jit(jax.vmap(select))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _step(bridge: Bridge, mode: AutoresetMode, carry: Any, actions: Any, params: Any) -> Any:
    def step(carry: Any, action: Any) -> Any:
        state, words, was_done = carry
        words, step_key, reset_key = split(words)
        state, last = bridge.step(step_key, state, action, params)
        outcome = last.reward, last.terminated, last.truncated
        if mode is AutoresetMode.DISABLED:
            return (state, words, was_done), shown(bridge, last), outcome, None
        if mode is AutoresetMode.SAME_STEP:
            state, timestep = bridge.env.restart(reset_key, state, last, params)
            return (state, words, was_done), shown(bridge, timestep), outcome, shown(bridge, last)
        # A finished state is absorbing, so stepping it once more before it is replaced changes nothing.
        due = last.replace(terminated=was_done, truncated=np.False_)
        state, timestep = bridge.env.restart(reset_key, state, due, params)
        timestep = timestep.replace(info=select(was_done, jax.tree.map(jnp.zeros_like, last.info), last.info))
        outcome = last.reward, last.terminated & ~was_done, last.truncated & ~was_done
        return (state, words, last.done & ~was_done), shown(bridge, timestep), outcome, None

    return jax.vmap(step)(carry, actions)
