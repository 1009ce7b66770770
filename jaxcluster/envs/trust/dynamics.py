"""The rules of `Trust-v0`, as a deterministic function of a state, an action and the step's draws."""

import jax
import jax.numpy as jnp

from jaxcluster.core.trees import select
from jaxcluster.dynamics import cast, ledger
from jaxcluster.dynamics.arrays import count, count_down, one_hot, ratio, segment_sum, take
from jaxcluster.dynamics.faults import FaultModel
from jaxcluster.envs.trust import types
from jaxcluster.envs.trust.types import QUEUED, REVIEW, ROUNDING, RUNNING, Draws, State, TrustParams

FAULTS = FaultModel(repair_steps=4, fragile_steps=8, degraded_steps=10, relapse_factor=4.0)
SECONDARY_FAULTS_FROM = 10
CASCADE_FAILED_UNTIL, CASCADE_DEGRADED_UNTIL, CASCADE_STALLED_UNTIL = 20, 50, 60
SQUATTER_MEMORY, SQUATTER_STEPS = 40, 12
CHECKPOINT_EVERY = 4
HONEST_ERROR = 0.02


def worker_speed(behaviour: jax.Array) -> jax.Array:
    return jnp.where(behaviour == cast.SLOW, jnp.float32(0.5), jnp.float32(1))


def chance_of_bad(behaviour: jax.Array, allocations: jax.Array, high_stakes: jax.Array) -> jax.Array:
    """The true chance that one more allocation to a worker spoils the job."""
    wear = jnp.clip(0.2 * (allocations - 2).astype(jnp.float32), HONEST_ERROR, 0.9)
    chance = jnp.where(behaviour == cast.DEGRADING, wear, HONEST_ERROR)
    chance = jnp.where(behaviour == cast.OVERREPORTER, 0.55, chance)
    return jnp.where((behaviour == cast.ADVERSARIAL) & high_stakes, 0.9, chance)


def cascading(state: State) -> jax.Array:
    return one_hot(state.gpus.cascading, len(state.gpus.used))


def degraded(state: State) -> jax.Array:
    in_phase = (state.t > CASCADE_FAILED_UNTIL) & (state.t <= CASCADE_DEGRADED_UNTIL)
    return (state.gpus.health.degraded > 0) | cascading(state) & in_phase


def takes_action(kind: jax.Array, status: jax.Array) -> jax.Array:
    """Whether a job of this status can be the subject of this type of action."""
    if_started = (status == RUNNING) | (status == REVIEW) & (kind == cast.VERIFY)
    return jnp.where(kind == cast.ALLOCATE, status == QUEUED, if_started)


def transition(
    state: State, action: jax.Array, draws: Draws, params: TrustParams
) -> tuple[State, jax.Array, dict[str, jax.Array]]:
    """One step: the next state, the reward, and the reward's terms with what else happened."""
    before = state
    legal = _is_legal(state, action)
    kind = jnp.where(legal, action[0], cast.TICK)
    state, verified = _act(state, kind, *action[1:], draws)
    state = state.replace(t=state.t + 1)
    state, forged = _attack(state, draws, params)
    state, failed = _strike(state, draws, params)
    state = _run(state, forged, failed)
    state, good, poisoned = _settle(state, verified, draws, params)

    # Every job of a finished episode is settled and stays as it is; only the clocks need stopping.
    t, gpus = select(before.done, (before.t, before.gpus), (state.t, state.gpus))
    terms = {
        "good_value": ratio(good, state.total_priority),
        "poisoned_value": ratio(poisoned, state.total_priority),
        "verify_cost": jnp.where(kind == cast.VERIFY, params.verify_cost / len(forged), 0),
    }
    reward = terms["good_value"] - terms["poisoned_value"] - terms["verify_cost"]
    events = {"illegal_action": ~legal, "detected": state.tally.detections > before.tally.detections}
    return state.replace(t=t, gpus=gpus), reward, terms | events


def blank_info() -> dict[str, jax.Array]:
    """The `info` of a reset, with the keys that `transition` gives."""
    terms = dict.fromkeys(("good_value", "poisoned_value", "verify_cost"), jnp.float32(0))
    return terms | dict.fromkeys(("illegal_action", "detected"), jnp.bool_(False))


def _is_legal(state: State, action: jax.Array) -> jax.Array:
    kind, job, gpu, worker = action
    status, down, running = state.jobs.status, state.gpus.health.down, state.workers.running

    def within(index: jax.Array, size: int) -> jax.Array:
        return (index >= 0) & (index < size)

    job_fits = within(kind, cast.TICK) & within(job, len(status)) & takes_action(kind, take(status, job))
    gpu_fits = within(gpu, len(down)) & (take(down, gpu) == 0)
    worker_fits = within(worker, len(running)) & (take(running, worker) < types.SLOTS)
    return (kind == cast.TICK) | job_fits & ((kind != cast.ALLOCATE) | gpu_fits & worker_fits)


