"""The agents of `Fleet-v0`."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.distributions import Distribution
from jaxcluster.agents.layers import SMALL, ZERO, EachEntity, hidden
from jaxcluster.core.environment import Environment
from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.core.keys import Stream
from jaxcluster.envs.fleet import assignment, features
from jaxcluster.envs.fleet.types import Action, Observation

_FIRST_SPREAD = 0.05  # of the logarithms of the jobs' weights, in a new `AssignmentNetwork`
_CORRECTION = 0.1  # scales its output, so that the noise of a gradient does not undo the rule
_LARGEST_LOG_WEIGHT = 30.0  # which keeps a total finite in float32


class Ranking:
    """An action of `Fleet-v0`: independent normal priorities, of which only those that can matter are scored.

    The entropy is that of one priority, so that its weight in the loss does not grow with the number of jobs.

    Args:
        observation: Of one episode.
        means: float32[types, jobs], the mean priority of each job on each type of GPU.
        pair_means: float32[types, jobs, jobs], the same for pairs of jobs that share a GPU; or None.
        log_spread: The logarithm of the standard deviation of every priority.
    """

    def __init__(
        self, observation: Observation, means: jax.Array, pair_means: jax.Array | None, log_spread: jax.Array
    ) -> None:
        self._seen, self._log_spread = observation, log_spread
        self._means, self._masks = [means], [observation.runnable]
        if pair_means is not None and observation.jobs.pair_throughputs is not None:
            self._means.append(pair_means)
            self._masks.append(jnp.triu(observation.jobs.pair_throughputs > 0, 1) & observation.runnable[:, None])

    def _action(self, alone: jax.Array, pairs: jax.Array | None = None) -> Action:
        return self._seen.action(alone, pair_priority=pairs)

    def sample(self, key: jax.Array) -> Action:
        stream, spread = Stream(key), jnp.exp(self._log_spread) * 2**0.5
        noises = (jax.lax.erf_inv(2 * stream.uniform(*means.shape) - (1 - 2.0**-24)) for means in self._means)
        return self._action(
            *fusion_barrier([means + spread * noise for means, noise in zip(self._means, noises, strict=True)])
        )

    def mode(self) -> Action:
        return self._action(*self._means)

    def score(self, action: Action) -> tuple[jax.Array, jax.Array]:
        log_width, precision = self._log_spread + math.log(2 * math.pi) / 2, jnp.exp(-2 * self._log_spread)
        priorities = [priority for priority in (action.priority, action.pair_priority) if priority is not None]
        parts = zip(priorities, self._means, self._masks, strict=False)
        costs = [
            jnp.where(mask, precision / 2 * (drawn - means) ** 2 + log_width, 0).sum() for drawn, means, mask in parts
        ]
        return -jnp.stack(costs).sum(), log_width + 0.5


class Assignment(Ranking):
    """An action of `Fleet-v0`: each job draws a weight, and is eligible only for the type that a plan then gives it.

    The plan fits the cluster, so the order of service is of no account. The priorities hold the weights' logarithms.

    Args:
        observation: Of one episode.
        progress: float32[types, jobs], what a round on that type does for the job. The plan weighs and sums these.
        means: float32[jobs], the mean logarithm of each job's weight.
        log_spread: The logarithm of the standard deviation of those logarithms.
    """

    def __init__(self, observation: Observation, progress: jax.Array, means: jax.Array, log_spread: jax.Array) -> None:
        super().__init__(observation, means[None], None, log_spread)
        self._progress, self._types = progress, jnp.arange(len(progress), dtype=jnp.int32)[:, None]
        self._masks = [observation.runnable.any(0) & (self._types == 0)]  # all rows of the priorities are alike

    def _action(self, alone: jax.Array, pairs: jax.Array | None = None) -> Action:
        worth = self._progress * jnp.exp(alone.clip(-_LARGEST_LOG_WEIGHT, _LARGEST_LOG_WEIGHT))
        gpu_type = assignment.assign(jax.lax.stop_gradient(worth), self._seen.jobs.gang, self._seen.gpus.up)
        return self._seen.action(alone, eligible=gpu_type == self._types)


def _each_job(width: int, jobs: jax.Array, cluster: jax.Array) -> jax.Array:
    """A hidden layer that sees each job against a summary of the cluster."""
    context = nn.relu(hidden(width, "context")(cluster))
    return nn.relu(EachEntity(width, name="jobs")(jobs, hidden(width, "job_context")(context)))


def _value(width: int, seen: features.Features, jobs: jax.Array, worth: jax.Array) -> jax.Array:
    critic = nn.relu(hidden(2 * width, "critic")(jnp.concatenate([seen.cluster, jobs @ seen.shown / 8])))
    return nn.Dense(1, kernel_init=SMALL, name="value")(critic)[0] + worth @ seen.shown / 8


class AssignmentNetwork(nn.Module):
    """Corrects the weight that a fixed rule gives each job of `Fleet-v0`. A new network follows the rule.

    No weight depends on the number of jobs or types. It never pairs jobs.

    Attributes:
        width: Of the hidden layers.
    """

    width: int = 24

    @nn.compact
    def __call__(self, observation: Any) -> tuple[Distribution, jax.Array]:
        seen, rule = features.of(observation), assignment.stakes(observation)
        jobs = _each_job(self.width, jnp.concatenate([seen.jobs, rule.in_the_way[None] - 1]), seen.cluster)
        correction = EachEntity(1, ZERO, name="correction")(jobs)[0]
        log_spread = math.log(_FIRST_SPREAD) + 4 * self.param("spread", nn.initializers.zeros, (), jnp.float32)
        value = _value(self.width, seen, jobs, EachEntity(1, SMALL, name="worth")(jobs)[0])
        return Assignment(observation, rule.progress, rule.log_weight + _CORRECTION * correction, log_spread), value


class RankingNetwork(nn.Module):
    """Gives each job of `Fleet-v0` a priority on each type of GPU. No weight depends on the number of either.

    A job, seen against a summary of the cluster, weighs a few features of its fit to a type. It is the default network
    with `packing`, as it also ranks pairs of jobs.

    Attributes:
        width: Of the hidden layers.
    """

    width: int = 24

    @nn.compact
    def __call__(self, observation: Any) -> tuple[Distribution, jax.Array]:
        seen = features.of(observation)
        jobs = _each_job(self.width, seen.jobs, seen.cluster)
        outputs = EachEntity(len(seen.fits) + 3, SMALL, name="job_scores")(jobs)
        *slopes, urgency, sharing, worth = outputs
        means = sum((slope * fit for slope, fit in zip(slopes, seen.fits, strict=True)), urgency)
        pair_means = None
        if seen.pair_fits is not None:
            each = means[:, :, None] + sharing[:, None] * seen.pair_fits
            pair_means = (each + each.mT) / 2

        value = _value(self.width, seen, jobs, worth)
        log_spread = 4 * self.param("spread", nn.initializers.zeros, (), jnp.float32)  # the factor lets it keep up
        return Ranking(observation, means, pair_means, log_spread), value


NETWORKS = (AssignmentNetwork, RankingNetwork)


def network(env: Environment, config: TrainConfig) -> nn.Module:
    packing = env.action_space.spaces.pair_priority is not None  # type: ignore[attr-defined]
    return RankingNetwork(config.width) if packing else AssignmentNetwork(config.width)
