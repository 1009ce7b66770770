"""What the critic adds to the network's value from hidden state. Only training calls it, so no policy can."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.layers import SMALL, Linear
from jaxcluster.core.environment import Environment


class Hidden(NamedTuple):
    """Of a batch of states. Each is None where the environment offers none, or the run does not use it."""

    potential: jax.Array | None = None  # [episodes], in the reward's units
    features: jax.Array | None = None  # [features, episodes], or [features, parts, episodes]


def hidden_of(env: Environment, state: Any, params: Any, config: TrainConfig, by_part: bool = False) -> Hidden:
    """Of one state. For a network that values each part of an action, the features keep their axis of parts."""
    potential = env.critic_potential(state, params) if config.credit in ("potential", "both") else None
    features = env.critic_features(state, params) if config.credit in ("features", "both") else None
    if features is not None and by_part:
        features = jnp.concatenate([features, jnp.ones_like(features[:1])])
    elif features is not None:
        features = jnp.concatenate([*map(jnp.ravel, jax.tree.leaves(features)), jnp.ones(1)], dtype=jnp.float32)
    return Hidden(None if potential is None else jnp.asarray(potential, jnp.float32), features)


class _Critic(nn.Module):
    width: int = 32

    @nn.compact
    def __call__(self, features: jax.Array) -> jax.Array:
        hidden = nn.relu(Linear(self.width, name="hidden")(features))
        return Linear(1, SMALL, name="value")(jnp.concatenate([hidden, features]))[0]


def initial_weights(key: jax.Array, hidden: Hidden) -> Any:
    return {} if hidden.features is None else _Critic().init(key, hidden.features)["params"]


def correction(weights: Any, features: jax.Array | None) -> Any:
    """What to add to the network's value, in the same units."""
    return 0 if features is None else _Critic().apply({"params": weights}, features)
