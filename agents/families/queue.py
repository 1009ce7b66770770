"""The agent of `Queue-v0`."""

from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.distributions import Categorical, Distribution
from jaxcluster.agents.layers import SMALL, EachEntity, Linear, hidden
from jaxcluster.core.environment import Environment
from jaxcluster.envs.queue import Observation, features, tradeoffs
from jaxcluster.envs.queue.tradeoffs import Tradeoffs

_SHARPNESS = 5  # logits for each unit of the rule's sum, so that a new agent explores only where the rule is unsure


class WindowNetwork(nn.Module):
    """The network of release 0.1, which learns all its scores from nothing."""

    width: int = 24

    @nn.compact
    def __call__(self, observation: Any) -> tuple[Distribution, jax.Array]:
        seen = features.of(observation)
        context = nn.relu(hidden(self.width, "context")(seen.cluster))
        jobs = nn.relu(EachEntity(self.width, name="jobs")(seen.jobs, hidden(self.width, "job_context")(context)))
        scores = EachEntity(1, SMALL, name="job_scores")(jobs)[0]
        wait = nn.Dense(1, kernel_init=SMALL, name="wait_score")(context)

        critic = nn.relu(hidden(2 * self.width, "critic")(jnp.concatenate([seen.cluster, seen.outlook])))
        critic = nn.relu(hidden(self.width, "critic_2")(critic))
        value = nn.Dense(1, kernel_init=SMALL, name="value")(jnp.concatenate([critic, seen.outlook]))[0]
        return Categorical(jnp.append(scores, wait), observation.action_mask), value


class _Places(NamedTuple):
    """A `Categorical` for each episode of a batch, which is the last axis."""

    logits: jax.Array
    mask: jax.Array

    def noise(self, key: jax.Array) -> jax.Array:
        return key

    def choose(self, keys: jax.Array) -> jax.Array:
        return jax.vmap(lambda own, key: Categorical(*own).sample(key), -1)(self, keys)

    def action(self, choices: jax.Array) -> jax.Array:
        return choices

    def score_choices(self, choices: jax.Array) -> tuple[jax.Array, jax.Array]:
        return jax.vmap(lambda own, choice: Categorical(*own).score(choice), -1)(self, choices)


class TradeoffNetwork(nn.Module):
    """Scores each job in the window against waiting, by `tradeoffs.RULE` and a learned correction, which starts near 0.

    No weight depends on the window's size. Arrays are [features, window, batch], or the same without the last axis.
    """

    width: int = 24
    _whole_batch: ClassVar[bool] = True

    def features(self, batch: Observation) -> Tradeoffs:
        return jax.vmap(tradeoffs.of, out_axes=-1)(batch)

    def __call__(self, observation: Observation) -> tuple[Distribution, jax.Array]:
        logits, value = self._heads(tradeoffs.of(observation))
        return Categorical(logits, observation.action_mask), value

    def on_features(self, seen: Tradeoffs) -> tuple[_Places, jax.Array]:
        logits, value = self._heads(seen)
        return _Places(logits, seen.mask), value

    @nn.compact
    def _heads(self, seen: Tradeoffs) -> tuple[jax.Array, jax.Array]:
        def layer(name: str, inputs: jax.Array, width: int = self.width) -> jax.Array:
            return nn.relu(Linear(width, name=name)(inputs))

        def by_job(name: str, context: jax.Array, scale: float) -> jax.Array:
            own = scale * Linear(self.width, name=f"{name}_jobs")(seen.jobs)
            offset = Linear(self.width, name=f"{name}_context")(context)
            return Linear(1, SMALL, name=f"{name}_output")(nn.relu(own + offset[:, None]))[0]

        present, cluster = seen.jobs[0], jnp.concatenate([seen.cluster, jnp.ones_like(seen.cluster[:1])])
        rule = np.pad(np.array([*tradeoffs.RULE.values()], np.float32), (0, len(seen.jobs) - len(tradeoffs.RULE)))
        weights = _SHARPNESS * (rule + self.param("term_changes", nn.initializers.zeros, rule.shape, jnp.float32))
        context = layer("context", cluster)
        scores = jnp.tensordot(weights, seen.jobs, 1) + by_job("score", context, 0.5)
        wait = Linear(1, SMALL, name="wait_score")(context)

        critic = layer("critic_2", layer("critic", jnp.concatenate([cluster, seen.outlook]), 2 * self.width))
        value = Linear(1, SMALL, name="value")(jnp.concatenate([critic, seen.outlook]))[0]
        return jnp.concatenate([scores, wait]), value + (present * by_job("value", critic, 1)).sum(0) / 16


NETWORKS = (TradeoffNetwork, WindowNetwork)


def network(env: Environment, config: TrainConfig) -> nn.Module:
    return TradeoffNetwork(config.width)
