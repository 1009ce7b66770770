"""Actor-critic networks. Each maps one observation to a distribution over actions and a value."""

import itertools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxcluster.agents.cluster_network import ClusterNetwork, RecurrentClusterNetwork
from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.distributions import Categorical, ClusterDistribution, Distribution, Independent, Ranking
from jaxcluster.agents.graph import GraphNetwork
from jaxcluster.agents.layers import HIDDEN, SMALL, EachEntity, hidden
from jaxcluster.core import spaces
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError
from jaxcluster.core.policy import action_mask_of
from jaxcluster.dynamics import scheduling
from jaxcluster.dynamics.arrays import one_hot
from jaxcluster.envs.autotune import features as autotune_features
from jaxcluster.envs.autotune.env import AutotuneEnv
from jaxcluster.envs.autotune.types import ACTIONS
from jaxcluster.envs.dag.types import Observation as DagObservation
from jaxcluster.envs.fleet import features as fleet_features
from jaxcluster.envs.fleet.types import Observation as FleetObservation
from jaxcluster.envs.queue import features as queue_features
from jaxcluster.envs.queue.types import Observation as QueueObservation
from jaxcluster.envs.trust import memory as trust_memory


class EntityNetwork(nn.Module):
    """Scores jobs, GPUs and workers with weights that each kind shares, so it runs at any cluster size.

    `ClusterNetwork` does so more quickly, and this one serves the runs that began with it.
    It reads `observation.entities()`. A summary of the cluster informs each job's scores; the chosen job
    then points at a GPU and a worker. With `remember` it also has the notes of `agents.memory`.
    """

    width: int = 24
    remember: bool = False

    @nn.compact
    def __call__(self, observation: Any) -> tuple[Distribution, jax.Array]:
        seen: scheduling.Entities = trust_memory.entities(*observation) if self.remember else observation.entities()
        width, gpu_width = self.width, self.width // 2
        workers = nn.relu(EachEntity(width, name="workers")(seen.workers))
        gpus = nn.relu(EachEntity(gpu_width, name="gpus")(seen.gpus))

        # Jobs are summed, since about as many are shown at any size; workers are averaged.
        free_workers = jnp.where(seen.masks.worker, workers, 0).mean(1)
        summary = jnp.concatenate([seen.cluster, jnp.arcsinh(seen.jobs.sum(1) / 8), free_workers])
        context = nn.relu(hidden(2 * width, "context")(summary))
        by_job = seen.jobs
        if seen.owner is not None:
            owns = seen.owner == jnp.arange(workers.shape[1], dtype=jnp.int32)[:, None]
            by_job = jnp.concatenate(
                [by_job, EachEntity(width // 4, name="owners")(workers) @ owns.astype(jnp.float32)]
            )
        jobs = nn.relu(EachEntity(width, name="jobs")(by_job, hidden(width, "job_context")(context)))
        type_logits = nn.Dense(scheduling.TICK + 1, kernel_init=SMALL, name="type_scores")(context)
        job_logits = EachEntity(scheduling.TICK, SMALL, name="job_scores")(jobs, type_logits[:-1])

        pooled = jobs @ seen.shown.astype(jnp.float32) / 8
        critic = nn.relu(hidden(2 * width, "critic")(jnp.concatenate([summary, pooled])))
        value = nn.Dense(1, name="value")(jnp.concatenate([critic, context]))[0]

        # The job is chosen after this call has returned, so the pointer's weights are declared here.
        from_context = hidden(2 * width, "pointer_context")(context)
        from_job = self.param("pointer_job", HIDDEN, (len(seen.jobs) + scheduling.TICK, 2 * width))
        to_query = self.param("pointer_query", SMALL, (2 * width, gpu_width + width))

        def arguments(kind: jax.Array, job: jax.Array) -> tuple[jax.Array, jax.Array]:
            chosen = jnp.concatenate([jnp.take(seen.jobs, job, axis=1, mode="clip"), one_hot(kind, scheduling.TICK)])
            query = nn.relu(chosen @ from_job + from_context) @ to_query
            return query[:gpu_width] @ gpus, query[gpu_width:] @ workers

        return ClusterDistribution(seen, job_logits, type_logits[-1], arguments), value


class RankingNetwork(nn.Module):
    """Gives each job of `Fleet-v0` a priority on each type of GPU. No weight depends on the number of either.

    A job, seen against a summary of the cluster, weighs a few features of its fit to a type.
    """

    width: int = 24

    @nn.compact
    def __call__(self, observation: Any) -> tuple[Distribution, jax.Array]:
        seen = fleet_features.of(observation)
        context = nn.relu(hidden(self.width, "context")(seen.cluster))
        jobs = nn.relu(EachEntity(self.width, name="jobs")(seen.jobs, hidden(self.width, "job_context")(context)))
        outputs = EachEntity(len(seen.fits) + 3, SMALL, name="job_scores")(jobs)
        *slopes, urgency, sharing, worth = outputs
        means = sum((slope * fit for slope, fit in zip(slopes, seen.fits, strict=True)), urgency)
        pair_means = None
        if seen.pair_fits is not None:
            each = means[:, :, None] + sharing[:, None] * seen.pair_fits
            pair_means = (each + each.mT) / 2

        pooled = jobs @ seen.shown / 8
        critic = nn.relu(hidden(2 * self.width, "critic")(jnp.concatenate([seen.cluster, pooled])))
        value = nn.Dense(1, kernel_init=SMALL, name="value")(critic)[0] + worth @ seen.shown / 8
        log_spread = 4 * self.param("spread", nn.initializers.zeros, (), jnp.float32)  # the factor lets it keep up
        return Ranking(observation, means, pair_means, log_spread), value


class WindowNetwork(nn.Module):
    """Scores each job in the window of `Queue-v0` against waiting. No weight depends on the window's size."""

    width: int = 24

    @nn.compact
    def __call__(self, observation: Any) -> tuple[Distribution, jax.Array]:
        seen = queue_features.of(observation)
        context = nn.relu(hidden(self.width, "context")(seen.cluster))
        jobs = nn.relu(EachEntity(self.width, name="jobs")(seen.jobs, hidden(self.width, "job_context")(context)))
        scores = EachEntity(1, SMALL, name="job_scores")(jobs)[0]
        wait = nn.Dense(1, kernel_init=SMALL, name="wait_score")(context)

        critic = nn.relu(hidden(2 * self.width, "critic")(jnp.concatenate([seen.cluster, seen.outlook])))
        critic = nn.relu(hidden(self.width, "critic_2")(critic))
        value = nn.Dense(1, kernel_init=SMALL, name="value")(jnp.concatenate([critic, seen.outlook]))[0]
        return Categorical(jnp.append(scores, wait), observation.action_mask), value


class MlpNetwork(nn.Module):
    """Two hidden layers over the flattened observation, for a `Discrete` or `MultiDiscrete` action.

    `choices` is the size of each part of the action. `start` is None for a single integer, which an
    `action_mask` in the observation then limits; otherwise it is the least value of each part.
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


class PoolNetwork(nn.Module):
    """An MLP for `Autotune-v0`. Like the `threshold` baseline, it remembers the settings that it has chosen."""

    width: int = 8

    @nn.compact
    def __call__(self, seen: Any) -> tuple[Distribution, jax.Array]:
        return MlpNetwork((len(ACTIONS),), None, 4 * self.width, name="mlp")(autotune_features.of(*seen))


_BY_OBSERVATION = {FleetObservation: RankingNetwork, QueueObservation: WindowNetwork, DagObservation: GraphNetwork}
_OF_ENTITIES = (ClusterNetwork, RecurrentClusterNetwork, EntityNetwork)
BUILT_IN = {
    network.__name__: network
    for network in (*_OF_ENTITIES, MlpNetwork, RecurrentMlpNetwork, PoolNetwork, *_BY_OBSERVATION.values())
}


def default_network(env: Environment, config: TrainConfig, entity_network: bool = False) -> nn.Module:
    """`entity_network` is for going on from a run or a sweep that began with that one."""
    observations, actions, width = env.observation_space, env.action_space, config.width
    fields = observations.spaces if isinstance(observations, spaces.Tree) else None
    if config.remember or hasattr(fields, "entities"):
        if config.recurrent:
            return RecurrentClusterNetwork(width)
        return (EntityNetwork if entity_network else ClusterNetwork)(width, config.remember)
    if type(fields) in _BY_OBSERVATION:
        if config.recurrent:
            raise UsageError(f"{env.id} has no built-in recurrent network; pass one of your own")
        return _BY_OBSERVATION[type(fields)](width)
    if isinstance(bare := env.unwrapped, AutotuneEnv) and _alike(env, bare) and not config.recurrent:
        return PoolNetwork(width)
    mlp = RecurrentMlpNetwork if config.recurrent else MlpNetwork
    if isinstance(actions, spaces.Discrete):
        return mlp((actions.n,), None, 4 * width)
    if isinstance(actions, spaces.MultiDiscrete):
        return mlp(tuple(actions.nvec.tolist()), tuple(actions.low.tolist()), 4 * width)
    raise UsageError(f"no built-in network has the action space {actions!r}; pass a network of your own")


def _alike(env: Environment, bare: Environment) -> bool:
    """Whether the wrappers have left the kind, the shape and the bounds of both spaces alone."""
    return repr((env.observation_space, env.action_space)) == repr((bare.observation_space, bare.action_space))
