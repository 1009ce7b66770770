"""What training may know of each node: its own part of the reward, and its hidden state."""

import jax
import jax.numpy as jnp

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.dynamics.arrays import count, reduce_sum
from jaxcluster.envs.health import defects, dynamics, gangs
from jaxcluster.envs.health.types import Defect, HealthParams, Order, State

_TYPICAL_GANG = 50  # nodes, to bring the critic's features near the unit range
_SUSPICION = 8  # about how many times as harmful a sidelined node is as the average one


def _costs(state: State, size: jax.Array, filler: jax.Array, params: HealthParams) -> jax.Array:
    """The node-hours that each node is expected to cost its job in an hour, through its defect and its relapses."""
    defect, lost = state.nodes.defect, params.checkpoint_hours / 2 + params.restart_hours
    harm = defects.harm(defect, state.strength, params)
    relapsing = lost * dynamics.fault_chance(state.clocks.repair, 0)
    return (harm + relapsing) * size + jnp.where(filler & (defect != Defect.LIAR), harm * params.filler_value, 0)


def credit(before: State, action: jax.Array, after: State, params: HealthParams) -> jax.Array:
    """Minus the node-hours that each node cost in the step from `before` to `after`.

    Harm counts at its expected value, so that no luck blurs it. The nodes that are taken out of a gang share its
    restart. A node that is away also pays for the spare that a suspect could have had. Where gangs stand idle, the
    nodes that are kept from them pay for it only if few are missing, since one alone could not make them run.
    """
    orders, slots = dynamics.obeyed(before, action), len(before.pace)
    size, gang = before.gangs.size.astype(jnp.float32), before.nodes.slot - 1
    leaves, is_away = (gang >= 0) & (orders != Order.SERVE), (before.nodes.away != 0) | (orders >= Order.QUICK_TEST)
    withheld = is_away | (orders == Order.SIDELINE)

    leavers = fusion_barrier(gangs.total(leaves.astype(jnp.float32), gang, slots))
    restarts = jnp.where(before.gangs.full, params.restart_hours * size / jnp.maximum(leavers, 1), 0)
    missing = jnp.maximum(reduce_sum(size) - count(~withheld), 1)
    idle = reduce_sum(jnp.where(after.gangs.speed > 0, 0, size))
    stands_idle = (after.nodes.slot > 0) & (after.last.slot == 0)
    harm = defects.harm(before.nodes.defect, before.strength, params)
    spare = _SUSPICION * reduce_sum(harm) / len(gang) * gangs.typical(size)

    cost = _costs(before, gangs.of_own(size, after.last.slot - 1), after.last.filler, params)
    cost += (is_away | stands_idle) * (params.filler_value + spare) + withheld * idle / missing**2
    cost += jnp.where(leaves, gangs.of_own(restarts, gang), 0)
    return -cost.astype(jnp.float32)


def features(state: State, params: HealthParams) -> jax.Array:
    """float32[features, nodes], for a critic that values each node."""
    nodes, size = state.nodes, state.gangs.size.astype(jnp.float32)
    harm, repairing = defects.harm(nodes.defect, state.strength, params), nodes.away == Order.REPAIR
    at_stake = 3 * harm * gangs.typical(size) / _TYPICAL_GANG
    caught = state.last.failed | defects.is_seen(nodes.defect, state.stealth, nodes.away)
    rows = [
        at_stake,
        3 * harm * gangs.of_own(size, nodes.slot - 1) / _TYPICAL_GANG,
        at_stake * repairing,
        at_stake * caught,
        at_stake * defects.is_seen(nodes.defect, state.stealth, int(Order.LONG_TEST)),
        at_stake * (nodes.defect == Defect.LEMON) * 10,
        at_stake * (nodes.defect == Defect.SLOW),
        state.hours_away / (state.hours_away + 200.0),
    ]
    return jnp.stack(rows, dtype=jnp.float32)
