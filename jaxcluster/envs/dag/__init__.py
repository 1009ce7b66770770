"""`Dag-v0`: jobs made of stages, on executors. docs/dag.md has the rules."""

from jaxcluster.envs.dag.baselines import Fair, Fifo, LeastWork, SjfCp
from jaxcluster.envs.dag.types import DagParams, Observation, SeenJobs, SeenStages, StreamParams

__all__ = ["DagParams", "Fair", "Fifo", "LeastWork", "Observation", "SeenJobs", "SeenStages", "SjfCp", "StreamParams"]
