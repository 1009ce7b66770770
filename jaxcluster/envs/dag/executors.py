"""The executors' events: which is next, and how long a task takes."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxcluster.core.keys import word_at
from jaxcluster.dynamics.arrays import count, put_by_bits, reduce_min, take
from jaxcluster.dynamics.outages import NEVER
from jaxcluster.envs.dag.types import (
    DOWN,
    HORIZON,
    MOST_EXECUTORS,
    MOVING,
    NO_JOB,
    NO_STAGE,
    POOL,
    POOLED,
    WAITING,
    Cluster,
    Executors,
    Offer,
    Post,
    Tables,
)
from jaxcluster.workloads.dags.types import LEVELS, WAVES

_LEVEL_BITS = 12  # of a draw choose the level, and the others an entry of its list


def _levels() -> np.ndarray:
    """For each number of executors, a number that a draw is added to; the high bits are then the level's index.

    Between two levels the *farther* one is the likelier, as in Decima.
    """
    grid, number = np.array(LEVELS), np.arange(LEVELS[-1] + 1).clip(LEVELS[0])
    above = np.searchsorted(grid, number)
    lower = np.where(number == grid[above], 0, (number - grid[above - 1]) / (grid[above] - grid[above - 1]))
    return np.round((above - lower) * 2**_LEVEL_BITS).astype(np.int32)


_LEVELS = _levels()


def idle(number: ArrayLike, slow: jax.Array) -> Executors:
    index = jnp.arange(len(slow), dtype=jnp.int32)
    post = Post.of(len(slow), job=NO_JOB, stage=NO_STAGE, status=jnp.where(index < number, POOLED, DOWN), slow=slow)
    return Executors(post, jnp.full(len(slow), NEVER), index * (MOST_EXECUTORS + 1))


def next_event(executors: Executors) -> tuple[jax.Array, jax.Array]:
    """Its time and its `order`. Of events at one time, the oldest is first."""
    time = reduce_min(executors.end)
    return time, reduce_min(jnp.where(executors.end == time, executors.order, NEVER))


def index_of(order: jax.Array) -> jax.Array:
    return order & (MOST_EXECUTORS - 1)


def place_of(order: jax.Array) -> jax.Array:
    """`index_of`, or -1 for NEVER."""
    return jnp.where(order == NEVER, -1, index_of(order))


def renewed(executors: Executors, order: jax.Array, end: jax.Array) -> Executors:
    """With the newest event for the executor of this `order`; unchanged if that is NEVER."""
    here, newest = executors.order == order, (len(executors.end) - 1) * MOST_EXECUTORS + index_of(order)
    others = jnp.where(executors.order > order, executors.order - MOST_EXECUTORS, executors.order)
    return executors.replace(
        end=put_by_bits(executors.end, place_of(order), end), order=jnp.where(here, newest, others)
    )


def attached(post: Post, job: jax.Array) -> jax.Array:
    return count((post.job == job) & (post.status != MOVING))


def _draw_level(bits: jax.Array, peers: jax.Array) -> jax.Array:
    """An index into LEVELS, from the low bits of a draw."""
    return (take(_LEVELS, peers) + (bits & (2**_LEVEL_BITS - 1)).astype(jnp.int32)) >> _LEVEL_BITS


def _draw_entry(bits: jax.Array, tables: Tables, which: jax.Array) -> tuple[jax.Array, jax.Array]:
    """An entry of one list of durations, from the high bits of a draw; and 1 if that list lacks the warm-up."""
    start, length_and_cold = take(tables.lists, which)
    uniform = (bits >> _LEVEL_BITS).astype(jnp.int32).astype(jnp.float32) * 2.0 ** (_LEVEL_BITS - 32)
    return take(tables.durations, start + (uniform * (length_and_cold >> 1)).astype(jnp.int32)), length_and_cold & 1


def duration(
    cluster: Cluster,
    tables: Tables,
    job: jax.Array,
    stage: jax.Array,
    wave: ArrayLike,
    peers: jax.Array,
    slow: jax.Array,
) -> jax.Array:
    """The next draw of a task's time. `wave` is FRESH, FIRST or REST, and the job has `peers` executors."""
    rules, middle = cluster.rules, np.uint32(2**31 + 2 ** (_LEVEL_BITS - 1))
    bits = jnp.where(rules.random_durations, word_at(rules.seed, cluster.draws), middle)
    level = _draw_level(bits, peers)
    row = take(cluster.kind, job) * cluster.width + stage
    drawn, cold = _draw_entry(bits, tables, (row * len(LEVELS) + level) * WAVES + wave)
    drawn += cold * rules.warmup_delay
    # A task that is shortened here still ends past the horizon, so the episode is truncated.
    return jnp.where(slow, jnp.minimum(drawn * rules.straggler_slowdown, HORIZON).astype(jnp.int32), drawn)


def offer_pool(cluster: Cluster, job: ArrayLike, due: ArrayLike) -> Cluster:
    """If it is `due`, a job's pool goes on offer; for NO_JOB, the global pool."""
    executors, post = cluster.executors, cluster.executors.post
    pool = due & (post.job == job) & (post.status == POOLED)
    post = post.replace(status=jnp.where(pool, WAITING, post.status))
    offered, old = count(jnp.asarray(pool)), cluster.offer
    offer = Offer(jnp.where(due, offered, old.count), jnp.where(due, POOL, old.source), jnp.where(due, job, old.job))
    return cluster.replace(executors=executors.replace(post=post, end=jnp.where(pool, -1, executors.end)), offer=offer)
