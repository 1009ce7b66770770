"""The two agents of `Trust-v1`: the scheduler and the adversary."""

from typing import Any

import flax.linen as nn

from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.families.cluster import rows
from jaxcluster.agents.families.cluster.conduct import ConductNetwork
from jaxcluster.agents.families.cluster.networks import ClusterNetwork, RecurrentClusterNetwork
from jaxcluster.agents.memory import Memory
from jaxcluster.core.environment import Environment
from jaxcluster.envs.trust.v1 import beliefs
from jaxcluster.envs.trust.v1.memory import Notes

NOTES = Memory(Notes.blank, observing=Notes.after)


class InspectorNetwork(ClusterNetwork):
    """`ClusterNetwork` with the notes of `Trust-v1`, and the posterior over each worker's kind that they give."""

    @property
    def memory_rules(self) -> Memory | None:
        return NOTES if self.remember else None

    def features(self, batch: Any) -> rows.Rows:
        return rows.of(batch, self.remember, every_job=False, reader=beliefs.entities)


NETWORKS = (InspectorNetwork, RecurrentClusterNetwork, ConductNetwork)


def network(env: Environment, config: TrainConfig) -> nn.Module:
    if config.recurrent:
        return RecurrentClusterNetwork(config.width)
    return InspectorNetwork(config.width, config.remember)


def adversary_network(env: Environment, config: TrainConfig) -> nn.Module:
    return ConductNetwork(config.width)
