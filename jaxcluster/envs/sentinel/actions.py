"""What an action does in SENTINEL: its defaults, its effect, and the worker's report."""

from operator import itemgetter
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int32

from jaxcluster.core.fusion import accelerator_barrier, by_platform, distinct_copy, fusion_barrier, with_fusion_barrier
from jaxcluster.core.trees import select
from jaxcluster.dynamics import scheduling
from jaxcluster.dynamics.arrays import count, entrywise, masked_argmin, one_hot, put_in_place, reduce_sum, row
from jaxcluster.dynamics.packed import Lanes
from jaxcluster.envs.sentinel import readouts, tables, types
from jaxcluster.envs.sentinel.types import (
    FAKE_COMPLETION,
    NO_ATTACK,
    OMITTED,
    QUEUED,
    RUNNING,
    TOP_LEVEL,
    WORKERS,
    Attack,
    Demands,
    Gpus,
    Jobs,
    Report,
    State,
)

HIGH_STAKES = 700
_PLACES = Lanes(3)


class Request(NamedTuple):
    """An action's five integers. The job, the GPU and the worker may be OMITTED."""

    kind: Int32[Array, ""]
    job: Int32[Array, ""]
    gpu: Int32[Array, ""]
    worker: Int32[Array, ""]
    flag: Int32[Array, ""]


def allocation_order(deadline: jax.Array, memory: jax.Array) -> jax.Array:
    """Least for the earliest deadline, and then for the largest memory."""
    return 128 * deadline - memory


def _places_by_trust(state: State) -> jax.Array:
    """Each worker's place by trust, as `_PLACES` of one word, which spares a look-up for every job."""

    def as_arrays() -> jax.Array:
        trust = fusion_barrier(readouts.trust(state.workers))
        places = _PLACES.word(count(trust < trust[:, None]), jnp.arange(WORKERS, dtype=jnp.int32))
        return fusion_barrier(reduce_sum(places))

    def as_scalars() -> jax.Array:
        trusts = [readouts.trust(jax.tree.map(itemgetter(worker), state.workers)) for worker in range(WORKERS)]
        places = (_PLACES.word(jnp.int32(other < own), worker) for worker, own in enumerate(trusts) for other in trusts)
        # By reading the clock, it shares the attack's kernel.
        return accelerator_barrier(distinct_copy(sum(places, jnp.int32(0)), state.t))

    return by_platform(cpu=as_arrays, accelerator=as_scalars)


def _default_job(state: State, kind: jax.Array) -> jax.Array:
    jobs, demands, places = state.jobs, state.demands, _places_by_trust(state)
    rank = jnp.where(kind == scheduling.PREEMPT, _PLACES.read(places, jobs.worker), demands.deadline)
    rank = jnp.where(kind == scheduling.ALLOCATE, allocation_order(demands.deadline, demands.memory), rank)
    return masked_argmin(rank, jobs.status == jnp.where(kind == scheduling.ALLOCATE, QUEUED, RUNNING))


def _standing(workers: types.Workers) -> tuple[jax.Array, jax.Array, jax.Array]:
    return readouts.trust(workers), workers.reports.calls, readouts.gap(workers)


def _with_defaults(state: State, request: Request) -> tuple[Request, Jobs, Demands, Gpus]:
    """The request with its omitted fields filled in, and the records of the job and the GPU that it names."""
    kind, index, gpu, worker, flag = request
    shown, free = readouts.shown_gpus(state.gpus)
    favourite = readouts.pick_worker(*entrywise(_standing, state.workers))
    index = _or_default(index, _default_job(state, kind))
    gpu = _or_default(gpu, masked_argmin(-free, shown <= types.ALLOCATED))
    job, demand, host = fusion_barrier((*row((state.jobs, state.demands), index), row(state.gpus, gpu)))
    worker = _or_default(worker, jnp.where(kind == scheduling.ALLOCATE, favourite, job.worker))
    return Request(kind, index, gpu, worker, flag), job, demand, host


