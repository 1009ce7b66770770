"""What the agent's network reads of each node. Nothing here depends on the number of nodes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float32, Int32

from jaxcluster.envs.health import beliefs, gangs
from jaxcluster.envs.health.baselines import Split, in_full_gang, spares
from jaxcluster.envs.health.beliefs import Beliefs
from jaxcluster.envs.health.types import Observation, Order

# The rule whose orders the network starts from. The shipped weights depend on these constants.
_ADVISER = Split()


class Features(NamedTuple):
    nodes: Float32[Array, "features nodes"]  # the last is always 1
    advice: Int32[Array, " nodes"]  # the order of `split`, or -1 for a node that is away
    risk: Float32[Array, " nodes"]  # of those that it would sideline, and 0 for the others
    room: Int32[Array, ""]  # the nodes that the gangs can spare


def _level(harm: jax.Array) -> jax.Array:
    """Node-hours an hour, on a scale that is about -1 for the harmless and 1 for the worst."""
    return jnp.log(harm + 0.005) / 4 + 0.25


def of(seen: Observation, believed: Beliefs) -> Features:
    nodes, size, count = seen.nodes, gangs.typical(seen.gangs.size), len(seen.nodes.away)
    advice = _ADVISER.choose(believed, seen)
    room = spares(seen)

    def harm(weights: jax.typing.ArrayLike) -> jax.Array:
        return size * beliefs.expected(believed.chances, beliefs.HARM * weights)

    total, visible = harm(1), harm(beliefs.LONG)
    own_size = gangs.of_own(seen.gangs.size, nodes.gang).astype(jnp.float32)
    around = gangs.of_own(gangs.total(visible, nodes.gang, len(seen.gangs.size)), nodes.gang) / jnp.maximum(own_size, 1)
    rows = [
        *map(_level, (total, visible, harm(beliefs.QUICK), harm(beliefs.LIAR), around)),
        *(_level(harm(kind)) for kind in (beliefs.LEMON, beliefs.SLOW)),
        total / (total + 3),
        beliefs.expected(believed.chances, beliefs.LEMON),
        jnp.sqrt(own_size / jnp.maximum(size, 1)),
        own_size / (own_size + 64),
        in_full_gang(seen),
        nodes.away == Order.REPAIR,
        jnp.sqrt(jnp.where(seen.gangs.full, 0, seen.gangs.size).max() / jnp.maximum(size, 1)),
        *(advice == order for order in list(Order)[1:]),
        jnp.clip(room / max(count / 16, 1), -1, 2),
        jnp.log1p(2e4 * believed.trouble / (seen.hour + 24)) / 2,
        1 / (1 + seen.hour / 48),
        size / (size + 64),
        1,
    ]
    stacked = jnp.stack([jnp.broadcast_to(jnp.asarray(row, jnp.float32), count) for row in rows])
    return Features(
        stacked, jnp.where(nodes.away == 0, advice, -1), jnp.where(advice == Order.SIDELINE, total, 0), room
    )
