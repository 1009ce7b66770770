"""The input of `ClusterNetwork`: a row for each job that matters, and what every choice needs beside them."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from jaxcluster.core.fusion import stored
from jaxcluster.dynamics import cast
from jaxcluster.envs.trust import memory as trust_memory
from jaxcluster.envs.trust import shortlist
from jaxcluster.envs.trust.types import Observation as TrustObservation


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
    sentinel_actions: bool = struct.field(pytree_node=False)


def of(seen: Any, remember: bool, every_job: bool) -> Rows:
    """`seen` is an observation that has `entities()`, paired with its notes if the network is to `remember`."""
    observation, notes = seen if remember else (seen, None)
    job = owner = None
    if isinstance(observation, TrustObservation):
        if not every_job:
            job, observation, notes = shortlist.of(observation, notes)
        else:
            owner = trust_memory.owners(observation)
    entities: cast.Entities = trust_memory.entities(observation, notes) if remember else observation.entities()
    jobs, masks = entities.jobs, entities.masks
    if remember:
        jobs = jnp.concatenate([jobs, trust_memory.of_their_workers(observation, notes)])
    jobs, workers = stored((jobs, entities.workers))
    # Jobs are summed, since about as many are shown at any size; workers are averaged.
    totals = jobs.sum(1)
    free_workers = jnp.where(masks.worker, workers, 0).mean(1)
    return Rows(
        jobs=jnp.concatenate([jobs, jnp.ones_like(jobs[:1])]),
        gpus=entities.gpus,
        workers=jnp.concatenate([workers, jnp.ones_like(workers[:1])]),
        cluster=jnp.concatenate(
            [entities.cluster, totals / (4 + jnp.abs(totals) / 2), free_workers, jnp.ones(1, jnp.float32)]
        ),
        job=jnp.arange(jobs.shape[1], dtype=jnp.int32) if job is None else job,
        owner=owner,
        pair_mask=masks.job & masks.type[: cast.TICK, None],
        tick_mask=masks.type[cast.TICK],
        gpu_mask=masks.gpu,
        worker_mask=masks.worker,
        sentinel_actions=entities.sentinel_actions,
    )
