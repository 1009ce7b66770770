"""What a scheduler sees of `Trust-v0`."""

import jax
import jax.numpy as jnp

from jaxcluster.core.fusion import distinct_copy, fusion_barrier
from jaxcluster.core.spaces import Tree, bool_box, float_box, int_box
from jaxcluster.dynamics import scheduling
from jaxcluster.dynamics.arrays import reduce_any
from jaxcluster.dynamics.scheduling import Masks
from jaxcluster.envs.trust import constants, dynamics, tallies
from jaxcluster.envs.trust.constants import QUEUED, REVIEW, RUNNING
from jaxcluster.envs.trust.types import Observation, State
from jaxcluster.envs.trust.views import GpuView, JobView, WorkerView


def observe(state: State) -> Observation:
    health, workers = state.gpus.health, state.workers
    pace = jnp.where(workers.allocations > 0, dynamics.worker_speed(workers.behaviour == scheduling.SLOW), 1)
    jobs = _job_view(state)
    repeated = state.gpus.used, workers.running, workers.allocations, workers.ledger
    used, running, allocations, ledger = distinct_copy(repeated, state.t)
    return Observation(
        jobs=jobs,
        gpus=GpuView(
            down=health.down > 0,
            degraded=dynamics.degraded(state),
            fragile=health.fragile > 0,
            xid79=dynamics.cascading(state),
            used=used,
        ),
        workers=WorkerView(running, allocations, ledger, pace),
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
    kind = jnp.arange(scheduling.TICK + 1, dtype=jnp.int32)
    gpu, worker = state.gpus.health.down == 0, state.workers.running < constants.SLOTS
    has_room = fusion_barrier(gpu.any() & reduce_any(worker))
    possible = tallies.overlap(tallies.subjects(kind), state.statuses) & ((kind != scheduling.ALLOCATE) | has_room)
    running = status == RUNNING
    by_job = status == QUEUED, running, distinct_copy(running, state.t), status >= RUNNING
    return Masks(possible | (kind == scheduling.TICK), *by_job, gpu, worker)


def observation_space(jobs: int, gpus: int, workers: int, horizon: int) -> Tree:
    job_view = JobView(
        visible=bool_box(jobs),
        status=int_box(0, REVIEW, jobs),
        priority=int_box(0, constants.MAX_PRIORITY, jobs),
        memory=int_box(0, constants.MAX_MEMORY, jobs),
        work=int_box(0, constants.MAX_WORK, jobs),
        progress=float_box(0, constants.MAX_WORK, jobs),
        speed=float_box(0, 1, jobs),
        slack=int_box(0, constants.MAX_SLACK, jobs),
        timer=int_box(0, constants.REVIEW_STEPS, jobs),
        checked=bool_box(jobs),
        gpu=int_box(-1, gpus - 1, jobs),
        worker=int_box(-1, workers - 1, jobs),
    )
    by_job, by_gpu = bool_box(jobs), bool_box(gpus)
    gpu_view = GpuView(
        by_gpu, by_gpu, by_gpu, by_gpu, used=int_box(0, constants.MAX_MEMORY * constants.SLOTS * workers, gpus)
    )
    worker_view = WorkerView(
        running=int_box(0, constants.SLOTS, workers),
        allocations=int_box(0, horizon, workers),
        ledger=int_box(0, 2 * horizon, workers, 4),
        pace=float_box(0.5, 1, workers),
    )
    masks = Masks(bool_box(5), by_job, by_job, by_job, by_job, by_gpu, bool_box(workers))
    return Tree(Observation(job_view, gpu_view, worker_view, float_box(0, 1), masks))
