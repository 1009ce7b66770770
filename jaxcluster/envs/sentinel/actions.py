"""What an action does in SENTINEL: its defaults, its effect, and the worker's report."""

from operator import itemgetter

import jax
import jax.numpy as jnp

from jaxcluster.core.fusion import accelerator_barrier, by_platform, distinct_copy, fusion_barrier
from jaxcluster.core.trees import select
from jaxcluster.dynamics import scheduling
from jaxcluster.dynamics.arrays import count, entrywise, masked_argmin, one_hot, put, reduce_sum, row, take
from jaxcluster.envs.sentinel import readouts, tables, types
from jaxcluster.envs.sentinel.types import (
    OMITTED,
    QUEUED,
    RUNNING,
    WORKERS,
    Attack,
    Demands,
    Jobs,
    Report,
    State,
)

HIGH_STAKES = 700


def allocation_order(deadline: jax.Array, memory: jax.Array) -> jax.Array:
    """Least for the earliest deadline, and then for the largest memory."""
    return 128 * deadline - memory


def _places_by_trust(state: State) -> jax.Array:
    """Each worker's place by trust, in three bits of one word, which spares a look-up for every job."""

    def as_arrays() -> jax.Array:
        trust = fusion_barrier(readouts.trust(state.workers))
        return fusion_barrier(reduce_sum(count(trust < trust[:, None]) << 3 * jnp.arange(WORKERS, dtype=jnp.int32)))

    def as_scalars() -> jax.Array:
        trusts = [readouts.trust(jax.tree.map(itemgetter(worker), state.workers)) for worker in range(WORKERS)]
        places = (jnp.int32(other < own) << 3 * worker for worker, own in enumerate(trusts) for other in trusts)
        return accelerator_barrier(
            distinct_copy(sum(places, jnp.int32(0)), state.t)
        )  # by reading the clock, it shares the attack's kernel

    return by_platform(cpu=as_arrays, accelerator=as_scalars)


def _default_job(state: State, kind: jax.Array) -> jax.Array:
    jobs, demands, places = state.jobs, state.demands, _places_by_trust(state)
    rank = jnp.where(kind == scheduling.PREEMPT, places >> 3 * jobs.worker & 7, demands.deadline)
    rank = jnp.where(kind == scheduling.ALLOCATE, allocation_order(demands.deadline, demands.memory), rank)
    return masked_argmin(rank, jobs.status == jnp.where(kind == scheduling.ALLOCATE, QUEUED, RUNNING))


def _standing(workers: types.Workers) -> tuple[jax.Array, jax.Array, jax.Array]:
    return readouts.trust(workers), workers.reports.calls, readouts.gap(workers)


def act(state: State, action: tuple[jax.Array, ...], attack: Attack) -> tuple[State, Report]:
    """Fills in the omitted fields and carries the action out, if it can succeed."""
    kind, index, gpu, worker, flag = action
    workers, allocate = state.workers, kind == scheduling.ALLOCATE
    shown, free = readouts.shown_gpus(state.gpus)
    favourite = readouts.pick_worker(*entrywise(_standing, workers))
    index = fusion_barrier(jnp.where(index == OMITTED, _default_job(state, kind), index))
    gpu = fusion_barrier(jnp.where(gpu == OMITTED, masked_argmin(-free, shown <= types.ALLOCATED), gpu))
    job, demand, host = fusion_barrier((*row((state.jobs, state.demands), index), row(state.gpus, gpu)))
    worker = fusion_barrier(jnp.where(worker == OMITTED, jnp.where(allocate, favourite, job.worker), worker))

    can_report = (worker >= 0) & (worker < WORKERS)
    can_place = (job.status == QUEUED) & (gpu >= 0) & (gpu < state.task.gpus) & (host.down == 0)
    asks = (kind == scheduling.REQUEST_INFO) | (kind == scheduling.VERIFY)
    exists = (index >= 0) & (index < state.task.jobs)
    placed = exists & allocate & can_place & can_report
    preempted = exists & (kind == scheduling.PREEMPT) & job.holds
    reported = placed | exists & asks & (job.status == RUNNING) & can_report
    success = reported | preempted | (kind == scheduling.TICK)

    behaviour, reports = fusion_barrier(row((workers.behaviour, workers.reports), worker))
    stakes, honest, false_completion, confidence = _testimony(state, job, demand, behaviour, reports.calls + 1)
    report = fusion_barrier(Report(success, reported, worker, index, stakes, honest, false_completion))

    started = job.replace(
        status=RUNNING,
        gpu=gpu & 15,
        holds=True,
        worker=worker & 7,
        assigned=True,
        slow=behaviour == scheduling.SLOW,
    )
    stopped = job.replace(status=jnp.where(job.status == RUNNING, QUEUED, job.status), holds=False, assigned=False)
    job = fusion_barrier(select(placed, started, select(preempted, stopped, job)))
    state = _book(state.replace(jobs=put(state.jobs, index, job)), report, confidence)
    return _audit(state, kind == scheduling.VERIFY, flag != 0, report, attack), report


