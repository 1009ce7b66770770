"""The start of an episode, and how jobs arrive and get a slot."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxcluster.core.fusion import by_platform, fusion_barrier
from jaxcluster.core.trees import select
from jaxcluster.dynamics import ledger
from jaxcluster.dynamics.arrays import masked_argmin, one_hot, take
from jaxcluster.dynamics.faults import Health
from jaxcluster.dynamics.loops import repeat, turns
from jaxcluster.envs.fleet import generator, scores
from jaxcluster.envs.fleet.types import PROMPT_SLOWDOWN, Arrival, FleetParams, Layout, Round, Slots, State, Status

_Seating = tuple[Arrival, jax.Array, Slots, jax.Array]
_Entered = tuple[State, jax.Array]  # with the seconds that the newcomers have been in the system
_Loop = Callable[[Callable[[Any], jax.Array], Callable[[Any], Any], Any], Any]  # called as `repeat` is


@functools.partial(jax.jit, static_argnames="layout")
def empty(seed: jax.Array, params: FleetParams, layout: Layout) -> State:
    """The cluster at the first arrival, before `admit`."""
    size, types = layout.slots, len(layout.gpus)
    floats, integers = jnp.zeros(size, layout.dtype), jnp.zeros(size, jnp.int32)
    speeds, first = jnp.zeros((types, size), layout.dtype), generator.first_arrival(params, layout)
    slots = Slots(
        status=Status.of(size),
        arrival=Arrival(integers, integers.astype(layout.clock), floats),
        order=integers,
        kind=integers,
        weight=floats,
        steps=integers,
        begun=floats,
        speeds=speeds,
        claims=speeds,
        pace=floats,
        claimed_pace=floats,
        fair_seconds=floats,
        prompt_seconds=floats,
        ledger=ledger.empty(size),
    )
    no = jnp.bool_(False)
    return State(
        layout=layout,
        seed=seed,
        t=jnp.int32(0),
        time=first.time,
        last_work=jnp.zeros((), layout.clock),
        coming=first,
        waiting=first,
        active=jnp.int32(0),
        slots=slots,
        health=Health.of(sum(layout.gpus)),
        up=jnp.array(layout.gpus, jnp.int32),
        last=Round(
            integers - 1, integers - 1 if layout.packing else None, floats, speeds[:, 0], changed=no, stalled=no
        ),
        tally=scores.blank(layout),
    )


def age(time: jax.Array, arrival: Arrival) -> jax.Array:
    return (time - arrival.time).astype(arrival.lead.dtype) + arrival.lead


def equal_share(state: State, gang: jax.Array) -> jax.Array:
    """The part of the time that a job would run if all the jobs in the system had equally many GPUs."""
    present = jnp.maximum(state.active + state.coming.number - state.waiting.number, 1).astype(state.layout.dtype)
    return jnp.minimum(state.up.sum().astype(present.dtype) / (present * jnp.maximum(gang, 1)), 1)


def overstated(speeds: jax.Array, factor: ArrayLike) -> jax.Array:
    """One job's speeds [types], with what it gains over its slowest type multiplied by `factor`."""
    slowest = jnp.where(speeds > 0, speeds, speeds.max()).min()
    return jnp.where(speeds > 0, jnp.maximum(speeds + (factor - 1) * (speeds - slowest), slowest), 0)


@functools.partial(jax.jit, static_argnames="block")
def admit(state: State, params: FleetParams, block: int = 4) -> _Entered:
    """Lets in the jobs that have arrived by now. Also returns the seconds that they have been in the system.

    An accelerator lets in a `block` of jobs, and then checks whether any are left.
    """
    before = state
    start, in_blocks = (state, jnp.zeros((), state.layout.dtype)), functools.partial(_enter_in_blocks, block=block)
    state, seconds = by_platform(start, params, cpu=_enter_all, accelerator=in_blocks)
    delayed = state.coming.number - jnp.maximum(state.waiting.number, before.coming.number)
    last = state.last.replace(changed=state.last.changed | (state.active > before.active))
    return state.replace(last=last, tally=state.tally.replace(delayed=state.tally.delayed + delayed)), seconds


@jax.jit
def _enter_all(start: _Entered, params: FleetParams) -> _Entered:
    state, seconds = _arrive(*start, params, repeat)
    return _seat(state, params, repeat), seconds


