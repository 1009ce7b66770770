"""Plays many episodes at several failure rates, in one compiled call."""

import jax
import jax.numpy as jnp

import jaxcluster

env = jaxcluster.make("Autotune-v0")
keys = jax.random.split(jax.random.key(0), 64)
chances = jnp.array([0, 0.01, 0.05])


def episode_return(chance: jax.Array, key: jax.Array) -> jax.Array:
    params = env.default_params.replace(failure_probability=chance)
    return jaxcluster.rollout(env, env.baselines["threshold"], key, params).reward.sum()


over_keys = jax.vmap(episode_return, (None, 0))
returns = jax.jit(jax.vmap(over_keys, (0, None)))(chances, keys)  # [chances, episodes]
for chance, mean in zip(chances.tolist(), returns.mean(1).tolist(), strict=True):
    print(f"failure probability {chance:.2f}: return {mean:.1f}")
