"""Scores a policy of your own against a baseline, on the same episodes."""

from typing import Any

import jax
import jax.numpy as jnp

import jaxcluster
from jaxcluster.envs.autotune import ACTIONS


class Thermostat(jaxcluster.Policy, jaxcluster.Params):
    """Adds a GPU when the pool is full, drops one when it is idle, and deals with drift."""

    idle_below: float = jaxcluster.param(0.7, low=0, high=1)

    def act(self, key: jax.Array, memory: Any, observation: jax.Array) -> tuple[Any, jax.Array]:
        utilization, drift = observation[3], observation[6]
        rules = {
            "lightweight_mode": drift > 0.3,
            "pool_up": utilization > 0.99,
            "pool_down": utilization < self.idle_below,
        }
        choices = [ACTIONS.index(name) for name in rules]
        return memory, jnp.select(list(rules.values()), choices, ACTIONS.index("do_nothing"))


env = jaxcluster.make("Autotune-v0")
static = jaxcluster.evaluate(env, env.baselines["static"], episodes=256, seed=0).returns
gains = {}
for idle_below in (0.5, 0.7, 0.9):  # the constant is traced, so this compiles once
    returns = jaxcluster.evaluate(env, Thermostat(idle_below=idle_below), episodes=256, seed=0).returns
    gains[idle_below] = (returns - static).mean()
    print(f"idle below {idle_below}: {gains[idle_below]:+.1f} against static")
