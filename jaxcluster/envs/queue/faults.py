"""What a node's fault or repair does to the queue."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxcluster.core.fusion import by_platform, fusion_barrier
from jaxcluster.core.keys import Stream, between, fold_in
from jaxcluster.core.trees import select
from jaxcluster.dynamics.arrays import (
    count,
    masked_argmin,
    one_hot,
    put_in_place,
    reduce_max,
    reduce_min,
    reduce_sum,
    row,
    running_count,
    set_at,
)
from jaxcluster.dynamics.loops import repeat
from jaxcluster.dynamics.outages import Logged, Modelled
from jaxcluster.envs.queue import runs, scores, waitlist
from jaxcluster.envs.queue.types import Jobs, LoggedFaults, ModelledFaults, QueueParams, Setbacks, State

_TABLES = ("started", "setbacks", "queued", "running", "outages")
_CHANGING = (*_TABLES, "front", "up", "free", "busy", "next_end", "smallest", "faults")
_Carry = tuple[jax.Array, dict[str, Any], jax.Array]  # what is still to do, those fields, and the slowdown so far


def begin(
    key: jax.Array, total: jax.Array, nodes: int, node_size: int, start: jax.Array, params: QueueParams
) -> tuple[Modelled | Logged, jax.Array]:
    """The source of outages that `params` call for, and the capacity that is down at first."""
    if isinstance(params, LoggedFaults):
        return Logged.begin(params.log, start)
    assert isinstance(params, ModelledFaults)
    sizes = jnp.clip(total - node_size * jnp.arange(nodes, dtype=jnp.int32), 0, node_size)
    return Modelled.begin(key, sizes, params.fault_multiplier), jnp.int32(0)


def _packed_by_size(sizes: jax.Array) -> jax.Array:
    """Where each job ends if they are laid out from the largest down, without a sort. There are few distinct sizes."""

    def lay_out(so_far: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        left, ends = so_far
        size = reduce_max(left)
        these = (left == size) & (size > 0)
        return jnp.where(these, 0, left), jnp.where(these, reduce_max(ends) + size * running_count(these), ends)

    return repeat(lambda so_far: reduce_max(so_far[0]) > 0, lay_out, (sizes, jnp.zeros_like(sizes)))[1]


def _victims(state: State, lost: jax.Array, uniform: jax.Array) -> jax.Array:
    """bool[runners]: the jobs on a random working node, if all were packed onto the nodes from the largest down."""
    sizes, node = state.running.size, state.layout.node_size
    ends = by_platform(
        sizes, cpu=_packed_by_size, accelerator=lambda sizes: runs.sums_in_order(sizes, jnp.argsort(-sizes))
    )
    first = jnp.minimum(node * between(0, (state.up - 1) // node, uniform), state.up - lost)
    return (lost > 0) & (sizes > 0) & (ends > first) & (ends - sizes < first + lost)


def _interrupted(state: State, job: Jobs, before: Setbacks, started: jax.Array) -> tuple[Setbacks, jax.Array]:
    """The setbacks of a job whose run is lost now, and the slowdown that its lost time adds."""
    held = state.now - started
    saved = runs.work_saved(held, before.count > 0, state.checkpoints)
    first_start = jnp.where(before.count > 0, before.first_start, started)
    after = Setbacks(before.count + 1, first_start, before.held + held, before.saved + saved)
    return after, scores.added_slowdown(job.duration, started - job.submit - before.saved, held - saved)


def _requeue(state: State, slot: jax.Array) -> tuple[State, jax.Array]:
    """Sends a job back to its old place in the queue, and gives the slowdown that its lost time adds."""
    run = row(state.running, slot)
    size, at = jnp.where(slot >= 0, run.size, 0), jnp.where(slot >= 0, run.row, -1)
    after, added = _interrupted(state, *row((state.jobs, state.setbacks, state.started), at))
    at, size, due, after, added = fusion_barrier((at, size, run.due, after, added))
    running = runs.remove(state.running, slot, size, due)
    state = state.replace(
        started=put_in_place(state.started, at, jnp.int32(-1)),
        setbacks=put_in_place(state.setbacks, at, after),
        running=running,
        next_end=reduce_min(running.end),
        free=state.free + size,
        busy=state.busy - (slot >= 0),
    )
    return waitlist.give_back(state, at[None]), jnp.where(slot >= 0, state.layout.if_scored(at, added), 0)


def _requeue_all(state: State, hit: jax.Array) -> tuple[State, jax.Array]:
    """`_requeue` for every slot that is `hit`, at once."""
    sizes, rows = state.running.size, jnp.where(hit, state.running.row, -1)
    lost = set_at(jnp.zeros(len(state.started), bool), rows, True)
    after, added = _interrupted(state, state.jobs, state.setbacks, state.started)
    running = runs.remove_all(state.running, hit)
    state = state.replace(
        started=jnp.where(lost, -1, state.started),
        setbacks=select(lost, after, state.setbacks),
        running=running,
        next_end=reduce_min(running.end),
        free=state.free + reduce_sum(jnp.where(hit, sizes, 0)),
        busy=state.busy - count(hit),
    )
    return waitlist.give_back(state, rows), reduce_sum(jnp.where(lost, state.layout.if_scored(state.rows, added), 0))


def _strike(state: State, due: jax.Array, params: QueueParams) -> tuple[State, jax.Array]:
    """The capacity after the next fault or repair, if it is `due`, and the slots that it hits."""
    source = state.outages
    outages: Modelled | Logged
    if isinstance(params, LoggedFaults):
        assert isinstance(source, Logged)
        outages, change = source.advance(due, params.log)
    else:
        assert isinstance(params, ModelledFaults) and isinstance(source, Modelled)
        outages, change = source.advance(due, params.fault_multiplier)
    luck = fold_in(fold_in(jax.random.key(0, impl="threefry2x32"), source.next), source.events)
    hit = _victims(state, -change, Stream(luck).uniform())
    capacity = {"up": state.up + change, "free": state.free + change}
    return state.replace(outages=outages, faults=state.faults + (change < 0), **capacity), hit


def happen(state: State, due: jax.Array, params: QueueParams) -> tuple[State, jax.Array]:
    """The next fault or repair if it is `due`, and the slowdown that it adds."""
    return by_platform(state, due, params, cpu=_happen_in_turn, accelerator=_happen_at_once)


def _happen_at_once(state: State, due: jax.Array, params: QueueParams) -> tuple[State, jax.Array]:
    return _requeue_all(*_strike(state, due, params))


def _happen_in_turn(state: State, due: jax.Array, params: QueueParams) -> tuple[State, jax.Array]:
    """One job at a time. A batch with nothing due skips the work."""

    def merged(changing: dict[str, Any]) -> State:
        return state.replace(**changing)

    def changing(now: State) -> dict[str, Any]:
        return {name: getattr(now, name) for name in _CHANGING}

    def requeue_one(carry: _Carry) -> _Carry:
        hit, parts, cost = carry
        slot = masked_argmin(0, hit)
        now, added = _requeue(merged(parts), slot)
        return hit & ~one_hot(slot, len(hit)), changing(now), cost + added

    def event(carry: _Carry) -> _Carry:
        due, parts, cost = carry
        now, hit = _strike(merged(parts), due, params)
        _, parts, cost = repeat(lambda carry: carry[0].any(), requeue_one, (hit, changing(now), cost))
        return jnp.zeros_like(due), parts, cost

    _, parts, cost = repeat(lambda carry: carry[0], event, (due, changing(state), jnp.float32(0)))
    return merged(parts), cost
