"""`Fleet-v0`: rounds on a cluster of mixed GPU types. docs/fleet.md has the rules."""

from jaxcluster.dynamics.ledger import LedgerColumn
from jaxcluster.envs.fleet.baselines import (
    Fifo,
    FifoAware,
    Isolated,
    MaxMin,
    MaxMinAgnostic,
    MaxMinPacking,
    ShortestRemaining,
    StrategyProof,
    WaterFilling,
    count_allocations,
)
from jaxcluster.envs.fleet.types import Action, FleetParams, GeneratorParams, GpuView, JobView, Observation, TraceParams

__all__ = [
    "Action",
    "Fifo",
    "FifoAware",
    "FleetParams",
    "GeneratorParams",
    "GpuView",
    "Isolated",
    "JobView",
    "LedgerColumn",
    "MaxMin",
    "MaxMinAgnostic",
    "MaxMinPacking",
    "Observation",
    "ShortestRemaining",
    "StrategyProof",
    "TraceParams",
    "WaterFilling",
    "count_allocations",
]
