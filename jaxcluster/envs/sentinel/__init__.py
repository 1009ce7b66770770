"""SENTINEL's three cluster tasks, rule for rule. See docs/sentinel.md."""

from jaxcluster.dynamics.scheduling import Action
from jaxcluster.envs.sentinel.baselines import Blind, OracleLite, Trust
from jaxcluster.envs.sentinel.observation import Observation
from jaxcluster.envs.sentinel.types import (
    OMITTED,
    AdversaryParams,
    ClusterView,
    Difficulty,
    GpuState,
    GpuView,
    JobView,
    SentinelParams,
    Status,
    WorkerView,
)

__all__ = [
    "OMITTED",
    "Action",
    "AdversaryParams",
    "Blind",
    "ClusterView",
    "Difficulty",
    "GpuState",
    "GpuView",
    "JobView",
    "Observation",
    "OracleLite",
    "SentinelParams",
    "Status",
    "Trust",
    "WorkerView",
]
