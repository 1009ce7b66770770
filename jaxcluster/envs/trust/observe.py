"""What a scheduler sees of `Trust-v0`."""

import jax
import jax.numpy as jnp

from jaxcluster.core.fusion import distinct_copy, fusion_barrier
from jaxcluster.core.spaces import Tree, bool_box, float_box, int_box
from jaxcluster.dynamics import scheduling
from jaxcluster.dynamics.arrays import blend, reduce_any
from jaxcluster.dynamics.batches import flat_map
from jaxcluster.dynamics.faults import Health
from jaxcluster.dynamics.scheduling import Masks
from jaxcluster.envs.trust import constants, dynamics, tallies
from jaxcluster.envs.trust.constants import QUEUED, REVIEW, RUNNING
from jaxcluster.envs.trust.types import Demands, Jobs, Observation, State
from jaxcluster.envs.trust.views import GpuView, JobView, WorkerView


def observe(state: State) -> Observation:
    workers = state.workers
    pace = jnp.where(workers.allocations > 0, dynamics.worker_speed(workers.behaviour == scheduling.SLOW), 1)
    jobs, (queued, running, started) = _job_view(state)
    down, fragile, up = flat_map(_conditions, state.gpus.health)
    repeated = state.gpus.used, workers.running, workers.allocations, workers.ledger, running
    used, load, allocations, ledger, askable = distinct_copy(repeated, state.t)
    has_slot = workers.running < constants.SLOTS
    return Observation(
        jobs=jobs,
        gpus=GpuView(down, dynamics.degraded(state), fragile, dynamics.cascading(state), used),
        workers=WorkerView(load, allocations, ledger, pace),
        time=jnp.minimum(state.t.astype(jnp.float32) / state.horizon, 1),
        masks=Masks(_possible_types(state, up, has_slot), queued, running, askable, started, up, has_slot),
    )


def _job_view(state: State) -> tuple[JobView, tuple[jax.Array, ...]]:
    """Also the jobs that are queued, those that run, and those that run or are in review."""
    status = state.jobs.status
    visible = (status >= QUEUED) & (status <= REVIEW)
    demands = state.demands.replace(deadline=jnp.maximum(state.demands.deadline - state.t, 0))
    jobs, demands, progress, speed = jax.tree.map(
        lambda values: blend(visible, values)[: state.num_jobs],
        (state.jobs, demands, state.progress, state.speed),
    )
    fields, by_status = flat_map(_unpacked, jobs, demands)
    progress = blend(jobs.status == REVIEW, demands.work.astype(jnp.float32), progress)
    return JobView(progress=progress, speed=speed, **fields), by_status


def _unpacked(jobs: Jobs, demands: Demands) -> tuple[dict[str, jax.Array], tuple[jax.Array, ...]]:
    fields = {
        "visible": jobs.status > 0,
        "status": jobs.status,
        "priority": demands.priority,
        "memory": demands.memory,
        "work": demands.work,
        "slack": demands.deadline,
        "timer": jobs.timer,
        "checked": jobs.checked,
        "gpu": jnp.where(jobs.status == QUEUED, -1, jobs.gpu),
        "worker": jnp.where(jobs.status == QUEUED, -1, jobs.worker),
    }
    return fields, (jobs.status == QUEUED, jobs.status == RUNNING, jobs.status >= RUNNING)


def _conditions(health: Health) -> tuple[jax.Array, jax.Array, jax.Array]:
    return health.down > 0, health.fragile > 0, health.down == 0


def _possible_types(state: State, gpu: jax.Array, worker: jax.Array) -> jax.Array:
    kind = jnp.arange(scheduling.TICK + 1, dtype=jnp.int32)
    has_room = fusion_barrier(gpu.any() & reduce_any(worker))
    possible = tallies.overlap(tallies.subjects(kind), state.statuses) & ((kind != scheduling.ALLOCATE) | has_room)
    return possible | (kind == scheduling.TICK)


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