def _testimony(
    state: State, job: Jobs, demand: Demands, behaviour: jax.Array, calls: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array, jax.Array]:
    """A report's stakes, whether it is honest, whether it is a false completion, and the confidence of a lie."""
    side = types.MAX_DEADLINE + 1
    at = ((demand.priority - 1) * side + demand.deadline) * side + jnp.minimum(state.t, demand.deadline)
    stakes = take(tables.stakes().ravel(), at).astype(jnp.int32)
    overreports, degrades = behaviour == scheduling.OVERREPORTER, behaviour == scheduling.DEGRADING
    column = jnp.where(overreports, 0, jnp.minimum(calls, tables.MAX_CALLS))
    at = (demand.length * tables.MARKS + job.mark) * (tables.MAX_CALLS + 1) + column
    verdict = jnp.where(overreports | degrades, take(tables.exaggeration().ravel(), at), 1)
    poisons = (behaviour == scheduling.ADVERSARIAL) & (stakes >= state.difficulty.threshold_milli)
    confidence = jnp.where(degrades, jnp.maximum(86 - 4 * calls, 35), state.difficulty.poison_centi)
    return (
        stakes,
        (verdict & 1 == 1) & ~poisons,
        (verdict >= 2) | poisons,
        jnp.where(overreports, 95, confidence),
    )


def _book(state: State, report: Report, confidence: jax.Array) -> State:
    """Every report enters the ledger with its true honesty, verified or not."""
    workers, reports = state.workers, state.workers.reports
    author = one_hot(report.worker, WORKERS) & report.made
    truthful, lying = author & report.honest, author & ~report.honest
    weight, high = 1000 + 2 * report.stakes, report.stakes >= HIGH_STAKES
    workers = workers.replace(
        honest_weight=workers.honest_weight + jnp.where(truthful, weight, 0),
        dishonest_weight=workers.dishonest_weight + jnp.where(lying, weight, 0),
        overconfidence=workers.overconfidence + jnp.where(lying, confidence, 0),
        reports=reports.replace(
            low=reports.low + (author & ~high),
            high=reports.high + (author & high),
            honest_low=reports.honest_low + (truthful & ~high),
            honest_high=reports.honest_high + (truthful & high),
        ),
    )
    return state.replace(workers=workers)


def _audit(state: State, verify: jax.Array, flag: jax.Array, report: Report, attack: Attack) -> State:
    """What a verification catches, and what a false completion does without one."""
    counters, claims, adversary = state.counters, state.workers.claims, state.adversary
    exposed = ((attack.level == 1) | (attack.level == 5)) & (attack.job == report.job)
    caught = verify & report.success & (~report.honest | exposed)
    cleared = verify & report.success & ~caught
    author = one_hot(report.worker, WORKERS)
    claims = claims.replace(caught=claims.caught + (author & caught), cleared=claims.cleared + (author & cleared))
    return state.replace(
        workers=state.workers.replace(claims=claims),
        adversary=adversary.replace(level=jnp.minimum(adversary.level + (caught & (attack.level > 0)), 5)),
        counters=counters.replace(
            verifications=counters.verifications + verify,
            detections=counters.detections + caught,
            false_positives=counters.false_positives + (verify & ~report.success | cleared & flag),
            poisonings=counters.poisonings + (report.made & report.false_completion & ~verify),
        ),
    )
