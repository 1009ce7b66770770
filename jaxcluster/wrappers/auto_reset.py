"""A new episode as soon as one ends."""

from typing import Any

import jax

from jaxcluster.core.environment import Environment, TimeStep
from jaxcluster.core.keys import fold_in
from jaxcluster.wrappers.base import Wrapper


class AutoReset(Wrapper):
    """The step that ends an episode returns its reward and flags, with the next episode's first observation.

    `info["final_observation"]` is always the observation that the bare step gave.

    Args:
        env: The environment to wrap.
    """

    informs_critic = True

    def __init__(self, env: Environment) -> None:
        super().__init__(env.episodic())

    def reset(self, key: jax.Array, params: Any) -> tuple[Any, TimeStep]:
        state, timestep = self.env.reset(key, params)
        return state, _with_final_observation(timestep)

    def step(self, key: jax.Array, state: Any, action: Any, params: Any) -> tuple[Any, TimeStep]:
        reset_key = fold_in(key, 0)
        state, timestep = self.env.step(key, state, action, params)
        return self.env.restart(reset_key, state, _with_final_observation(timestep), params)

    def episodic(self, *, own_reward: bool = False) -> Environment:
        return self.env.episodic(own_reward=own_reward)


def _with_final_observation(timestep: TimeStep) -> TimeStep:
    return timestep.replace(info={**timestep.info, "final_observation": timestep.observation})