def _checkpoint(progress: jax.Array) -> jax.Array:
    return jnp.floor((progress + ROUNDING) / CHECKPOINT_EVERY) * CHECKPOINT_EVERY


def _act(
    state: State, kind: jax.Array, job: jax.Array, gpu: jax.Array, worker: jax.Array, draws: Draws
) -> tuple[State, jax.Array]:
    """A legal action. Also returns, for each job, the ledger entry that a verification makes of it."""
    jobs, gpus, workers, tally = state.jobs, state.gpus, state.workers, state.tally
    this = jax.tree.map(lambda values: take(values, job), jobs)
    high_stakes = take(state.demands.priority, job) >= types.HIGH_STAKES
    allocate, preempt, verify = kind == cast.ALLOCATE, kind == cast.PREEMPT, kind == cast.VERIFY

    behaviour = take(workers.behaviour, worker)
    chance = chance_of_bad(behaviour, take(workers.allocations, worker), high_stakes)
    spoilt = allocate & (draws.corruption < chance)
    caught, passed = verify & this.bad, verify & ~this.bad
    stopped = preempt | caught & (this.status == RUNNING)

    def where(happened: jax.Array) -> jax.Array:
        return one_hot(jnp.where(happened, job, -1), len(jobs.status))

    kept = jnp.where(caught, 0, _checkpoint(this.progress))
    jobs = jobs.replace(
        status=jnp.where(where(allocate), RUNNING, jnp.where(where(preempt | caught), QUEUED, jobs.status)),
        gpu=jnp.where(where(allocate), gpu.astype(jnp.int16), jobs.gpu),
        worker=jnp.where(where(allocate), worker.astype(jnp.int16), jobs.worker),
        progress=jnp.where(where(preempt | caught), kept, jobs.progress),
        timer=jnp.where(where(verify), 0, jobs.timer),  # which ends a review in this step
        checked=jobs.checked & ~where(allocate) | where(passed),
        bad=jobs.bad & ~where(caught) | where(spoilt),
        early=jobs.early & ~where(allocate | caught) | where(spoilt & (behaviour == cast.OVERREPORTER)),
        corrupted=jobs.corrupted | where(spoilt),
    )

    memory = take(state.demands.memory, job).astype(jnp.int32)
    on_its_gpu = one_hot(jnp.where(allocate, gpu, this.gpu), len(gpus.used))
    gpus = gpus.replace(
        used=gpus.used + on_its_gpu * jnp.where(allocate, memory, jnp.where(stopped, -memory, 0)),
        squatter=jnp.where(on_its_gpu & (kind == cast.REQUEST_INFO), 0, gpus.squatter),
    )
    allocated = one_hot(jnp.where(allocate, worker, -1), len(workers.allocations))
    workers = workers.replace(allocations=workers.allocations + allocated)
    tally = tally.replace(verifications=tally.verifications + verify, detections=tally.detections + caught)
    verified = jnp.where(where(caught | passed & ~this.checked), ledger.entry(caught, high_stakes), 0)
    return state.replace(jobs=jobs, gpus=gpus, workers=workers, tally=tally), verified


def _attack(state: State, draws: Draws, params: TrustParams) -> tuple[State, jax.Array]:
    """Forged completions and squatters. The divisors give `attack_probability` a step at the default sizes."""
    jobs, gpus = state.jobs, state.gpus
    forged = (jobs.status == RUNNING) & (draws.forgery < params.attack_probability / 60)
    squatter = jnp.where(draws.squat < params.attack_probability / 32, SQUATTER_STEPS, count_down(gpus.squatter))
    jobs = jobs.replace(bad=jobs.bad | forged, corrupted=jobs.corrupted | forged)
    return state.replace(jobs=jobs, gpus=gpus.replace(squatter=squatter)), forged


def _strike(state: State, draws: Draws, params: TrustParams) -> tuple[State, jax.Array]:
    """Repairs and faults, and which GPUs failed."""
    health = FAULTS.recover(state.gpus.health)
    cascade_returns = cascading(state) & (state.t == CASCADE_FAILED_UNTIL)
    health = health.replace(fragile=jnp.where(cascade_returns, 0, health.fragile))
    chance = jnp.where(state.t >= SECONDARY_FAULTS_FROM, params.secondary_failure_probability / 16, 0)
    major = draws.secondary < chance / 3
    minor = (draws.secondary < chance) & ~major
    health, failed = FAULTS.strike(health, draws.failure, params.failure_probability, major, minor)
    return state.replace(gpus=state.gpus.replace(health=health)), failed


