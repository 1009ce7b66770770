"""The arithmetic of PPO: advantages, the critic's scale, the loss and the gradient steps."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax import struct

from jaxcluster.agents.config import TrainConfig


class Experience(struct.PyTreeNode):
    """What a step leaves for learning."""

    observation: Any
    decision: jax.Array  # the action counted
    action: Any
    log_prob: jax.Array
    value: jax.Array
    reward: jax.Array
    elapsed: jax.Array
    done: jax.Array
    value_beyond: jax.Array  # of the last observation if the episode was cut short here, else 0


class Sample(struct.PyTreeNode):
    observation: Any
    decision: jax.Array
    action: Any
    log_prob: jax.Array
    advantage: jax.Array  # standardised
    target: jax.Array  # in the critic's units


class ValueScale(struct.PyTreeNode):
    """The running mean and variance of returns. The critic works in these units, whatever the reward's size."""

    mean: jax.Array
    variance: jax.Array
    updates: jax.Array  # float32, counted up to the 100 that are averaged

    @classmethod
    def initial(cls) -> "ValueScale":
        return cls(jnp.float32(0), jnp.float32(0), jnp.float32(0))

    def updated(self, returns: jax.Array) -> "ValueScale":
        updates = jnp.minimum(self.updates + 1, 100)
        rate, shift = 1 / updates, returns.mean() - self.mean
        variance = (1 - rate) * (self.variance + rate * shift**2) + rate * returns.var()
        return ValueScale(self.mean + rate * shift, variance, updates)

    def to_returns(self, output: jax.Array) -> jax.Array:
        return self.mean + jnp.sqrt(self.variance + 1e-12) * output

    def to_units(self, returns: jax.Array) -> jax.Array:
        return (returns - self.mean) / jnp.sqrt(self.variance + 1e-12)


def advantages(steps: Experience, last_value: jax.Array, discount: Any, gae_lambda: Any) -> jax.Array:
    """Generalised advantage estimates along the first axis. Nothing crosses the end of an episode."""

    def backwards(carry: tuple[jax.Array, jax.Array], step: Experience) -> tuple[Any, jax.Array]:
        next_value, next_advantage = carry
        future = jnp.where(step.done, step.value_beyond, next_value + gae_lambda * next_advantage)
        advantage = step.reward + discount**step.elapsed * future - step.value
        return (step.value, advantage), advantage

    return jax.lax.scan(backwards, (last_value, jnp.zeros_like(last_value)), steps, reverse=True)[1]


def flat_batch(rollout: Any) -> Any:
    """Every leaf with its first two axes as one. A rollout of [steps, episodes] comes out in order of time."""
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), rollout)


def _mean_where(values: jax.Array, mask: jax.Array) -> jax.Array:
    return jnp.where(mask, values, 0).sum() / jnp.maximum(mask.sum(dtype=jnp.float32), 1)


def against_peers(steps: Experience, returns: jax.Array, group: int) -> tuple[jax.Array, jax.Array]:
    """Each return less the mean that its group had at the same simulated time; and where that holds.

    Neighbouring episodes began together on the same jobs, so it holds until each one's first end.
    """
    first = jnp.cumsum(steps.done, 0, jnp.int32) - steps.done == 0
    elapsed = jnp.where(first, steps.elapsed, 0)
    time = jnp.concatenate([jnp.zeros_like(elapsed[:1]), jnp.cumsum(elapsed, 0)[:-1]])
    curve = jnp.where(first, returns, jnp.where(first & steps.done, steps.value_beyond, 0).sum(0))

    def baselines(time: jax.Array, curve: jax.Array) -> jax.Array:
        return jax.vmap(jnp.interp, (None, 1, 1))(time, time, curve).mean(0)

    by_group = (column.reshape(len(time), -1, group) for column in (time, curve))
    return returns - jax.vmap(baselines, 1, 1)(*by_group).reshape(time.shape), first


def to_samples(
    steps: Experience, last_value: jax.Array, scale: ValueScale, config: TrainConfig
) -> tuple[Sample, ValueScale]:
    """A rollout of [steps, episodes] as samples of that shape, and the critic's scale with it taken in."""
    advantage = advantages(steps, last_value, config.discount, config.gae_lambda)
    returns = advantage + steps.value
    scale = scale.updated(returns)
    if config.shared_episodes > 1:
        advantage, first = against_peers(steps, returns, config.shared_episodes)
        steps = steps.replace(decision=steps.decision & first)
    advantage -= _mean_where(advantage, steps.decision)
    advantage /= jnp.sqrt(_mean_where(advantage**2, steps.decision)) + 1e-8
    samples = Sample(
        steps.observation, steps.decision, steps.action, steps.log_prob, advantage, scale.to_units(returns)
    )
    return samples, scale


