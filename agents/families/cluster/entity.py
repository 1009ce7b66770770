"""The network with which runs of format 1 began."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxcluster.agents.distributions import Distribution
from jaxcluster.agents.families.cluster.distributions import ClusterDistribution
from jaxcluster.agents.families.cluster.networks import TRUST_NOTES
from jaxcluster.agents.layers import HIDDEN, SMALL, EachEntity, hidden
from jaxcluster.agents.memory import Memory
from jaxcluster.dynamics import scheduling
from jaxcluster.dynamics.arrays import one_hot
from jaxcluster.envs.trust import memory as trust_memory


class EntityNetwork(nn.Module):
    """Scores jobs, GPUs and workers with weights that each kind shares, so it runs at any cluster size.

    `ClusterNetwork` does so more quickly, and this one serves the runs that began with it.
    It reads `observation.entities()`. A summary of the cluster informs each job's scores; the chosen job
    then points at a GPU and a worker. With `remember` it also has the notes of `Trust-v0`.
    """

    width: int = 24
    remember: bool = False

    @property
    def memory_rules(self) -> Memory | None:
        return TRUST_NOTES if self.remember else None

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
