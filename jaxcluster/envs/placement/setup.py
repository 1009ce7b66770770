"""What follows from the options of `Placement-v0` and its files. It runs once, on the host."""

import dataclasses
import math

import numpy as np

from jaxcluster.core.errors import UsageError
from jaxcluster.core.files import Location
from jaxcluster.core.trees import digest
from jaxcluster.envs.placement import mixes
from jaxcluster.envs.placement.types import WHOLE, Cluster, ListedParams, MixParams, NodeKinds, PlacementParams
from jaxcluster.workloads.placement.lists import NodeList, PodList, read_nodes, read_pods
from jaxcluster.workloads.placement.synthetic import synthetic_nodes

_NODES = 128
_PODS_PER_GPU = 6  # more than any generated mix needs
_MOST_SCORES = 2**26  # shapes times nodes, which `fgd` keeps for each episode
_MOST_STEPS = 2**24


@dataclasses.dataclass(frozen=True)
class Setup:
    nodes: int
    width: int  # the most GPUs of a node
    capacity: int  # thousandths of a GPU
    target: int  # the demand at which an episode ends
    ample_steps: int
    contents: bytes  # a digest of the tables, so that a changed file makes another environment
    notes: tuple[str, ...] = dataclasses.field(compare=False)
    params: PlacementParams = dataclasses.field(compare=False)

    @classmethod
    def of(cls, nodes: Location | None, pods: Location | None, num_nodes: int | None, demand: float) -> "Setup":
        node_list = synthetic_nodes(num_nodes or _NODES) if nodes is None else read_nodes(nodes)
        size, capacity = len(node_list.gpus), WHOLE * int(node_list.gpus.sum())
        if num_nodes not in (None, size):
            raise UsageError(f"num_nodes is {num_nodes:,}, but the node list has {size:,}; leave num_nodes out")
        target, cluster, notes = round(demand * capacity), _cluster(node_list), node_list.notes
        if target >= 2**31 - 16 * WHOLE:
            raise UsageError(f"a demand of {demand:g} times {capacity // WHOLE:,} GPUs is over the limit of 2,147,000")
        params: PlacementParams
        if pods is None:
            params, steps = MixParams(cluster=cluster), _PODS_PER_GPU * target // WHOLE + 32
        else:
            pod_list = read_pods(pods, node_list)
            workload = mixes.of_list(pod_list)
            params, steps = ListedParams(cluster=cluster, workload=workload), _ample_steps(pod_list, target)
            notes += pod_list.notes
            if (shapes := len(workload.mix.shapes.cpu)) * size > _MOST_SCORES:
                raise UsageError(
                    f"{shapes:,} distinct requests times {size:,} nodes is over the limit of {_MOST_SCORES:,}; "
                    "round the pods' cpu_milli and gpu_milli"
                )
        return cls(size, int(node_list.gpus.max()), capacity, target, steps, digest(params), notes, params)


def _cluster(listed: NodeList) -> Cluster:
    rows = np.stack([listed.cpu, listed.memory, listed.gpus, listed.model], axis=1)
    kinds, kind = np.unique(rows, axis=0, return_inverse=True)
    return Cluster(NodeKinds(*kinds.T.astype(np.int32)), kind.astype(np.int32).ravel())


def _ample_steps(listed: PodList, target: int) -> int:
    """The mean number of arrivals, and eight standard deviations."""
    demand = listed.gpus * listed.share
    usual, spread = target / demand.mean(), demand.std() / demand.mean()
    return min(math.ceil(usual + 8 * spread * math.sqrt(usual) + 16 * (1 + spread**2)), _MOST_STEPS)
