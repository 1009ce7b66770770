"""Training on another reward."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxcluster.core.environment import Environment, TimeStep
from jaxcluster.wrappers.base import Wrapper


class CustomReward(Wrapper):
    """Replaces each step's reward with `reward(timestep)`; the environment's terms are in `timestep.info`.

    `evaluate` still reports the environment's own return and metrics.

    Args:
        env: The environment to wrap.
        reward: A pure function from one episode's `TimeStep` to a scalar.
    """

    informs_critic = True

    def __init__(self, env: Environment, reward: Callable[[TimeStep], Any]) -> None:
        super().__init__(env)
        self.reward = reward
        self._absorbing = env.episodic() is env

    def reset(self, key: jax.Array, params: Any) -> tuple[Any, TimeStep]:
        state, timestep = self.env.reset(key, params)
        return (state, timestep.done), timestep

    def step(self, key: jax.Array, state: Any, action: Any, params: Any) -> tuple[Any, TimeStep]:
        inner, was_done = state
        inner, timestep = self.env.step(key, inner, action, params)
        reward = jnp.where(was_done & self._absorbing, 0, self.reward(timestep)).astype(timestep.reward.dtype)
        return (inner, timestep.done), timestep.replace(reward=reward)

    def inner_state(self, state: Any) -> Any:
        return state[0]

    def critic_potential(self, state: Any, params: Any) -> None:
        """The environment's own is an estimate of another return."""

    def _rewards_by_part(self, before: Any, action: Any, after: Any, params: Any) -> None:
        """Those are parts of another reward."""

    def episodic(self, *, own_reward: bool = False) -> Environment:
        inner = self.env.episodic(own_reward=own_reward)
        if own_reward:
            return inner
        return self if inner is self.env else CustomReward(inner, self.reward)
