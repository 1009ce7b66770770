"""Nine PPO runs in one compiled program: three learning rates by three seeds."""

import jax
import jax.numpy as jnp

import jaxcluster
from jaxcluster.agents import PPO, TrainConfig

env = jaxcluster.make("Autotune-v0", max_steps=100)
config = TrainConfig.suited_to(env, steps=100_000, num_envs=32)
rates, seeds = jnp.array([3e-4, 3e-3, 3e-2]), jnp.arange(3)


def train_and_score(rate: jax.Array, seed: jax.Array) -> jax.Array:
    ppo = PPO(env, config.replace(learning_rate=rate))
    state, _reports = jax.lax.scan(lambda state, _: ppo.update(state), ppo.init(seed), length=config.updates)
    play = jax.vmap(lambda key: jaxcluster.rollout(env, ppo.policy(state), key).reward.sum())
    return play(jax.random.split(jax.random.key(1), 64)).mean()


over_seeds = jax.vmap(train_and_score, (None, 0))
returns = jax.jit(jax.vmap(over_seeds, (0, None)))(rates, seeds)
for rate, by_seed in zip(rates, returns, strict=True):
    print(
        f"learning rate {rate:.4f}: mean return {by_seed.mean():.1f}, from {by_seed.min():.1f} to {by_seed.max():.1f}"
    )