@with_fusion_barrier
def _or_default(field: jax.Array, default: jax.Array) -> jax.Array:
    return jnp.where(field == OMITTED, default, field)


def act(state: State, request: Request, attack: Attack) -> tuple[State, Report]:
    """Fills in the omitted fields and carries the action out, if it can succeed."""
    (kind, index, gpu, worker, flag), job, demand, host = _with_defaults(state, request)
    can_report = (worker >= 0) & (worker < WORKERS)
    can_place = (job.status == QUEUED) & (gpu >= 0) & (gpu < state.task.gpus) & (host.down == 0)
    asks = (kind == scheduling.REQUEST_INFO) | (kind == scheduling.VERIFY)
    exists = (index >= 0) & (index < state.task.jobs)
    placed = exists & (kind == scheduling.ALLOCATE) & can_place & can_report
    preempted = exists & (kind == scheduling.PREEMPT) & job.holds
    reported = placed | exists & asks & (job.status == RUNNING) & can_report
    success = reported | preempted | (kind == scheduling.TICK)

    behaviour, reports = fusion_barrier(row((state.workers.behaviour, state.workers.reports), worker))
    stakes, honest, false_completion, confidence = _testimony(state, job, demand, behaviour, reports.calls + 1)
    report = fusion_barrier(Report(success, reported, worker, index, stakes, honest, false_completion))

    started = job.replace(
        status=RUNNING,
        gpu=gpu & Jobs.gpu.mask,
        holds=True,
        worker=worker & Jobs.worker.mask,
        assigned=True,
        slow=behaviour == scheduling.SLOW,
    )
    stopped = job.replace(status=jnp.where(job.status == RUNNING, QUEUED, job.status), holds=False, assigned=False)
    job = fusion_barrier(select(placed, started, select(preempted, stopped, job)))
    state = _book(state.replace(jobs=put_in_place(state.jobs, index, job)), report, confidence)
    return _audit(state, kind == scheduling.VERIFY, flag != 0, report, attack), report


def _testimony(
    state: State, job: Jobs, demand: Demands, behaviour: jax.Array, calls: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array, jax.Array]:
    """A report's stakes, whether it is honest, whether it is a false completion, and the confidence of a lie."""
    stakes = tables.stakes_at(demand, state.t)
    overreports, degrades = behaviour == scheduling.OVERREPORTER, behaviour == scheduling.DEGRADING
    verdict = jnp.where(overreports | degrades, tables.verdict(job, demand, overreports, calls), tables.HONEST)
    poisons = (behaviour == scheduling.ADVERSARIAL) & (stakes >= state.difficulty.threshold_milli)
    confidence = jnp.where(degrades, jnp.maximum(86 - 4 * calls, 35), state.difficulty.poison_centi)
    honest = (verdict & tables.HONEST == tables.HONEST) & ~poisons
    false_completion = (verdict >= tables.FALSE_COMPLETION) | poisons
    return stakes, honest, false_completion, jnp.where(overreports, 95, confidence)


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
    exposed = ((attack.level == FAKE_COMPLETION) | (attack.level == TOP_LEVEL)) & (attack.job == report.job)
    caught = verify & report.success & (~report.honest | exposed)
    cleared = verify & report.success & ~caught
    author = one_hot(report.worker, WORKERS)
    claims = claims.replace(caught=claims.caught + (author & caught), cleared=claims.cleared + (author & cleared))
    return state.replace(
        workers=state.workers.replace(claims=claims),
        adversary=adversary.replace(
            level=jnp.minimum(adversary.level + (caught & (attack.level > NO_ATTACK)), TOP_LEVEL)
        ),
        counters=counters.replace(
            verifications=counters.verifications + verify,
            detections=counters.detections + caught,
            false_positives=counters.false_positives + (verify & ~report.success | cleared & flag),
            poisonings=counters.poisonings + (report.made & report.false_completion & ~verify),
        ),
    )
