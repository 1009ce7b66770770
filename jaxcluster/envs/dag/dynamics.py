"""One step: the commitment, the executors' events up to the next offer, and then at most one arrival or outage."""

import functools

import jax
import jax.numpy as jnp

from jaxcluster.core.fusion import fusion_barrier, with_fusion_barrier
from jaxcluster.core.trees import select
from jaxcluster.dynamics.arrays import add_at, count, masked_argmin, one_hot, reduce_min, reduce_sum, row, set_at, take
from jaxcluster.dynamics.loops import if_any, run_while
from jaxcluster.dynamics.outages import NEVER, Modelled
from jaxcluster.envs.dag import events, executors, faults, leftovers
from jaxcluster.envs.dag.types import (
    DONE,
    HORIZON,
    NO_JOB,
    NO_SOURCE,
    Cluster,
    Commitment,
    DagParams,
    Executors,
    Jobs,
    Offer,
    Queues,
    Rules,
    State,
    Tables,
    Tasks,
)


def begin(
    jobs: Jobs, initial: int, slots: int, idle: Executors, outages: Modelled, rules: Rules, tables: Tables
) -> State:
    """The `initial` jobs are active, and all executors are on offer."""
    slot, zero, rows = jnp.arange(slots, dtype=jnp.int32), jnp.int32(0), len(idle.end)
    kind, filled = take(jobs.kind, slot), slot < initial
    cluster = Cluster(
        rules=rules,
        kind=kind,
        number=jnp.where(filled, slot, -1),
        tasks=Tasks(jnp.where(filled[:, None], take(tables.tasks, kind), 0).ravel()),
        phase=jnp.where(filled[:, None], take(tables.phase, kind), DONE),
        seniority=slot,
        executors=idle,
        queues=Queues(jnp.full(rows, NO_SOURCE, jnp.int32), Commitment.of(rows)),
        offer=Offer(zero, zero, zero),
        **dict.fromkeys(["now", "until", "next_arrival", "task_ends", "draws", "backups"], zero),
    )
    cluster = executors.offer_pool(cluster, NO_JOB, jnp.bool_(True))
    counts = dict.fromkeys(["t", "decisions", "faults", "lost_tasks", "delayed_jobs"], zero)
    flags = dict.fromkeys(["decision", "terminated"], jnp.bool_(False))
    return State(cluster, jobs, outages, count(filled), stall=jnp.float32(0), **counts, **flags)


def _is_schedulable(cluster: Cluster, tables: Tables, job: jax.Array, stage: jax.Array) -> jax.Array:
    tasks = Tasks(take(cluster.tasks.word.reshape(cluster.phase.shape), job))
    parents, own = take(take(tables.children, take(cluster.kind, job)).T, stage), row(tasks, stage)
    exists = (job >= 0) & (job < len(cluster.kind)) & (stage >= 0) & (stage < cluster.width)
    return exists & (own.demand > 0) & ~own.picked & ~(parents & (tasks.demand > 0)).any()


def _commit(
    cluster: Cluster, tables: Tables, action: jax.Array, live: jax.Array
) -> tuple[Cluster, jax.Array, jax.Array]:
    """Also the executors granted, and whether the action was illegal. An illegal one idles all that are on offer."""
    (job, stage, wanted), offer = action, cluster.offer
    offered, cell = jnp.where(live, offer.count, 0), job * cluster.width + stage
    picks = _is_schedulable(cluster, tables, job, stage) & (wanted > 0) & (offered > 0)
    legal = picks | ((job == -1) & (wanted > 0))
    granted = jnp.minimum(jnp.where(picks, row(cluster.tasks, cell).demand, offered), offered)
    picks, granted = fusion_barrier((picks, jnp.where(legal, jnp.minimum(wanted, granted), offered)))

    words = add_at(cluster.tasks.word, cell, jnp.where(picks, granted * Tasks.inbound.one + Tasks.picked.one, 0))
    words = jnp.where(granted == offer.count, words & ~Tasks.picked.one, words)
    to = {"job": jnp.where(picks, job, NO_JOB), "stage": jnp.where(picks, stage, 0), "foreign": job != offer.job}
    here = one_hot(masked_argmin(0, cluster.queues.source == NO_SOURCE), len(cluster.queues.source)) & (granted > 0)
    entry = Queues(offer.source, Commitment(jnp.int32(0)).replace(count=granted, **to))
    queues = jax.tree.map(lambda new, old: jnp.where(here, new, old), entry, cluster.queues)
    cluster = cluster.replace(tasks=Tasks(words), queues=queues, offer=offer.replace(count=offer.count - granted))
    return cluster, granted, ~legal & (offered > 0)


def _next_arrival(state: State) -> jax.Array:
    return jnp.where(state.admitted < len(state.jobs.kind), take(state.jobs.arrival, state.admitted), NEVER)


def _next_admission(state: State) -> jax.Array:
    """A job that finds no slot waits for one."""
    return jnp.where((state.cluster.number < 0).any(), _next_arrival(state), NEVER)


def _retire(state: State) -> tuple[State, jax.Array]:
    """Frees the slots of the jobs that are done. Also gives each slot's time of completion, or NEVER."""
    cluster, phase = state.cluster, state.cluster.phase
    leaves = (cluster.number >= 0) & (phase.min(1) >= DONE)
    leaves, ended = fusion_barrier((leaves, jnp.where(leaves, phase.max(1) - DONE, NEVER)))
    completion = state.jobs.completion.at[jnp.maximum(cluster.number, 0)].min(ended, mode="promise_in_bounds")
    cluster = cluster.replace(number=jnp.where(leaves, -1, cluster.number))
    return state.replace(cluster=cluster, jobs=state.jobs.replace(completion=completion)), ended


