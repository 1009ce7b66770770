"""An observation as a network reads it. Stored agents depend on the order and scale of these features."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float32

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.dynamics.scheduling import rows
from jaxcluster.envs.dag.types import Observation


class Features(NamedTuple):
    """float32, each near the unit range at any cluster size, and 0 for what is absent or done."""

    stages: Float32[Array, "features cells"]
    left: Float32[Array, " cells"]  # 1 for a stage that is not done
    edges: Float32[Array, "slots stages stages"]  # at [slot, child, parent], for those stages
    jobs: Float32[Array, "features slots"]
    active: Float32[Array, " slots"]
    cluster: Float32[Array, " features"]
    outlook: Float32[Array, " features"]


def _log(amount: jax.Array) -> jax.Array:
    return jnp.log(1 + jnp.maximum(amount, 0).astype(jnp.float32)) / 3


def smaller_jobs(seen: Observation) -> tuple[Float32[Array, " slots"], Float32[Array, " slots"]]:
    """For each job, the number of jobs with less work left, and their work."""
    work = jnp.where(seen.jobs.active, seen.jobs.work, 0)
    ahead = seen.jobs.active[:, None] & (work[:, None] < work)
    return ahead.sum(0, dtype=jnp.float32), jnp.where(ahead, work[:, None], 0).sum(0)


def outlook(seen: Observation) -> Float32[Array, " features"]:
    """For the critic alone: the cost in sight, and how much of the episode is left."""
    up, upcoming = jnp.maximum(seen.up, 1).astype(jnp.float32), seen.upcoming.astype(jnp.float32)
    foreseen = jnp.where(seen.jobs.active, smaller_jobs(seen)[1] + seen.jobs.work, 0).sum() / up
    left = (seen.stages.unstarted + seen.stages.running > 0).sum(dtype=jnp.float32)
    return jnp.minimum(rows(foreseen / 1000, _log(foreseen), left / 100, upcoming / (upcoming + 16)), 20)


def of(seen: Observation) -> Features:
    stages, jobs, up = seen.stages, seen.jobs, jnp.maximum(seen.up, 1).astype(jnp.float32)
    left, active = stages.unstarted + stages.running > 0, jobs.active
    path = jnp.where(left, stages.path, 0)
    critical = path / jnp.maximum(path.max(1, keepdims=True), 1e-6)
    own = _log(stages.unstarted * stages.duration), _log(stages.demand), _log(stages.running), critical
    by_stage = jnp.where(left, rows(*own, stages.turn >= 0, stages.schedulable), 0).reshape(-1, left.size)

    number, work = active.sum(dtype=jnp.float32), jnp.where(active, jobs.work, 0)
    rank, before = smaller_jobs(seen)
    by_job = rows(
        _log(work) - 2,
        _log(work / jnp.maximum(seen.base, 0.5)) - 1.5,
        2 * _log(rank) - 1,
        rank / jnp.maximum(number, 1),
        _log(before / up),
        2 * _log(seen.base),
        2 * _log(seen.base * number / up),
        jobs.is_source,
        left.sum(1, dtype=jnp.float32) / 8,
        _log(jnp.where(left & (stages.turn >= 0), jnp.maximum(stages.demand, 0), 0).sum(1, dtype=jnp.int32)),
    )
    overall = _log(seen.offered), _log(number), _log(up / jnp.maximum(number, 1)), _log(work.sum() / up)
    return fusion_barrier(
        Features(
            stages=by_stage,
            left=left.ravel().astype(jnp.float32),
            edges=(seen.edges & left[:, :, None]).astype(jnp.float32),
            jobs=jnp.where(active, by_job, 0),
            active=active.astype(jnp.float32),
            cluster=rows(*overall, up / seen.executors - 1, _log(seen.waiting)),
            outlook=outlook(seen),
        )
    )
