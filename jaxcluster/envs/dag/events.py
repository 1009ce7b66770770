"""Task ends, landings and dispatches, one at a time. Each function changes nothing unless an event is `due`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int32

from jaxcluster.core.fusion import by_platform, fusion_barrier, with_fusion_barrier
from jaxcluster.core.trees import select
from jaxcluster.dynamics.arrays import add_at, count, masked_argmin, one_hot, put_by_bits, reduce_min, row, set_at, take
from jaxcluster.dynamics.loops import if_any, turns
from jaxcluster.dynamics.outages import NEVER
from jaxcluster.envs.dag import executors
from jaxcluster.envs.dag.types import (
    DONE,
    MOVING,
    NO_JOB,
    NO_SOURCE,
    NO_STAGE,
    POOLED,
    RUNNING,
    WAITING,
    Cluster,
    Commitment,
    Offer,
    Post,
    Precedence,
    Queues,
    Tables,
    Tasks,
)
from jaxcluster.workloads.dags.types import FIRST, FRESH, REST

ROUTINE_PER_TICK = 3
LANES = 16  # episodes that a CPU ticks together
_Routine = tuple[jax.Array, jax.Array, Tasks, jax.Array, jax.Array]  # all that a routine event changes


class _Next(NamedTuple):
    """The next event, and the executor that it is for."""

    time: Int32[Array, ""]
    order: Int32[Array, ""]
    post: Post
    is_routine: Bool[Array, ""]


def due(cluster: Cluster, time: jax.Array) -> jax.Array:
    return (cluster.offer.count == 0) & (time < cluster.until)


def pending(cluster: Cluster) -> jax.Array:
    return due(cluster, reduce_min(cluster.executors.end))


def _changing(cluster: Cluster) -> _Routine:
    return cluster.executors.end, cluster.executors.order, cluster.tasks, cluster.now, cluster.draws


def _merged(cluster: Cluster, parts: _Routine) -> Cluster:
    end, order, tasks, now, draws = parts
    changed, ended = cluster.executors.replace(end=end, order=order), cluster.task_ends + draws - cluster.draws
    return cluster.replace(executors=changed, tasks=tasks, now=now, draws=draws, task_ends=ended)


def tick(cluster: Cluster, tables: Tables) -> Cluster:
    """Some routine events, if they are next, and then one of any kind."""

    def routine(parts: _Routine) -> _Routine:
        now = _merged(cluster, parts)
        return _changing(_routine(now, _next(now), tables))

    return _any_event(_merged(cluster, turns(ROUTINE_PER_TICK, routine, _changing(cluster))), tables)


def run_alone(cluster: Cluster, tables: Tables, ticks: int) -> Cluster:
    """So many of `tick`, for an episode that is in no batch, and so can branch on the kind of each event."""
    places = ROUTINE_PER_TICK + 1  # for the events of a tick

    def unfinished(carry: tuple[jax.Array, Cluster]) -> jax.Array:
        return (carry[0] < ticks * places) & pending(carry[1])

    def past_the_routine(carry: tuple[jax.Array, Cluster]) -> tuple[jax.Array, Cluster]:
        used, cluster = carry

        def goes_on(carry: tuple[jax.Array, _Routine, _Next]) -> jax.Array:
            return carry[2].is_routine & (carry[0] < ticks * places - 1)  # the very last place is for `_any_event`

        def routine(carry: tuple[jax.Array, _Routine, _Next]) -> tuple[jax.Array, _Routine, _Next]:
            after = _routine(_merged(cluster, carry[1]), carry[2], tables)
            return carry[0] + 1, _changing(after), _next(after)

        used, parts, _ = jax.lax.while_loop(goes_on, routine, (used, _changing(cluster), _next(cluster)))
        return used + places - used % places, _any_event(_merged(cluster, parts), tables)  # which ends its tick

    return jax.lax.while_loop(unfinished, past_the_routine, (jnp.int32(0), cluster))[1]


def _next(cluster: Cluster) -> _Next:
    time, order = executors.next_event(cluster.executors)
    post = row(cluster.executors.post, executors.index_of(order))
    has_more = row(cluster.tasks, post.job * cluster.width + post.stage).unstarted > 0
    return _Next(time, order, post, due(cluster, time) & (post.status == RUNNING) & has_more)


def _routine(cluster: Cluster, event: _Next, tables: Tables) -> Cluster:
    """A task ends, and its executor starts another of the same stage. Six events in seven are of this kind."""
    time, order, post, goes = event
    peers = executors.attached(cluster.executors.post, post.job)
    end = time + executors.duration(cluster, tables, post.job, post.stage, REST, peers, post.slow)
    order, end = fusion_barrier((jnp.where(goes, order, NEVER), end))
    goes = order != NEVER
    return cluster.replace(
        executors=executors.renewed(cluster.executors, order, end),
        tasks=Tasks(add_at(cluster.tasks.word, post.job * cluster.width + post.stage, -goes.astype(jnp.int32))),
        now=jnp.where(goes, time, cluster.now),
        draws=cluster.draws + goes,
    )


def pop(cluster: Cluster, source: jax.Array) -> tuple[Queues, Commitment, jax.Array]:
    """The queues without the head of this source's, the head, and whether there was one. NO_SOURCE has none."""
    queues = cluster.queues
    head = masked_argmin(0, (queues.source == source) & (source != NO_SOURCE))
    entry = row(queues.entry, head)
    left = Queues(jnp.where(entry.count == 1, NO_SOURCE, source), entry.replace(count=entry.count - 1))
    return put_by_bits(queues, head, left), entry, head >= 0


