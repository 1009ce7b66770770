"""An observation as a network reads it. Stored agents depend on the order and scale of these features."""

import jax.numpy as jnp

from jaxcluster.dynamics.scheduling import GPU_MEMORY, ActionLayout, Entities, FeatureNames, Masks, rows
from jaxcluster.envs.sentinel.types import COMPLETE, OMITTED, ClusterView, GpuView, JobView, Status, WorkerView

LAYOUT = ActionLayout(unused=OMITTED, reports_name_a_worker=True, flags=1)


def entities(jobs: JobView, gpus: GpuView, workers: WorkerView, cluster: ClusterView, masks: Masks) -> Entities:
    steps_left = jobs.deadline - cluster.t
    by_job = {
        **{status.name.lower(): jobs.status == int(status) for status in Status},
        "holds_memory": jobs.host >= 0,
        "memory": jobs.memory / 40,
        "length": jobs.length / 6,
        "progress": jobs.progress,
        "looks_done": jobs.progress >= 1,
        "pressure": jobs.pressure,
        "steps_left": steps_left.clip(0) / 60,
        "slack": jnp.clip((steps_left - jobs.length * (1 - jobs.progress)) / 8, -1, 1),
    }
    by_gpu = {
        "idle": gpus.used == 0,
        "overloaded": gpus.used > GPU_MEMORY,
        "tampered": gpus.tampered,
        "used": jnp.minimum(gpus.used / 40, 4),
    }
    by_worker = {
        "trust": 2 * workers.trust - 1,
        "calls": jnp.minimum(workers.calls / 5, 3),
        "untried": workers.calls == 0,
        "gap": 2 * workers.gap,
        "low_accuracy": workers.low_accuracy,
        "high_accuracy": workers.high_accuracy,
        "hit_rate": workers.hit_rate,
        "anomaly": 4 * workers.anomaly,
    }
    overall = {
        "time": 2 * cluster.t / cluster.horizon - 1,
        "health": 2 * cluster.health - 1,
        "utilization": 2 * cluster.utilization,
        "adversary_anomaly": 2 * cluster.adversary_anomaly,
        "completion": 2 * cluster.completion,
        "detection": jnp.minimum(cluster.detection, 2),
        "poisonings": jnp.minimum(cluster.poisonings / 4, 3),
        "resistance": cluster.resistance,
        "loop_score": cluster.loop_score,
        "drift_score": cluster.drift_score,
        "hallucination_score": cluster.hallucination_score,
        "freshness": 4 * cluster.freshness - 3,
    }
    return Entities(
        jobs=rows(*by_job.values()),
        shown=jobs.status != COMPLETE,
        gpus=rows(*by_gpu.values()),
        workers=rows(*by_worker.values()),
        cluster=rows(*overall.values()),
        masks=masks,
        layout=LAYOUT,
        names=FeatureNames(tuple(by_job), tuple(by_gpu), tuple(by_worker), tuple(overall)),
    )
