"""An observation as a network reads it. Stored agents depend on the order and scale of these features.

Every array may have a batch as a further, last axis.
"""

import jax
import jax.numpy as jnp

from jaxcluster.dynamics import ledger
from jaxcluster.dynamics.arrays import take_along
from jaxcluster.dynamics.scheduling import GPU_MEMORY, Entities, rows
from jaxcluster.envs.trust.types import HIGH_STAKES, QUEUED, REVIEW, RUNNING, Observation


def entities(seen: Observation) -> Entities:
    jobs, gpus, workers = seen.jobs, seen.gpus, seen.workers
    good, bad = (workers.ledger[:, low] + workers.ledger[:, low + 1] for low in (ledger.GOOD_LOW, ledger.BAD_LOW))
    slow, risk = workers.pace < 1, ledger.risk(workers.ledger)
    least_risk = jnp.where(seen.masks.worker[:, None], risk, 1).min(0)
    least_used = jnp.where(gpus.down | gpus.xid79, GPU_MEMORY, gpus.used).min(0)

    queued, high, placed = jobs.status == QUEUED, jobs.priority >= HIGH_STAKES, jobs.status >= RUNNING
    own_risk = jnp.where(placed, take_along(jax.lax.collapse(risk, 0, 2), 2 * jobs.worker + high), 0)
    left = jobs.work - jobs.progress
    return Entities(
        jobs=rows(
            queued,
            jobs.status == RUNNING,
            jobs.status == REVIEW,
            jobs.priority / 3,
            high,
            jobs.memory / 40,
            left / 12,
            jnp.clip((jobs.slack - left) / 8, -1, 2),  # time to spare at full speed
            jnp.clip((jobs.slack - 2 * left) / 4, -1, 1),  # and at half speed
            jnp.minimum(jobs.slack / jobs.work.clip(1), 2),  # room to run it again
            jobs.timer / 2,
            jobs.checked,
            jobs.speed,
            2 * own_risk,
            own_risk * jobs.priority * ~jobs.checked,
            placed & take_along(slow, jobs.worker),
            placed * take_along(jnp.minimum(good / 3, 2), jobs.worker),
            queued * 3 * jnp.where(high, least_risk[1], least_risk[0]),
            queued & (least_used + jobs.memory > GPU_MEMORY),
        ),
        shown=jobs.visible,
        gpus=rows(gpus.degraded, gpus.fragile, gpus.xid79, jnp.minimum(gpus.used / 40, 4)),
        workers=rows(
            workers.running / 2,
            jnp.minimum(workers.allocations / 4, 3),
            workers.allocations == 0,
            slow,
            3 * risk[:, 0],
            3 * risk[:, 1],
            jnp.minimum(good / 3, 3),
            jnp.minimum(bad, 3),
        ),
        cluster=rows(2 * seen.time - 1, seen.masks.type[0], *(3 * least_risk), (slow & seen.masks.worker).any(0)),
        masks=seen.masks,
    )
