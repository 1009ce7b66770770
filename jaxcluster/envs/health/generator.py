"""Every random draw of `Health-v0`."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from jaxcluster.core.keys import Stream
from jaxcluster.envs.health import defects, gangs
from jaxcluster.envs.health.dynamics import pace_of
from jaxcluster.envs.health.types import LONG_AGO, Clocks, Draws, GangView, HealthParams, LastHour, Nodes, State, Tally


def draw_start(key: jax.Array, nodes: int, sizes: Sequence[int], params: HealthParams) -> State:
    """The gangs are empty, and no node has been tested or repaired."""
    stream, no = Stream(key), jnp.zeros(len(sizes), bool)
    defect, (severity, stealth) = defects.drawn(stream.uniform(nodes), params), stream.coarse_pair(nodes)
    size = gangs.resized(jnp.array(sizes, jnp.int32), nodes, params.extra_spares)
    return State(
        t=jnp.int32(0),
        nodes=Nodes.of(nodes, defect=defect),
        clocks=Clocks.of(nodes, test=LONG_AGO, long_test=LONG_AGO, repair=LONG_AGO),
        last=LastHour.of(nodes),
        hours_away=jnp.zeros(nodes, jnp.int32),
        strength=defects.strength(defect, severity),
        stealth=stealth,
        gangs=GangView(size, jnp.zeros(len(sizes), jnp.float32), no, no, no, no),
        pace=pace_of(stream.uniform(len(sizes))),
        spoilt=no,
        tally=jnp.zeros(len(Tally), jnp.float32),
    )


def draw_step(key: jax.Array, nodes: int, slots: int) -> Draws:
    stream = Stream(key)
    start, (severity, stealth) = stream.uniform(), stream.coarse_pair(nodes)
    of_nodes = {name: stream.uniform(nodes) for name in ("crash", "spoil", "outcome", "repair", "onset")}
    of_gangs = {name: stream.uniform(slots) for name in ("gang_crash", "gang_alarm", "gang_end", "pace")}
    return Draws(start=start, severity=severity, stealth=stealth, **of_nodes, **of_gangs)
