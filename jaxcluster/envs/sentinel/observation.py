"""SENTINEL's observation, and what can be derived from it."""

import jax.numpy as jnp
from flax import struct

from jaxcluster.dynamics.scheduling import Entities, Masks
from jaxcluster.envs.sentinel import features
from jaxcluster.envs.sentinel.types import (
    FAILED,
    QUEUED,
    RUNNING,
    ClusterView,
    Difficulty,
    GpuView,
    JobView,
    WorkerView,
)


class Observation(struct.PyTreeNode):
    """What a scheduler sees of a SENTINEL task.

    Attributes:
        jobs: Arrays with an entry for each job.
        gpus: Arrays with an entry for each GPU.
        workers: Arrays with an entry for each of the five workers.
        cluster: Scalars that describe the whole cluster.
        difficulty: The parameters that are in force in this episode.
    """

    jobs: JobView
    gpus: GpuView
    workers: WorkerView
    cluster: ClusterView
    difficulty: Difficulty

    @property
    def masks(self) -> Masks:
        """The actions that succeed, but for one that cannot be seen: allocating to a tampered GPU that is down."""
        queued, running, holds = self.jobs.status == QUEUED, self.jobs.status == RUNNING, self.jobs.host >= 0
        up, any_running = self.gpus.state < FAILED, running.any(-1)
        kinds = [queued.any(-1) & up.any(-1), holds.any(-1), any_running, any_running, jnp.ones_like(any_running)]
        return Masks(jnp.stack(kinds, -1), queued, holds, running, running, up, self.workers.calls >= 0)

    def entities(self) -> Entities:
        """The observation of one episode, as a network reads it.

        Returns:
            Tables of float32 features, [features, jobs], [features, gpus], [features, workers] and [features], with
            the features' names and the masks.
        """
        return features.entities(self.jobs, self.gpus, self.workers, self.cluster, self.masks)
