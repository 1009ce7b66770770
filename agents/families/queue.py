"""The agent of `Queue-v0`."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.distributions import Categorical, Distribution
from jaxcluster.agents.layers import SMALL, EachEntity, hidden
from jaxcluster.core.environment import Environment
from jaxcluster.envs.queue import features


class WindowNetwork(nn.Module):
    """Scores each job in the window of `Queue-v0` against waiting. No weight depends on the window's size."""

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


NETWORKS = (WindowNetwork,)


def network(env: Environment, config: TrainConfig) -> nn.Module:
    return WindowNetwork(config.width)
