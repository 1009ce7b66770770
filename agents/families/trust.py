"""The agent of `Trust-v0`."""

import flax.linen as nn

from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.families.cluster.entity import EntityNetwork
from jaxcluster.agents.families.cluster.networks import ClusterNetwork, RecurrentClusterNetwork
from jaxcluster.core.environment import Environment

NETWORKS = (ClusterNetwork, RecurrentClusterNetwork, EntityNetwork)


def network(env: Environment, config: TrainConfig) -> nn.Module:
    return RecurrentClusterNetwork(config.width) if config.recurrent else ClusterNetwork(config.width, config.remember)
