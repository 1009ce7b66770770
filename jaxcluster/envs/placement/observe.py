"""The observation of `Placement-v0`, and its space."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.core.spaces import Box, Tree, bool_box, float_box, int_box
from jaxcluster.envs.placement import mixes, nodes
from jaxcluster.envs.placement.setup import Setup
from jaxcluster.envs.placement.types import (
    SHARE_STEP,
    WHOLE,
    ListedParams,
    Mix,
    NodeKinds,
    Nodes,
    Observation,
    Pod,
    State,
)
from jaxcluster.workloads.placement.lists import MOST_GPUS, MOST_MODELS, MOST_PODS

_LARGEST = 2**31 - 1


def observe(state: State, mix: Mix, kinds: NodeKinds, capacity: int) -> Observation:
    pod, cluster = state.arrivals.pod, state.nodes
    node_mask = nodes.fits(pod, cluster)
    gpu_mask = node_mask & (cluster.gpus >= jnp.where(pod.shares, pod.share, -1).astype(jnp.int16))
    demand = state.arrived.astype(jnp.float32) / capacity
    mix, kinds = jax.tree.map(jnp.asarray, (mix, kinds))
    return Observation(pod, cluster, node_mask, gpu_mask, state.last_node, demand, mix, kinds)


def observation_space(setup: Setup) -> Tree:
    size, width, kinds = setup.nodes, setup.width, len(setup.params.cluster.kinds.cpu)
    shapes = typical = mixes.GENERATED_KINDS
    if isinstance(setup.params, ListedParams):
        shapes, typical = len(setup.params.workload.mix.shapes.cpu), len(setup.params.workload.mix.weights)

    def pods(*shape: int) -> Pod:
        highest = (_LARGEST, _LARGEST, MOST_GPUS, WHOLE, _LARGEST, shapes - 1)
        return Pod(*(int_box(0, high, *shape) for high in highest))

    def small(dtype: Any, high: int, *shape: int) -> Any:
        return Box(0, high, (*shape, size), dtype)

    amount, free = int_box(0, _LARGEST, size), small(np.int16, width * WHOLE)
    per_gpu = float_box(0, np.inf)
    return Tree(
        Observation(
            pod=pods(),
            nodes=Nodes(
                cpu=amount,
                memory=amount,
                gpus=small(np.int16, WHOLE, width),
                free=free,
                room=free,
                size=small(np.int8, width),
                model=small(np.int8, MOST_MODELS - 1),
                kind=small(np.int16, kinds - 1),
                classes=int_box(0, 2 ** (width + 1) - 1, size),
                used=bool_box(size),
            ),
            node_mask=bool_box(size),
            gpu_mask=bool_box(width, size),
            last_node=int_box(-1, size - 1),
            demand=float_box(0, (setup.target + MOST_GPUS * WHOLE) / setup.capacity),
            mix=Mix(
                shapes=pods(shapes),
                typical=pods(typical),
                weights=int_box(0, MOST_PODS, typical),
                larger_shares=float_box(0, 1, WHOLE // SHARE_STEP + 1),
                cpu_per_gpu=per_gpu,
                memory_per_gpu=per_gpu,
            ),
            node_kinds=NodeKinds(*(int_box(0, high, kinds) for high in (_LARGEST, _LARGEST, width, MOST_MODELS - 1))),
        )
    )
