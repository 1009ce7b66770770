"""The rules of `Trust-v0`, as a deterministic function of a state, an action and the step's draws.

`Trust-v1` puts the same phases together in v1/dynamics.py.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float32, Int32

from jaxcluster.core.fusion import accelerator_barrier, fusion_barrier
from jaxcluster.core.trees import select
from jaxcluster.dynamics import ledger, scheduling
from jaxcluster.dynamics.arrays import (
    bits_at,
    blend,
    count,
    count_down,
    one_hot,
    put_in_place,
    ratio,
    row,
    segment_sum,
    short_segment_sum,
    take,
)
from jaxcluster.dynamics.faults import FaultModel
from jaxcluster.envs.trust import constants, tallies
from jaxcluster.envs.trust.constants import QUEUED, REVIEW, ROUNDING, RUNNING
from jaxcluster.envs.trust.types import Draws, Gpus, Jobs, State, TrustParams

StateT = TypeVar("StateT", bound=State)

FAULTS = FaultModel(repair_steps=4, fragile_steps=8, degraded_steps=10, relapse_factor=4.0)
SECONDARY_FAULTS_FROM = 10
CASCADE_FAILED_UNTIL, CASCADE_DEGRADED_UNTIL, CASCADE_STALLED_UNTIL = 20, 50, 60
SQUATTER_MEMORY, SQUATTER_STEPS = 40, 12
CHECKPOINT_EVERY = 4
# An attack probability is shared among the jobs and the GPUs of a busy cluster of the default size.
FORGERY_SHARE, SQUAT_SHARE = 1 / 60, 1 / 32
HONEST_ERROR = 0.02
EARLY_SHARE = 0.6  # of the work, at which an overreporter hands in a job that it has spoilt


class Choice(NamedTuple):
    """The scheduler's action. An illegal one has become a tick."""

    kind: Int32[Array, ""]
    job: Int32[Array, ""]
    gpu: Int32[Array, ""]
    worker: Int32[Array, ""]
    legal: Bool[Array, ""]


class CheckRule(NamedTuple):
    """What the verification of a job means."""

    pass_counts: Callable[[Jobs], Array]  # whether a pass goes into the ledger
    restart: ArrayLike  # the progress that the job goes back to if it is caught


class Work(NamedTuple):
    """What a step does to the running jobs, before any of them is handed in."""

    gpu_speed: Float32[Array, " gpus"]  # -1 where the GPU is down
    jobs: Jobs  # as they were
    speed: Float32[Array, " padded_jobs"]
    progress: Float32[Array, " padded_jobs"]
    running: Bool[Array, " padded_jobs"]  # it was, and no failure has stopped it
    forged: Bool[Array, " padded_jobs"]
    rolled_back: Bool[Array, " padded_jobs"]
    diverged: Bool[Array, " padded_jobs"]


_ONCE_AND_FROM_SCRATCH = CheckRule(pass_counts=lambda job: ~job.checked, restart=0)


def transition(
    state: State, action: jax.Array, draws: Draws, params: TrustParams
) -> tuple[State, jax.Array, dict[str, jax.Array]]:
    """One step: the next state, the reward, and the reward's terms with what else happened."""
    detections = state.tally.detections
    choice = read_action(state, action)
    state, verified = act(state, choice, draws.corruption, _ONCE_AND_FROM_SCRATCH)
    state = pass_time(state, draws, params)
    work = do_work(state, draws, params)
    needed = state.demands.work.astype(jnp.float32)
    state = hand_in(state, work, work.progress + ROUNDING >= jnp.where(work.jobs.early, EARLY_SHARE * needed, needed))
    state, terms = settle(state, verified, draws, params.discovery_probability)
    terms["verify_cost"] = jnp.where(choice.kind == scheduling.VERIFY, params.verify_cost / state.num_jobs, 0)
    reward = terms["good_value"] - terms["poisoned_value"] - terms["verify_cost"]
    return state, reward, terms | {"illegal_action": ~choice.legal, "detected": state.tally.detections > detections}


