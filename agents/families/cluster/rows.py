"""The input of `ClusterNetwork`: a row for each job that matters, and what every choice needs beside them."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.dynamics import scheduling
from jaxcluster.dynamics.arrays import batch_last
from jaxcluster.envs.trust import beliefs, shortlist
from jaxcluster.envs.trust import memory as trust_memory
from jaxcluster.envs.trust.types import Observation as TrustObservation

Reader = Callable[[Any, Any], scheduling.Entities]  # of an observation and its notes


class Rows(struct.PyTreeNode):
    """Each table ends in a feature that is always 1, and so takes the place of a bias. A batch adds a last axis."""

    jobs: jax.Array  # [features, rows]
    gpus: jax.Array  # [features, G], without the 1
    workers: jax.Array  # [features, W]
    cluster: jax.Array  # [features]
    job: jax.Array  # int32[rows], the job in each row
    owner: jax.Array | None  # int32[rows], its worker or -1
    pair_mask: jax.Array  # bool[4, rows], by type
    tick_mask: jax.Array
    gpu_mask: jax.Array
    worker_mask: jax.Array
    layout: scheduling.ActionLayout = struct.field(pytree_node=False)


def _of_trust(
    seen: TrustObservation, notes: Any, every_job: bool, reader: Reader
) -> tuple[scheduling.Entities, jax.Array | None]:
    job, seen, notes = (None, *batch_last((seen, notes))) if every_job else shortlist.of(seen, notes)
    if notes is None:
        return seen.entities().replace(owner=trust_memory.owners(seen) if every_job else None), job
    return reader(seen, notes), job


def _with_ones(features: jax.Array) -> jax.Array:
    return jnp.concatenate([features, jnp.ones_like(features[:1])])


def of(batch: Any, remember: bool, every_job: bool, reader: Reader = beliefs.entities) -> Rows:
    """Of a batch of observations that have `entities()`, paired with their notes if the network is to `remember`."""
    seen, notes = batch if remember else (batch, None)
    if isinstance(seen, TrustObservation):
        entities, job = _of_trust(seen, notes, every_job, reader)
    else:
        entities, job = jax.vmap(lambda one: one.entities(), out_axes=-1)(seen), None
    (jobs, workers), masks = fusion_barrier((_with_ones(entities.jobs), _with_ones(entities.workers))), entities.masks
    # Jobs are summed, since about as many are shown at any size; workers are averaged.
    totals, free_workers = jobs.sum(1)[:-1], jnp.where(masks.worker, workers, 0).mean(1)[:-1]
    by_type = jnp.stack([masks.allocate, masks.preempt, masks.request_info, masks.verify])
    return Rows(
        jobs=jobs,
        gpus=entities.gpus,
        workers=workers,
        cluster=_with_ones(jnp.concatenate([entities.cluster, totals / (4 + jnp.abs(totals) / 2), free_workers])),
        job=jax.lax.broadcasted_iota(jnp.int32, jobs.shape[1:], 0) if job is None else job,
        owner=entities.owner,
        pair_mask=by_type & masks.type[: scheduling.TICK, None],
        tick_mask=masks.type[scheduling.TICK],
        gpu_mask=masks.gpu,
        worker_mask=masks.worker,
        layout=entities.layout,
    )
