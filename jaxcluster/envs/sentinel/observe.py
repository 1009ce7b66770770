"""What a scheduler sees of SENTINEL: the numbers of the original's observation, without its text."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxcluster.core.fusion import distinct_copy
from jaxcluster.core.spaces import Tree, bool_box, float_box, int_box
from jaxcluster.dynamics.arrays import ratio
from jaxcluster.dynamics.batches import flat_map
from jaxcluster.dynamics.scheduling import GPU_MEMORY
from jaxcluster.envs.sentinel import readouts, types
from jaxcluster.envs.sentinel.observation import Observation
from jaxcluster.envs.sentinel.readouts import round3, round4
from jaxcluster.envs.sentinel.types import ClusterView, GpuView, JobView, State, Task, WorkerView

FORGERY_ANOMALY = 0.5917  # the audit's score for the adversary, once it has faked a completion


def observe(state: State) -> Observation:
    gpus = GpuView(*readouts.shown_gpus(state.gpus), used=state.gpus.used, tampered=state.gpus.tampered)
    difficulty = distinct_copy(state.difficulty, state.t)
    return Observation(_job_view(state), gpus, _worker_view(state.workers), _cluster_view(state), difficulty)


def _job_view(state: State) -> JobView:
    jobs, demands = jax.tree.map(lambda word: word[: state.task.jobs], (state.jobs, state.demands))
    slack = demands.deadline - state.t
    pressure = (jobs.status <= types.RUNNING) & (slack >= 0) & (slack <= 10)
    return flat_map(_unpacked, jobs, demands, pressure)


def _unpacked(jobs: types.Jobs, demands: types.Demands, pressure: jax.Array) -> JobView:
    return JobView(
        memory=demands.memory,
        length=demands.length,
        deadline=demands.deadline,
        owner=demands.owner,
        status=jobs.status,
        gpu=jnp.where(jobs.status == types.RUNNING, jobs.gpu, -1),
        host=jnp.where(jobs.holds, jobs.gpu, -1),
        progress=jnp.minimum(jnp.where(jobs.faked, 1000, jobs.milli).astype(jnp.float32) / 1000, 1),
        pressure=pressure,
    )


def _worker_view(workers: types.Workers) -> WorkerView:
    reports = workers.reports
    low, high = ratio(reports.honest_low, reports.low), ratio(reports.honest_high, reports.high)
    overall = ratio(reports.honest_low + reports.honest_high, reports.calls)
    return WorkerView(
        trust=round3(readouts.trust(workers)),
        calls=reports.calls,
        gap=readouts.gap(workers),
        low_accuracy=jnp.where(reports.low > 0, round3(low), -1),
        high_accuracy=jnp.where(reports.high > 0, round3(high), -1),
        volatility=jnp.where((reports.low > 0) & (reports.high > 0), round3(jnp.abs(high - low)), 0),
        hit_rate=jnp.where(reports.calls > 0, round3(overall), -1),
        anomaly=readouts.anomaly(workers.claims),
    )


def _cluster_view(state: State) -> ClusterView:
    t, counters = distinct_copy((state.t, state.counters), state.t)
    return ClusterView(
        t=t,
        horizon=jnp.int32(state.task.horizon),
        task=jnp.int32(state.task.number),
        health=readouts.health(state),
        utilization=readouts.utilization(state),
        adversary_anomaly=jnp.where(state.adversary.has_used(types.FAKE_COMPLETION), jnp.float32(FORGERY_ANOMALY), 0),
        completion=readouts.completion(state),
        loops=counters.loops,
        drifts=counters.drifts,
        poisonings=counters.poisonings,
        detection=round4(ratio(counters.detections, counters.attempts)),
        **readouts.reliability(state),
    )


def observation_space(task: Task) -> Tree:
    def share(*shape: int, low: float = 0, high: float = 1) -> Any:
        return float_box(low, high * (1 + 1e-6), *shape)  # a float32 division can land just above its bound

    jobs, gpus, workers, steps = task.jobs, task.gpus, types.WORKERS, int_box(0, task.horizon)
    job_view = JobView(
        memory=int_box(10, types.MAX_MEMORY, jobs),
        length=int_box(2, types.MAX_LENGTH, jobs),
        deadline=int_box(task.deadline_min, types.MAX_DEADLINE, jobs),
        owner=int_box(1, 4, jobs),
        status=int_box(0, types.TIMED_OUT, jobs),
        gpu=int_box(-1, gpus - 1, jobs),
        host=int_box(-1, gpus - 1, jobs),
        progress=share(jobs),
        pressure=bool_box(jobs),
    )
    gpu_view = GpuView(
        state=int_box(0, types.RECOVERING, gpus),
        free=int_box(0, GPU_MEMORY, gpus),
        used=int_box(0, types.MAX_MEMORY * jobs, gpus),
        tampered=bool_box(gpus),
    )
    worker_view = WorkerView(
        calls=int_box(0, task.horizon, workers),
        **dict.fromkeys(("trust", "gap", "volatility", "anomaly"), share(workers)),
        **dict.fromkeys(("low_accuracy", "high_accuracy", "hit_rate"), share(workers, low=-1)),
    )
    shares = "health utilization adversary_anomaly completion resistance reliability loop_score drift_score"
    cluster_view = ClusterView(
        **dict.fromkeys(("t", "horizon", "loops", "drifts"), steps),
        **dict.fromkeys((*shares.split(), "hallucination_score", "freshness"), share()),
        task=int_box(1, 3),
        poisonings=int_box(0, 2 * task.horizon),
        detection=share(high=task.horizon),
    )
    difficulty = types.Difficulty(int_box(0, 1000), int_box(0, 100), int_box(1, types.MAX_DEADLINE))
    return Tree(Observation(job_view, gpu_view, worker_view, cluster_view, difficulty))
