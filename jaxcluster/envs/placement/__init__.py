"""`Placement-v0`: pods that share GPUs, on nodes. docs/placement.md has the rules."""

from jaxcluster.envs.placement.baselines import BestFit, Clustering, DotProduct, Packing
from jaxcluster.envs.placement.fgd import Fgd
from jaxcluster.envs.placement.least_waste import LeastWaste
from jaxcluster.envs.placement.types import Mix, MixParams, NodeKinds, Nodes, Observation, PlacementParams, Pod

__all__ = [
    "BestFit",
    "Clustering",
    "DotProduct",
    "Fgd",
    "LeastWaste",
    "Mix",
    "MixParams",
    "NodeKinds",
    "Nodes",
    "Observation",
    "Packing",
    "PlacementParams",
    "Pod",
]
