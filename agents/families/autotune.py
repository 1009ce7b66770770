"""The agent of `Autotune-v0`."""

from typing import Any, ClassVar

import flax.linen as nn
import jax

from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.distributions import Distribution
from jaxcluster.agents.memory import Memory
from jaxcluster.agents.networks import MlpNetwork, mlp_for
from jaxcluster.core.environment import Environment
from jaxcluster.envs.autotune import ACTIONS, features
from jaxcluster.envs.autotune.forecast import Forecast


class PoolNetwork(nn.Module):
    """The network of release 0.1, which its runs keep. It remembers only the settings that it has chosen."""

    width: int = 8

    @property
    def memory_rules(self) -> Memory:
        return Memory(lambda _: features.first_notes(), acting=features.next_notes)

    @nn.compact
    def __call__(self, seen: Any) -> tuple[Distribution, jax.Array]:
        return MlpNetwork((len(ACTIONS),), None, 4 * self.width, name="mlp")(features.of(*seen))


class ForecastNetwork(nn.Module):
    """An MLP for `Autotune-v0` that also reads running estimates of the load, and of how often trouble comes."""

    width: int = 8

    memory_rules: ClassVar[Memory] = Memory(Forecast.first, Forecast.observing, Forecast.acting)

    @nn.compact
    def __call__(self, seen: Any) -> tuple[Distribution, jax.Array]:
        observation, forecast = seen
        return MlpNetwork((len(ACTIONS),), None, 4 * self.width, name="mlp")(forecast.inputs(observation))


NETWORKS = (ForecastNetwork, PoolNetwork)


def network(env: Environment, config: TrainConfig) -> nn.Module:
    return mlp_for(env, config) if config.recurrent else ForecastNetwork(config.width)