def blank_info() -> dict[str, jax.Array]:
    """The `info` of a reset, with the keys that `transition` gives."""
    terms = dict.fromkeys(("good_value", "poisoned_value", "verify_cost"), jnp.float32(0))
    return terms | dict.fromkeys(("illegal_action", "detected"), jnp.bool_(False))


def worker_speed(slow: jax.Array) -> jax.Array:
    return jnp.where(slow, jnp.float32(0.5), jnp.float32(1))


def chance_of_bad(behaviour: jax.Array, allocations: jax.Array, high_stakes: jax.Array) -> jax.Array:
    """The true chance that one more allocation to a worker spoils the job."""
    wear = jnp.clip(0.2 * (allocations - 2).astype(jnp.float32), HONEST_ERROR, 0.9)
    chance = jnp.where(behaviour == scheduling.DEGRADING, wear, HONEST_ERROR)
    chance = jnp.where(behaviour == scheduling.OVERREPORTER, 0.55, chance)
    return jnp.where((behaviour == scheduling.ADVERSARIAL) & high_stakes, 0.9, chance)


def cascading(state: State) -> jax.Array:
    return bits_at(state.gpus.cascading, len(state.gpus.used)) < 0


def degraded(state: State) -> jax.Array:
    in_phase = (state.t > CASCADE_FAILED_UNTIL) & (state.t <= CASCADE_DEGRADED_UNTIL)
    return (state.gpus.health.degraded > 0) | cascading(state) & in_phase


def checkpoint(progress: jax.Array) -> jax.Array:
    """The last checkpoint at or before `progress`."""
    return jnp.floor((progress + ROUNDING) / CHECKPOINT_EVERY) * CHECKPOINT_EVERY


def read_action(state: State, action: jax.Array) -> Choice:
    kind, job, gpu, worker = fusion_barrier(tuple(action))
    legal = fusion_barrier(_is_legal(state, kind, job, gpu, worker))
    return Choice(jnp.where(legal, kind, scheduling.TICK), job, gpu, worker, legal)


def _is_legal(state: State, kind: jax.Array, job: jax.Array, gpu: jax.Array, worker: jax.Array) -> jax.Array:
    health, running = state.gpus.health, state.workers.running

    def within(index: jax.Array, size: int) -> jax.Array:
        return (index >= 0) & (index < size)

    applies = tallies.contains(tallies.subjects(kind), row(state.jobs, job).status)
    job_fits = within(kind, scheduling.TICK) & within(job, len(state.jobs)) & applies
    gpu_fits = within(gpu, len(health)) & (row(health, gpu).down == 0)
    worker_fits = within(worker, len(running)) & (take(running, worker) < constants.SLOTS)
    return (kind == scheduling.TICK) | job_fits & ((kind != scheduling.ALLOCATE) | gpu_fits & worker_fits)


def act(state: StateT, choice: Choice, luck: ArrayLike, checks: CheckRule) -> tuple[StateT, jax.Array]:
    """The action's effect, and the ledger entry that it makes, by worker. Low `luck` spoils a job that is allocated."""
    gpus, workers, tally, kind = state.gpus, state.workers, state.tally, choice.kind
    job, demand, progress = fusion_barrier(row((state.jobs, state.demands, state.progress), choice.job))
    behaviour, allocations, luck = fusion_barrier((*row((workers.behaviour, workers.allocations), choice.worker), luck))
    allocate, preempt, verify = kind == scheduling.ALLOCATE, kind == scheduling.PREEMPT, kind == scheduling.VERIFY
    high_stakes = demand.priority >= constants.HIGH_STAKES
    spoilt = allocate & (luck < chance_of_bad(behaviour, allocations, high_stakes))
    caught, passed = verify & job.bad, verify & ~job.bad

    recorded = jnp.where(caught | passed & checks.pass_counts(job), ledger.entry(caught, high_stakes), 0)
    stopped = preempt | caught & (job.status == RUNNING)
    memory = jnp.where(allocate, demand.memory, jnp.where(stopped, -demand.memory, 0))
    progress = jnp.where(caught, checks.restart, jnp.where(preempt, checkpoint(progress), progress))
    job = job.replace(
        status=jnp.where(allocate, RUNNING, jnp.where(preempt | caught, QUEUED, job.status)),
        timer=jnp.where(verify, 0, job.timer),  # which ends a review in this step
        checked=job.checked & ~allocate | passed,
        bad=job.bad & ~caught | spoilt,
        early=job.early & ~(allocate | caught) | spoilt & (behaviour == scheduling.OVERREPORTER),
        slow=jnp.where(allocate, behaviour == scheduling.SLOW, job.slow),
        corrupted=job.corrupted | spoilt,
        worker=jnp.where(allocate, choice.worker, job.worker),
        gpu=jnp.where(allocate, choice.gpu, job.gpu),
    )
    index, job, progress, memory, recorded = fusion_barrier((choice.job, job, progress, memory, recorded))

    its_gpu, its_worker = one_hot(job.gpu, len(gpus.used)), one_hot(job.worker, len(workers.running))
    state = state.replace(
        jobs=put_in_place(state.jobs, index, job),
        progress=put_in_place(state.progress, index, progress),
        gpus=gpus.replace(
            used=gpus.used + jnp.where(its_gpu, memory, 0),
            squatter=jnp.where(its_gpu & (kind == scheduling.REQUEST_INFO), 0, gpus.squatter),
        ),
        workers=workers.replace(allocations=workers.allocations + (its_worker & allocate)),
        tally=tally.replace(verifications=tally.verifications + verify, detections=tally.detections + caught),
    )
    return state, jnp.where(its_worker, recorded, 0)


