"""Actor-critic networks for any observation. Those of the built-in environments are in `families`."""

import itertools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.distributions import Categorical, Distribution, Independent
from jaxcluster.agents.layers import SMALL, hidden
from jaxcluster.core import spaces
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError
from jaxcluster.core.policy import action_mask_of


class MlpNetwork(nn.Module):
    """Two hidden layers over the flattened observation, for a `Discrete` or `MultiDiscrete` action.

    Attributes:
        choices: The number of values of each part of the action.
        start: The least value of each part. None stands for a single integer, which an `action_mask` in the
            observation then limits.
        width: Of the hidden layers.
    """

    choices: tuple[int, ...]
    start: tuple[int, ...] | None = None
    width: int = 64

    @nn.compact
    def __call__(self, observation: Any) -> tuple[Distribution, jax.Array]:
        flat = _flattened(observation)

        def torso(name: str) -> jax.Array:
            return nn.tanh(hidden(self.width, f"{name}_2")(nn.tanh(hidden(self.width, f"{name}_1")(flat))))

        logits = nn.Dense(sum(self.choices), kernel_init=SMALL, name="scores")(torso("actor"))
        value = nn.Dense(1, name="value")(torso("critic"))[0]
        return _over_choices(self, logits, observation), value


class RecurrentMlpNetwork(nn.Module):
    """A hidden layer and a gated recurrent unit over the flattened observation. Its options are `MlpNetwork`'s."""

    choices: tuple[int, ...]
    start: tuple[int, ...] | None = None
    width: int = 64

    @nn.nowrap
    def initial_carry(self, observation: Any) -> jax.Array:
        return jnp.zeros(self.width, jnp.float32)

    @nn.compact
    def __call__(self, carry: jax.Array, observation: Any) -> tuple[jax.Array, Distribution, jax.Array]:
        seen = nn.tanh(hidden(self.width, "input")(_flattened(observation)))
        carry, _ = nn.GRUCell(self.width, recurrent_kernel_init=nn.initializers.lecun_uniform(), name="gru")(
            carry, seen
        )
        known = jnp.concatenate([seen, carry])
        logits = nn.Dense(sum(self.choices), kernel_init=SMALL, name="scores")(known)
        value = nn.Dense(1, name="value")(nn.tanh(hidden(self.width, "critic")(known)))[0]
        return carry, _over_choices(self, logits, observation), value


def _flattened(observation: Any) -> jax.Array:
    return jnp.concatenate([jnp.ravel(leaf).astype(jnp.float32) for leaf in jax.tree.leaves(observation)])


def _over_choices(network: MlpNetwork | RecurrentMlpNetwork, logits: jax.Array, observation: Any) -> Distribution:
    if network.start is None:
        return Categorical(logits, action_mask_of(observation))
    parts = jnp.split(logits, list(itertools.accumulate(network.choices[:-1])))
    return Independent([Categorical(part) for part in parts], network.start)


def mlp_for(env: Environment, config: TrainConfig) -> nn.Module:
    """The network of an environment whose family names none."""
    actions, mlp = env.action_space, RecurrentMlpNetwork if config.recurrent else MlpNetwork
    if isinstance(actions, spaces.Discrete):
        return mlp((actions.n,), None, 4 * config.width)
    if isinstance(actions, spaces.MultiDiscrete):
        return mlp(tuple(actions.nvec.tolist()), tuple(actions.low.tolist()), 4 * config.width)
    raise UsageError(f"no built-in network has the action space {actions!r}; pass a network of your own")