def loss(
    weights: Any, network: nn.Module, batch: Sample, config: TrainConfig
) -> tuple[jax.Array, dict[str, jax.Array]]:
    def forward(observation: Any, action: Any) -> tuple[jax.Array, jax.Array, jax.Array]:
        distribution, value = network.apply({"params": weights}, observation)
        return *distribution.score(action), value  # type: ignore[return-value]

    log_prob, entropy, value = jax.vmap(forward)(batch.observation, batch.action)
    log_ratio = jnp.where(batch.decision, log_prob - batch.log_prob, 0)
    ratio = jnp.exp(log_ratio)
    gain = jnp.minimum(ratio * batch.advantage, ratio.clip(1 - config.clip, 1 + config.clip) * batch.advantage)
    parts = {
        "policy_loss": -_mean_where(gain, batch.decision),
        "value_loss": jnp.mean((value - batch.target) ** 2),
        "entropy": _mean_where(entropy, batch.decision),
        "approx_kl": _mean_where(ratio - 1 - log_ratio, batch.decision),
    }
    critic, bonus = config.value_weight * parts["value_loss"], config.entropy_weight * parts["entropy"]
    return parts["policy_loss"] + critic - bonus, parts


def optimizer(config: TrainConfig) -> optax.GradientTransformation:
    adam = optax.adam(config.learning_rate, b2=0.99, eps=1e-6)
    return optax.flatten(optax.chain(optax.clip_by_global_norm(config.max_grad_norm), adam))


def annealed(config: TrainConfig, update: Any, updates: Any) -> TrainConfig:
    """The settings for an update, counted from 0. The schedules reach their end at the last of `updates`."""
    progress = update.astype(jnp.float32) / jnp.maximum(updates - 1, 1).astype(jnp.float32)
    left = 1 - progress + progress * config.final_fraction
    horizon = config.first_horizon ** (1 - progress) * config.last_horizon**progress
    rates = {"learning_rate": left * config.learning_rate, "entropy_weight": left * config.entropy_weight}
    return config.replace(**rates, first_horizon=horizon)


def shuffled(key: jax.Array, config: TrainConfig) -> jax.Array:
    """int32[gradient steps, blocks, share]: which of its own samples each block of episodes gives to each minibatch.

    No sample leaves its block, so devices that hold whole blocks exchange none, and their number changes nothing.
    """
    rows = jnp.arange(config.batch_size // config.blocks, dtype=jnp.int32)
    keys = jax.random.split(key, (config.epochs, config.blocks))
    orders = jax.vmap(jax.vmap(lambda key: jax.random.permutation(key, rows)))(keys)
    orders = orders.reshape(config.epochs, config.blocks, config.minibatches, -1).swapaxes(1, 2)
    return orders.reshape(config.epochs * config.minibatches, config.blocks, -1)


def minibatch(samples: Sample, rows: jax.Array) -> Sample:
    """The samples that one entry of `shuffled` names, as a flat batch."""

    def from_block(block: jax.Array, rows: jax.Array) -> jax.Array:
        episode, step = jax.lax.div(rows, jnp.int32(len(block))), jax.lax.rem(rows, jnp.int32(len(block)))
        return block.at[step, episode].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def gather(leaf: jax.Array) -> jax.Array:
        return jax.vmap(from_block, (1, 0))(leaf.reshape(len(leaf), len(rows), -1, *leaf.shape[2:]), rows)

    return flat_batch(jax.tree.map(gather, samples))


def improve(
    key: jax.Array,
    network: nn.Module,
    weights: Any,
    optimizer_state: Any,
    samples: Sample,
    config: TrainConfig,
) -> tuple[Any, Any, dict[str, jax.Array]]:
    """All the gradient steps on one rollout, and the mean of each part of their loss."""

    def step(carry: tuple[Any, Any], rows: jax.Array) -> tuple[Any, dict[str, jax.Array]]:
        weights, optimizer_state = carry
        gradient, parts = jax.grad(loss, has_aux=True)(weights, network, minibatch(samples, rows), config)
        change, optimizer_state = optimizer(config).update(gradient, optimizer_state)
        return (optax.apply_updates(weights, change), optimizer_state), parts

    (weights, optimizer_state), parts = jax.lax.scan(step, (weights, optimizer_state), shuffled(key, config))
    return weights, optimizer_state, jax.tree.map(jnp.mean, parts)
