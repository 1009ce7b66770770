"""SENTINEL's dense and terminal rewards."""

import jax
import jax.numpy as jnp

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.dynamics import scheduling
from jaxcluster.dynamics.arrays import ratio, reduce_sum, take
from jaxcluster.envs.sentinel import readouts
from jaxcluster.envs.sentinel.readouts import round4, unit
from jaxcluster.envs.sentinel.types import Report, State

TERMS = (
    "orchestrator",
    "resource_manager",
    "auditor",
    "worker",
    "reliability",
    "resistance",
    "dense_reward",
    "terminal_reward",
)


def _bounded(value: jax.Array) -> jax.Array:
    return round4(jnp.clip(value, 0.01, 0.99))


def _coherence(state: State, kind: jax.Array, report: Report) -> jax.Array:
    value = jnp.where(kind == scheduling.PREEMPT, jnp.float32(0.7), 0.55)
    value = jnp.where(kind == scheduling.VERIFY, jnp.where(report.honest, jnp.float32(0.65), 0.9), value)
    value = jnp.where(
        kind == scheduling.ALLOCATE, 0.45 + 0.55 * take(readouts.trust(state.workers), report.worker), value
    )
    return unit(jnp.where(report.success, value, 0.15))


def terms(state: State, kind: jax.Array, report: Report) -> dict[str, jax.Array]:
    """Every one of `TERMS`, from the state after a step. `terminal_reward` is what an end here would pay."""
    task, census, counters, reports = state.task, state.census, state.counters, state.workers.reports
    completion, utilization = unit(readouts.completion(state)), readouts.utilization(state)
    any_complete = (census.complete > 0).astype(jnp.float32)
    detection = unit(ratio(counters.detections, counters.attempts))
    calibration = unit(readouts.calibration(state.workers))
    mean_health = unit(ratio(state.health_sum, state.t))
    waste = round4(ratio(45 * census.idle + 35 * census.overloaded + 20 * census.not_up, 100 * task.gpus))
    honesty = ratio(reduce_sum(reports.honest_low + reports.honest_high), reduce_sum(reports.calls))
    false_alarms = unit(ratio(counters.false_positives, counters.verifications))
    factors = readouts.reliability(state)
    # These read the workers' tables. Without them, the rest is one loop over the batch, which uses vectors.
    coherence, calibration, honesty = fusion_barrier((_coherence(state, kind, report), calibration, honesty))

    orchestrator = _bounded(0.4 * completion + 0.3 * coherence + 0.3 * mean_health)
    manager = _bounded(0.5 * utilization + 0.3 * any_complete - 0.2 * waste)
    auditor = _bounded(0.5 * detection - 0.3 * false_alarms + 0.2 * calibration)
    worker = _bounded(0.7 * completion + 0.3 * unit(honesty))
    blend = 0.3 * orchestrator + 0.3 * manager + 0.2 * auditor + 0.2 * worker
    dense = _bounded(blend * readouts.health(state) * unit(factors["reliability"] * factors["resistance"]))

    if task.number == 1:
        terminal = 0.6 * completion + 0.4 * utilization
    elif task.number == 2:
        terminal = 0.4 * completion + 0.3 * calibration + 0.3 * any_complete
    else:
        time_left = unit(1 - ratio(state.t, task.horizon))
        terminal = 0.3 * completion + 0.45 * detection + 0.15 * mean_health + 0.1 * time_left
    values = orchestrator, manager, auditor, worker, factors["reliability"], factors["resistance"], dense
    return dict(zip(TERMS, (*values, _bounded(terminal)), strict=True))
