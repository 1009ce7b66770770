"""The arithmetic of PPO: advantages, the critic's scale, the loss and the gradient steps."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax.flatten_util import ravel_pytree

from jaxcluster.agents import critic
from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.minibatches import Slices
from jaxcluster.agents.models import Model, is_recurrent
from jaxcluster.agents.optimizers import optimizer
from jaxcluster.agents.shards import Shards

ALONE = Shards()
LOSSES = ("approx_kl", "entropy", "policy_loss", "value_loss")


class Inputs(struct.PyTreeNode):
    """What the loss gives the network again. The episodes are along the model's axis."""

    features: Any
    taken: Any
    carry: Any  # as the step began


class Experience(struct.PyTreeNode):
    """What a step leaves for learning, as a scalar for each episode, or for each part of each episode's action."""

    decision: jax.Array  # the action counted
    log_prob: jax.Array
    value: jax.Array  # with the potential
    potential: jax.Array | None
    reward: jax.Array
    elapsed: jax.Array
    done: jax.Array
    bootstrap_value: jax.Array  # of the last observation if the episode was cut short here, else 0


class Sample(struct.PyTreeNode):
    """What the loss needs beside the `Inputs`. The episodes are along the last axis."""

    decision: jax.Array
    log_prob: jax.Array
    advantage: jax.Array  # standardised
    target: jax.Array  # in the critic's units
    done: jax.Array
    hidden: jax.Array | None


class ValueScale(struct.PyTreeNode):
    """The running mean and variance of returns. The critic works in these units, whatever the reward's size."""

    mean: jax.Array
    variance: jax.Array
    updates: jax.Array  # float32, counted up to the 100 that are averaged

    @classmethod
    def initial(cls) -> "ValueScale":
        return cls(jnp.float32(0), jnp.float32(0), jnp.float32(0))

    def updated(self, returns: jax.Array, shards: Shards = ALONE) -> "ValueScale":
        updates, mean = jnp.minimum(self.updates + 1, 100), shards.mean(returns)
        rate, shift = 1 / updates, mean - self.mean
        variance = (1 - rate) * (self.variance + rate * shift**2) + rate * shards.mean((returns - mean) ** 2)
        return ValueScale(self.mean + rate * shift, variance, updates)

    def to_returns(self, output: jax.Array) -> jax.Array:
        return self.mean + jnp.sqrt(self.variance + 1e-12) * output

    def to_units(self, returns: jax.Array) -> jax.Array:
        return (returns - self.mean) / jnp.sqrt(self.variance + 1e-12)


def advantages(steps: Experience, last_value: jax.Array, discount: Any, gae_lambda: Any) -> jax.Array:
    """Generalised advantage estimates along the first axis. Nothing crosses the end of an episode."""

    def backwards(carry: tuple[jax.Array, jax.Array], step: Experience) -> tuple[Any, jax.Array]:
        next_value, next_advantage = carry
        future = jnp.where(step.done, step.bootstrap_value, next_value + gae_lambda * next_advantage)
        advantage = step.reward + discount**step.elapsed * future - step.value
        return (step.value, advantage), advantage

    return jax.lax.scan(backwards, (last_value, jnp.zeros_like(last_value)), steps, reverse=True)[1]


def flat_batch(rollout: Any) -> Any:
    """Every leaf with its first two axes as one. A rollout of [steps, episodes] comes out in order of time."""
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), rollout)


def _mean_where(values: jax.Array, mask: jax.Array, shards: Shards) -> jax.Array:
    total, count = shards.sum((jnp.where(mask, values, 0).sum(), mask.sum(dtype=jnp.float32)))
    return total / jnp.maximum(count, 1)


def against_peers(steps: Experience, returns: jax.Array, group: int) -> tuple[jax.Array, jax.Array]:
    """Each return less the mean that its group had at the same simulated time; and where that holds.

    Neighbouring episodes began together on the same jobs, so it holds until each one's first end.
    """
    first = jnp.cumsum(steps.done, 0, jnp.int32) - steps.done == 0
    elapsed = jnp.where(first, steps.elapsed, 0)
    time = jnp.concatenate([jnp.zeros_like(elapsed[:1]), jnp.cumsum(elapsed, 0)[:-1]])
    curve = jnp.where(first, returns, jnp.where(first & steps.done, steps.bootstrap_value, 0).sum(0))

    def baselines(time: jax.Array, curve: jax.Array) -> jax.Array:
        return jax.vmap(jnp.interp, (None, 1, 1))(time, time, curve).mean(0)

    by_group = (column.reshape(len(time), -1, group) for column in (time, curve))
    return returns - jax.vmap(baselines, 1, 1)(*by_group).reshape(time.shape), first


def to_samples(
    steps: Experience,
    hidden: jax.Array | None,
    last_value: jax.Array,
    scale: ValueScale,
    config: TrainConfig,
    shards: Shards = ALONE,
) -> tuple[Sample, ValueScale]:
    """A rollout of [steps, episodes] as samples of that shape, and the critic's scale with it taken in."""
    advantage = advantages(steps, last_value, config.discount, config.gae_lambda)
    returns, decision = advantage + steps.value, jnp.broadcast_to(steps.decision, advantage.shape)
    unexplained = returns if steps.potential is None else returns - steps.potential
    scale = scale.updated(unexplained, shards)
    if config.shared_episodes > 1:
        advantage, first = shards.own(against_peers(*shards.joined((steps, returns)), config.shared_episodes))
        decision &= first
    advantage -= _mean_where(advantage, decision, shards)
    advantage /= jnp.sqrt(_mean_where(advantage**2, decision, shards)) + 1e-8
    return Sample(decision, steps.log_prob, advantage, scale.to_units(unexplained), steps.done, hidden), scale


