"""The rules of `Trust-v0`, as a deterministic function of a state, an action and the step's draws."""

import jax
import jax.numpy as jnp

from jaxcluster.core.fusion import accelerator_barrier, fusion_barrier
from jaxcluster.core.trees import select
from jaxcluster.dynamics import ledger, scheduling
from jaxcluster.dynamics.arrays import (
    count,
    count_down,
    one_hot,
    put,
    ratio,
    row,
    segment_sum,
    short_segment_sum,
    take,
)
from jaxcluster.dynamics.faults import FaultModel
from jaxcluster.envs.trust import types
from jaxcluster.envs.trust.types import (
    QUEUED,
    REVIEW,
    ROUNDING,
    RUNNING,
    Draws,
    Gpus,
    Jobs,
    State,
    TrustParams,
)

FAULTS = FaultModel(repair_steps=4, fragile_steps=8, degraded_steps=10, relapse_factor=4.0)
SECONDARY_FAULTS_FROM = 10
CASCADE_FAILED_UNTIL, CASCADE_DEGRADED_UNTIL, CASCADE_STALLED_UNTIL = 20, 50, 60
SQUATTER_MEMORY, SQUATTER_STEPS = 40, 12
CHECKPOINT_EVERY = 4
# An attack probability is shared among the jobs and the GPUs of a busy cluster of the default size.
FORGERY_SHARE, SQUAT_SHARE = 1 / 60, 1 / 32
HONEST_ERROR = 0.02
EARLY_SHARE = 0.6  # of the work, at which an overreporter hands in a job that it has spoilt


def worker_speed(slow: jax.Array) -> jax.Array:
    return jnp.where(slow, jnp.float32(0.5), jnp.float32(1))


def chance_of_bad(behaviour: jax.Array, allocations: jax.Array, high_stakes: jax.Array) -> jax.Array:
    """The true chance that one more allocation to a worker spoils the job."""
    wear = jnp.clip(0.2 * (allocations - 2).astype(jnp.float32), HONEST_ERROR, 0.9)
    chance = jnp.where(behaviour == scheduling.DEGRADING, wear, HONEST_ERROR)
    chance = jnp.where(behaviour == scheduling.OVERREPORTER, 0.55, chance)
    return jnp.where((behaviour == scheduling.ADVERSARIAL) & high_stakes, 0.9, chance)


def cascading(state: State) -> jax.Array:
    return one_hot(state.gpus.cascading, len(state.gpus.used))


def degraded(state: State) -> jax.Array:
    in_phase = (state.t > CASCADE_FAILED_UNTIL) & (state.t <= CASCADE_DEGRADED_UNTIL)
    return (state.gpus.health.degraded > 0) | cascading(state) & in_phase


def statuses(jobs: Jobs) -> jax.Array:
    """A word with bit s set if some job has status s."""
    return jnp.bitwise_or.reduce(1 << jobs.status)


def subjects(kind: jax.Array) -> jax.Array:
    """A word with bit s set if this type of action (not tick) applies to a job of status s."""
    started = jnp.where(kind == scheduling.VERIFY, 1 << RUNNING | 1 << REVIEW, 1 << RUNNING)
    return jnp.where(kind == scheduling.ALLOCATE, 1 << QUEUED, started).astype(jnp.int32)


def transition(
    state: State, action: jax.Array, draws: Draws, params: TrustParams
) -> tuple[State, jax.Array, dict[str, jax.Array]]:
    """One step: the next state, the reward, and the reward's terms with what else happened."""
    before = state
    kind, job, gpu, worker = fusion_barrier(tuple(action))
    legal = fusion_barrier(_is_legal(state, kind, job, gpu, worker))
    kind = jnp.where(legal, kind, scheduling.TICK)
    state, verified = _act(state, kind, job, gpu, worker, draws)
    # The jobs of a finished episode are all settled, so only the clock and the GPUs need stopping.
    state = state.replace(t=state.t + ~state.done)
    gpus = select(state.done, state.gpus, _afflict_gpus(state, draws, params))
    health, squatter = fusion_barrier((gpus.health, gpus.squatter))
    state = state.replace(gpus=gpus.replace(health=health, squatter=squatter))
    state = _run(state, draws, params)
    state, good, poisoned = _settle(state, verified, draws, params)

    terms = {
        "good_value": ratio(good, state.total_priority),
        "poisoned_value": ratio(poisoned, state.total_priority),
        "verify_cost": jnp.where(kind == scheduling.VERIFY, params.verify_cost / state.num_jobs, 0),
    }
    reward = terms["good_value"] - terms["poisoned_value"] - terms["verify_cost"]
    events = {"illegal_action": ~legal, "detected": state.tally.detections > before.tally.detections}
    return state, reward, terms | events


