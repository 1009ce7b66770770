"""The agent of the trust environments, written for whole batches.

Arrays are [features, entities, batch], so each layer is one matrix product and each softmax runs along a major axis.
One observation is the same without the last axis.
"""

import functools
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxcluster.agents.distributions import Distribution
from jaxcluster.agents.families.cluster import rows
from jaxcluster.agents.families.cluster.distributions import RowDistribution, one_hot_rows
from jaxcluster.agents.families.cluster.rows import Rows
from jaxcluster.agents.layers import SMALL, Linear, gated, hidden_then_small
from jaxcluster.agents.memory import Memory
from jaxcluster.dynamics import scheduling
from jaxcluster.envs.trust.memory import Notes

TRUST_NOTES = Memory(Notes.blank, observing=Notes.after)


class _Heads(nn.Module):
    """What the two networks share."""

    width: int = 24
    _whole_batch: ClassVar[bool] = True

    def _features_of_one(self, seen: Any) -> Rows:
        return jax.tree.map(lambda leaf: leaf[..., 0], self.features(jax.tree.map(lambda leaf: leaf[None], seen)))

    def _heads(self, seen: Rows, jobs: jax.Array, workers: jax.Array, extra: int = 0) -> tuple[Any, Any, jax.Array]:
        """From these features of the jobs and the workers: the distribution, the value, and `extra` outputs a job."""
        width = self.width
        context = nn.relu(Linear(2 * width, name="context")(seen.cluster))
        sizes = width, width, scheduling.TICK + 1, 1, len(seen.gpus)
        parts = Linear(sum(sizes), hidden_then_small(2 * width), name="from_context")(context)
        job_offset, worker_offset, type_logits, value, gpu_query = jax.lax.split(parts, sizes)
        hidden = nn.relu(Linear(width, name="jobs")(jobs) + job_offset[:, None])
        outputs = Linear(scheduling.TICK + 1 + extra, SMALL, name="job_scores")(hidden)
        job_logits, worth, writes = jnp.split(outputs, [scheduling.TICK, scheduling.TICK + 1])
        value = value[0] + jnp.where(seen.pair_mask.any(0), worth[0], 0).sum(0) / 4
        gpu_logits = functools.reduce(jnp.add, map(jnp.multiply, gpu_query, seen.gpus))
        workers = Linear(width, name="workers")(workers)

        # The job is chosen after this call has returned, so the weights that follow it are made here.
        from_job = Linear(width, name="chosen_job").bound_to(len(seen.jobs) + scheduling.TICK)
        worker_scores = Linear(1, SMALL, name="worker_scores").bound_to(width)

        def arguments(kind: jax.Array, row: jax.Array) -> tuple[jax.Array, jax.Array]:
            chosen = jnp.take_along_axis(seen.jobs, row[None, None], 1, mode="promise_in_bounds")[:, 0]
            offset = from_job(jnp.concatenate([chosen, one_hot_rows(kind, scheduling.TICK)])) + worker_offset
            return gpu_logits, worker_scores(nn.relu(workers + offset[:, None]))[0]

        return RowDistribution(seen, job_logits + type_logits[:-1, None], type_logits[-1], arguments), value, writes


class ClusterNetwork(_Heads):
    """Scores jobs, GPUs and workers with weights that each kind shares, so it runs at any cluster size.

    It reads `observation.entities()`. A summary of the cluster informs each job's scores; the chosen job then points
    at a GPU and a worker.

    Attributes:
        width: The width of the hidden layers.
        remember: It also reads notes of when each result came in, which only `Trust-v0` offers.
    """

    remember: bool = False

    @property
    def memory_rules(self) -> Memory | None:
        return TRUST_NOTES if self.remember else None

    def features(self, batch: Any) -> Rows:
        return rows.of(batch, self.remember, every_job=False)

    def __call__(self, seen: Any) -> tuple[Distribution, jax.Array]:
        return self.on_features(self._features_of_one(seen))

    @nn.compact
    def on_features(self, seen: Rows) -> tuple[Distribution, jax.Array]:
        return self._heads(seen, seen.jobs, seen.workers)[:2]


class RecurrentClusterNetwork(_Heads):
    """`ClusterNetwork` with a learned memory for each job and each worker, in place of notes.

    A job's hidden layer writes to its own memory and to its worker's, through gates, and reads both a step later.
    """

    def features(self, batch: Any) -> Rows:
        return rows.of(batch, remember=False, every_job=True)

    @nn.nowrap
    def initial_carry(self, seen: Any) -> tuple[jax.Array, jax.Array]:
        entities, size = seen.entities(), max(self.width // 4, 1)
        by_job, by_worker = (
            jnp.zeros((size, part.shape[1]), jnp.float32) for part in (entities.jobs, entities.workers)
        )
        return by_job, by_worker

    def __call__(self, carry: Any, seen: Any) -> tuple[Any, Distribution, jax.Array]:
        return self.on_features(carry, self._features_of_one(seen))

    @nn.compact
    def on_features(self, carry: Any, seen: Rows) -> tuple[Any, Distribution, jax.Array]:
        by_job, by_worker = carry
        owner = jnp.full_like(seen.job, -1) if seen.owner is None else seen.owner
        owns = one_hot_rows(owner, by_worker.shape[1])
        jobs = jnp.concatenate([seen.jobs, by_job, jnp.where(owns, by_worker[:, :, None], 0).sum(1)])
        distribution, value, writes = self._heads(
            seen, jobs, jnp.concatenate([seen.workers, by_worker]), 3 * len(by_job)
        )
        gate, candidate, message = jnp.split(writes, 3)
        heard = jnp.concatenate([jnp.where(owns, message[:, None], 0).sum(2), seen.workers, by_worker])
        worker_gate, worker_candidate = jnp.split(Linear(2 * len(by_worker), name="worker_memory")(heard), 2)
        return (
            (gated(by_job, gate, candidate), gated(by_worker, worker_gate - 2, worker_candidate)),
            distribution,
            value,
        )
