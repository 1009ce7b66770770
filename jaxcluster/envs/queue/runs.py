"""The jobs that hold GPUs: starting and stopping them, and what their estimates foretell."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxcluster.dynamics.arrays import bits_at, put_by_bits, reduce_min, reduce_sum
from jaxcluster.dynamics.outages import NEVER
from jaxcluster.envs.queue import blocks
from jaxcluster.envs.queue.types import HORIZON, Checkpoints, Running, State


def nothing(slots: int) -> Running:
    zeros, never = jnp.zeros(slots, jnp.int32), jnp.full(slots, NEVER)
    return Running(row=zeros, size=zeros, end=never, due=never, freed=zeros)


def seconds_needed(work: jax.Array, restarted: jax.Array, checkpoints: Checkpoints) -> jax.Array:
    """How long a run holds its GPUs if no fault ends it. One that would pass the horizon just reaches it."""
    taken, cost = jax.lax.div(jnp.maximum(work - 1, 0), checkpoints.interval), checkpoints.cost
    seconds = work + taken * cost + restarted * checkpoints.restart_cost
    return jnp.where(taken.astype(jnp.float32) * cost < HORIZON, jnp.minimum(seconds, HORIZON), HORIZON)


def work_saved(held: jax.Array, restarted: jax.Array, checkpoints: Checkpoints) -> jax.Array:
    """The work up to the last checkpoint that a run completed."""
    working = jnp.maximum(held - restarted * checkpoints.restart_cost, 0)
    return working // (checkpoints.interval + checkpoints.cost) * checkpoints.interval


def latest(state: State) -> jax.Array:
    """[rows]: how long each job's latest run has held its GPUs; 0 for one that waits."""
    needed = seconds_needed(state.jobs.duration - state.setbacks.saved, state.setbacks.count > 0, state.checkpoints)
    return jnp.where(state.started >= 0, jnp.minimum(needed, state.now - state.started), 0)


def _slots(running: Running) -> jax.Array:
    return jnp.arange(len(running.row), dtype=jnp.int32)


def add(running: Running, row: jax.Array, size: jax.Array, end: jax.Array, due: jax.Array) -> Running:
    """Into the first free slot. With a row of -1, `size` must be 0, and nothing changes."""
    empty, earlier = (
        jnp.where(running.size == 0, _slots(running), NEVER),
        jnp.where(running.due <= due, running.size, 0),
    )
    slot, freed = blocks.reduce(True, [empty], [earlier])
    others = running.replace(freed=running.freed + jnp.where(running.due >= due, size, 0))
    return put_by_bits(others, jnp.where(row >= 0, slot, -1), Running(row, size, end, due, size + freed))


def first_to_end(running: Running, end: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The first slot with the earliest `end`, and the earliest end of the others."""
    (slot,) = blocks.reduce(running.end == end, [_slots(running)])
    return slot, *blocks.reduce(True, [running.end | bits_at(slot, len(running.end)) & NEVER])


def remove(running: Running, slot: jax.Array, size: jax.Array, due: jax.Array) -> Running:
    """`size` and `due` are the slot's. With a slot of -1, `size` must be 0, and nothing changes."""
    freed = running.freed - jnp.where(running.due >= due, size, 0)
    sizes, ends, dues = put_by_bits((running.size, running.end, running.due), slot, (np.int32(0), NEVER, NEVER))
    return Running(running.row, sizes, ends, dues, freed)


def sums_in_order(values: jax.Array, order: jax.Array) -> jax.Array:
    """Each value plus those that come before it in `order`."""
    return jnp.zeros_like(values).at[order].set(jnp.cumsum(values[order], dtype=jnp.int32))


def freed_by_each(sizes: jax.Array, dues: jax.Array) -> jax.Array:
    """The column `freed` of these jobs."""
    order = jnp.argsort(dues)
    last = jnp.searchsorted(dues[order], dues, "right", method="sort") - 1
    return jnp.cumsum(sizes[order], dtype=jnp.int32)[last]


def remove_all(running: Running, leaving: jax.Array) -> Running:
    """`remove` for each slot that is `leaving`, but for `freed` in empty slots, where it is unused."""
    gone = sums_in_order(jnp.where(leaving, running.size, 0), jnp.lexsort((~leaving, running.due)))
    return running.replace(
        size=jnp.where(leaving, 0, running.size),
        end=jnp.where(leaving, NEVER, running.end),
        due=jnp.where(leaving, NEVER, running.due),
        freed=running.freed - gone,
    )


def forecast(state: State, size: ArrayLike) -> tuple[jax.Array, jax.Array]:
    """The seconds until a job of this size fits, by the estimates, and what it will leave free then.

    An overdue job is expected to end at once. If even an idle cluster has no room, the seconds are HORIZON.
    """
    running, short = state.running, size - state.free
    enough = reduce_min(jnp.where(running.freed >= short, running.due, NEVER))
    ready = jnp.where(short <= 0, state.now, jnp.maximum(enough, state.now))
    spare = jnp.where(short > 0, reduce_sum(jnp.where(running.due <= ready, running.size, 0)), 0) - short
    return jnp.where(spare < 0, HORIZON, ready - state.now), jnp.maximum(spare, 0)
