"""The rules of `Fleet-v0`, as a deterministic function of a state, an action and the round's draws."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxcluster.core.fusion import fusion_barrier, with_fusion_barrier
from jaxcluster.core.trees import select
from jaxcluster.dynamics import ledger
from jaxcluster.dynamics.arrays import count, masked_argmin, one_hot, row, segment_sum, take
from jaxcluster.dynamics.faults import FaultModel
from jaxcluster.dynamics.loops import repeat_in_blocks, skip_unless
from jaxcluster.envs.fleet import admission, leftovers, scores, selection
from jaxcluster.envs.fleet.selection import Placement
from jaxcluster.envs.fleet.types import HOUR, MOST_STEPS, Action, FleetParams, Layout, Round, Slots, State, Tally

FAULTS = FaultModel(repair_steps=10, fragile_steps=20, degraded_steps=0, relapse_factor=4.0)
MOST_FAILURES = 5
_BLOCK = 4  # jobs that an accelerator scores between checks


class _Work(NamedTuple):
    """What each slot's job did in a round."""

    seconds: Float[Array, " slots"]  # from the round's start to where it stopped; 0 if it did not run
    credited: Float[Array, " slots"]
    finished: Bool[Array, " slots"]
    failed: Bool[Array, " slots"]


def pair_speeds(slots: Slots, params: FleetParams) -> jax.Array | None:
    """[types, slots, slots]: each job's true speed beside each other one, and 0 if the two cannot share GPUs."""
    if params.kinds.paired is None:
        return None
    active = slots.status.active
    speeds = jnp.asarray(params.kinds.paired)[:, slots.kind[:, None], slots.kind]
    return jnp.where(active & active[:, None] & ~np.eye(len(active), dtype=bool), speeds, 0)


@jax.jit  # or a step outside jit would compile its loops anew at every call
def transition(
    state: State, action: Action, draws: jax.Array, params: FleetParams
) -> tuple[State, jax.Array, dict[str, jax.Array]]:
    """One round: the next state, the reward, and the reward's terms with what became of each slot's job."""
    before, layout, beside = state, state.layout, pair_speeds(state.slots, params)
    placement = selection.choose(state, action, beside)
    if action.hold is not None:
        placement = _without_holders(placement, action.hold)
    slots, work = _run(state, placement, beside, params)
    dropped = slots.status.active & (slots.status.failures == MOST_FAILURES)
    leaving = work.finished | dropped
    state = _advance_clock(state, work, count(leaving), params)

    # The seconds that jobs spent in the system in this round, and the part of them that was past a fair finish.
    elapsed = (state.time - before.time).astype(layout.dtype)
    stay = jnp.where(leaving, work.seconds, jnp.where(slots.status.active, elapsed, 0))
    share = admission.equal_share(before, slots.status.gang)
    fair_seconds = slots.fair_seconds + share * stay
    overdue = jnp.clip((slots.pace * fair_seconds - 1) / jnp.maximum(slots.pace * share, 1e-30), 0, stay).sum()
    seconds = stay.sum() + elapsed * (before.coming.number - before.waiting.number).astype(layout.dtype)
    ages = admission.age(before.time, slots.arrival) + stay

    state = _account(state.replace(slots=slots.replace(fair_seconds=fair_seconds)), placement, work)
    state = _release(state, ages, work.finished, dropped, state.out_of_time & ~before.done & layout.faithful)
    state, newcomers = admission.admit(_fail_and_repair(state, draws, params), params)
    if not layout.faithful:
        tally, to_go, late = _charge_if(state.out_of_time & ~state.terminated & ~before.done, state, params)
        state, seconds, overdue = state.replace(tally=tally), seconds + to_go, overdue + late

    def hours(value: jax.Array) -> jax.Array:
        return jnp.where(before.done, 0, value / (HOUR * len(layout.measured))).astype(jnp.float32)

    terms = {"time_cost": hours(seconds + newcomers), "unfairness_cost": params.unfairness_weight * hours(overdue)}
    events = {
        "ran_on": placement.gpu_type,
        "finished": jnp.where(work.finished, slots.arrival.number, -1),
        "jct": jnp.where(work.finished, ages, 0),
    }
    return select(before.done, before, state), -terms["time_cost"] - terms["unfairness_cost"], terms | events


