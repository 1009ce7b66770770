"""What a scheduler sees of `Fleet-v0`, and the spaces."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.core.spaces import Box, Tree, bool_box, float_box, int_box
from jaxcluster.envs.fleet import admission, dynamics
from jaxcluster.envs.fleet.types import MOST_STEPS, Action, FleetParams, GpuView, JobView, Layout, Observation, State


@jax.jit
def observe(state: State, params: FleetParams) -> Observation:
    layout, last = state.layout, state.last
    return Observation(
        faithful=layout.faithful,
        jobs=_job_view(state, params),
        gpus=GpuView(jnp.array(layout.gpus, jnp.int32), state.up, last.credited_by_type),
        time=state.time,
        round_seconds=jnp.asarray(params.round_seconds),
        waiting=state.coming.number - state.waiting.number,
        upcoming=layout.jobs - state.coming.number,
        changed=last.changed,
        stalled=last.stalled,
    )


def _job_view(state: State, params: FleetParams) -> JobView:
    slots, last, active = state.slots, state.last, state.slots.status.active
    stayed = active & ~slots.status.new

    def shown(values: jax.Array, blank: int = 0) -> jax.Array:
        return jnp.where(active, values, blank)

    beside = dynamics.pair_speeds(slots, params)
    if beside is not None:
        beside *= (slots.claims / jnp.where(slots.speeds > 0, slots.speeds, 1))[:, :, None]
    return JobView(
        active=active,
        new=slots.status.new,
        number=shown(slots.arrival.number, -1),
        order=shown(slots.order, -1),
        gang=shown(slots.status.gang),
        weight=shown(slots.weight),
        steps=shown(slots.steps),
        age=shown(admission.age(state.time, slots.arrival)),
        fair_progress=shown(slots.claimed_pace * slots.fair_seconds),
        throughputs=shown(slots.claims),
        pair_throughputs=beside,
        ran_on=jnp.where(stayed, last.ran_on, -1),
        partner=None if last.partner is None else jnp.where(stayed, last.partner, -1),
        credited=jnp.where(stayed, last.credited, 0),
        ledger=jnp.where(active[:, None], slots.ledger, 0),
    )


def observation_space(layout: Layout) -> Tree:
    types, slots, largest = len(layout.gpus), layout.slots, max(layout.gpus)

    def amounts(*shape: int) -> Any:
        return Box(0, math.inf, shape, layout.dtype)

    jobs = JobView(
        active=bool_box(slots),
        new=bool_box(slots),
        number=int_box(-1, layout.jobs - 1, slots),
        order=int_box(-1, slots - 1, slots),
        gang=int_box(0, largest, slots),
        weight=amounts(slots),
        steps=int_box(0, MOST_STEPS, slots),
        age=amounts(slots),
        fair_progress=amounts(slots),
        throughputs=amounts(types, slots),
        pair_throughputs=amounts(types, slots, slots) if layout.packing else None,
        ran_on=int_box(-1, types - 1, slots),
        partner=int_box(-1, slots - 1, slots) if layout.packing else None,
        credited=amounts(slots),
        ledger=int_box(0, layout.max_steps, slots, 4),
    )
    observation = Observation(
        faithful=layout.faithful,
        jobs=jobs,
        gpus=GpuView(int_box(0, largest, types), int_box(0, largest, types), amounts(types)),
        time=amounts() if layout.faithful else int_box(0, np.iinfo(np.int32).max - 1),
        round_seconds=int_box(1, 86400),
        waiting=int_box(0, layout.jobs),
        upcoming=int_box(0, layout.jobs),
        changed=bool_box(),
        stalled=bool_box(),
    )
    return Tree(observation)


def action_space(layout: Layout) -> Tree:
    types, slots = shape = len(layout.gpus), layout.slots
    action = Action(float_box(-math.inf, math.inf, *shape), bool_box(*shape))
    if layout.packing:
        action = action.replace(
            pair_priority=float_box(-math.inf, math.inf, *shape, slots), pair_eligible=bool_box(*shape, slots)
        )
    if layout.faithful:
        action = action.replace(type_order=int_box(0, types - 1, types), hold=bool_box(slots))
    return Tree(action)
