"""What an episode of the default mode that is cut off is charged for the jobs that it leaves.

Each counts as if it had been there for as long as an episode can last, which no finished job has, and had then waited
for all the work that is left, done one job at a time on its slowest type.
"""

import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.core.trees import select
from jaxcluster.dynamics.arrays import count, take
from jaxcluster.dynamics.loops import repeat
from jaxcluster.envs.fleet import admission, generator
from jaxcluster.envs.fleet.types import HORIZON, Arrival, FleetParams, Group, State, Tally, TraceParams


def _unseen(state: State, params: FleetParams, slowest: jax.Array, mixed: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The seconds of work of the jobs that have had no slot, and the highest pace among them.

    Generated ones may be too many to draw, so they count with the worst that the generator can give.
    """
    first, layout = state.waiting.number, state.layout
    if isinstance(params, TraceParams):
        trace, later = params.trace, jnp.arange(layout.jobs) >= first
        seconds, pace = trace.steps / take(slowest, trace.kind), take(mixed, trace.kind) / trace.steps
        return jnp.where(later, seconds, 0).sum(), jnp.where(later, pace, 0).max()
    fewest, most = generator.step_bounds(params)
    return (layout.jobs - first) * (most / slowest).max(), jnp.where(first < layout.jobs, (mixed / fewest).max(), 0)


def _seconds_waited(state: State, params: FleetParams) -> jax.Array:
    """So far, by the jobs that wait for a slot."""

    def more(carry: tuple[Arrival, jax.Array]) -> jax.Array:
        return carry[0].number < state.coming.number

    def one_more(carry: tuple[Arrival, jax.Array]) -> tuple[Arrival, jax.Array]:
        following = generator.next_arrival(state.seed, carry[0], params, state.layout)
        return select(more(carry), (following, carry[1] + admission.age(state.time, carry[0])), carry)

    return repeat(more, one_more, (state.waiting, jnp.zeros((), state.layout.dtype)))[1]


def _scored(state: State, seconds: jax.Array, unseen_pace: jax.Array) -> Tally:
    """The tally with every measured job that is left, each with this completion time."""
    slots, tally, window = state.slots, state.tally, state.layout.measured
    seated = slots.status.active & (slots.arrival.number >= window.start) & (slots.arrival.number < window.stop)
    unseen = window.stop - jnp.clip(state.waiting.number, window.start, window.stop)
    paces, left = jnp.where(seated, slots.pace, 0), count(seated) + unseen

    def joined(group: Group, jobs: jax.Array) -> Group:
        return group.replace(jobs=group.jobs + jobs, seconds=group.seconds.plus(jobs * seconds))

    place = jnp.arange(len(tally.longest), dtype=jnp.int32)
    highest = jnp.maximum(paces.max(), jnp.where(unseen > 0, unseen_pace, 0))
    return tally.replace(
        everyone=joined(tally.everyone, left),
        liars=joined(tally.liars, count(seated & slots.status.liar)),
        prioritized=joined(tally.prioritized, count(seated & (slots.weight != 1))),
        fairness=tally.fairness.plus(seconds * (paces.sum() + unseen * unseen_pace)),
        worst_fairness=jnp.maximum(tally.worst_fairness, seconds * highest),
        longest=jnp.where(place < left, seconds, take(tally.longest, place - left)),
    )


def charge(state: State, params: FleetParams) -> tuple[Tally, jax.Array, jax.Array]:
    """The final tally, the job-seconds that have not been charged yet, and those that count as overdue."""
    layout, slots, kinds = state.layout, state.slots, params.kinds
    gpus, active = np.array(layout.gpus, np.int32), slots.status.active
    usable = (kinds.alone > 0) & (kinds.gang[:, None] <= gpus)
    slowest = jnp.where(usable, kinds.alone, np.inf).min(1)
    unseen = _unseen(state, params, slowest, (kinds.alone * (gpus / gpus.sum()).astype(layout.dtype)).sum(1))
    work, pace = (value.astype(layout.dtype) for value in unseen)
    work += jnp.where(active, (slots.steps - slots.begun) / take(slowest, slots.kind), 0).sum()

    length = jnp.asarray(params.round_seconds, layout.dtype)
    seconds = jnp.minimum(layout.max_steps * length, HORIZON + length) + work
    in_all = (state.active + layout.jobs - state.waiting.number) * seconds
    so_far = jnp.where(active, admission.age(state.time, slots.arrival), 0).sum() + _seconds_waited(state, params)
    return _scored(state, seconds, pace), in_all - so_far, in_all