def _admit(state: State, tables: Tables, due: jax.Array) -> State:
    cluster, job = state.cluster, row(state.jobs, state.admitted)
    slot = jnp.where(due, masked_argmin(0, cluster.number < 0), -1)
    rank = take(cluster.seniority, slot)
    here, words = one_hot(slot, len(cluster.kind)), cluster.tasks.word.reshape(cluster.phase.shape)
    cluster = cluster.replace(
        kind=jnp.where(here, job.kind, cluster.kind),
        seniority=jnp.where(here, len(here) - 1, cluster.seniority - (due & (cluster.seniority > rank))),
        number=jnp.where(here, state.admitted, cluster.number),
        tasks=Tasks(set_at(words, slot, take(tables.tasks, job.kind)).ravel()),
        phase=set_at(cluster.phase, slot, take(tables.phase, job.kind)),
    )
    delayed = state.delayed_jobs + (due & (job.arrival < cluster.now))
    cluster = executors.offer_pool(cluster, NO_JOB, due)
    return state.replace(cluster=cluster, admitted=state.admitted + due, delayed_jobs=delayed)


def _at_rest(state: State) -> jax.Array:
    """Nothing more will happen, but for faults that would help no job."""
    quiet = (state.cluster.offer.count == 0) & (reduce_min(state.cluster.executors.end) == NEVER)
    repair_helps = (state.outages.change > 0).any() & state.unfinished.any()
    return quiet & (_next_admission(state) == NEVER) & ~repair_helps


def _run_executors(state: State, tables: Tables, live: jax.Array, ticks: int) -> tuple[Cluster, jax.Array]:
    """Their events, up to the next offer, arrival or outage. Also whether the clock is then free to move on."""
    until = jnp.minimum(jnp.minimum(_next_admission(state), state.outages.next), HORIZON)
    limits = {"until": jnp.where(live, until, -1), "next_arrival": _next_arrival(state)}
    cluster, alone = state.cluster.replace(**limits), functools.partial(events.run_alone, ticks=ticks)
    cluster = run_while(events.pending, events.tick, cluster, tables, ticks, events.LANES, alone)
    free = live & (cluster.offer.count == 0) & ~events.pending(cluster)
    return cluster.replace(**dict.fromkeys(limits, jnp.int32(0))), free


@with_fusion_barrier
def _next_outside_event(state: State, free: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The clock's next time, whether a job arrives then, and whether instead an executor fails or is repaired."""
    goes_on, arrival, now = free & ~_at_rest(state), _next_admission(state), state.cluster.now
    time = jnp.minimum(jnp.minimum(arrival, state.outages.next), HORIZON)
    now, in_time = jnp.where(goes_on, jnp.maximum(time, now), now), goes_on & (time < HORIZON)
    return now, in_time & (arrival == time), in_time & (arrival != time)


def _charge_leftovers(state: State, left: jax.Array, now: jax.Array, params: DagParams) -> tuple[jax.Array, jax.Array]:
    """The state's `stall`, and the job-milliseconds that it costs, if the episode ends with these jobs `left`."""
    leaves_jobs = count(left) > 0

    def charged(old: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        stall = leftovers.time_to_go(state, params)
        cost = reduce_sum(jnp.where(left, stall - jnp.maximum(state.jobs.arrival - now, 0), 0))
        return select(leaves_jobs, (stall, cost), old)

    return if_any(leaves_jobs, charged, (state.stall, jnp.float32(0)))


def transition(
    state: State, action: jax.Array, live: jax.Array, params: DagParams, ticks: int, max_steps: int = int(NEVER)
) -> tuple[State, dict[str, jax.Array]]:
    """The next state, with costs in job-milliseconds. Nothing changes unless it is `live`."""
    tables, before, numbers = params.tables, state.cluster.now, state.cluster.number
    cluster, granted, illegal = _commit(state.cluster, tables, action, live)
    cluster, free = _run_executors(state.replace(cluster=cluster), tables, live, ticks)
    state, ended = _retire(state.replace(cluster=cluster, t=state.t + live, decisions=state.decisions + (granted > 0)))

    now, arrives, strikes = _next_outside_event(state, free)
    state = _admit(state.replace(cluster=state.cluster.replace(now=now)), tables, arrives)
    state = if_any(strikes, lambda state: faults.happen(state, strikes, params.fault_multiplier), state)

    jobs, ends = state.jobs, live & _at_rest(state)
    spent = jnp.maximum(jnp.minimum(jobs.completion, now) - jnp.maximum(jobs.arrival, before), 0)
    left = state.unfinished & (ends | live & ((now >= HORIZON) | (state.t >= max_steps)))
    stall, stall_cost = _charge_leftovers(state, left, now, params)
    info = {
        "time_cost": reduce_sum(spent.astype(jnp.float32)),
        "stall_cost": stall_cost,
        "granted": granted,
        "finished": jnp.where(ended == NEVER, -1, numbers),
        "stage_ends": jnp.maximum(cluster.phase - DONE, -1),
        "illegal_action": illegal,
    }
    return state.replace(terminated=state.terminated | ends, stall=stall), info
