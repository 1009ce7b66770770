"""A busy start: the earlier jobs, which hold GPUs when an episode begins.

They have the first rows of the table of jobs, with the time that they have left as their duration. A row of size 0 has
no job.
"""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxcluster.dynamics.arrays import count, reduce_min, reduce_sum, row, set_at, take
from jaxcluster.envs.queue import runs
from jaxcluster.envs.queue.types import LONGEST, Jobs, Queued, Running, State


def still_running(trace: Jobs, first: jax.Array, rows: int, load: ArrayLike) -> Jobs:
    """Of so many `rows` of a trace before the `first`, those that would still run had they started on arrival."""
    places = first - rows + jnp.arange(rows, dtype=jnp.int32)
    jobs = row(trace, places)
    age = take(trace.submit, first) - jobs.submit
    age = jnp.where(load == 1, age, jnp.minimum(age.astype(jnp.float32) / load, LONGEST).astype(jnp.int32))
    return jobs.replace(
        submit=jnp.zeros_like(age),
        duration=jnp.maximum(jobs.duration - age, 1),
        estimate=jnp.maximum(jobs.estimate - age, 1),
        size=jnp.where((places >= 0) & (jobs.duration > age), jobs.size, 0),
    )


def start(state: State, rows: int) -> State:
    """An idle cluster once the jobs of its first `rows` have started, up to the first that does not fit."""
    jobs, earlier = state.jobs, state.rows < rows
    too_many = jnp.cumsum(jobs.size[:rows], dtype=jnp.uint32) > state.free.astype(jnp.uint32)
    runs_now = (state.rows[:rows] < reduce_min(jnp.where(too_many, state.rows[:rows], rows))) & (jobs.size[:rows] > 0)
    absent = jnp.pad(~runs_now, (0, len(earlier) - rows))
    jobs = jobs.replace(size=jnp.where(absent, 0, jobs.size), duration=jnp.where(absent, 0, jobs.duration))

    size, due = jobs.size[:rows], jobs.estimate[:rows]
    end = runs.seconds_needed(jobs.duration[:rows], jnp.bool_(False), state.checkpoints)
    slots = jnp.where(runs_now, jnp.cumsum(runs_now, dtype=jnp.int32) - 1, -1)
    new = Running(state.rows[:rows], size, end, due, runs.freed_by_each(size, due))
    running = jax.tree.map(lambda column, values: set_at(column, slots, values), state.running, new)
    return state.replace(
        jobs=jobs,
        started=jnp.where(earlier, 0, state.started),
        queued=Queued.of(jobs, state.rows),
        running=running,
        arrived=jnp.int32(rows),
        front=jnp.int32(rows),
        next_submit=jobs.submit[rows],
        next_end=reduce_min(running.end),
        unfinished=state.unfinished + count(runs_now),
        busy=count(runs_now),
        free=state.free - reduce_sum(size),
    )
