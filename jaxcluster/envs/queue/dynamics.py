"""One step: at most one start, then arrivals, then at most one end or fault, unless a choice comes first."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.core.trees import select
from jaxcluster.dynamics.arrays import put_in_place, row, take
from jaxcluster.dynamics.loops import if_any
from jaxcluster.dynamics.outages import NEVER, Logged, Modelled
from jaxcluster.envs.queue import blocks, faults, runs, scores, waitlist
from jaxcluster.envs.queue.types import HORIZON, Checkpoints, Jobs, Layout, Queued, QueueParams, Setbacks, State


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
        queued=Queued.of(jobs, jnp.arange(len(zeros), dtype=jnp.int32)),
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
        front=zero,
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
        used=None if layout.scored is None else jnp.float32(0),
    )


def choice(state: State, pick: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The row that stands chosen once `pick` is made, or -1, and whether it starts now."""
    waits = (pick >= 0) & (pick < state.arrived) & (take(state.started, pick) < 0)
    chosen = jnp.where(state.decision & waits, pick, state.chosen)
    return chosen, (chosen >= 0) & (take(state.jobs.size, chosen) <= state.free)


def _start(state: State, pick: jax.Array, live: jax.Array) -> tuple[State, jax.Array]:
    """Also the row that started, or -1."""
    chosen, starts = choice(state, jnp.where(live, pick, -1))
    starts &= live
    job, setbacks = row((state.jobs, state.setbacks), chosen)
    end = state.now + runs.seconds_needed(job.duration - setbacks.saved, setbacks.count > 0, state.checkpoints)
    run = select(starts, (chosen, job.size, end), (-1, 0, NEVER))
    at, size, end, due = fusion_barrier((*run, state.now + job.estimate))
    state = state.replace(
        started=put_in_place(state.started, at, state.now),
        running=if_any(at >= 0, lambda running: runs.add(running, at, size, end, due), state.running),
        next_end=jnp.minimum(state.next_end, end),
        free=state.free - size,
        busy=state.busy + (at >= 0),
        chosen=jnp.where(at >= 0, -1, chosen) if state.layout.commit else state.chosen,
    )
    return waitlist.remove(state, at), at


def _arrive(state: State, until: jax.Array, rows: int) -> State:
    """The arrivals up to a time, among the first `rows`, or up to the first after which there is a choice to make."""
    submit, commit = state.queued.submit, state.layout.commit
    room = jnp.where(state.chosen < 0, state.up, 0) if commit else state.free

    def admit(so_far: Any, jobs: Queued, places: jax.Array) -> tuple[Any, jax.Array]:
        last, smallest, arrived = so_far
        last = jnp.minimum(last, *blocks.reduce(jobs.size <= room, [places]))
        last, until_then = fusion_barrier((last, jnp.minimum(until, take(state.jobs.submit, last))))
        comes = (jobs.submit <= until_then) & (places < rows) & (places <= last if commit else True)
        least, minus_end = blocks.reduce(comes, [jobs.size, -1 - places])
        arrived = jnp.maximum(arrived, -minus_end)
        return (last, jnp.minimum(smallest, least), arrived), arrived + 1

    start = jnp.where(state.smallest <= room, state.arrived, NEVER), state.smallest, state.arrived
    _, smallest, arrived = blocks.fold(state.queued, state.arrived, admit, start, state.next_submit <= until)
    return state.replace(
        now=jnp.where(arrived > state.arrived, take(submit, arrived - 1), state.now),
        arrived=arrived,
        next_submit=jnp.where(arrived < len(submit), take(submit, arrived), NEVER),
        smallest=smallest,
    )


def _finish(state: State, ends: jax.Array) -> tuple[State, jax.Array]:
    """Also the row that finished, or -1."""

    def without_the_first(before: Any) -> Any:
        slot, next_end = runs.first_to_end(before[0], state.next_end)
        run = row(before[0], slot)
        ended = select(ends, (slot, run.row, run.size, next_end), (-1, *before[1:]))
        slot, at, size, next_end, due = fusion_barrier((*ended, run.due))
        return runs.remove(before[0], slot, size, due), at, size, next_end

    unchanged = state.running, jnp.int32(-1), jnp.int32(0), state.next_end
    running, at, size, next_end = if_any(ends, without_the_first, unchanged)
    counts = {"unfinished": state.unfinished - ends, "busy": state.busy - ends}
    return state.replace(running=running, next_end=next_end, free=state.free + size, **counts), at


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


def until_outage(
    state: State, pick: jax.Array, live: jax.Array, rows: int
) -> tuple[State, jax.Array, jax.Array, jax.Array]:
    """A step, but for its fault or repair. Also the rows that started and finished, and whether one of those is due."""
    state, started = _start(state, pick, live)
    before = state.now
    goes_on, change = live & ~((started >= 0) & _asks(state)), _next_change(state)

    arrives = goes_on & (state.next_submit <= jnp.minimum(change, HORIZON - 1))
    state = _arrive(state, jnp.where(goes_on, jnp.minimum(change, HORIZON - 1), -1), rows)
    goes_on &= ~(arrives & (_asks(state) | (state.next_submit <= change)))

    state, ends, strikes = _advance_clock(state, change, goes_on)
    state = scores.with_use(state, before)
    state, finished = _finish(state.replace(t=state.t + live), ends)
    return state, started, finished, strikes


def with_decision(state: State, live: ArrayLike) -> State:
    return state.replace(decision=jnp.where(live, _asks(state) & ~state.out_of_time, state.decision))


def transition(
    state: State, pick: jax.Array, live: jax.Array, params: QueueParams, rows: int, long_waits: bool = False
) -> tuple[State, dict[str, jax.Array]]:
    """The next state, and the step's costs summed over jobs. Nothing changes unless it is `live`.

    Events at one instant come in the order: arrivals, ends, faults and repairs. Only the first `rows` jobs can arrive.
    """
    before = state.now
    state, started, finished, strikes = until_outage(state, pick, live, rows)
    wait, slowdown = scores.accrued(state, before, finished)
    more = {"long_wait_cost": wait + scores.accrued_overdue(state, before)} if long_waits else {}
    if state.outages is not None:
        state, setback = faults.happen(state, strikes, params)
        slowdown += setback

    started, finished = (jnp.where(at >= 0, take(state.jobs.number, at), -1) for at in (started, finished))
    info = {"wait_cost": wait, "slowdown_cost": slowdown, "started": started, "finished": finished}
    return with_decision(state, live), info | more