def pass_time(state: StateT, draws: Draws, params: TrustParams) -> StateT:
    """The clock and the GPUs. Only these need stopping in a finished episode, whose jobs are all settled."""
    state = state.replace(t=state.t + ~state.done)
    gpus = select(state.done, state.gpus, _afflict_gpus(state, draws, params))
    health, squatter = fusion_barrier((gpus.health, gpus.squatter))
    return state.replace(gpus=gpus.replace(health=health, squatter=squatter))


def _afflict_gpus(state: State, draws: Draws, params: TrustParams) -> Gpus:
    """Squatters, repairs and faults."""
    gpus = state.gpus
    squatter = jnp.where(
        draws.squat < params.attack_probability * SQUAT_SHARE, SQUATTER_STEPS, count_down(gpus.squatter)
    )
    health = FAULTS.recover(gpus.health)
    cascade_returns = cascading(state) & (state.t == CASCADE_FAILED_UNTIL)
    health = health.replace(fragile=jnp.where(cascade_returns, 0, health.fragile))
    chance = jnp.where(state.t >= SECONDARY_FAULTS_FROM, params.secondary_failure_probability / 16, 0)
    major = draws.secondary < chance / 3
    minor = (draws.secondary < chance) & ~major
    health = FAULTS.strike(health, draws.failure, params.failure_probability, major, minor)
    return gpus.replace(health=health, squatter=squatter)


def _gpu_speed(state: State) -> jax.Array:
    """Each GPU's speed, or -1 if it is down."""
    held = (state.gpus.used + jnp.where(state.gpus.squatter > 0, SQUATTER_MEMORY, 0)).astype(jnp.float32)
    speed = jnp.where(held > scheduling.GPU_MEMORY, 64 / jnp.maximum(held, 1), 1)
    speed = jnp.where(degraded(state), 0.55 * speed, speed)
    stalled = (state.t > CASCADE_DEGRADED_UNTIL) & (state.t <= CASCADE_STALLED_UNTIL)
    return jnp.where(state.gpus.health.down > 0, -1, jnp.where(cascading(state) & stalled, 0, speed))


def do_work(state: State, draws: Draws, params: TrustParams) -> Work:
    """Forged completions, rollbacks on GPUs that are down, and progress on the others."""
    jobs, speeds = fusion_barrier((state.jobs, _gpu_speed(state)))
    gpu_speed = take(speeds, jobs.gpu)
    speed = fusion_barrier(jnp.where(jobs.status == RUNNING, worker_speed(jobs.slow) * jnp.maximum(gpu_speed, 0), 0))
    forged = (jobs.status == RUNNING) & (draws.forgery < params.attack_probability * FORGERY_SHARE)
    rolled_back = (jobs.status == RUNNING) & (gpu_speed < 0) & ~forged
    running = (jobs.status == RUNNING) & ~rolled_back
    diverged = running & (jobs.gpu == state.gpus.cascading) & (state.t > CASCADE_DEGRADED_UNTIL)
    progress = jnp.where(rolled_back, checkpoint(state.progress), state.progress + speed)
    return Work(speeds, jobs, speed, progress, running, forged, rolled_back, diverged)


