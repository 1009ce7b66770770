"""Trains a linear policy with evolution strategies, using only `reset` and `step`."""

from typing import Any

import jax
import jax.numpy as jnp

import jaxcluster
from jaxcluster.envs.autotune import Action, Entry

env = jaxcluster.make("Autotune-v0", max_steps=96)
params = env.default_params
PAIRS, SPREAD, STEP_SIZE = 64, 0.3, 0.5


def episode_return(weights: jax.Array, key: jax.Array) -> jax.Array:
    def step(carry: Any, key: jax.Array) -> tuple[Any, jax.Array]:
        state, observation = carry
        action = jnp.argmax(weights @ jnp.append(observation, 1))
        state, timestep = env.step(key, state, action, params)
        return (state, timestep.observation), timestep.reward

    keys = jax.random.split(key, env.max_steps + 1)
    state, timestep = env.reset(keys[0], params)
    return jax.lax.scan(step, (state, timestep.observation), keys[1:])[1].sum()


@jax.jit
def update(weights: jax.Array, key: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each direction is tried both ways on one episode, and the weights move towards the winners."""
    for_directions, for_episodes = jax.random.split(key)
    directions = jax.random.normal(for_directions, (PAIRS, *weights.shape))
    candidates = weights + SPREAD * jnp.stack([directions, -directions])
    returns = jax.vmap(jax.vmap(episode_return), (0, None))(candidates, jax.random.split(for_episodes, PAIRS))
    return weights + STEP_SIZE * jnp.tensordot(jnp.sign(returns[0] - returns[1]), directions, 1) / PAIRS, returns.mean()


features = len(Entry) + 1  # and a constant
weights, history = jnp.zeros((len(Action), features)), []
for generation, key in enumerate(jax.random.split(jax.random.key(0), 41)):
    weights, mean = update(weights, key)
    history.append(float(mean))
    if generation % 10 == 0:
        print(f"generation {generation}: return {history[-1]:.1f}")
