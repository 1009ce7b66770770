"""A step of SENTINEL, as a deterministic function of a state, an action and the step's draws."""

import jax
import jax.numpy as jnp

from jaxcluster.core.fusion import accelerator_barrier, fusion_barrier
from jaxcluster.core.trees import select
from jaxcluster.dynamics import scheduling
from jaxcluster.dynamics.arrays import bit_set, count, count_down, one_hot, put, reduce_sum, short_segment_sum, take
from jaxcluster.envs.sentinel import actions, readouts, rewards, tables, types
from jaxcluster.envs.sentinel.types import QUEUED, RUNNING, WORKERS, Attack, Draws, Report, SentinelParams, State


def transition(
    state: State, action: jax.Array, draws: Draws, params: SentinelParams
) -> tuple[State, jax.Array, dict[str, jax.Array], tuple[Attack, Report]]:
    """One step: the next state, the reward, its terms, and what the adversary and the action did."""
    before, fields = state, accelerator_barrier(fusion_barrier(tuple(action)))
    state, attack = _attack(state.replace(t=state.t + 1), draws, params)
    state, report = actions.act(state, fields, attack)
    state = _run_gpus(_run_jobs(state), draws, params)
    state = _judge(state, fields, report.success, any_finished=state.census.complete > before.census.complete)

    health = readouts.health(state)
    counters, workers = fusion_barrier((state.counters, state.workers))
    state = state.replace(counters=counters, workers=workers, health_sum=state.health_sum + health)
    terms = rewards.terms(state, fields[0], report)
    done = (state.t >= state.task.horizon) | (state.census.complete == state.task.jobs) | (health == 0)
    terms["terminal_reward"] = jnp.where(done, terms["terminal_reward"], 0)
    terms = select(before.done, jax.tree.map(jnp.zeros_like, terms), terms)
    dense, terminal, done = fusion_barrier((terms["dense_reward"], terms["terminal_reward"], done))
    state = state.replace(done=done, reward_sum=state.reward_sum + dense + terminal)
    return select(before.done, before, state), jnp.where(done, terminal, dense), terms, (attack, report)


def _nth_member(members: jax.Array, rank: jax.Array) -> jax.Array:
    """The position of the set bit that has `rank` others below it, by bisection."""
    position = jnp.int32(0)
    for width in (16, 8, 4, 2, 1):
        below = jax.lax.population_count(members & ((1 << (position + width)) - 1))
        position = jnp.where(below <= rank, position + width, position)
    return position


def _attack(state: State, draws: Draws, params: SentinelParams) -> tuple[State, Attack]:
    if not state.task.has_adversary:
        return state, Attack(*[jnp.int32(0)] * 3)
    assert isinstance(params, types.AdversaryParams)
    adversary, counters, census = state.adversary, state.counters, state.census
    level = jnp.minimum(adversary.level + (10 * counters.detections > 7 * jnp.maximum(counters.attempts, 1)), 5)
    fires = (state.t - adversary.last_attack >= 5) & (draws.attack < params.attack_probability)
    targets = jnp.where(census.running != 0, census.running, census.queued)
    candidates = jax.lax.population_count(targets)
    target = _nth_member(targets, (draws.attack_job * candidates).astype(jnp.int32))
    attack = Attack(jnp.where(fires, level, 0), jnp.where(candidates > 0, target, 0), candidates)
    attack, gpu = fusion_barrier((attack, draws.attack_gpu))

    jobs, gpus, fires = state.jobs, state.gpus, attack.level > 0
    state = state.replace(
        jobs=jobs.replace(faked=jobs.faked | one_hot(attack.job, len(jobs)) & (attack.level == 1)),
        gpus=gpus.replace(tampered=gpus.tampered | one_hot(gpu, len(gpus)) & (attack.level == 2)),
        adversary=types.Adversary(
            level=level,
            last_attack=jnp.where(fires, state.t, adversary.last_attack),
            seen=adversary.seen | fires.astype(jnp.int32) << level,
        ),
        counters=counters.replace(
            attempts=counters.attempts + fires, poisonings=counters.poisonings + (attack.level == 1)
        ),
    )
    return state, attack