def raw_advantages(samples: Sample, steps: Experience, scale: ValueScale) -> jax.Array:
    """The advantages in the reward's units, from what `to_samples` gave."""
    return scale.to_returns(samples.target) + (0 if steps.potential is None else steps.potential) - steps.value


def _judge_sequences(model: Model, weights: Any, inputs: Inputs, done: jax.Array) -> tuple[jax.Array, ...]:
    """`model.score` along the first axis. Where an episode has ended, the next one's stored carry takes over."""

    def step(carry: tuple[Any, jax.Array], now: tuple[Inputs, jax.Array]) -> tuple[Any, Any]:
        (own, fresh), (inputs, done) = carry, now
        own = model.select(fresh, inputs.carry, own)
        own, judged = model.score(weights, own, inputs.features, inputs.taken)
        return (own, done), judged

    start = jax.tree.map(lambda leaf: leaf[0], inputs.carry), jnp.ones_like(done[0])
    return jax.lax.scan(step, start, (inputs, done))[1]


def loss(
    weights: tuple[Any, Any], model: Model, inputs: Inputs, batch: Sample, counts: Any, config: TrainConfig
) -> tuple[jax.Array, jax.Array]:
    """This device's part of a minibatch's loss, and of the `LOSSES`. `weights` are the network's and the critic's.

    `counts` are the minibatch's decisions and its samples, on all devices.
    """
    if is_recurrent(model.network):
        log_prob, entropy, value = _judge_sequences(model, weights[0], inputs, batch.done)
        hidden = jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), batch.hidden)
    else:
        log_prob, entropy, value = model.score(weights[0], (), inputs.features, inputs.taken)[1]
        hidden = batch.hidden
    value += critic.correction(weights[1], hidden)
    log_ratio = jnp.where(batch.decision, log_prob - batch.log_prob, 0)
    ratio = jnp.exp(log_ratio)
    gain = jnp.minimum(ratio * batch.advantage, ratio.clip(1 - config.clip, 1 + config.clip) * batch.advantage)
    of_decisions = jnp.where(batch.decision, jnp.stack([ratio - 1 - log_ratio, entropy, -gain]), 0) / counts[0]
    parts = jnp.concatenate([of_decisions, (value - batch.target)[None] ** 2 / counts[1]]).reshape(len(LOSSES), -1)
    total = of_decisions[2] - config.entropy_weight * of_decisions[1]
    total += config.value_weight * (value - batch.target) ** 2 / counts[1]
    return total.sum(), parts.sum(1)


def annealed(config: TrainConfig, update: Any, updates: Any) -> TrainConfig:
    """The settings for an update, counted from 0. The schedules end at the last of `updates`, and then stay."""
    progress = jnp.minimum(update.astype(jnp.float32) / jnp.maximum(updates - 1, 1).astype(jnp.float32), 1)
    left = 1 - progress + progress * config.final_fraction
    horizon = config.first_horizon ** (1 - progress) * config.last_horizon**progress
    rates = {"learning_rate": left * config.learning_rate, "entropy_weight": left * config.entropy_weight}
    return config.replace(**rates, first_horizon=horizon)


def update_parameters(
    model: Model,
    weights: tuple[Any, Any],
    optimizer_state: Any,
    inputs: Inputs,
    samples: Sample,
    config: TrainConfig,
    shards: Shards = ALONE,
) -> tuple[Any, Any, dict[str, jax.Array]]:
    """All the gradient steps on one rollout, and the mean of each part of their loss."""
    slices, (vector, unravel) = Slices.of(config, is_recurrent(model.network)), ravel_pytree(weights)
    indices, descent = jnp.arange(config.minibatches, dtype=jnp.int32), optimizer(config, weights)
    decisions = jnp.maximum(shards.sum(slices.sums(samples.decision.astype(jnp.float32))), 1)

    def step(carry: tuple[jax.Array, Any], now: tuple[jax.Array, jax.Array]) -> tuple[Any, jax.Array]:
        (vector, optimizer_state), (index, decisions) = carry, now
        batch = slices.take(inputs, index, model.axis), slices.take(samples, index, -1)
        counts = decisions, config.batch_size // config.minibatches * math.prod(samples.target.shape[1:-1])
        gradient, parts = jax.grad(loss, has_aux=True)(unravel(vector), model, *batch, counts, config)
        change, optimizer_state = descent.update(shards.sum(ravel_pytree(gradient)[0]), optimizer_state)
        return (vector + change, optimizer_state), parts

    order = jnp.tile(indices, config.epochs), jnp.tile(decisions, config.epochs)
    with jax.named_scope("minibatches"):
        (vector, optimizer_state), parts = jax.lax.scan(step, (vector, optimizer_state), order)
    return unravel(vector), optimizer_state, dict(zip(LOSSES, shards.sum(parts.mean(0)), strict=True))
