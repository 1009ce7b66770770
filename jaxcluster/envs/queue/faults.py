"""What a node's fault or repair does to the queue."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxcluster.core.keys import Stream, between, fork
from jaxcluster.dynamics.arrays import first_least, least, one_hot, put, row
from jaxcluster.dynamics.loops import repeat
from jaxcluster.dynamics.outages import Logged, Modelled
from jaxcluster.envs.queue import runs, scores
from jaxcluster.envs.queue.types import LoggedFaults, Setbacks, State

_CHANGING = ("started", "setbacks", "running", "outages", "up", "free", "busy", "next_end", "smallest", "faults")


def begin(key: jax.Array, total: jax.Array, nodes: int, node_size: int, start: jax.Array, params: Any) -> Any:
    """The source of outages that `params` call for, and the capacity that is down at first."""
    if isinstance(params, LoggedFaults):
        return Logged.begin(params.log, start)
    sizes = jnp.clip(total - node_size * jnp.arange(nodes, dtype=jnp.int32), 0, node_size)
    return Modelled.begin(key, sizes, params.fault_multiplier), jnp.int32(0)


def _victims(state: State, lost: jax.Array, uniform: jax.Array) -> jax.Array:
    """bool[runners]: the jobs on a random working node, if all were packed onto the nodes from the largest down."""
    sizes, node = state.running.size, state.layout.node_size
    order = jnp.argsort(-sizes)
    ends = jnp.zeros_like(sizes).at[order].set(jnp.cumsum(sizes[order], dtype=jnp.int32))
    first = jnp.minimum(node * between(0, (state.up - 1) // node, uniform), state.up - lost)
    return (lost > 0) & (sizes > 0) & (ends > first) & (ends - sizes < first + lost)


def _requeue(state: State, slot: jax.Array) -> tuple[State, jax.Array]:
    """Sends a job back to its old place in the queue, and gives the slowdown that its lost time adds."""
    run = row(state.running, slot)
    size, at = jnp.where(slot >= 0, run.size, 0), jnp.where(slot >= 0, run.row, -1)
    job, before, started = row((state.jobs, state.setbacks, state.started), at)
    held = state.now - started
    saved = runs.work_saved(held, before.count > 0, state.checkpoints)
    first_start = jnp.where(before.count > 0, before.first_start, started)
    after = Setbacks(before.count + 1, first_start, before.held + held, before.saved + saved)
    running = runs.remove(state.running, slot, size, run.due)
    state = state.replace(
        started=put(state.started, at, jnp.int32(-1)),
        setbacks=put(state.setbacks, at, after),
        running=running,
        next_end=least(running.end),
        free=state.free + size,
        busy=state.busy - (slot >= 0),
        smallest=jnp.where(slot >= 0, jnp.minimum(state.smallest, size), state.smallest),
    )
    added = scores.added_slowdown(job.duration, started - job.submit - before.saved, held - saved)
    return state, jnp.where(slot >= 0, added, 0)


def happen(state: State, due: jax.Array, params: Any) -> tuple[State, jax.Array]:
    """The next fault or repair if it is `due`, and the slowdown that it adds. A batch with none due skips the work."""

    def merged(changing: dict[str, Any]) -> State:
        return state.replace(**changing)

    def changing(now: State) -> dict[str, Any]:
        return {name: getattr(now, name) for name in _CHANGING}

    def requeue_one(carry: Any) -> Any:
        hit, parts, cost = carry
        slot = first_least(0, hit)
        now, added = _requeue(merged(parts), slot)
        return hit & ~one_hot(slot, len(hit)), changing(now), cost + added

    def event(carry: Any) -> Any:
        due, parts, cost = carry
        now, source = merged(parts), parts["outages"]
        outages, change = source.advance(due, params.log if isinstance(source, Logged) else params.fault_multiplier)
        luck = fork(fork(jax.random.key(0, impl="threefry2x32"), source.next), source.events)
        hit = _victims(now, -change, Stream(luck).uniform())
        now = now.replace(outages=outages, up=now.up + change, free=now.free + change, faults=now.faults + (change < 0))
        _, parts, cost = repeat(lambda carry: carry[0].any(), requeue_one, (hit, changing(now), cost))
        return jnp.zeros_like(due), parts, cost

    _, parts, cost = repeat(lambda carry: carry[0], event, (due, changing(state), jnp.float32(0)))
    return merged(parts), cost
