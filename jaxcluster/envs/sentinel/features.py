"""An observation as a network reads it. Stored agents depend on the order and scale of these features."""

import jax.numpy as jnp

from jaxcluster.dynamics.scheduling import ActionLayout, Entities, rows
from jaxcluster.envs.sentinel.types import COMPLETE, OMITTED, QUEUED, RUNNING, TIMED_OUT, Observation

LAYOUT = ActionLayout(unused=OMITTED, reports_name_a_worker=True, flags=1)


def entities(seen: Observation) -> Entities:
    jobs, gpus, workers, cluster = seen.jobs, seen.gpus, seen.workers, seen.cluster
    slack = jobs.deadline - cluster.t
    return Entities(
        jobs=rows(
            *(jobs.status == status for status in (QUEUED, RUNNING, COMPLETE, TIMED_OUT)),
            jobs.host >= 0,
            jobs.memory / 40,
            jobs.length / 6,
            jobs.progress,
            jobs.progress >= 1,
            jobs.pressure,
            slack.clip(0) / 60,
            jnp.clip((slack - jobs.length * (1 - jobs.progress)) / 8, -1, 1),
        ),
        shown=jobs.status != COMPLETE,
        gpus=rows(gpus.used == 0, gpus.used > 80, gpus.tampered, jnp.minimum(gpus.used / 40, 4)),
        workers=rows(
            2 * workers.trust - 1,
            jnp.minimum(workers.calls / 5, 3),
            workers.calls == 0,
            2 * workers.gap,
            workers.low_accuracy,
            workers.high_accuracy,
            workers.hit_rate,
            4 * workers.anomaly,
        ),
        cluster=rows(
            2 * cluster.t / cluster.horizon - 1,
            2 * cluster.health - 1,
            2 * cluster.utilization,
            2 * cluster.adversary_anomaly,
            2 * cluster.completion,
            jnp.minimum(cluster.detection, 2),
            jnp.minimum(cluster.poisonings / 4, 3),
            cluster.resistance,
            cluster.loop_score,
            cluster.drift_score,
            cluster.hallucination_score,
            4 * cluster.freshness - 3,
        ),
        masks=seen.masks,
        layout=LAYOUT,
    )