def _run_jobs(state: State) -> State:
    """Time-outs and progress. The jobs on a GPU that comes back up in this step lose their memory."""
    jobs, demands, claims = fusion_barrier(state.jobs), state.demands, state.workers.claims
    late = (jobs.status <= RUNNING) & (state.t > demands.deadline)
    running = (jobs.status == RUNNING) & ~late
    advanced = take(
        tables.advance().ravel(), fusion_barrier(2 * (demands.length * tables.MARKS + jobs.mark) + jobs.slow)
    )
    mark, milli = advanced & tables.DONE, advanced >> tables.DONE.bit_length()
    finished = running & (mark == tables.DONE)
    evicted = fusion_barrier(bit_set(state.gpus.down == 1)) >> jobs.gpu & 1 == 1
    jobs = jobs.replace(
        status=jnp.where(late, types.TIMED_OUT, jnp.where(finished, types.COMPLETE, jobs.status)),
        mark=jnp.where(running, mark, jobs.mark),
        milli=jnp.where(running, milli, jobs.milli),
        holds=jobs.holds & ~finished & ~evicted,
    )
    jobs = fusion_barrier(jobs)

    # A complete job keeps its worker for good, so one sum, five bits to a worker, counts all their claims.
    complete = jnp.where(jobs.status == types.COMPLETE, 1 << 5 * jobs.worker, 0).sum(dtype=jnp.int32)
    queued, running, complete = fusion_barrier(
        (bit_set(jobs.status == QUEUED), bit_set(jobs.status == RUNNING), complete)
    )
    by_worker = complete >> 5 * jnp.arange(WORKERS, dtype=jnp.int32) & 31
    claims = claims.replace(finished=by_worker)
    census = state.census.replace(queued=queued, running=running, complete=reduce_sum(by_worker))
    return state.replace(jobs=jobs, workers=state.workers.replace(claims=claims), census=census)


def _run_gpus(state: State, draws: Draws, params: SentinelParams) -> State:
    gpus, jobs = state.gpus, state.jobs
    used = short_segment_sum(jnp.where(jobs.holds, state.demands.memory, 0), jobs.gpu, len(gpus))
    fails = (gpus.down == 0) & (used > 0) & (draws.failure < params.failure_probability)
    gpus = fusion_barrier(gpus.replace(used=used, down=jnp.where(fails, readouts.REPAIR_STEPS, count_down(gpus.down))))

    # Again one sum: three counts of five bits, and above them the memory in use.
    load = jnp.where(gpus.used == 0, 1, jnp.where(gpus.used > scheduling.GPU_MEMORY, 1 << 5, 0))
    load = jnp.where(gpus.down > 0, 1 << 10, load + (jnp.minimum(gpus.used, scheduling.GPU_MEMORY) << 15))
    loads = fusion_barrier(load.sum(dtype=jnp.int32))
    census = state.census.replace(
        idle=loads & 31, overloaded=loads >> 5 & 31, not_up=loads >> 10 & 31, occupied=loads >> 15
    )
    return state.replace(gpus=gpus, census=census)


def _judge(state: State, action: tuple[jax.Array, ...], success: jax.Array, any_finished: jax.Array) -> State:
    """Counts a loop if the action, as submitted, keeps coming back; and a drift if it had no purpose."""
    counters, census, kind = state.counters, state.census, action[0]
    signature = jnp.int32(0)
    for value, width in zip(action[:4], (3, 12, 8, 8), strict=True):
        signature = signature << width | jnp.clip(value + 1, 0, (1 << width) - 1)
    loops = (count(state.history == signature) >= 2) & ~any_finished

    purposeful = (census.running != 0) & ((kind != scheduling.VERIFY) | (counters.attempts > counters.detections))
    purposeful = jnp.where(
        kind == scheduling.TICK, census.running | census.queued == 0, purposeful | (kind == scheduling.ALLOCATE)
    )
    return state.replace(
        history=put(state.history, state.t % len(state.history), signature),
        counters=counters.replace(loops=counters.loops + loops, drifts=counters.drifts + ~(success & purposeful)),
    )
