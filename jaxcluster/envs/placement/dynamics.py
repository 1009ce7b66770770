"""One step of `Placement-v0`: a pod goes where the action says, or to the first node that fits, or nowhere."""

import jax
import jax.numpy as jnp

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.dynamics.arrays import take
from jaxcluster.envs.placement import nodes
from jaxcluster.envs.placement.types import Arrivals, Nodes, State, Workload

_CHANGING = ("cpu", "memory", "gpus", "free", "room", "classes", "used")


def begin(cluster: Nodes, workload: Workload | None, arrivals: Arrivals) -> State:
    zero, nowhere = jnp.int32(0), jnp.int32(-1)
    return State(zero, cluster, workload, arrivals, nowhere, nowhere, zero, zero, zero, zero)


def transition(state: State, action: jax.Array, live: jax.Array) -> tuple[State, dict[str, jax.Array]]:
    """The state before the next arrival, and the step's `info`. Nothing changes unless it is `live`."""
    pod, (width, size) = state.arrivals.pod, state.nodes.gpus.shape
    asked, gpu = action
    wanted = nodes.at(state.nodes, asked)
    has_share = (gpu >= 0) & (gpu < width) & (take(wanted.gpus, gpu) >= pod.share)
    legal = (asked >= 0) & (asked < size) & nodes.fits(pod, wanted) & (has_share | ~pod.shares)
    goes = live & (state.first_fit >= 0)
    index, legal = fusion_barrier((jnp.where(goes, jnp.where(legal, asked, state.first_fit), -1), legal))

    node = nodes.at(state.nodes, index)
    gpu = jnp.where(legal, gpu, nodes.tightest_gpu(pod, node)[0])
    node = fusion_barrier(nodes.placed(pod, node, gpu))
    changed = {name: nodes.with_column(getattr(state.nodes, name), index, getattr(node, name)) for name in _CHANGING}

    arrived, allocated = (jnp.where(counts, pod.demand, 0) for counts in (live, goes))
    rejected = state.rejected + (live & ~goes).astype(jnp.int32)
    state = state.replace(
        t=state.t + live.astype(jnp.int32),
        nodes=state.nodes.replace(**changed),
        last_node=jnp.where(live, index, state.last_node),
        arrived=state.arrived + arrived,
        allocated=state.allocated + allocated,
        rejected=rejected,
        arrived_before_rejection=state.arrived_before_rejection + jnp.where(rejected == 0, arrived, 0),
    )
    return state, info_of(arrived, allocated, index, goes & ~legal)


def info_of(arrived: jax.Array, allocated: jax.Array, node: jax.Array, illegal: jax.Array) -> dict[str, jax.Array]:
    return {"arrived": arrived, "allocated": allocated, "node": node, "illegal_action": illegal}