def _charge_if(cut_off: jax.Array, state: State, params: FleetParams) -> tuple[Tally, jax.Array, jax.Array]:
    """`leftovers.charge` for an episode that has just been cut off, and nothing for any other."""
    nothing = jnp.zeros((), state.layout.dtype)
    no_charge = state.tally, nothing, nothing
    return skip_unless(cut_off, lambda old: select(cut_off, leftovers.charge(state, params), old), no_charge)


def blank_info(layout: Layout) -> dict[str, jax.Array]:
    """The `info` of a reset, with the keys that `transition` gives."""
    nobody = jnp.full(layout.slots, -1, jnp.int32)
    terms = dict.fromkeys(("time_cost", "unfairness_cost"), jnp.float32(0))
    return terms | {"ran_on": nobody, "finished": nobody, "jct": jnp.zeros(layout.slots, layout.dtype)}


def _without_holders(placement: Placement, hold: jax.Array) -> Placement:
    if placement.partner is not None:
        hold |= (placement.partner >= 0) & take(hold, placement.partner)
    return jax.tree.map(lambda values: jnp.where(hold, -1, values), placement)


def _on_type(by_type: jax.Array, gpu_type: jax.Array) -> jax.Array:
    """From [types, slots], each slot's value on its own type, and 0 if it has none."""
    return functools.reduce(jnp.add, [jnp.where(gpu_type == k, values, 0) for k, values in enumerate(by_type)])


@with_fusion_barrier
def _run(state: State, placement: Placement, beside: jax.Array | None, params: FleetParams) -> tuple[Slots, _Work]:
    slots, dtype, (gpu_type, partner) = state.slots, state.layout.dtype, placement
    ran, length = gpu_type >= 0, jnp.asarray(params.round_seconds, dtype)
    speed = alone = fusion_barrier(_on_type(slots.speeds, gpu_type))
    if beside is not None and partner is not None:
        speed = jnp.where(partner >= 0, beside[gpu_type, np.arange(len(ran)), partner], alone)

    reach = speed * length + slots.begun
    done = jnp.minimum(jnp.minimum(jnp.floor(reach), MOST_STEPS).astype(jnp.int32), slots.steps)
    finished, divisor = ran & (done == slots.steps), jnp.where(ran, speed, 1)
    status = slots.status.replace(new=False)
    if state.layout.faithful:
        seconds, failed = done.astype(dtype) / divisor, ran & (done < status.gang)
        credited = jnp.where(ran & ~failed, fusion_barrier(state.time + seconds) - state.last_work, 0)
        done, finished = jnp.where(failed, 0, done), finished & ~failed
        status = status.replace(failures=jnp.where(failed, status.failures + 1, jnp.where(ran, 0, status.failures)))
    else:
        to_finish = jnp.minimum((done.astype(dtype) - slots.begun) / divisor, length)
        credited = seconds = jnp.where(finished, to_finish, jnp.where(ran, length, 0))
        slots, failed = slots.replace(begun=reach - jnp.floor(reach)), jnp.zeros_like(ran)

    # Running a job shows whether its speed is what it claims. The stakes are high on its fastest type.
    misstated = _on_type(slots.claims, gpu_type) != alone
    entry = ledger.entry(misstated, high_stakes=alone == functools.reduce(jnp.maximum, slots.speeds))
    record = ledger.record(slots.ledger, fusion_barrier(jnp.where(ran, entry, 0)))
    work = _Work(seconds, credited, finished, failed)
    return slots.replace(status=status, steps=slots.steps - done, ledger=record), work


