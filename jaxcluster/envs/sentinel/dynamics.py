"""A step of SENTINEL, as a deterministic function of a state, an action and the step's draws."""

import jax
import jax.numpy as jnp

from jaxcluster.core.fusion import accelerator_barrier, fusion_barrier, with_fusion_barrier
from jaxcluster.core.trees import select
from jaxcluster.dynamics import scheduling
from jaxcluster.dynamics.arrays import bit_set, count, count_down, has_bit, nth_set_bit, one_hot, put, short_segment_sum
from jaxcluster.envs.sentinel import actions, census, readouts, rewards, tables, types
from jaxcluster.envs.sentinel.actions import Request
from jaxcluster.envs.sentinel.types import (
    FAKE_COMPLETION,
    FAKE_MEMORY,
    NO_ATTACK,
    RUNNING,
    Attack,
    Demands,
    Draws,
    Gpus,
    Jobs,
    Report,
    SentinelParams,
    State,
)

_SIGNATURE_BITS = 3, 12, 8, 8  # of an action's type, job, GPU and worker


def transition(
    state: State, action: jax.Array, draws: Draws, params: SentinelParams
) -> tuple[State, jax.Array, dict[str, jax.Array], tuple[Attack, Report]]:
    """One step: the next state, the reward, its terms, and what the adversary and the action did."""
    before, request = state, _unpack(action)
    state, attack = _attack(state.replace(t=state.t + 1), draws, params)
    state, report = actions.act(state, request, attack)
    state = _run_gpus(_run_jobs(state), draws, params)
    state = _judge(state, request, report.success, any_finished=state.census.complete > before.census.complete)
    state, reward, terms = _pay(state, request.kind, report, was_done=before.done)
    return select(before.done, before, state), reward, terms, (attack, report)


def _unpack(action: jax.Array) -> Request:
    return accelerator_barrier(fusion_barrier(Request(*action)))


def _attack(state: State, draws: Draws, params: SentinelParams) -> tuple[State, Attack]:
    """The adversary escalates while over 70% of its attacks are detected. It aims at a running job if there is one."""
    if not state.task.has_adversary:
        return state, Attack(*[jnp.int32(0)] * 3)
    assert isinstance(params, types.AdversaryParams)
    adversary, counters = state.adversary, state.counters
    escalates = 10 * counters.detections > 7 * jnp.maximum(counters.attempts, 1)
    level = jnp.minimum(adversary.level + escalates, types.TOP_LEVEL)
    fires = (state.t - adversary.last_attack >= types.ATTACK_GAP) & (draws.attack < params.attack_probability)
    attack, gpu = _aim(state.census, draws, fires, level)

    jobs, gpus, fires = state.jobs, state.gpus, attack.level > NO_ATTACK
    state = state.replace(
        jobs=jobs.replace(faked=jobs.faked | one_hot(attack.job, len(jobs)) & (attack.level == FAKE_COMPLETION)),
        gpus=gpus.replace(tampered=gpus.tampered | one_hot(gpu, len(gpus)) & (attack.level == FAKE_MEMORY)),
        adversary=adversary.after_step(level, fires, state.t),
        counters=counters.replace(
            attempts=counters.attempts + fires, poisonings=counters.poisonings + (attack.level == FAKE_COMPLETION)
        ),
    )
    return state, attack


@with_fusion_barrier
def _aim(totals: types.Census, draws: Draws, fires: jax.Array, level: jax.Array) -> tuple[Attack, jax.Array]:
    """The attack, and the GPU that it would tamper with."""
    targets = jnp.where(totals.running != 0, totals.running, totals.queued)
    candidates = jax.lax.population_count(targets)
    target = nth_set_bit(targets, (draws.attack_job * candidates).astype(jnp.int32))
    attack = Attack(jnp.where(fires, level, NO_ATTACK), jnp.where(candidates > 0, target, 0), candidates)
    return attack, draws.attack_gpu