@with_fusion_barrier
def _finish_stage(
    phase: jax.Array, children: jax.Array, stage: jax.Array, done: jax.Array, now: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """A job's phases once a stage is `done`, and whether that has made a child ready."""
    told, turn = children & done, count(phase >= DONE) + 1
    ready = told & (phase == -1)
    phase = jnp.where(one_hot(stage, len(phase)) & done, DONE + now, jnp.where(ready, turn, phase + told))
    return phase, ready.any()


class _Place(NamedTuple):
    job: Int32[Array, ""]
    stage: Int32[Array, ""]
    status: Int32[Array, ""]


def _backup(cluster: Cluster, job: jax.Array, phase: jax.Array, tasks: Tasks) -> _Place:
    """Where an executor of this job goes if its stage has no task left. Stages come after their parents, so the first
    that has demand is schedulable."""
    own = masked_argmin(phase, (job != NO_JOB) & (phase >= 0) & (tasks.demand > 0))
    other = Precedence(reduce_min(jnp.where(cluster.tasks.demand > 0, cluster.precedence.word, NEVER)))
    moved = _Place(other.slot, other.stage, jnp.int32(MOVING))
    pooled = _Place(job, jnp.int32(NO_STAGE), jnp.int32(POOLED))
    return select(own >= 0, _Place(job, own, jnp.int32(RUNNING)), select(other.word != NEVER, moved, pooled))


def _complete(cluster: Cluster, job: jax.Array) -> Cluster:
    """A job leaves; for -1, none. Executors that are moving to it will land with NO_JOB."""
    post, queues, leaves = cluster.executors.post, cluster.queues, job >= 0
    freed = Post(jnp.where(post.job == job, post.replace(job=NO_JOB, stage=NO_STAGE).word, post.word))
    return cluster.replace(
        executors=cluster.executors.replace(post=freed),
        queues=queues.replace(source=jnp.where(queues.entry.job == job, NO_SOURCE, queues.source)),
        offer=cluster.offer.replace(job=jnp.where(leaves, NO_JOB, cluster.offer.job)),
        until=jnp.where(leaves, jnp.minimum(cluster.until, cluster.next_arrival), cluster.until),
    )


def _add_in_turn(words: jax.Array, cells: jax.Array, changes: jax.Array) -> jax.Array:
    """`add_at` for two cells, without the scatter that `as_one_kernel` forbids."""
    return add_at(add_at(words, cells[0], changes[0]), cells[1], changes[1])


def _any_event(cluster: Cluster, tables: Tables) -> Cluster:
    width, everyone = cluster.width, cluster.executors.post
    time, order = executors.next_event(cluster.executors)
    post, goes = row(everyone, executors.index_of(order)), due(cluster, time)
    post, goes, now = fusion_barrier((post, goes, jnp.where(goes, jnp.maximum(time, cluster.now), cluster.now)))
    job, stage, cell = post.job, post.stage, post.job * width + post.stage
    ends, lands, dispatched = (goes & (post.status == status) for status in (RUNNING, MOVING, WAITING))
    tasks = Tasks(take(cluster.tasks.word.reshape(-1, width), job))

    # A task's end may finish its stage, and asks the stage's queue where to go.
    leaves = ends & (row(cluster.tasks, cell).unstarted == 0)
    on_stage = count((everyone.job == job) & (everyone.stage == stage) & (everyone.status == RUNNING))
    children = take(tables.children.reshape(-1, width), take(cluster.kind, job) * width + stage)
    leaves, done = fusion_barrier((leaves, leaves & (on_stage == 1)))
    phase, unlocked = _finish_stage(take(cluster.phase, job), children, stage, done, now)
    source = fusion_barrier(jnp.where(dispatched, cluster.offer.source, jnp.where(leaves, cell, NO_SOURCE)))
    queues, entry, sent = pop(cluster, source)

    # The executor goes where it is sent, stays on its stage, or idles. If its stage has no task left, it backs up.
    to_job, to_stage = jnp.where(sent, entry.job, job), jnp.where(sent, entry.stage, stage)
    target, aims = to_job * width + to_stage, jnp.where(sent, to_job != NO_JOB, goes & ~leaves)
    backs_up = aims & ((to_job == NO_JOB) | (row(cluster.tasks, target).unstarted == 0))
    at_home = jnp.where(take(phase, to_stage) >= 0, RUNNING, POOLED)
    aimed = _Place(to_job, to_stage, jnp.where(to_job == job, at_home, MOVING))
    waits = leaves & ~sent & ~unlocked
    idle = _Place(jnp.where(waits | (tasks.unstarted > 0).any(), job, NO_JOB), stage, jnp.where(waits, WAITING, POOLED))
    usual = _Place(*map(jnp.int32, select(aims, aimed, idle)))
    place = if_any(backs_up, lambda usual: select(backs_up, _backup(cluster, job, phase, tasks), usual), usual)

    # Its next event is the end of a task, or of a move.
    starts, moves = goes & (place.status == RUNNING), goes & (place.status == MOVING)
    wave = jnp.where(lands | (stage == NO_STAGE), FRESH, jnp.where(place.stage == stage, REST, FIRST))
    peers = executors.attached(everyone, job) + lands
    task = executors.duration(cluster, tables, job, place.stage, wave, peers, post.slow)
    end = jnp.where(starts, now + task, jnp.where(moves, now + cluster.rules.moving_delay, jnp.where(waits, -1, NEVER)))
    post = post.replace(
        job=place.job, stage=jnp.where(place.status == POOLED, NO_STAGE, place.stage), status=place.status
    )
    order, completed = jnp.where(goes, order, NEVER), jnp.where(done & (phase >= DONE).all(), job, -1)
    order, end, post, completed = fusion_barrier((order, end, post, completed))
    everyone = put_by_bits(everyone, executors.place_of(order), post)

    # The stage that it was bound for loses an inbound executor. Its new stage gains one, or has a task started.
    cells = jnp.stack([target, place.job * width + place.stage])
    arrives = jnp.where((sent | lands) & (to_job != NO_JOB), -Tasks.inbound.one, 0)
    changes = jnp.stack([arrives, jnp.where(moves, Tasks.inbound.one, -starts.astype(jnp.int32))])
    words = by_platform(cluster.tasks.word, *fusion_barrier((cells, changes)), cpu=_add_in_turn, accelerator=add_at)
    cluster = cluster.replace(
        tasks=Tasks(words),
        phase=set_at(cluster.phase, job, phase),
        executors=executors.renewed(cluster.executors, order, end).replace(post=everyone),
        queues=queues,
        offer=select(waits, Offer(on_stage, cell, job), cluster.offer),
        now=now,
        task_ends=cluster.task_ends + ends,
        draws=cluster.draws + starts,
        backups=cluster.backups + backs_up,
    )
    return _complete(executors.offer_pool(cluster, job, unlocked), completed)
