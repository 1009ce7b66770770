"""One step: at most one start, then arrivals, then at most one end or fault, unless a choice comes first."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.core.trees import select
from jaxcluster.dynamics.arrays import count, masked_argmin, one_hot, reduce_min, row, take
from jaxcluster.dynamics.outages import NEVER, Logged, Modelled
from jaxcluster.envs.queue import faults, runs, scores
from jaxcluster.envs.queue.types import HORIZON, Checkpoints, Jobs, Layout, QueueParams, Setbacks, State


def begin(
    jobs: Jobs,
    number: ArrayLike,
    total: ArrayLike,
    outages: Modelled | Logged | None,
    down: jax.Array,
    origin: ArrayLike,
    params: QueueParams,
    layout: Layout,
) -> State:
    """An idle cluster, with this `number` of jobs to come."""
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
        next_end=jnp.int32(NEVER),
        smallest=jnp.int32(NEVER),
        unfinished=jnp.int32(number),
        busy=zero,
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


def _with_smallest(state: State) -> State:
    return state.replace(smallest=reduce_min(jnp.where(state.waiting, state.jobs.size, NEVER)))


def _start(state: State, pick: jax.Array, live: jax.Array) -> tuple[State, jax.Array]:
    """Also the row that started, or -1."""
    chosen, starts = choice(state, jnp.where(live, pick, -1))
    starts &= live
    job, setbacks = row((state.jobs, state.setbacks), chosen)
    end = state.now + runs.seconds_needed(job.duration - setbacks.saved, setbacks.count > 0, state.checkpoints)
    slot = masked_argmin(0, state.running.size == 0)
    run = select(starts, (chosen, slot, job.size, end), (-1, -1, 0, NEVER))
    at, slot, size, end, due = fusion_barrier((*run, state.now + job.estimate))
    state = state.replace(
        started=jnp.where(one_hot(at, len(state.started)), state.now, state.started),
        running=runs.add(state.running, slot, at, size, end, due),
        next_end=jnp.minimum(state.next_end, end),
        free=state.free - size,
        busy=state.busy + (at >= 0),
        chosen=jnp.where(starts, -1, chosen) if state.layout.commit else state.chosen,
    )
    return _with_smallest(state), at


def _arrive(state: State, until: jax.Array, rows: int) -> State:
    """The arrivals up to a time, among the first `rows`, or up to the first after which there is a choice to make."""
    jobs = state.jobs
    room = jnp.where(state.chosen < 0, state.up, 0) if state.layout.commit else state.free
    opens = masked_argmin(0, (state.rows >= state.arrived) & (jobs.size <= room))
    last = jnp.where(state.smallest <= room, state.arrived, jnp.where(opens < 0, rows, opens))
    due = count(jobs.submit <= fusion_barrier(jnp.minimum(until, take(jobs.submit, last))))
    arrived = fusion_barrier(jnp.clip(jnp.minimum(due, last + 1) if state.layout.commit else due, state.arrived, rows))
    state = state.replace(
        now=jnp.where(arrived > state.arrived, take(jobs.submit, arrived - 1), state.now),
        arrived=arrived,
        next_submit=jnp.where(arrived < len(state.started), take(jobs.submit, arrived), NEVER),
    )
    return _with_smallest(state)


def _finish(state: State, ends: jax.Array) -> tuple[State, jax.Array]:
    """Also the row that finished, or -1."""
    slot = masked_argmin(0, state.running.end == state.next_end)
    run = row(state.running, slot)
    slot, at, size, due = fusion_barrier((*select(ends, (slot, run.row, run.size), (-1, -1, 0)), run.due))
    running = runs.remove(state.running, slot, size, due)
    counts = {"unfinished": state.unfinished - (slot >= 0), "busy": state.busy - (slot >= 0)}
    return state.replace(running=running, next_end=reduce_min(running.end), free=state.free + size, **counts), at


def _next_change(state: State) -> jax.Array:
    """The time of the next event that is no arrival."""
    return state.next_end if state.outages is None else jnp.minimum(state.next_end, state.outages.next)


def _asks(state: State) -> jax.Array:
    """Whether to decide before the next event. Under `rerank`, all events of an instant come first."""
    if state.layout.commit:
        return (state.chosen < 0) & (state.smallest <= state.up)
    return (state.smallest <= state.free) & (jnp.minimum(state.next_submit, _next_change(state)) > state.now)


def _advance_clock(state: State, change: jax.Array, goes_on: jax.Array) -> tuple[State, jax.Array, jax.Array]:
    """To the next `change`. Also whether a job ends then, and whether instead a node fails or is repaired.

    With no event left before the horizon, the clock runs out.
    """
    happens, now = goes_on & (change < HORIZON), jnp.where(goes_on, jnp.minimum(change, HORIZON), state.now)
    ends, strikes = happens & (state.next_end == change), happens & (state.next_end != change)
    ends, strikes, now, arrived = fusion_barrier((ends, strikes, now, state.arrived))
    return state.replace(now=now, arrived=arrived), ends, strikes


def transition(
    state: State, pick: jax.Array, live: jax.Array, params: QueueParams, rows: int
) -> tuple[State, dict[str, jax.Array]]:
    """The next state, and the step's costs summed over jobs. Nothing changes unless it is `live`.

    Events at one instant come in the order: arrivals, ends, faults and repairs. Only the first `rows` jobs can arrive.
    """
    before = state.now
    state, started = _start(state, pick, live)
    goes_on, change = live & ~((started >= 0) & _asks(state)), _next_change(state)

    arrives = goes_on & (state.next_submit <= jnp.minimum(change, HORIZON - 1))
    state = _arrive(state, jnp.where(goes_on, jnp.minimum(change, HORIZON - 1), -1), rows)
    goes_on &= ~(arrives & (_asks(state) | (state.next_submit <= change)))

    state, ends, strikes = _advance_clock(state, change, goes_on)
    state, finished = _finish(state.replace(t=state.t + live), ends)
    wait, slowdown = scores.accrued(state, before, finished)
    if state.outages is not None:
        state, setback = faults.happen(state, strikes, params)
        slowdown += setback

    state = state.replace(decision=jnp.where(live, _asks(state) & ~state.out_of_time, state.decision))
    started, finished = (jnp.where(at >= 0, take(state.jobs.number, at), -1) for at in (started, finished))
    return state, {"wait_cost": wait, "slowdown_cost": slowdown, "started": started, "finished": finished}
