"""The agent of `Dag-v0`, after Decima's: a graph network, and its choice of a stage and a limit."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.distributions import Categorical, Distribution
from jaxcluster.agents.layers import SMALL, EachEntity, hidden
from jaxcluster.core.environment import Environment
from jaxcluster.core.keys import fold_in
from jaxcluster.dynamics.arrays import take
from jaxcluster.envs.dag import features
from jaxcluster.envs.dag.types import Observation


class StageAndLimit:
    """An action of `Dag-v0`: a stage, then a limit on its job's executors. With no stage to choose, all idle.

    Limits beyond what can be granted are one action, and their probabilities are added. The entropy is that of both
    choices, over the most that it could be.

    Args:
        seen: The observation of one episode.
        stage_logits: float32[slots, stages].
        limit_logits: float32[slots, executors], for each job's limits from 1 on.
    """

    def __init__(self, seen: Observation, stage_logits: jax.Array, limit_logits: jax.Array) -> None:
        self._seen, self._limit_logits = seen, limit_logits
        self._counts = jnp.arange(1, seen.executors + 1, dtype=jnp.int32) - seen.base[:, None]
        self._mask = seen.stages.schedulable & (seen.base < seen.executors)[:, None] & (seen.offered > 0)
        self._stages = Categorical(stage_logits.ravel(), self._mask.ravel())

    def _limits(self, job: jax.Array) -> Categorical:
        return Categorical(take(self._limit_logits, job), take(self._counts, job) > 0)

    def _granted(self, job: jax.Array, stage: jax.Array) -> jax.Array:
        """For each limit."""
        most = jnp.minimum(take(take(self._seen.stages.demand, job), stage), self._seen.offered)
        return jnp.minimum(take(self._counts, job), most)

    def _choose(self, choose: Any) -> jax.Array:
        job, stage = jnp.divmod(choose(self._stages, 0), self._mask.shape[1])
        count = take(self._granted(job, stage), choose(self._limits(job), 1))
        return jnp.where(self._mask.any(), jnp.stack([job, stage, count]), self._seen.idle)

    def sample(self, key: jax.Array) -> jax.Array:
        return self._choose(lambda part, index: part.sample(fold_in(key, index)))

    def mode(self) -> jax.Array:
        return self._choose(lambda part, index: part.mode())

    def score(self, action: jax.Array) -> tuple[jax.Array, jax.Array]:
        (job, stage, count), (slots, width) = action, self._mask.shape
        log_prob, entropy = self._stages.score(job * width + stage)
        log_prob += self._limits(job).log_prob_of_any((self._granted(job, stage) == count) & (job >= 0))
        limit_entropies = jax.vmap(lambda *row: Categorical(*row).score(0)[1])(self._limit_logits, self._counts > 0)
        entropy += self._stages.probabilities().reshape(slots, width).sum(1) @ limit_entropies
        left = (self._seen.stages.unstarted + self._seen.stages.running > 0).sum(dtype=jnp.float32)
        entropy /= jnp.log(jnp.maximum(left * self._seen.executors, 2))
        return jnp.where(self._mask.any(), log_prob, 0), jnp.where(self._mask.any(), entropy, 0)


class GraphNetwork(nn.Module):
    """Embeds each stage with messages from its children, then sums up each job and the cluster.

    No weight depends on the number of stages, jobs or executors. A limit's logit falls with its distance, in
    logarithms, from a number that the network names for each job.

    Attributes:
        width: Of the hidden layers.
        rounds: Of messages, and so how many stages ahead they come from.
    """

    width: int = 24
    rounds: int = 2

    @nn.compact
    def __call__(self, observation: Any) -> tuple[Distribution, jax.Array]:
        seen, cells, narrow = features.of(observation), observation.stages.demand.shape, max(self.width // 3, 2)
        own = stages = nn.relu(EachEntity(narrow, name="stages")(seen.stages))
        send, receive = EachEntity(narrow, name="send"), EachEntity(narrow, name="receive")
        for _ in range(self.rounds):
            messages = jnp.einsum("fjc,jcp->fjp", nn.relu(send(stages)).reshape(-1, *cells), seen.edges)
            stages = own + nn.relu(receive(messages.reshape(own.shape)))

        summaries = (stages * seen.left).reshape(-1, *cells).sum(2) / 16
        jobs = nn.relu(EachEntity(self.width, name="jobs")(jnp.concatenate([seen.jobs, summaries])))
        everyone = jnp.concatenate([seen.cluster, jobs @ seen.active / jnp.maximum(seen.active.sum(), 1)])
        context = nn.relu(hidden(self.width, "context")(everyone))
        jobs = nn.relu(EachEntity(self.width, name="job_head")(jobs, hidden(self.width, "job_context")(context)))
        outputs = EachEntity(narrow + 4, SMALL, name="job_scores")(jobs)
        (urgency, size, firmness, worth), query = outputs[:4], outputs[4:]
        stage_logits = urgency[:, None] + (query[:, :, None] * stages.reshape(-1, *cells)).sum(0) / 2
        distance = np.log(np.arange(1, observation.executors + 1, dtype=np.float32) / 8) - size[:, None]
        limit_logits = -nn.softplus(firmness)[:, None] * distance**2

        critic = nn.relu(hidden(2 * self.width, "critic")(jnp.concatenate([everyone, seen.outlook])))
        value = nn.Dense(1, kernel_init=SMALL, name="value")(jnp.concatenate([critic, 4 * seen.outlook]))[0]
        return StageAndLimit(observation, stage_logits, limit_logits), value + worth @ seen.active / 8


NETWORKS = (GraphNetwork,)


def network(env: Environment, config: TrainConfig) -> nn.Module:
    return GraphNetwork(config.width)
