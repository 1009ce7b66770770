"""Each episode's return, length and metrics, as it goes."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from jaxcluster.core.environment import Environment, TimeStep
from jaxcluster.core.errors import UsageError
from jaxcluster.core.trees import select
from jaxcluster.wrappers.base import Wrapper


class _Tally(struct.PyTreeNode):
    inner: Any
    total: jax.Array
    length: jax.Array
    done: jax.Array


class EpisodeStatistics(Wrapper):
    """Adds `info["episode"]`: `return`, `length` and the metrics so far, which are final when the step is done.

    Args:
        env: The environment to wrap. Put any `AutoReset` outside.
    """

    informs_critic = True

    def __init__(self, env: Environment) -> None:
        if env.episodic() is not env:
            raise UsageError("put EpisodeStatistics inside AutoReset: AutoReset(EpisodeStatistics(env))")
        super().__init__(env)

    def reset(self, key: jax.Array, params: Any) -> tuple[Any, TimeStep]:
        state, timestep = self.env.reset(key, params)
        return self._report(_Tally(state, jnp.zeros_like(timestep.reward), jnp.int32(0), timestep.done), timestep)

    def step(self, key: jax.Array, state: Any, action: Any, params: Any) -> tuple[Any, TimeStep]:
        inner, timestep = self.env.step(key, state.inner, action, params)
        tally = _Tally(inner, state.total + timestep.reward, state.length + ~state.done, timestep.done)
        return self._report(tally, timestep)

    def restart(self, key: jax.Array, state: Any, timestep: TimeStep, params: Any) -> tuple[Any, TimeStep]:
        inner, timestep = self.env.restart(key, state.inner, timestep, params)
        tally = state.total, state.length, state.done
        return _Tally(inner, *select(timestep.done, jax.tree.map(jnp.zeros_like, tally), tally)), timestep

    def inner_state(self, state: Any) -> Any:
        return state.inner

    def _report(self, tally: _Tally, timestep: TimeStep) -> tuple[_Tally, TimeStep]:
        episode = {**self.metrics(tally), "return": tally.total, "length": tally.length}
        return tally, timestep.replace(info={**timestep.info, "episode": episode})