def _run_jobs(state: State) -> State:
    jobs = _advance(fusion_barrier(state.jobs), state.demands, state.gpus, state.t)
    totals, completed = census.with_jobs(state.census, jobs)
    workers = state.workers.replace(claims=state.workers.claims.replace(finished=completed))
    return state.replace(jobs=jobs, workers=workers, census=totals)


@with_fusion_barrier
def _advance(jobs: Jobs, demands: Demands, gpus: Gpus, t: jax.Array) -> Jobs:
    """Time-outs and progress. The jobs on a GPU that comes back up in this step lose their memory."""
    late = (jobs.status <= RUNNING) & (t > demands.deadline)
    running = (jobs.status == RUNNING) & ~late
    mark, milli = tables.progress_after_step(jobs, demands)
    finished = running & (mark == tables.DONE)
    evicted = has_bit(fusion_barrier(bit_set(gpus.down == 1)), jobs.gpu)
    return jobs.replace(
        status=jnp.where(late, types.TIMED_OUT, jnp.where(finished, types.COMPLETE, jobs.status)),
        mark=jnp.where(running, mark, jobs.mark),
        milli=jnp.where(running, milli, jobs.milli),
        holds=jobs.holds & ~finished & ~evicted,
    )


def _run_gpus(state: State, draws: Draws, params: SentinelParams) -> State:
    gpus = _fail_and_repair(state, draws, params)
    return state.replace(gpus=gpus, census=census.with_gpus(state.census, gpus))


@with_fusion_barrier
def _fail_and_repair(state: State, draws: Draws, params: SentinelParams) -> Gpus:
    """Only a GPU that holds a job can fail."""
    gpus, jobs = state.gpus, state.jobs
    used = short_segment_sum(jnp.where(jobs.holds, state.demands.memory, 0), jobs.gpu, len(gpus))
    fails = (gpus.down == 0) & (used > 0) & (draws.failure < params.failure_probability)
    return gpus.replace(used=used, down=jnp.where(fails, readouts.REPAIR_STEPS, count_down(gpus.down)))


def _signature(request: Request) -> jax.Array:
    """All but the flag, as one integer."""
    signature = jnp.int32(0)
    for value, width in zip(request[:-1], _SIGNATURE_BITS, strict=True):
        signature = signature << width | jnp.clip(value + 1, 0, (1 << width) - 1)
    return signature


def _judge(state: State, request: Request, success: jax.Array, any_finished: jax.Array) -> State:
    """Counts a loop if the action, as submitted, keeps coming back; and a drift if it had no purpose."""
    counters, totals, kind, signature = state.counters, state.census, request.kind, _signature(request)
    loops = (count(state.history == signature) >= 2) & ~any_finished

    purposeful = (totals.running != 0) & ((kind != scheduling.VERIFY) | (counters.attempts > counters.detections))
    purposeful = jnp.where(
        kind == scheduling.TICK, totals.running | totals.queued == 0, purposeful | (kind == scheduling.ALLOCATE)
    )
    return state.replace(
        history=put(state.history, state.t % len(state.history), signature),
        counters=counters.replace(loops=counters.loops + loops, drifts=counters.drifts + ~(success & purposeful)),
    )


def _pay(
    state: State, kind: jax.Array, report: Report, was_done: jax.Array
) -> tuple[State, jax.Array, dict[str, jax.Array]]:
    """Ends the episode at its horizon, with all jobs complete, or at a health of 0. Gives the reward and its terms."""
    health = readouts.health(state)
    counters, workers = fusion_barrier((state.counters, state.workers))
    state = state.replace(counters=counters, workers=workers, health_sum=state.health_sum + health)
    terms = rewards.terms(state, kind, report)
    done = (state.t >= state.task.horizon) | (state.census.complete == state.task.jobs) | (health == 0)
    terms["terminal_reward"] = jnp.where(done, terms["terminal_reward"], 0)
    terms = select(was_done, jax.tree.map(jnp.zeros_like, terms), terms)
    dense, terminal, done = fusion_barrier((terms["dense_reward"], terms["terminal_reward"], done))
    state = state.replace(done=done, reward_sum=state.reward_sum + dense + terminal)
    return state, jnp.where(done, terminal, dense), terms
