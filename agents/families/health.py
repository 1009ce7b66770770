"""The agent of `Health-v0`. Arrays are [features, nodes, batch]; one observation is the same without the last axis."""

from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.distributions import ILLEGAL, Distribution
from jaxcluster.agents.layers import SMALL, Linear
from jaxcluster.agents.memory import Memory
from jaxcluster.core.environment import Environment
from jaxcluster.core.keys import Stream
from jaxcluster.envs.health import features
from jaxcluster.envs.health.baselines import sidelining
from jaxcluster.envs.health.beliefs import Beliefs
from jaxcluster.envs.health.features import Features
from jaxcluster.envs.health.types import Order

BELIEFS = Memory(Beliefs.first, observing=Beliefs.after)

_CHOICES = len(Order) - 1  # to leave a node be, either test, or a repair
_ADVISED = 9.0  # the lead of the advised choice's logit in a new network
_SUSPECT = 4.0  # by which that lead is less for a node that is not advised to serve
_STRETCH = 4.0  # of the network's logits, so that small weights can overrule the advice


def _choices(orders: jax.Array) -> jax.Array:
    return jnp.maximum(orders - 1, 0)


class NodeOrders:
    """Tests and repairs, drawn for each node from logits of [choices, nodes, ...].

    The spares that they leave go to the riskiest of the nodes that `split` would sideline. Those depend on each
    other, so they are not drawn: one too many would idle a whole gang.
    """

    def __init__(self, logits: jax.Array, seen: Features) -> None:
        self._log_probs, self._seen = jax.nn.log_softmax(logits, 0), seen

    def noise(self, key: jax.Array) -> jax.Array:
        return Stream(key).uniform(self._log_probs.shape[1])

    def choose(self, uniform: jax.Array) -> jax.Array:
        """The first choice takes whatever rounding leaves over."""
        choice, below = jnp.zeros(uniform.shape, jnp.int32), jnp.float32(0)
        for later in range(_CHOICES - 1, 0, -1):
            below += jnp.exp(self._log_probs[later])
            choice += uniform < below
        return choice

    def action(self, taken: jax.Array) -> jax.Array:
        complete = sidelining if taken.ndim == 1 else jax.vmap(sidelining, -1, -1)
        return complete(jnp.where(taken > 0, taken + 1, 0), self._seen.risk, self._seen.room)

    def score_choices(self, taken: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The log-probability and the entropy of each node's choice."""
        rows = list(enumerate(self._log_probs))
        log_prob = sum(jnp.where(taken == choice, row, 0) for choice, row in rows)
        return jnp.asarray(log_prob), jnp.asarray(-sum(jnp.exp(row) * row for _, row in rows))

    def sample(self, key: jax.Array) -> jax.Array:
        return self.action(self.choose(self.noise(key)))

    def mode(self) -> jax.Array:
        return self.action(jax.lax.argmax(self._log_probs, 0, jnp.int32))

    def score(self, action: jax.Array) -> tuple[jax.Array, jax.Array]:
        log_prob, entropy = self.score_choices(_choices(action))
        return log_prob.sum(), entropy.sum()


class NodeNetwork(nn.Module):
    """Gives each node of `Health-v0` its order and its value, with weights that all nodes share.

    It reads the posterior of `bayes`, and learns where to test and repair otherwise than the baseline `split`.

    Attributes:
        width: The width of the hidden layer.
    """

    width: int = 16

    memory_rules: ClassVar[Memory] = BELIEFS
    _whole_batch: ClassVar[bool] = True
    _by_part: ClassVar[bool] = True

    def features(self, batch: Any) -> Features:
        return jax.vmap(features.of, out_axes=-1)(*batch)

    def __call__(self, seen: Any) -> tuple[Distribution, jax.Array]:
        distribution, values = self.on_features(features.of(*seen))
        return distribution, values.mean()

    @nn.compact
    def on_features(self, seen: Features) -> tuple[NodeOrders, jax.Array]:
        actor, critic = (nn.relu(Linear(self.width, name=name)(seen.nodes)) for name in ("actor", "critic"))
        scores = Linear(_CHOICES, nn.initializers.zeros, name="choices")(actor)
        choice = jax.lax.broadcasted_iota(jnp.int32, scores.shape, 0)
        lead = jnp.where(seen.advice == Order.SERVE, _ADVISED, _ADVISED - _SUSPECT)
        logits = jnp.where(choice == _choices(seen.advice), lead, 0) + _STRETCH * scores
        logits = jnp.where((seen.advice >= 0) | (choice == 0), logits, ILLEGAL).astype(jnp.float32)
        return NodeOrders(logits, seen), Linear(1, SMALL, name="value")(critic)[0]


NETWORKS = (NodeNetwork,)


def network(env: Environment, config: TrainConfig) -> nn.Module:
    return NodeNetwork(config.width)
