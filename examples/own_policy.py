"""Tunes a policy of your own, and sets it against a baseline on the same episodes."""

from typing import Any

import jax
import jax.numpy as jnp

import jaxcluster
from jaxcluster.envs.autotune import Action, Entry


class Thermostat(jaxcluster.Policy, jaxcluster.Params):
    """Adds a GPU when the pool is full, drops one when it is idle, and deals with drift."""

    idle_below: float = jaxcluster.param(0.7, low=0, high=1)

    def act(self, key: jax.Array, memory: Any, observation: jax.Array) -> tuple[Any, jax.Array]:
        utilization, drift = observation[Entry.GPU_UTILIZATION], observation[Entry.DRIFT_SCORE]
        rules = {
            Action.LIGHTWEIGHT_MODE: drift > 0.3,
            Action.POOL_UP: utilization > 0.99,
            Action.POOL_DOWN: utilization < self.idle_below,
        }
        return memory, jnp.select(list(rules.values()), list(rules), Action.DO_NOTHING)


env = jaxcluster.make("Autotune-v0")
tuning = jaxcluster.tune(env, Thermostat(), episodes=64, rounds=3)
print(tuning.constants)
result = jaxcluster.compare(env, {"static": "static", "thermostat": tuning.policy}, episodes=256)
print(result)
