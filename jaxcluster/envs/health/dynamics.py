"""One hour of `Health-v0`, given the orders and the draws."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxcluster.core.fusion import fusion_barrier, with_fusion_barrier
from jaxcluster.core.keys import between
from jaxcluster.dynamics import outages
from jaxcluster.dynamics.arrays import count, reduce_sum
from jaxcluster.envs.health import defects, gangs
from jaxcluster.envs.health.defects import DAY
from jaxcluster.envs.health.types import (
    LONG_AGO,
    LONGEST_AWAY,
    Defect,
    Draws,
    GangView,
    HealthParams,
    LastHour,
    Nodes,
    Order,
    State,
    Tally,
)

LONG_TEST_HOURS = 4
GANG_CRASHES = 0.005 / DAY  # in an hour, for each of its nodes
OWN_PACE, SLOWEST_PACE, LEAST_SLOW_PACE = 0.425, 0.65, 0.9  # the chance that a job is slow by itself, and how slow
LOSSES = [Tally.CRASHES, Tally.SLOWNESS, Tally.CORRUPTION, Tally.TESTS, Tally.REPAIRS, Tally.IDLING]

_UNEXPLAINED, _NAMED, _SPOILT = 1, 2, 4  # the bits of what befalls a node in an hour


class Placed(NamedTuple):
    """The cluster once the orders have been given, and the vacancies filled."""

    nodes: Nodes
    vacancies: jax.Array  # int32[gangs], that are left
    took: jax.Array  # bool[gangs], a node in this hour


def pace_of(uniform: jax.Array) -> jax.Array:
    return jnp.where(uniform < OWN_PACE, SLOWEST_PACE + (LEAST_SLOW_PACE - SLOWEST_PACE) / OWN_PACE * uniform, 1)


def fault_chance(hours_since_repair: jax.Array, multiplier: jax.typing.ArrayLike) -> jax.Array:
    return outages.hazard(hours_since_repair.astype(jnp.float32), multiplier) / DAY


def ordered(nodes: Nodes, orders: jax.Array) -> Nodes:
    """Any order but to serve takes a node out of its gang. `orders` are 0 for the nodes that are away."""
    return nodes.replace(
        slot=jnp.where(orders == Order.SERVE, nodes.slot, 0),
        away=jnp.where(orders >= Order.QUICK_TEST, orders, nodes.away),
    )


@with_fusion_barrier
def _place(state: State, orders: jax.Array, start: jax.Array) -> Placed:
    nodes, size = ordered(state.nodes, orders), state.gangs.size
    gang, free = fusion_barrier((nodes.slot - 1, (nodes.slot == 0) & (nodes.away == 0) & (orders == Order.SERVE)))
    vacancies = size - gangs.total(jnp.ones_like(gang), gang, len(size))
    gang, taken = gangs.placed(gang, free, vacancies, between(0, len(gang) - 1, start))
    return Placed(nodes.replace(slot=gang + 1), vacancies - taken, taken > 0)


@with_fusion_barrier
def _mishaps(state: State, nodes: Nodes, in_gang: jax.Array, draws: Draws, params: HealthParams) -> jax.Array:
    """What befalls each node that works. A named fault hides any other crash."""
    filler = (nodes.slot == 0) & (nodes.away == 0)
    fault = fault_chance(state.clocks.repair, params.fault_multiplier)
    any_crash = fault + (1 - fault) * jnp.where(nodes.defect == Defect.LEMON, state.strength, 0)
    crash = jnp.where(draws.crash < fault * params.attribution, _NAMED, (draws.crash < any_crash).astype(jnp.int32))
    may_spoil = (nodes.defect == Defect.CORRUPT) | ((nodes.defect == Defect.LIAR) & in_gang)
    return jnp.where(in_gang | filler, crash + _SPOILT * (may_spoil & (draws.spoil < state.strength)), 0)


def _lag(nodes: Nodes, state: State) -> jax.Array:
    return jnp.where(nodes.defect == Defect.SLOW, 1 - state.strength, 0)


@with_fusion_barrier
def _run_gangs(
    state: State, placed: Placed, runs: jax.Array, mishaps: jax.Array, draws: Draws, params: HealthParams
) -> tuple[GangView, jax.Array, jax.Array]:
    """The gangs after the hour; which of them are still spoilt; and their node-hours up to `Tally.CORRUPTION`."""
    size, gang = state.gangs.size, placed.nodes.slot - 1
    lag, befell = gangs.largest(_lag(placed.nodes, state), gang, len(size)), gangs.anywhere(mishaps, gang, len(size))
    lag, befell = fusion_barrier((lag, befell))
    named, crash, spoils = befell & _NAMED > 0, befell & _UNEXPLAINED, befell & _SPOILT
    crashed = runs & ~named & ((crash > 0) | (draws.gang_crash < size.astype(jnp.float32) * GANG_CRASHES))
    lost = jnp.where(named | crashed, params.checkpoint_hours / 2, 0)
    lost = jnp.minimum(lost + jnp.where(placed.took | crashed, params.restart_hours, 0), 1)
    spoilt = state.spoilt | (spoils > 0)
    alarm = runs & spoilt & (draws.gang_alarm * params.notice_hours < 1)
    ended = runs & ~spoilt & (draws.gang_end * params.job_hours < 1)
    view = GangView(size, jnp.where(runs, (1 - lag) * state.pace, 0), crashed, alarm, ended, runs & ~named & ~ended)
    return view, spoilt & ~alarm, jnp.stack(_divided(jnp.where(runs, size, 0).astype(jnp.float32), lost, lag, spoilt))


def _divided(hours: jax.Array, lost: jax.Array, lag: jax.Array, spoilt: jax.Array) -> list[jax.Array]:
    """Node-hours by their `Tally`: sound work, and what went to crashes, to slowness and to corruption."""
    work = hours * (1 - lost) * (1 - lag)
    return [jnp.where(spoilt, 0, work), hours * lost, hours * (1 - lost) * lag, jnp.where(spoilt, work, 0)]


def _hours_away(state: State, orders: jax.Array, named: jax.Array, draws: Draws) -> jax.Array:
    """Those that are left after this one. A repair for a named fault starts in the next."""
    repair = jnp.clip(jnp.ceil(outages.repair_hours(draws.repair)), 1, LONGEST_AWAY).astype(jnp.int32)
    test = jnp.where(orders == Order.LONG_TEST, LONG_TEST_HOURS, 1)
    hours = jnp.where(orders == Order.REPAIR, repair, jnp.where(orders >= Order.QUICK_TEST, test, state.hours_away))
    return jnp.where(named, repair, jnp.maximum(hours - 1, 0))


def _ticked(clock: jax.Array, restarts: jax.Array) -> jax.Array:
    return jnp.where(restarts, 0, jnp.minimum(clock + 1, LONG_AGO))


def obeyed(state: State, action: jax.Array) -> jax.Array:
    """The orders that count. One that is out of range is an order to serve."""
    return jnp.where((state.nodes.away == 0) & (action >= 0) & (action < len(Order)), action, 0)


def transition(state: State, action: jax.Array, draws: Draws, params: HealthParams) -> tuple[State, jax.Array]:
    """The next state, and what the hour adds to each `Tally`."""
    orders = fusion_barrier(obeyed(state, action))
    placed = _place(state, orders, draws.start)
    nodes, runs = placed.nodes, (placed.vacancies == 0) & (state.gangs.size > 0)
    gang = nodes.slot - 1
    in_gang, filler = fusion_barrier(gangs.of_own(runs, gang, False)), (gang < 0) & (nodes.away == 0)
    mishaps = _mishaps(state, nodes, in_gang, draws, params)
    view, spoilt_gangs, gang_hours = _run_gangs(state, placed, runs, mishaps, draws, params)

    crash, spoilt = mishaps & ~_SPOILT, filler & (nodes.spoilt | (mishaps & _SPOILT > 0))
    named, alarm = crash == _NAMED, spoilt & (draws.outcome * params.notice_hours < 1)
    hours_away = fusion_barrier(_hours_away(state, orders, named, draws))
    ends = jnp.where(hours_away == 0, nodes.away, 0)
    test, repaired = jnp.where(ends == Order.REPAIR, 0, ends), ends == Order.REPAIR
    failed = defects.is_seen(nodes.defect, state.stealth, test) | (draws.outcome < params.false_alarm_probability)
    kept = jnp.where(repaired & (draws.outcome < params.cure_probability), 0, nodes.defect)
    new = jnp.where(kept == Defect.NONE, defects.drawn(draws.onset, params, 1 / (DAY * params.onset_days)), 0)
    sent = (orders == Order.REPAIR) | named

    after = nodes.replace(
        slot=jnp.where(named | gangs.of_own(view.ended, gang, False), 0, nodes.slot),
        away=jnp.where(named, int(Order.REPAIR), nodes.away - ends),
        defect=kept + new,
        found=(nodes.found | sent) & (kept != Defect.NONE),
        spoilt=spoilt & ~alarm & ~named,
    )
    last = LastHour.of(
        len(gang),
        slot=jnp.where(in_gang, nodes.slot, 0),
        filler=filler,
        crashed=filler & (crash == _UNEXPLAINED),
        alarm=alarm,
        test=test,
        failed=(test > 0) & failed,
        repaired=repaired,
    )
    after, last, new = fusion_barrier((after, last, new))
    clocks = state.clocks.replace(
        test=_ticked(state.clocks.test, last.test > 0),
        long_test=_ticked(state.clocks.long_test, last.test == Order.LONG_TEST),
        repair=_ticked(state.clocks.repair, last.repaired),
    )

    hidden = (nodes.defect != Defect.NONE) & ~nodes.found
    of_fillers = _divided(filler * params.filler_value, (crash > 0).astype(jnp.float32), _lag(nodes, state), spoilt)
    tested, in_repair, fillers, arisen, unfound, sound = map(
        count,
        (
            (nodes.away != 0) & (nodes.away != Order.REPAIR),
            nodes.away == Order.REPAIR,
            filler,
            hidden & (state.t == 0) | (new != Defect.NONE),
            hidden & (orders != Order.REPAIR),
            (orders == Order.REPAIR) & (nodes.defect == Defect.NONE),
        ),
    )
    running = reduce_sum(jnp.where(runs, view.size, 0))
    idle = len(gang) - tested - in_repair - running - params.filler_value * fillers
    used = reduce_sum(gang_hours) + jnp.stack([reduce_sum(part) for part in of_fillers])
    sums = jnp.append(used, jnp.stack([tested, in_repair, idle, running, arisen, unfound, sound], dtype=jnp.float32))
    following = State(
        t=state.t + 1,
        nodes=after,
        clocks=clocks,
        last=last,
        hours_away=hours_away,
        strength=jnp.where(new > 0, defects.strength(new, draws.severity), state.strength),
        stealth=jnp.where(new > 0, draws.stealth, state.stealth),
        gangs=view,
        pace=jnp.where(view.ended, pace_of(draws.pace), state.pace),
        spoilt=spoilt_gangs,
        tally=state.tally + sums,
    )
    return following, sums
