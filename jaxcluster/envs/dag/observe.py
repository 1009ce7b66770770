"""What a scheduler sees."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.core.fusion import by_platform, fusion_barrier
from jaxcluster.core.spaces import Tree, bool_box, float_box, int_box
from jaxcluster.dynamics.arrays import add_at, blend, count, row, segment_sum, take
from jaxcluster.dynamics.batches import flat_map
from jaxcluster.envs.dag.types import (
    DONE,
    DOWN,
    HORIZON,
    MOVING,
    NO_SOURCE,
    RUNNING,
    Cluster,
    Headcount,
    Observation,
    SeenJobs,
    SeenStages,
    State,
    Tables,
    Tasks,
)
from jaxcluster.workloads.dags.types import MOST_STAGES, MOST_TASKS

_FEW_STAGES = 32


def _as_words(marks: jax.Array) -> jax.Array:
    """bool[slots, stages] as int32[slots, words]"""
    pieces = (marks[:, first : first + 32] for first in range(0, marks.shape[1], 32))
    shifted = (piece.astype(jnp.int32) << jnp.arange(piece.shape[1], dtype=jnp.int32) for piece in pieces)
    return jnp.stack([bits.sum(1, dtype=jnp.int32) for bits in shifted], 1)


def _headcount(cluster: Cluster) -> Headcount:
    """For each slot."""
    post, queues, slots = cluster.executors.post, cluster.queues, len(cluster.kind)
    from_elsewhere = (queues.source != NO_SOURCE) & queues.entry.foreign
    promised = jnp.where(from_elsewhere, queues.entry.count << Headcount.coming.shift, 0)
    own = jnp.where(post.status == MOVING, jnp.int32(Headcount.coming.one), Headcount.attached.one)

    def scattered() -> jax.Array:
        return add_at(add_at(jnp.zeros(slots, jnp.int32), post.job, own), queues.entry.job, promised)

    def summed() -> jax.Array:
        return segment_sum(own, post.job, slots) + segment_sum(promised, queues.entry.job, slots)

    return Headcount(by_platform(cpu=scattered, accelerator=summed))


def _by_slot(values: jax.Array) -> jax.Array:
    """The sum over the stages. A short one is written out, since a float reduction is a call to a library."""
    return values.sum(1) if values.shape[1] > _FEW_STAGES else functools.reduce(jnp.add, jnp.unstack(values, axis=1))


def _by_cell(tasks: Tasks, phase: jax.Array, mean: jax.Array, path: jax.Array) -> dict[str, jax.Array]:
    return {
        "unstarted": tasks.unstarted,
        "demand": tasks.demand,
        "duration": blend(phase < DONE, mean),
        "path": blend(phase < DONE, path),
        "turn": jnp.where((phase >= 0) & (tasks.unstarted > 0), phase, -1),
    }


def observe(state: State, tables: Tables, executors: int) -> Observation:
    cluster, (slots, width) = state.cluster, state.cluster.phase.shape
    post, active = cluster.executors.post, cluster.number >= 0
    tasks = Tasks(cluster.tasks.word.reshape(slots, width))
    parents = jnp.where(active[:, None, None], take(tables.parents, cluster.kind), 0)
    needy = fusion_barrier(_as_words(tasks.demand > 0))
    running = (post.status == RUNNING).astype(jnp.int32)
    stages = SeenStages(
        **flat_map(_by_cell, tasks, cluster.phase, *row((tables.mean, tables.path), cluster.kind)),
        running=segment_sum(running, post.job * width + post.stage, slots * width).reshape(slots, width),
        schedulable=(tasks.demand > 0) & ~tasks.picked & (parents & needy[:, None] == 0).all(2),
        parents=parents,
    )
    heads = _headcount(cluster)
    jobs = SeenJobs(
        active=active,
        number=cluster.number,
        age=jnp.where(active, cluster.now - take(state.jobs.arrival, cluster.number), 0).astype(jnp.float32) / 1000,
        work=_by_slot(stages.unstarted * stages.duration),
        attached=heads.attached,
        holding=heads.attached + heads.coming,
        is_source=(jnp.arange(slots, dtype=jnp.int32) == cluster.offer.job) & (cluster.offer.count > 0),
    )
    arrived, time = count(state.jobs.arrival <= cluster.now), cluster.now.astype(jnp.float32) / 1000
    waiting, upcoming = jnp.maximum(arrived - state.admitted, 0), len(state.jobs.kind) - arrived
    return Observation(
        jobs, stages, cluster.offer.count, count(post.status != DOWN), time, waiting, upcoming, executors
    )


def observation_space(slots: int, width: int, executors: int, jobs: int) -> Tree:
    seconds, cells = 2 * HORIZON / 1000, (slots, width)
    seen_jobs = SeenJobs(
        active=bool_box(slots),
        number=int_box(-1, jobs - 1, slots),
        age=float_box(0, seconds, slots),
        work=float_box(0, np.inf, slots),
        attached=int_box(0, executors, slots),
        holding=int_box(0, executors, slots),
        is_source=bool_box(slots),
    )
    stages = SeenStages(
        unstarted=int_box(0, MOST_TASKS, *cells),
        running=int_box(0, executors, *cells),
        demand=int_box(-executors, MOST_TASKS, *cells),
        duration=float_box(0, seconds, *cells),
        path=float_box(0, np.inf, *cells),
        turn=int_box(-1, MOST_STAGES, *cells),
        schedulable=bool_box(*cells),
        parents=int_box(-(2**31), 2**31 - 1, *cells, -(-width // 32)),
    )
    counts = int_box(0, executors), int_box(0, executors)
    return Tree(
        Observation(seen_jobs, stages, *counts, float_box(0, seconds), int_box(0, jobs), int_box(0, jobs), executors)
    )