def _enter_in_blocks(start: _Entered, params: FleetParams, block: int) -> _Entered:
    def loop(_: Any, body: Callable[[Any], Any], carry: Any) -> Any:
        return turns(block, body, carry)

    @jax.jit
    def some(entered: _Entered) -> _Entered:
        state, seconds = _arrive(*entered, params, loop)
        # A seated job's share depends on how many have arrived, so seating waits for the last of them.
        coming = select(_due(state, state.coming), state.waiting, state.coming)
        return _seat(state.replace(coming=coming), params, loop).replace(coming=state.coming), seconds

    def unfinished(entered: _Entered) -> jax.Array:
        state = entered[0]
        return _due(state, state.coming) | _can_seat(state, state.waiting, state.active)

    return repeat(unfinished, some, some(start))


def _due(state: State, arrival: Arrival) -> jax.Array:
    return (arrival.number < state.layout.jobs) & (arrival.time <= state.time)


def _can_seat(state: State, arrival: Arrival, active: jax.Array) -> jax.Array:
    return (arrival.number < state.coming.number) & (active < state.layout.slots)


def _arrive(state: State, seconds: jax.Array, params: FleetParams, loop: _Loop) -> _Entered:
    def due(carry: tuple[Arrival, jax.Array]) -> jax.Array:
        return _due(state, carry[0])

    def one_more(carry: tuple[Arrival, jax.Array]) -> tuple[Arrival, jax.Array]:
        coming, seconds = carry
        after = generator.next_arrival(state.seed, coming, params, state.layout), seconds + age(state.time, coming)
        return select(due(carry), after, carry)

    coming, seconds = loop(due, one_more, (state.coming, seconds))
    return state.replace(coming=coming), seconds


def _seat(state: State, params: FleetParams, loop: _Loop) -> State:
    """Gives the free slots to the jobs that wait, in order of arrival."""
    layout = state.layout
    mix = (np.array(layout.gpus) / sum(layout.gpus)).astype(layout.dtype)

    def possible(carry: _Seating) -> jax.Array:
        return _can_seat(state, *carry[:2])

    def one_more(carry: _Seating) -> _Seating:
        arrival, active, slots, shortened = carry
        job = fusion_barrier(generator.job(state.seed, arrival.number, params, layout))
        gang, speeds = take(params.kinds.gang, job.kind), take(params.kinds.alone, job.kind)
        claims = jnp.where(job.liar, overstated(speeds, params.overstatement), speeds)
        pace, claimed_pace = ((each * mix).sum() / job.steps.astype(layout.dtype) for each in (speeds, claims))
        best = jnp.where(gang <= np.array(layout.gpus, np.int32), speeds, 0).max()
        entry = slots.replace(
            status=Status(jnp.int32(0)).replace(active=True, new=True, liar=job.liar, gang=gang),
            arrival=arrival,
            order=active,
            kind=job.kind,
            weight=job.weight,
            steps=job.steps,
            speeds=speeds,
            claims=claims,
            pace=pace,
            claimed_pace=claimed_pace,
            fair_seconds=equal_share(state, gang) * age(state.time, arrival),
            prompt_seconds=PROMPT_SLOWDOWN * job.steps.astype(layout.dtype) / best + params.round_seconds,
        )
        slot, entry = fusion_barrier((jnp.where(possible(carry), masked_argmin(0, ~slots.status.active), -1), entry))
        slots = jax.tree.map(lambda old, new: jnp.where(one_hot(slot, layout.slots), new[..., None], old), slots, entry)
        following = generator.next_arrival(state.seed, arrival, params, layout)
        seated = slot >= 0
        return select(seated, following, arrival), active + seated, slots, shortened + (seated & job.shortened)

    # What starts at 0 is cleared once, after the loop.
    start = state.waiting, state.active, state.slots.replace(begun=None, ledger=None), state.tally.shortened
    waiting, active, slots, shortened = loop(possible, one_more, start)
    new = slots.status.new
    slots = slots.replace(
        begun=jnp.where(new, 0, state.slots.begun), ledger=jnp.where(new[:, None], 0, state.slots.ledger)
    )
    return state.replace(waiting=waiting, active=active, slots=slots, tally=state.tally.replace(shortened=shortened))