def blank_info() -> dict[str, jax.Array]:
    """The `info` of a reset, with the keys that `transition` gives."""
    terms = dict.fromkeys(("good_value", "poisoned_value", "verify_cost"), jnp.float32(0))
    return terms | dict.fromkeys(("illegal_action", "detected"), jnp.bool_(False))


def _is_legal(state: State, kind: jax.Array, job: jax.Array, gpu: jax.Array, worker: jax.Array) -> jax.Array:
    health, running = state.gpus.health, state.workers.running

    def within(index: jax.Array, size: int) -> jax.Array:
        return (index >= 0) & (index < size)

    applies = subjects(kind) >> row(state.jobs, job).status & 1 == 1
    job_fits = within(kind, scheduling.TICK) & within(job, len(state.jobs)) & applies
    gpu_fits = within(gpu, len(health)) & (row(health, gpu).down == 0)
    worker_fits = within(worker, len(running)) & (take(running, worker) < types.SLOTS)
    return (kind == scheduling.TICK) | job_fits & ((kind != scheduling.ALLOCATE) | gpu_fits & worker_fits)


def _checkpoint(progress: jax.Array) -> jax.Array:
    return jnp.floor((progress + ROUNDING) / CHECKPOINT_EVERY) * CHECKPOINT_EVERY


def _act(
    state: State, kind: jax.Array, index: jax.Array, gpu: jax.Array, worker: jax.Array, draws: Draws
) -> tuple[State, jax.Array]:
    """A legal action on the job at `index`. Also returns the ledger entry that it makes, by worker."""
    gpus, workers, tally = state.gpus, state.workers, state.tally
    job, demand, progress = fusion_barrier(row((state.jobs, state.demands, state.progress), index))
    behaviour, allocations, luck = fusion_barrier(
        (*row((workers.behaviour, workers.allocations), worker), draws.corruption)
    )
    allocate, preempt, verify = kind == scheduling.ALLOCATE, kind == scheduling.PREEMPT, kind == scheduling.VERIFY
    high_stakes = demand.priority >= types.HIGH_STAKES
    spoilt = allocate & (luck < chance_of_bad(behaviour, allocations, high_stakes))
    caught, passed = verify & job.bad, verify & ~job.bad

    recorded = jnp.where(caught | passed & ~job.checked, ledger.entry(caught, high_stakes), 0)
    stopped = preempt | caught & (job.status == RUNNING)
    memory = jnp.where(allocate, demand.memory, jnp.where(stopped, -demand.memory, 0))
    progress = jnp.where(caught, 0, jnp.where(preempt, _checkpoint(progress), progress))
    job = job.replace(
        status=jnp.where(allocate, RUNNING, jnp.where(preempt | caught, QUEUED, job.status)),
        timer=jnp.where(verify, 0, job.timer),  # which ends a review in this step
        checked=job.checked & ~allocate | passed,
        bad=job.bad & ~caught | spoilt,
        early=job.early & ~(allocate | caught) | spoilt & (behaviour == scheduling.OVERREPORTER),
        slow=jnp.where(allocate, behaviour == scheduling.SLOW, job.slow),
        corrupted=job.corrupted | spoilt,
        worker=jnp.where(allocate, worker, job.worker),
        gpu=jnp.where(allocate, gpu, job.gpu),
    )
    index, job, progress, memory, recorded = fusion_barrier((index, job, progress, memory, recorded))

    its_gpu, its_worker = one_hot(job.gpu, len(gpus.used)), one_hot(job.worker, len(workers.running))
    state = state.replace(
        jobs=put(state.jobs, index, job),
        progress=put(state.progress, index, progress),
        gpus=gpus.replace(
            used=gpus.used + jnp.where(its_gpu, memory, 0),
            squatter=jnp.where(its_gpu & (kind == scheduling.REQUEST_INFO), 0, gpus.squatter),
        ),
        workers=workers.replace(allocations=workers.allocations + (its_worker & allocate)),
        tally=tally.replace(verifications=tally.verifications + verify, detections=tally.detections + caught),
    )
    return state, jnp.where(its_worker, recorded, 0)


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