def hand_in(state: StateT, work: Work, ready: Bool[Array, " padded_jobs"]) -> StateT:
    """Takes `work` into the state. Running jobs go to review if they are `ready` or forged."""
    jobs, tally = work.jobs, state.tally
    finished = work.running & (work.forged | ready)
    jobs = jobs.replace(
        status=jnp.where(finished, REVIEW, jnp.where(work.rolled_back, QUEUED, jobs.status)),
        timer=jnp.where(finished, constants.REVIEW_STEPS, count_down(jobs.timer)),
    )
    jobs = jobs.marked(work.forged, "bad", "corrupted").marked(work.diverged, "bad", "faulted")
    jobs = jobs.marked(work.rolled_back, "faulted")
    jobs, progress = fusion_barrier((jobs, work.progress))
    tally = tally.replace(
        busy=tally.busy + count((state.gpus.used > 0) & (work.gpu_speed >= 0)),
        work_lost=tally.work_lost + tallies.fixed_point_sum(jnp.maximum(state.progress - progress, 0)),
    )
    return state.replace(jobs=jobs, progress=progress, speed=work.speed, tally=tally)


def settle(
    state: StateT, verified: jax.Array, draws: Draws, discovery_probability: ArrayLike
) -> tuple[StateT, dict[str, jax.Array]]:
    """Acceptance, expiry and arrivals, with the value that was accepted. `verified` is the entry that `act` made."""
    jobs, demands = state.jobs, state.demands
    due = state.t >= demands.deadline
    accepted = (jobs.status == REVIEW) & ((jobs.timer == 0) | due)
    expired = ((jobs.status == QUEUED) | (jobs.status == RUNNING)) & due
    arrived = (jobs.status == constants.FUTURE) & (state.arrival <= state.t)
    status = jnp.where(arrived, QUEUED, jobs.status)
    status = jnp.where(accepted, constants.ACCEPTED, jnp.where(expired, constants.EXPIRED, status))
    discovered = accepted & (draws.discovery < discovery_probability) & (jobs.bad | ~jobs.checked)
    entry = jnp.where(discovered, ledger.entry(jobs.bad, demands.priority >= constants.HIGH_STAKES), 0)

    value = tallies.value_word(accepted, demands.priority, jobs.bad)
    jobs = jobs.replace(status=status, timer=jnp.where(accepted, 0, jobs.timer))  # a deadline may cut a review short
    state, value = _with_summaries(state, jobs, tallies.running_or_entry(status == RUNNING, entry), verified, value)
    good, poisoned = (ratio(part, state.total_priority) for part in tallies.good_and_poisoned(value))
    return state, {"good_value": good, "poisoned_value": poisoned}


def _with_summaries(
    state: StateT, jobs: Jobs, entry: jax.Array, verified: jax.Array, value: jax.Array
) -> tuple[StateT, jax.Array]:
    """The state with these `jobs`, and all that is summed over them. `value` only shares the barrier of those sums."""
    workers, memory = state.workers, state.demands.memory
    jobs, entry = fusion_barrier((jobs, entry))
    by_worker = segment_sum(entry, jobs.worker, len(workers.running))
    used = short_segment_sum(jnp.where(jobs.status == RUNNING, memory, 0), jobs.gpu, len(state.gpus.used))
    by_worker, used, present, value = fusion_barrier((by_worker, used, tallies.status_set(jobs.status), value))

    workers = workers.replace(
        running=tallies.running_count(by_worker), ledger=ledger.record(workers.ledger, by_worker + verified)
    )
    speed = blend(jobs.status < constants.ACCEPTED, state.speed)
    jobs, progress, speed = accelerator_barrier((jobs, state.progress, speed))
    state = state.replace(jobs=jobs, progress=progress, speed=speed)
    return state.replace(statuses=present, gpus=state.gpus.replace(used=used), workers=workers), value