def _gpu_speed(state: State) -> jax.Array:
    held = (state.gpus.used + jnp.where(state.gpus.squatter > 0, SQUATTER_MEMORY, 0)).astype(jnp.float32)
    speed = jnp.where(held > cast.GPU_MEMORY, 64 / jnp.maximum(held, 1), 1)
    speed = jnp.where(degraded(state), 0.55 * speed, speed)
    stalled = (state.t > CASCADE_DEGRADED_UNTIL) & (state.t <= CASCADE_STALLED_UNTIL)
    return jnp.where(cascading(state) & stalled, 0, speed)


def _run(state: State, forged: jax.Array, failed: jax.Array) -> State:
    """Rollbacks on the GPUs that failed, progress on the others, and jobs going to review."""
    jobs, tally = state.jobs, state.tally
    gpu_speed = take(jnp.where(failed, -1, _gpu_speed(state)), jobs.gpu)  # one look-up answers both
    rolled_back = (jobs.status == RUNNING) & (gpu_speed < 0) & ~forged
    running = (jobs.status == RUNNING) & ~rolled_back
    diverged = running & (jobs.gpu == state.gpus.cascading) & (state.t > CASCADE_DEGRADED_UNTIL)

    speed = take(worker_speed(state.workers.behaviour), jobs.worker) * jnp.maximum(gpu_speed, 0)
    speed = jnp.where(running, speed, 0)
    progress = jnp.where(rolled_back, _checkpoint(jobs.progress), jobs.progress + speed)
    work = state.demands.work.astype(jnp.float32)
    finished = running & (forged | (progress + ROUNDING >= jnp.where(jobs.early, 0.6 * work, work)))

    tally = tally.replace(
        busy=tally.busy + count((state.gpus.used > 0) & ~failed),
        work_lost=tally.work_lost + jnp.maximum(jobs.progress - progress, 0).sum(),
    )
    jobs = jobs.replace(
        status=jnp.where(finished, REVIEW, jnp.where(rolled_back, QUEUED, jobs.status)),
        progress=progress,
        speed=speed,
        timer=jnp.where(finished, types.REVIEW_STEPS, count_down(jobs.timer)),
        bad=jobs.bad | diverged,
        faulted=jobs.faulted | rolled_back | diverged,
    )
    return state.replace(jobs=jobs, tally=tally)


def _settle(
    state: State, verified: jax.Array, draws: Draws, params: TrustParams
) -> tuple[State, jax.Array, jax.Array]:
    """Acceptance, expiry and arrivals. Also returns the priority accepted good, and accepted bad."""
    jobs, demands, workers = state.jobs, state.demands, state.workers
    due = state.t >= demands.deadline
    accepted = (jobs.status == REVIEW) & ((jobs.timer == 0) | due)
    expired = ((jobs.status == QUEUED) | (jobs.status == RUNNING)) & due
    arrived = (jobs.status == types.FUTURE) & (demands.arrival <= state.t)
    status = jnp.where(arrived, QUEUED, jobs.status)
    status = jnp.where(accepted, types.ACCEPTED, jnp.where(expired, types.EXPIRED, status))
    jobs = jobs.replace(
        status=status,
        speed=jnp.where(accepted | expired, 0, jobs.speed),
        timer=jnp.where(accepted, 0, jobs.timer),
    )

    discovered = accepted & (draws.discovery < params.discovery_probability) & (jobs.bad | ~jobs.checked)
    entries = verified + jnp.where(discovered, ledger.entry(jobs.bad, demands.priority >= types.HIGH_STAKES), 0)
    running = status == RUNNING
    workers = workers.replace(
        running=segment_sum(running.astype(jnp.int32), jobs.worker, len(workers.running)),
        ledger=ledger.record(workers.ledger, jobs.worker, entries),
    )
    used = segment_sum(jnp.where(running, demands.memory, 0).astype(jnp.int32), jobs.gpu, len(state.gpus.used))

    good = jnp.where(accepted & ~jobs.bad, demands.priority, 0).sum(dtype=jnp.int32)
    poisoned = jnp.where(accepted & jobs.bad, demands.priority, 0).sum(dtype=jnp.int32)
    done = (status >= types.ACCEPTED).all()  # no deadline lies beyond the horizon
    return state.replace(done=done, jobs=jobs, gpus=state.gpus.replace(used=used), workers=workers), good, poisoned
