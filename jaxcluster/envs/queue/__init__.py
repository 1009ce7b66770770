"""`Queue-v0`: a batch queue, on synthetic jobs or a real trace, with node faults. docs/queue.md has the rules."""

from jaxcluster.envs.queue.baselines import F1, Easy, FairShare, Fcfs, Reserve, Sjf
from jaxcluster.envs.queue.types import (
    Backlog,
    Cluster,
    GeneratedLogParams,
    GeneratedParams,
    Observation,
    QueueParams,
    TraceLogParams,
    TraceParams,
    Window,
)

__all__ = [
    "F1",
    "Backlog",
    "Cluster",
    "Easy",
    "FairShare",
    "Fcfs",
    "GeneratedLogParams",
    "GeneratedParams",
    "Observation",
    "QueueParams",
    "Reserve",
    "Sjf",
    "TraceLogParams",
    "TraceParams",
    "Window",
]
