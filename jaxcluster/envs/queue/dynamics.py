"""One step of the queue: at most one start, then the next events up to one at which there is something to decide."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxcluster.core.fusion import stored
from jaxcluster.dynamics.arrays import first_least, one_hot, row, take
from jaxcluster.dynamics.outages import NEVER
from jaxcluster.envs.queue import faults, runs, scores
from jaxcluster.envs.queue.types import HORIZON, Checkpoints, Jobs, Layout, QueueParams, Setbacks, State


def begin(
    jobs: Jobs, count: Any, total: Any, outages: Any, down: Any, origin: Any, params: QueueParams, layout: Layout
) -> State:
    """An idle cluster, with `count` jobs to come."""
    zeros, zero = jnp.zeros(len(jobs.size), jnp.int32), jnp.int32(0)
    return State(
        layout=layout,
        jobs=jobs,
        started=zeros - 1,
        setbacks=Setbacks(zeros, zeros, zeros, zeros),
        running=runs.nothing(layout.runners),
        checkpoints=Checkpoints(
            *map(jnp.int32, (params.checkpoint_interval, params.checkpoint_cost, params.restart_cost))
        ),
        outages=outages,
        window=jnp.full(layout.window, -1, jnp.int32),
        t=zero,
        now=zero,
        origin=jnp.float32(origin),
        arrived=zero,
        next_submit=jobs.submit[0],
        unfinished=jnp.int32(count),
        total=jnp.int32(total),
        up=jnp.int32(total - down),
        free=jnp.int32(total - down),
        chosen=jnp.int32(-1),
        decision=jnp.bool_(False),
        faults=zero,
    )


def choice(state: State, pick: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The row that stands chosen once `pick` is made, or -1, and whether it starts now."""
    waits = (pick >= 0) & (pick < state.arrived) & (take(state.started, pick) < 0)
    chosen = jnp.where(state.decision & waits, pick, state.chosen)
    return chosen, (chosen >= 0) & (take(state.jobs.size, chosen) <= state.free)


def _start(state: State, pick: jax.Array, live: jax.Array) -> tuple[State, jax.Array]:
    chosen, starts = choice(state, jnp.where(live, pick, -1))
    starts &= live
    job, setbacks = row((state.jobs, state.setbacks), chosen)
    seconds = runs.seconds_needed(job.duration - setbacks.saved, setbacks.count > 0, state.checkpoints)
    at, slot, size, end, due = stored(
        (
            jnp.where(starts, chosen, -1),
            jnp.where(starts, first_least(0, state.running.size == 0), -1),
            jnp.where(starts, job.size, 0),
            state.now + seconds,
            state.now + job.estimate,
        )
    )
    state = state.replace(
        started=jnp.where(one_hot(at, len(state.started)), state.now, state.started),
        running=runs.add(state.running, slot, at, size, end, due),
        free=state.free - size,
        chosen=jnp.where(starts, -1, chosen) if state.layout.commit else state.chosen,
    )
    return state, at


def _can_choose(state: State, smallest: jax.Array) -> jax.Array:
    return (state.chosen < 0) & (smallest <= state.up) if state.layout.commit else smallest <= state.free


def _asks(state: State, smallest: jax.Array, next_event: jax.Array) -> jax.Array:
    """Whether to decide before the next event. Under `rerank`, all events of an instant come first."""
    return _can_choose(state, smallest) & (state.layout.commit | (next_event > state.now))


def _smallest(state: State) -> jax.Array:
    return jnp.where(state.waiting, state.jobs.size, NEVER).min()


def transition(state: State, pick: jax.Array, live: jax.Array, params: Any) -> tuple[State, dict[str, jax.Array]]:
    """The next state, and the step's costs summed over jobs. Nothing changes unless it is `live`.

    Events at one instant come in the order: arrivals, ends, faults and repairs.
    """
    before = state.now
    state, began = _start(state, pick, live)
    smallest, next_end = _smallest(state), state.running.end.min()
    next_fault = NEVER if state.outages is None else state.outages.next
    goes_on = live & ~((began >= 0) & _can_choose(state, smallest))

    other = jnp.minimum(next_end, next_fault)
    arrives = goes_on & (state.next_submit <= jnp.minimum(other, HORIZON - 1))
    arrived = state.arrived + arrives
    smallest = jnp.where(arrives, jnp.minimum(smallest, take(state.jobs.size, state.arrived)), smallest)
    next_submit = jnp.where(arrived < len(state.started), take(state.jobs.submit, arrived), NEVER)
    state = state.replace(now=jnp.where(arrives, state.next_submit, before), arrived=arrived, next_submit=next_submit)
    goes_on &= ~(arrives & (_asks(state, smallest, jnp.minimum(next_submit, other)) | (next_submit <= other)))

    # With no event left before the horizon, the clock runs out.
    happens = goes_on & (other < HORIZON)
    ends, strikes = happens & (next_end == other), happens & (next_end != other)
    slot = jnp.where(ends, first_least(0, state.running.end == next_end), -1)
    run = row(state.running, slot)
    now = jnp.where(goes_on, jnp.minimum(other, HORIZON), state.now)
    slot, size, due, ended, now, arrived, next_submit, smallest, strikes = stored(
        (
            slot,
            jnp.where(ends, run.size, 0),
            run.due,
            jnp.where(ends, run.row, -1),
            now,
            arrived,
            next_submit,
            smallest,
            strikes,
        )
    )
    state = state.replace(
        t=state.t + live,
        now=now,
        arrived=arrived,
        next_submit=next_submit,
        running=runs.remove(state.running, slot, size, due),
        free=state.free + size,
        unfinished=state.unfinished - (slot >= 0),
    )
    wait, slowdown = scores.accrued(state, before, ended)

    if state.outages is not None:
        state, setback = faults.happen(state, strikes, params)
        slowdown, smallest, next_fault = slowdown + setback, _smallest(state), state.outages.next
    next_event = jnp.minimum(jnp.minimum(next_submit, next_fault), state.running.end.min())
    decision = _asks(state, smallest, next_event) & ~state.out_of_time
    state = state.replace(decision=jnp.where(live, decision, state.decision))
    numbers = {
        name: jnp.where(at >= 0, take(state.jobs.number, at), -1)
        for name, at in (("started", began), ("finished", ended))
    }
    return state, {"wait_cost": wait, "slowdown_cost": slowdown, **numbers}