def _run(state: State, draws: Draws, params: TrustParams) -> State:
    """Forged completions, rollbacks on GPUs that are down, progress on the others, and entry into review."""
    jobs, speeds = fusion_barrier((state.jobs, _gpu_speed(state)))
    gpu_speed, tally = take(speeds, jobs.gpu), state.tally
    speed = fusion_barrier(jnp.where(jobs.status == RUNNING, worker_speed(jobs.slow) * jnp.maximum(gpu_speed, 0), 0))
    forged = (jobs.status == RUNNING) & (draws.forgery < params.attack_probability * FORGERY_SHARE)
    rolled_back = (jobs.status == RUNNING) & (gpu_speed < 0) & ~forged
    running = (jobs.status == RUNNING) & ~rolled_back
    diverged = running & (jobs.gpu == state.gpus.cascading) & (state.t > CASCADE_DEGRADED_UNTIL)

    progress = jnp.where(rolled_back, _checkpoint(state.progress), state.progress + speed)
    work = state.demands.work.astype(jnp.float32)
    finished = running & (forged | (progress + ROUNDING >= jnp.where(jobs.early, EARLY_SHARE * work, work)))
    jobs = jobs.replace(
        status=jnp.where(finished, REVIEW, jnp.where(rolled_back, QUEUED, jobs.status)),
        timer=jnp.where(finished, types.REVIEW_STEPS, count_down(jobs.timer)),
        bad=jobs.bad | forged | diverged,
        faulted=jobs.faulted | rolled_back | diverged,
        corrupted=jobs.corrupted | forged,
    )
    jobs, progress = fusion_barrier((jobs, progress))
    lost = (jnp.maximum(state.progress - progress, 0) * 2**16).astype(jnp.int32)  # integers add up quicker
    tally = tally.replace(
        busy=tally.busy + count((state.gpus.used > 0) & (speeds >= 0)),
        work_lost=tally.work_lost + lost.sum(dtype=jnp.int32).astype(jnp.float32) / 2**16,
    )
    return state.replace(jobs=jobs, progress=progress, speed=speed, tally=tally)


def _settle(state: State, verified: jax.Array, draws: Draws, params: TrustParams) -> tuple[State, jax.Array, jax.Array]:
    """Acceptance, expiry and arrivals. Also returns the priority accepted good, and accepted bad."""
    jobs, demands, workers = state.jobs, state.demands, state.workers
    due = state.t >= demands.deadline
    accepted = (jobs.status == REVIEW) & ((jobs.timer == 0) | due)
    expired = ((jobs.status == QUEUED) | (jobs.status == RUNNING)) & due
    arrived = (jobs.status == types.FUTURE) & (state.arrival <= state.t)
    status = jnp.where(arrived, QUEUED, jobs.status)
    status = jnp.where(accepted, types.ACCEPTED, jnp.where(expired, types.EXPIRED, status))
    discovered = accepted & (draws.discovery < params.discovery_probability) & (jobs.bad | ~jobs.checked)
    entry = jnp.where(discovered, ledger.entry(jobs.bad, demands.priority >= types.HIGH_STAKES), 0)

    # A sum costs the same whatever it adds up, so each of these carries two, in separate bits.
    value = jnp.where(accepted, demands.priority << jnp.where(jobs.bad, 16, 0), 0).sum(dtype=jnp.int32)
    jobs = jobs.replace(status=status, timer=jnp.where(accepted, 0, jobs.timer))  # a deadline may cut a review short
    jobs, entry = fusion_barrier((jobs, jnp.where(status == RUNNING, 1 << ledger.ENTRY_BITS, entry)))
    by_worker = segment_sum(entry, jobs.worker, len(workers.running))
    used = short_segment_sum(jnp.where(jobs.status == RUNNING, demands.memory, 0), jobs.gpu, len(state.gpus.used))
    by_worker, used, present, value = fusion_barrier((by_worker, used, statuses(jobs), value))

    workers = workers.replace(
        running=by_worker >> ledger.ENTRY_BITS, ledger=ledger.record(workers.ledger, by_worker + verified)
    )
    speed = jnp.where(jobs.status < types.ACCEPTED, state.speed, 0)
    jobs, progress, speed = accelerator_barrier((jobs, state.progress, speed))
    state = state.replace(jobs=jobs, progress=progress, speed=speed)
    state = state.replace(statuses=present, gpus=state.gpus.replace(used=used), workers=workers)
    return state, value & 0xFFFF, value >> 16
