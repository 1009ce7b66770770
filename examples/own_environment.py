"""Defines an environment, checks it against the contract, and scores a policy on it."""

import jax
import jax.numpy as jnp

import jaxcluster
from jaxcluster import TimeStep, spaces

State = tuple[jax.Array, jax.Array]  # the step, and the requests at each server


class BalanceParams(jaxcluster.Params):
    service_probability: float = jaxcluster.param(0.4, "a server finishes a request, per step", low=0, high=1)


class Balance(jaxcluster.Environment):
    """Each step sends one request to one of three servers, and costs the number of requests in the system."""

    max_steps = 20
    observation_space = spaces.Box(0, max_steps + 2, [3], jnp.int32)
    action_space = spaces.Discrete(3)
    default_params = BalanceParams()

    def reset(self, key: jax.Array, params: BalanceParams) -> tuple[State, TimeStep]:
        queues = jax.random.randint(key, [3], 0, 3, jnp.int32)
        return (jnp.int32(0), queues), TimeStep(queues)

    def step(self, key: jax.Array, state: State, action: jax.Array, params: BalanceParams) -> tuple[State, TimeStep]:
        t, queues = state
        live = t < self.max_steps  # a finished episode stays as it is, with reward 0
        finished = jax.random.bernoulli(key, params.service_probability, [3])
        arrived = jnp.arange(3) == jnp.clip(action, 0, 2)
        t, queues = t + live, jnp.where(live, jnp.maximum(queues + arrived - finished, 0), queues)
        reward = jnp.where(live, -queues.sum(dtype=jnp.float32), 0)
        return (t, queues), TimeStep(queues, reward, truncated=t >= self.max_steps)


jaxcluster.register("Balance-v0", Balance)
env = jaxcluster.make("Balance-v0")
jaxcluster.testing.check_env(env)
returns = jaxcluster.evaluate(env, env.baselines["random"], episodes=256).returns
print(f"the contract holds; random routing returns {returns.mean():.1f}")
