"""The agents of `Dag-v0`: one that corrects a rule, and a graph network after Decima's."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.distributions import Categorical, Distribution
from jaxcluster.agents.layers import SMALL, ZERO, EachEntity, hidden
from jaxcluster.core.environment import Environment
from jaxcluster.core.keys import Stream, fold_in
from jaxcluster.dynamics.arrays import take
from jaxcluster.envs.dag import advice, features
from jaxcluster.envs.dag.types import Observation

_FIRST_TEMPERATURE = 0.2  # of the choice of a stage, in a new `StageNetwork`
_FIRST_SPREAD = 0.06  # and of the logarithm of a count
_CORRECTION = 0.25  # scales its outputs, so that the critic learns sooner than the policy moves


class StageAndCount:
    """An action of `Dag-v0`: a stage, then its executors. With no stage to choose, all idle.

    The count's logarithm has a logistic distribution. The count is then rounded, and kept to what can be granted. The
    entropy is that of the stage alone.

    Args:
        seen: The observation of one episode.
        stage_logits: float32[slots, stages].
        log_counts: float32[slots, stages], the median of that logarithm.
        spread: Its scale.
    """

    def __init__(self, seen: Observation, stage_logits: jax.Array, log_counts: jax.Array, spread: jax.Array) -> None:
        self._seen, self._log_counts, self._spread = seen, log_counts.ravel(), spread
        self._mask = seen.stages.schedulable & (seen.offered > 0)
        self._stages = Categorical(stage_logits.ravel(), self._mask.ravel())

    def _most(self, cell: jax.Array) -> jax.Array:
        return jnp.minimum(take(self._seen.stages.demand.ravel(), cell), self._seen.offered)

    def _action(self, cell: jax.Array, noise: Any) -> jax.Array:
        wanted = jnp.exp(take(self._log_counts, cell) + self._spread * noise)
        count = jnp.round(wanted).clip(1, self._most(cell)).astype(jnp.int32)
        return jnp.where(self._mask.any(), jnp.stack([*jnp.divmod(cell, self._mask.shape[1]), count]), self._seen.idle)

    def sample(self, key: jax.Array) -> jax.Array:
        noise = jax.scipy.special.logit(Stream(fold_in(key, 1)).uniform())
        return self._action(self._stages.sample(fold_in(key, 0)), noise)

    def mode(self) -> jax.Array:
        return self._action(self._stages.mode(), 0)

    def score(self, action: jax.Array) -> tuple[jax.Array, jax.Array]:
        cell, count = action[0] * self._mask.shape[1] + action[1], jnp.maximum(action[2], 1).astype(jnp.float32)
        log_prob, entropy = self._stages.score(cell)
        low, high = ((jnp.log(count + side) - take(self._log_counts, cell)) / self._spread for side in (-0.5, 0.5))
        could_be_less, could_be_more = count > 1, count < self._most(cell)
        # The logarithm of sigmoid(high) - sigmoid(low), in three terms that stay finite far from the median.
        log_prob += jnp.where(could_be_less, nn.log_sigmoid(-low), 0)
        log_prob += jnp.where(could_be_more, nn.log_sigmoid(high), 0)
        log_prob += jnp.where(could_be_less & could_be_more, jnp.log(-jnp.expm1(low - high)), 0)
        return jnp.where(self._mask.any(), log_prob, 0), jnp.where(self._mask.any(), entropy, 0)


def _value(width: int, everyone: jax.Array, outlook: jax.Array) -> jax.Array:
    critic = nn.relu(hidden(2 * width, "critic")(jnp.concatenate([everyone, outlook])))
    return nn.Dense(1, kernel_init=SMALL, name="value")(jnp.concatenate([critic, 4 * outlook]))[0]


def _in_context(width: int, jobs: jax.Array, cluster: jax.Array, active: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each job's hidden layer, which sees a summary of them all; and that summary."""
    jobs = nn.relu(EachEntity(width, name="jobs")(jobs))
    everyone = jnp.concatenate([cluster, jobs @ active / jnp.maximum(active.sum(), 1)])
    context = nn.relu(hidden(width, "context")(everyone))
    return nn.relu(EachEntity(width, name="job_head")(jobs, hidden(width, "job_context")(context))), everyone


class StageNetwork(nn.Module):
    """Corrects the score and the count that a fixed rule gives each stage. A new network follows the rule.

    Each job, seen against the others, weighs the features of its stages. No weight depends on the number of stages,
    jobs or executors.

    Attributes:
        width: Of the hidden layers.
    """

    width: int = 24

    @nn.compact
    def __call__(self, observation: Any) -> tuple[Distribution, jax.Array]:
        rule, active = advice.of(observation), observation.jobs.active.astype(jnp.float32)
        jobs, everyone = _in_context(self.width, rule.jobs / 2, rule.cluster / 2, active)

        def correction(name: str) -> jax.Array:
            level, *slopes = _CORRECTION * EachEntity(len(rule.stages) + 1, ZERO, name=name)(jobs)[..., None]
            return sum((slope * row for slope, row in zip(slopes, rule.stages / 2, strict=True)), level)

        score, size = correction("score_correction"), correction("count_correction")
        temperature, spread = jnp.exp(2 * self.param("noise", ZERO, (2,)))
        logits = (rule.score + _FIRST_TEMPERATURE * score) / (_FIRST_TEMPERATURE * temperature)
        choice = StageAndCount(observation, logits, rule.log_count + _FIRST_SPREAD * size, _FIRST_SPREAD * spread)
        worth = EachEntity(1, SMALL, name="worth")(jobs)[0] @ active / 8
        return choice, _value(self.width, everyone, features.outlook(observation)) + worth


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
        jobs, everyone = _in_context(self.width, jnp.concatenate([seen.jobs, summaries]), seen.cluster, seen.active)
        outputs = EachEntity(narrow + 4, SMALL, name="job_scores")(jobs)
        (urgency, size, firmness, worth), query = outputs[:4], outputs[4:]
        stage_logits = urgency[:, None] + (query[:, :, None] * stages.reshape(-1, *cells)).sum(0) / 2
        distance = np.log(np.arange(1, observation.executors + 1, dtype=np.float32) / 8) - size[:, None]
        limit_logits = -nn.softplus(firmness)[:, None] * distance**2

        value = _value(self.width, everyone, seen.outlook)
        return StageAndLimit(observation, stage_logits, limit_logits), value + worth @ seen.active / 8


NETWORKS = (GraphNetwork, StageNetwork)


def network(env: Environment, config: TrainConfig) -> nn.Module:
    return StageNetwork(config.width)
