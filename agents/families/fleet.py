"""The agent of `Fleet-v0`."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.distributions import Distribution
from jaxcluster.agents.layers import SMALL, EachEntity, hidden
from jaxcluster.core.environment import Environment
from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.core.keys import Stream
from jaxcluster.envs.fleet import features
from jaxcluster.envs.fleet.types import Action, Observation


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


class RankingNetwork(nn.Module):
    """Gives each job of `Fleet-v0` a priority on each type of GPU. No weight depends on the number of either.

    A job, seen against a summary of the cluster, weighs a few features of its fit to a type.

    Attributes:
        width: Of the hidden layers.
    """

    width: int = 24

    @nn.compact
    def __call__(self, observation: Any) -> tuple[Distribution, jax.Array]:
        seen = features.of(observation)
        context = nn.relu(hidden(self.width, "context")(seen.cluster))
        jobs = nn.relu(EachEntity(self.width, name="jobs")(seen.jobs, hidden(self.width, "job_context")(context)))
        outputs = EachEntity(len(seen.fits) + 3, SMALL, name="job_scores")(jobs)
        *slopes, urgency, sharing, worth = outputs
        means = sum((slope * fit for slope, fit in zip(slopes, seen.fits, strict=True)), urgency)
        pair_means = None
        if seen.pair_fits is not None:
            each = means[:, :, None] + sharing[:, None] * seen.pair_fits
            pair_means = (each + each.mT) / 2

        pooled = jobs @ seen.shown / 8
        critic = nn.relu(hidden(2 * self.width, "critic")(jnp.concatenate([seen.cluster, pooled])))
        value = nn.Dense(1, kernel_init=SMALL, name="value")(critic)[0] + worth @ seen.shown / 8
        log_spread = 4 * self.param("spread", nn.initializers.zeros, (), jnp.float32)  # the factor lets it keep up
        return Ranking(observation, means, pair_means, log_spread), value


NETWORKS = (RankingNetwork,)


def network(env: Environment, config: TrainConfig) -> nn.Module:
    return RankingNetwork(config.width)
