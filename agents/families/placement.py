"""The agent of `Placement-v0`. Arrays are [features, shortlist, batch]; one observation has no last axis."""

from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.distributions import ILLEGAL, Distribution
from jaxcluster.agents.layers import SMALL, Linear
from jaxcluster.core.environment import Environment
from jaxcluster.core.keys import Stream
from jaxcluster.envs.placement import features
from jaxcluster.envs.placement.features import SHORTLIST, Features

_SHARPNESS = 500.0  # logits for each GPU of waste
_STRETCH = 4.0  # of the network's logits, so that small weights can overrule the rule


class Shortlisted:
    """One node of the shortlist, drawn from logits of [shortlist, ...]."""

    def __init__(self, logits: jax.Array, seen: Features) -> None:
        self._log_probs, self._seen = jax.nn.log_softmax(jnp.where(seen.listed, logits, ILLEGAL), 0), seen

    def noise(self, key: jax.Array) -> jax.Array:
        return -jnp.log(-jnp.log(jnp.maximum(Stream(key).uniform(SHORTLIST), 2.0**-25)))

    def choose(self, gumbel: jax.Array | float) -> jax.Array:
        return jax.lax.argmax(self._log_probs + gumbel, 0, jnp.int32)

    def _is(self, taken: jax.Array) -> jax.Array:
        return jax.lax.broadcasted_iota(jnp.int32, self._log_probs.shape, 0) == taken

    def action(self, taken: jax.Array) -> jax.Array:
        return jnp.where(self._is(taken), self._seen.actions, 0).sum(1, dtype=jnp.int32)

    def score_choices(self, taken: jax.Array) -> tuple[jax.Array, jax.Array]:
        log_probs = self._log_probs
        return jnp.where(self._is(taken), log_probs, 0).sum(0), -(jnp.exp(log_probs) * log_probs).sum(0)

    def sample(self, key: jax.Array) -> jax.Array:
        return self.action(self.choose(self.noise(key)))

    def mode(self) -> jax.Array:
        return self.action(self.choose(0.0))

    def score(self, action: jax.Array) -> tuple[jax.Array, jax.Array]:
        return self.score_choices(jnp.argmax(self._seen.listed & (self._seen.actions[0] == action[0]), 0))


class ShortlistNetwork(nn.Module):
    """Scores nodes of `Placement-v0` with shared weights, none of which depends on the size of the cluster.

    It chooses among the six distinct nodes that `least_waste` likes best, and learns a correction to that rule.

    Attributes:
        width: The width of the hidden layers.
    """

    width: int = 24

    _whole_batch: ClassVar[bool] = True

    def features(self, batch: Any) -> Features:
        return jax.vmap(features.of, out_axes=-1)(batch)

    def __call__(self, observation: Any) -> tuple[Distribution, jax.Array]:
        return self.on_features(features.of(observation))

    @nn.compact
    def on_features(self, seen: Features) -> tuple[Shortlisted, jax.Array]:
        context, critic = (Linear(self.width, name=name)(seen.context) for name in ("context", "critic"))
        actor = nn.relu(Linear(self.width, name="nodes")(seen.nodes) + context[:, None])
        correction = Linear(1, nn.initializers.zeros, name="scores")(actor)[0]
        value = Linear(1, SMALL, name="value")(nn.relu(critic))[0]
        return Shortlisted(_STRETCH * correction - _SHARPNESS * seen.waste, seen), value


NETWORKS = (ShortlistNetwork,)


def network(env: Environment, config: TrainConfig) -> nn.Module:
    return ShortlistNetwork(config.width)
