"""What a scheduler sees of `Trust-v0`."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.core.fusion import stored
from jaxcluster.core.spaces import Box, Tree, flags
from jaxcluster.dynamics import cast
from jaxcluster.dynamics.cast import Masks
from jaxcluster.envs.trust import dynamics, types
from jaxcluster.envs.trust.types import (
    QUEUED,
    REVIEW,
    RUNNING,
    GpuView,
    JobView,
    Observation,
    State,
    WorkerView,
)


def observe(state: State) -> Observation:
    health, workers = state.gpus.health, state.workers
    pace = jnp.where(workers.allocations > 0, dynamics.worker_speed(workers.behaviour == cast.SLOW), 1)
    jobs = _job_view(state)
    return Observation(
        jobs=jobs,
        gpus=GpuView(
            down=health.down > 0,
            degraded=dynamics.degraded(state),
            fragile=health.fragile > 0,
            xid79=dynamics.cascading(state),
            used=state.gpus.used,
        ),
        workers=WorkerView(workers.running, workers.allocations, workers.ledger, pace),
        time=jnp.minimum(state.t.astype(jnp.float32) / state.horizon, 1),
        masks=_masks(state, jobs.status),
    )


def _job_view(state: State) -> JobView:
    jobs, demands = state.jobs, state.demands
    visible = (jobs.status >= QUEUED) & (jobs.status <= REVIEW)
    demands = demands.replace(deadline=jnp.maximum(demands.deadline - state.t, 0))
    jobs, demands, progress, speed = jax.tree.map(
        lambda values: jnp.where(visible, values, 0)[: state.num_jobs],
        (jobs, demands, state.progress, state.speed),
    )
    return JobView(
        visible=jobs.status > 0,
        status=jobs.status,
        priority=demands.priority,
        memory=demands.memory,
        work=demands.work,
        progress=jnp.where(jobs.status == REVIEW, demands.work, progress),
        speed=speed,
        slack=demands.deadline,
        timer=jobs.timer,
        checked=jobs.checked,
        gpu=jnp.where(jobs.status == QUEUED, -1, jobs.gpu),
        worker=jnp.where(jobs.status == QUEUED, -1, jobs.worker),
    )


def _masks(state: State, status: jax.Array) -> Masks:
    kind = jnp.arange(cast.TICK + 1, dtype=jnp.int32)
    gpu, worker = state.gpus.health.down == 0, state.workers.running < types.SLOTS
    has_room = stored(gpu.any() & worker.any())
    possible = (dynamics.subjects(kind) & state.statuses != 0) & ((kind != cast.ALLOCATE) | has_room)
    running = status == RUNNING
    return Masks(
        possible | (kind == cast.TICK), status == QUEUED, running, running, status >= RUNNING, gpu, worker
    )


def observation_space(jobs: int, gpus: int, workers: int, horizon: int) -> Tree:
    def per_job(high: float, dtype: type = np.int32, low: int = 0) -> Box:
        return Box(low, high, (jobs,), dtype)

    job_view = dict(
        visible=flags(jobs),
        status=per_job(REVIEW),
        priority=per_job(types.MAX_PRIORITY),
        memory=per_job(types.MAX_MEMORY),
        work=per_job(types.MAX_WORK),
        progress=per_job(types.MAX_WORK, np.float32),
        speed=per_job(1, np.float32),
        slack=per_job(types.MAX_SLACK),
        timer=per_job(types.REVIEW_STEPS),
        checked=flags(jobs),
        gpu=per_job(gpus - 1, low=-1),
        worker=per_job(workers - 1, low=-1),
    )
    used = Box(0, types.MAX_MEMORY * types.SLOTS * workers, (gpus,), np.int32)
    worker_view = dict(
        running=Box(0, types.SLOTS, (workers,), np.int32),
        allocations=Box(0, horizon, (workers,), np.int32),
        ledger=Box(0, 2 * horizon, (workers, 4), np.int32),
        pace=Box(0.5, 1, (workers,)),
    )
    return Tree(
        Observation(
            jobs=JobView(**job_view),
            gpus=GpuView(flags(gpus), flags(gpus), flags(gpus), flags(gpus), used),
            workers=WorkerView(**worker_view),
            time=Box(0, 1),
            masks=Masks(flags(5), *(flags(jobs) for _ in range(4)), flags(gpus), flags(workers)),
        )
    )
