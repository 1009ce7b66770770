"""What the agent sees: a window on the queue, and totals."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.core.spaces import Tree, bool_box, float_box, int_box
from jaxcluster.dynamics.arrays import count, masked_argmin, reduce_min, reduce_sum, row, take
from jaxcluster.dynamics.outages import NEVER
from jaxcluster.envs.queue import runs
from jaxcluster.envs.queue.types import (
    HORIZON,
    LONGEST,
    MOST_GPUS,
    PARTS,
    SHARES,
    SHORT,
    Backlog,
    Cluster,
    Observation,
    State,
    Window,
)


def fill_window(state: State) -> State:
    """The oldest job, then the shortest that fit, then the shortest that do not. Each kind has half the places at
    least, and takes those that the other leaves."""
    jobs, places = state.jobs, state.layout.window - 1
    oldest = masked_argmin(0, state.waiting & (jobs.size <= state.up))
    rest, fits = state.waiting & (state.rows != oldest), jobs.size <= state.free
    kinds, brevity = (rest & fits, rest & ~fits), -jobs.estimate.astype(jnp.float32)
    # One call for each kind: with a third axis, a CPU would sort the whole table.
    shortest = [jax.lax.top_k(jnp.where(kind, brevity, -jnp.inf), min(places, len(fits)))[1] for kind in kinds]
    fitting, blocked = map(count, kinds)
    fitting = jnp.minimum(fitting, places - jnp.minimum(blocked, places // 2))
    place = jnp.arange(places, dtype=jnp.int32)
    rows = jnp.where(place < fitting, take(shortest[0], place), take(shortest[1], place - fitting))
    return state.replace(window=fusion_barrier(jnp.append(oldest, jnp.where(place < fitting + blocked, rows, -1))))


def legal(state: State) -> jax.Array:
    room = state.up if state.layout.commit else state.free
    jobs = state.decision & (state.window >= 0) & (take(state.jobs.size, state.window) <= room)
    nothing_to_wait_for = (state.free == state.up) & (state.next_submit == NEVER)
    return jnp.append(jobs, ~(state.decision & nothing_to_wait_for))


def decode(state: State, action: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The row that an action picks, and whether it was illegal. Then it waits if it may, or takes a job."""
    mask, wait = legal(state), state.layout.window
    allowed = (action >= 0) & (action <= wait) & take(mask, action)
    place = jnp.where(allowed, action, jnp.where(mask[wait], wait, masked_argmin(0, mask)))
    return jnp.where(place == wait, -1, take(state.window, place)), state.decision & ~allowed


def _gpus(parts: jax.Array) -> jax.Array:
    return parts.astype(jnp.float32) / PARTS


def observe(state: State) -> Observation:
    present, job, running = state.window >= 0, row(state.jobs, state.window), state.running
    places, probes = len(present), jnp.maximum(state.total // np.array(SHARES, np.int32), 1)
    ready_in, spare = jax.vmap(runs.forecast, (None, 0))(state, jnp.append(job.size, probes))
    age, spare = state.now - job.submit, _gpus(spare)
    window = Window(present, _gpus(job.size), job.estimate, age, ready_in[:places], spare[:places])
    due_in = jnp.where(running.size > 0, jnp.maximum(running.due - state.now, 0), 0)
    cluster = Cluster(
        total=_gpus(state.total),
        up=_gpus(state.up),
        free=_gpus(state.free),
        running=state.busy,
        next_due=jnp.where(state.free < state.up, jnp.maximum(reduce_min(running.due) - state.now, 0), 0),
        committed=reduce_sum(_gpus(running.size) * due_in),
        ready_in=ready_in[places:],
        spare=spare[places:],
    )
    sizes, estimates = jnp.where(state.waiting, _gpus(state.jobs.size), 0), state.jobs.estimate.astype(jnp.float32)
    queue = Backlog(
        jobs=count(state.waiting),
        size=reduce_sum(sizes),
        work=reduce_sum(sizes * estimates),
        urgency=reduce_sum(jnp.where(state.waiting, 1 / jnp.maximum(estimates, SHORT), 0)),
    )
    window = jax.tree.map(lambda column: jnp.where(present, column, jnp.zeros_like(column)), window)
    upcoming = state.unfinished - queue.jobs - cluster.running
    return Observation(window, cluster, queue, state.now, upcoming, legal(state))


def observation_space(places: int, jobs: int) -> Tree:
    def gpus(*shape: int) -> Any:
        return float_box(0, MOST_GPUS, *shape)

    seconds, any_sum, probes = int_box(0, HORIZON, places), float_box(0, np.inf), len(SHARES)
    window = Window(bool_box(places), gpus(places), int_box(0, LONGEST, places), seconds, seconds, gpus(places))
    forecast = int_box(0, HORIZON, probes), gpus(probes)
    cluster = Cluster(gpus(), gpus(), gpus(), int_box(0, jobs), int_box(0, LONGEST), any_sum, *forecast)
    queue = Backlog(int_box(0, jobs), any_sum, any_sum, any_sum)
    return Tree(Observation(window, cluster, queue, int_box(0, HORIZON), int_box(0, jobs), bool_box(places + 1)))
