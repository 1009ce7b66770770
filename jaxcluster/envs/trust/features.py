"""An observation as a network reads it. Stored agents depend on the order and scale of these features.

Every array may have a batch as a further, last axis.
"""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxcluster.dynamics import ledger
from jaxcluster.dynamics.arrays import take_along
from jaxcluster.dynamics.scheduling import ALLOCATE, GPU_MEMORY, Entities, FeatureNames, Masks, rows
from jaxcluster.envs.trust.constants import HIGH_STAKES, QUEUED, REVIEW, RUNNING
from jaxcluster.envs.trust.views import GpuView, JobView, WorkerView


def entities(jobs: JobView, gpus: GpuView, workers: WorkerView, time: jax.Array, masks: Masks) -> Entities:
    good, bad = (workers.ledger[:, low] + workers.ledger[:, low + 1] for low in (ledger.GOOD_LOW, ledger.BAD_LOW))
    slow, risk = workers.pace < 1, ledger.risk(workers.ledger)
    least_risk = jnp.where(masks.worker[:, None], risk, 1).min(0)
    least_used = jnp.where(gpus.down | gpus.xid79, GPU_MEMORY, gpus.used).min(0)

    queued, high, placed = jobs.status == QUEUED, jobs.priority >= HIGH_STAKES, jobs.status >= RUNNING
    own_risk = jnp.where(placed, take_along(jax.lax.collapse(risk, 0, 2), 2 * jobs.worker + high), 0)
    left = jobs.work - jobs.progress
    by_job = {
        "queued": queued,
        "running": jobs.status == RUNNING,
        "in_review": jobs.status == REVIEW,
        "priority": jobs.priority / 3,
        "high_stakes": high,
        "memory": jobs.memory / 40,
        "work_left": left / 12,
        "spare_time": jnp.clip((jobs.slack - left) / 8, -1, 2),
        "spare_time_if_slow": jnp.clip((jobs.slack - 2 * left) / 4, -1, 1),
        "room_to_rerun": jnp.minimum(jobs.slack / jobs.work.clip(1), 2),
        "timer": jobs.timer / 2,
        "checked": jobs.checked,
        "speed": jobs.speed,
        "worker_risk": 2 * own_risk,
        "unchecked_risk": own_risk * jobs.priority * ~jobs.checked,
        "worker_slow": placed & take_along(slow, jobs.worker),
        "worker_good": placed * take_along(jnp.minimum(good / 3, 2), jobs.worker),
        "least_risk": queued * 3 * jnp.where(high, least_risk[1], least_risk[0]),
        "fits_nowhere": queued & (least_used + jobs.memory > GPU_MEMORY),
    }
    by_gpu = {
        "degraded": gpus.degraded,
        "fragile": gpus.fragile,
        "xid79": gpus.xid79,
        "used": jnp.minimum(gpus.used / 40, 4),
    }
    by_worker = {
        "running": workers.running / 2,
        "allocations": jnp.minimum(workers.allocations / 4, 3),
        "untried": workers.allocations == 0,
        "slow": slow,
        "risk_low": 3 * risk[:, 0],
        "risk_high": 3 * risk[:, 1],
        "good": jnp.minimum(good / 3, 3),
        "bad": jnp.minimum(bad, 3),
    }
    of_cluster = {
        "time": 2 * time - 1,
        "can_allocate": masks.type[ALLOCATE],
        **dict(zip(("least_risk_low", "least_risk_high"), 3 * least_risk, strict=True)),
        "slow_worker_free": (slow & masks.worker).any(0),
    }
    tables = by_job, by_gpu, by_worker, of_cluster
    job_rows, gpu_rows, worker_rows, cluster = (rows(*named.values()) for named in tables)
    return Entities(
        job_rows, jobs.visible, gpu_rows, worker_rows, cluster, masks, names=FeatureNames(*map(tuple, tables))
    )


def extended(entities: Entities, **tables: Mapping[str, ArrayLike]) -> Entities:
    """`entities` with more named features at the end of some of its tables."""
    longer = {table: jnp.concatenate([getattr(entities, table), rows(*new.values())]) for table, new in tables.items()}
    names = {table: (*getattr(entities.names, table), *new) for table, new in tables.items()}
    return entities.replace(**longer, names=entities.names._replace(**names))
