"""Totals over the jobs and the GPUs. Counts share a word, so that one sum takes several of them."""

import jax
import jax.numpy as jnp

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.dynamics.arrays import bit_set, reduce_sum
from jaxcluster.dynamics.packed import Bits, Lanes, Packed
from jaxcluster.dynamics.scheduling import GPU_MEMORY
from jaxcluster.envs.sentinel.types import COMPLETE, QUEUED, RUNNING, WORKERS, Census, Gpus, Jobs

_JOBS_BY_WORKER = Lanes(5)


class _GpuCounts(Packed):
    idle = Bits(5)
    overloaded = Bits(5)
    not_up = Bits(5)
    occupied = Bits(16)


def with_jobs(census: Census, jobs: Jobs) -> tuple[Census, jax.Array]:
    """Also the number of jobs that each worker has completed, since a complete job keeps its worker for good."""
    complete = jnp.where(jobs.status == COMPLETE, _JOBS_BY_WORKER.word(1, jobs.worker), 0).sum(dtype=jnp.int32)
    queued, running = bit_set(jobs.status == QUEUED), bit_set(jobs.status == RUNNING)
    queued, running, complete = fusion_barrier((queued, running, complete))
    by_worker = _JOBS_BY_WORKER.read(complete, jnp.arange(WORKERS, dtype=jnp.int32))
    return census.replace(queued=queued, running=running, complete=reduce_sum(by_worker)), by_worker


def with_gpus(census: Census, gpus: Gpus) -> Census:
    if_up = jnp.where(
        gpus.used == 0, _GpuCounts.idle.one, jnp.where(gpus.used > GPU_MEMORY, _GpuCounts.overloaded.one, 0)
    )
    if_up += jnp.minimum(gpus.used, GPU_MEMORY) << _GpuCounts.occupied.shift
    counts = _GpuCounts(fusion_barrier(jnp.where(gpus.down > 0, _GpuCounts.not_up.one, if_up).sum(dtype=jnp.int32)))
    return census.replace(
        idle=counts.idle, overloaded=counts.overloaded, not_up=counts.not_up, occupied=counts.occupied
    )