@with_fusion_barrier
def _advance_clock(state: State, work: _Work, leaving: jax.Array, params: FleetParams) -> State:
    layout, longest = state.layout, work.seconds.max()
    next_arrival = jnp.where(state.coming.number < layout.jobs, state.coming.time, state.time)
    empty = (state.active == leaving) & (state.waiting.number == state.coming.number)
    if layout.faithful:
        ran = (longest > 0) | work.failed.any()
        makespan = time = jnp.where(ran, state.time + longest, next_arrival)
        state = state.replace(last_work=jnp.where(ran, time, state.last_work))
    else:
        time = jnp.maximum(state.time + params.round_seconds, jnp.where(empty, next_arrival, 0))
        makespan = state.time.astype(layout.dtype) + jnp.where(empty, longest, params.round_seconds)
    last = state.last.replace(changed=(leaving > 0) | work.failed.any(), stalled=time == state.time)
    return state.replace(t=state.t + 1, time=time, last=last, tally=state.tally.replace(makespan=makespan))


def _account(state: State, placement: Placement, work: _Work) -> State:
    """Credits time to jobs and to types. A pair counts once, for as long as its slower member ran."""
    (gpu_type, partner), credited = placement, work.credited
    counted = credited
    if partner is not None:
        credited = jnp.where(partner >= 0, jnp.maximum(credited, take(credited, partner)), credited)
        counted = jnp.where(partner > np.arange(len(partner), dtype=np.int32), 0, credited)
    on_type = jnp.where(gpu_type == jnp.arange(len(state.up), dtype=jnp.int32)[:, None], counted, 0)
    on_type, held = fusion_barrier((on_type, on_type * state.slots.status.gang.astype(counted.dtype)))
    busy = state.tally.busy.plus(held.sum(1))
    last = Round(gpu_type, partner, credited, on_type.sum(1), state.last.changed, state.last.stalled)
    return state.replace(last=last, tally=state.tally.replace(busy=busy))


def _release(state: State, ages: jax.Array, finished: jax.Array, dropped: jax.Array, cut_short: jax.Array) -> State:
    """Scores the jobs that leave, and frees their slots. With `cut_short`, it also scores those that stay."""
    slots, window = state.slots, state.layout.measured
    leaving, progress = finished | dropped, slots.pace * slots.fair_seconds
    in_time = finished & (ages <= slots.prompt_seconds)

    def one_more(carry: tuple[jax.Array, jax.Array, jax.Array, Tally]) -> tuple[jax.Array, jax.Array, jax.Array, Tally]:
        slot, pending, order, tally = carry
        columns = slots.arrival.number, order, finished, dropped, ages, progress, in_time, slots.status, slots.weight
        job = fusion_barrier(row(columns, slot))
        number, place, has_finished, was_dropped, seconds, fairness, prompt, status, weight = job
        measured = (slot >= 0) & (number >= window.start) & (number < window.stop)
        tally = scores.with_job(tally, measured & ~was_dropped, seconds, fairness, prompt, status.liar, weight).replace(
            finished=tally.finished + (measured & has_finished), dropped=tally.dropped + (measured & was_dropped)
        )
        pending &= ~one_hot(slot, len(pending))
        order -= (slot >= 0) & (has_finished | was_dropped) & (order > place)
        return masked_argmin(0, pending), pending, order, tally

    pending = leaving | cut_short & slots.status.active
    start = masked_argmin(0, pending), pending, slots.order, state.tally
    *_, order, tally = repeat_in_blocks(lambda carry: carry[0] >= 0, one_more, start, _BLOCK, len(pending))
    slots = slots.replace(order=order, status=slots.status.replace(active=slots.status.active & ~leaving))
    return state.replace(slots=slots, active=state.active - count(leaving), tally=tally)


def _fail_and_repair(state: State, draws: jax.Array, params: FleetParams) -> State:
    gpus = state.layout.gpus
    health = FAULTS.strike(FAULTS.recover(state.health), draws, params.failure_probability, major=False, minor=False)
    health = fusion_barrier(health)
    type_of = jnp.asarray(np.repeat(np.arange(len(gpus), dtype=np.int32), gpus))
    up = segment_sum((health.down == 0).astype(jnp.int32), type_of, len(gpus))
    last = state.last.replace(changed=state.last.changed | (up != state.up).any())
    return state.replace(health=health, up=up, last=last)
