"""What the agent sees: a window on the queue, and totals."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.core.fusion import by_platform, fusion_barrier
from jaxcluster.core.spaces import Tree, bool_box, float_box, int_box
from jaxcluster.dynamics.arrays import (
    as_sortable,
    count,
    masked_argmin,
    padded,
    reduce_max,
    reduce_min,
    reduce_sum,
    row,
    take,
)
from jaxcluster.dynamics.outages import NEVER
from jaxcluster.envs.queue import blocks, runs, waitlist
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
    Queued,
    State,
    Window,
)

_WIDEST_MERGED = 64  # of a window. A merge compares all pairs
_BITS_OF_ONE, _BLOCKED = 0x3F800000, 2**28  # less the first, the bits of any estimate as a float32 are below the second


def _fitting_shown(fitting: jax.Array, blocked: jax.Array, places: int) -> jax.Array:
    """Each kind has half the places at least, and takes those that the other leaves."""
    return jnp.minimum(fitting, places - jnp.minimum(blocked, places // 2))


def _shortest_of_all_rows(state: State, oldest: jax.Array) -> jax.Array:
    jobs, places = state.jobs, state.layout.window - 1
    rest, fits = state.waiting & (state.rows != oldest), jobs.size <= state.free
    kinds, brevity = (rest & fits, rest & ~fits), -jobs.estimate.astype(jnp.float32)
    # One call for each kind: with a third axis, a CPU would sort the whole table.
    shortest = [jax.lax.top_k(jnp.where(kind, brevity, -jnp.inf), min(places, len(fits)))[1] for kind in kinds]
    fitting, blocked = map(count, kinds)
    fitting, place = _fitting_shown(fitting, blocked, places), jnp.arange(places, dtype=jnp.int32)
    rows = jnp.where(place < fitting, take(shortest[0], place), take(shortest[1], place - fitting))
    return jnp.where(place < fitting + blocked, rows, -1)


def _shortest_by_blocks(state: State, oldest: jax.Array) -> jax.Array:
    """The same, by merging each block into the window. A job that has lost its place could never regain one."""
    places = state.layout.window - 1

    def merge(shown: Any, jobs: Queued, waiting: jax.Array) -> tuple[jax.Array, jax.Array]:
        keys = as_sortable(jobs.estimate.astype(jnp.float32)) - _BITS_OF_ONE + _BLOCKED * (jobs.size > state.free)
        keys = jnp.where(waiting & (jobs.row != oldest), keys, 2 * _BLOCKED)
        spare = padded(places) - places
        keys, rows = fusion_barrier(
            (
                jnp.concatenate([keys, shown[0], jnp.full(spare, 2 * _BLOCKED, jnp.int32)]),
                jnp.concatenate([jobs.row, shown[1], jnp.zeros(spare, jnp.int32)]),
            )
        )
        fitting, blocked = blocks.reduce(True, sums=[(keys // _BLOCKED == kind).astype(jnp.int32) for kind in (0, 1)])
        rank, first = count(keys < keys[:, None] + (rows < rows[:, None])), _fitting_shown(fitting, blocked, places)
        place = jnp.where(keys < _BLOCKED, jnp.where(rank < first, rank, -1), rank - fitting + first)
        here = fusion_barrier(jnp.where(keys < 2 * _BLOCKED, place, -1)) == jnp.arange(places, dtype=jnp.int32)[:, None]
        return reduce_min(jnp.where(here, keys, 2 * _BLOCKED)), reduce_max(jnp.where(here, rows, -1))

    empty = jnp.full(places, 2 * _BLOCKED, jnp.int32), jnp.full(places, -1, jnp.int32)
    return waitlist.fold(state, merge, empty)[1]


def fill_window(state: State) -> State:
    """The oldest job, then the shortest that fit, then the shortest that do not."""
    oldest = waitlist.oldest(state, lambda jobs: jobs.size <= state.up)
    on_cpu = _shortest_by_blocks if state.layout.window <= _WIDEST_MERGED else _shortest_of_all_rows
    others = by_platform(state, oldest, cpu=on_cpu, accelerator=_shortest_of_all_rows)
    return state.replace(window=fusion_barrier(jnp.append(oldest, others)))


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


def _backlog_terms(jobs: Queued) -> tuple[list[jax.Array], list[jax.Array]]:
    sizes, estimates = _gpus(jobs.size), jobs.estimate.astype(jnp.float32)
    return [], [sizes, sizes * estimates, 1 / jnp.maximum(estimates, SHORT)]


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
    queue = Backlog(state.arrived - state.front, *waitlist.survey(state, _backlog_terms))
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
