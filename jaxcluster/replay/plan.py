"""What a replay is to simulate: for each setting, its pools of GPUs and the jobs of each."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxcluster.core.errors import UsageError
from jaxcluster.core.settings import plain_values
from jaxcluster.envs.queue import workload
from jaxcluster.envs.queue.types import HORIZON, PARTS, Jobs, LoggedFaults, ModelledFaults, QueueParams
from jaxcluster.replay.schedule import Schedule
from jaxcluster.workloads.traces.sacctmgr import Qos
from jaxcluster.workloads.traces.sinfo import Node

DEFAULT_QOS = "normal"
MOST_NODES_FOR_SLURM = 20_000
_NO_LIMITS = Qos()


class NothingRuns(UsageError):
    """A setting leaves no job to take figures from."""


@dataclasses.dataclass(frozen=True)
class Setting:
    gpus: Mapping[str | None, int]  # by partition; the one key None takes all jobs
    load: float = 1.0
    fault_multiplier: float = 0.0
    user_cap: int | None = None
    max_time: int | None = None
    nodes: tuple[Node, ...] = ()  # if a list of nodes was given

    @property
    def conditions(self) -> dict[str, Any]:
        """All but the cluster."""
        return {name: getattr(self, name) for name in ("load", "fault_multiplier", "user_cap", "max_time")}


@dataclasses.dataclass(frozen=True)
class Pool:
    """A partition under a setting. Pools share nothing, so each is simulated alone."""

    setting: int
    number: int  # among the pools of its setting
    total: int
    jobs: Jobs  # those that fit
    too_large: np.ndarray  # numbers of the others
    origin: float
    params: QueueParams


@dataclasses.dataclass(frozen=True)
class Plan:
    source: workload.Workload
    settings: tuple[Setting, ...]
    params: QueueParams = dataclasses.field(default_factory=QueueParams)
    outages: workload.Outages | None = None
    gpus_per_node: int = 8
    window: int = 16
    commit: bool = False
    seed: int = 0
    qos: Mapping[str, Qos] = dataclasses.field(default_factory=dict)
    trained_on: np.ndarray | None = None  # the jobs that are left out of the waits, since an agent has seen them

    @property
    def scored(self) -> np.ndarray:
        return np.ones(len(self.source.trace), bool) if self.trained_on is None else ~self.trained_on

    def counted(self, schedule: Schedule) -> np.ndarray:
        """The jobs whose waits are in the figures."""
        counted = schedule.simulated & self.scored
        if not counted.any():
            raise NothingRuns("the only jobs that can run on this cluster are those that an agent trained on")
        return counted

    def node_count(self, setting: Setting) -> int:
        return len(setting.nodes) or sum(nodes(gpus, self.gpus_per_node) for gpus in setting.gpus.values())

    def qos_of(self, name: str) -> tuple[str, Qos]:
        name = name.lower() or (next(iter(self.qos)) if len(self.qos) == 1 else DEFAULT_QOS)
        return name, self.qos.get(name, _NO_LIMITS)

    def nodes_of(self, setting: Setting) -> tuple[Node, ...]:
        """With no list of them, all are of one size, but for a smaller last one in each partition."""
        return setting.nodes or tuple(
            Node(min(self.gpus_per_node, gpus - first), frozenset([] if name is None else [name]))
            for name, gpus in setting.gpus.items()
            for first in range(0, gpus, self.gpus_per_node)
        )

    def submit(self, setting: Setting) -> np.ndarray:
        """Each job's time of arrival."""
        submit = np.floor(self.source.jobs.submit / setting.load)
        if submit[-1] >= HORIZON:
            raise UsageError(f"at a load of {setting.load:g} the trace would last over 34 years, which is the limit")
        return submit.astype(np.int32)

    @property
    def faulty(self) -> bool:
        return self.outages is not None or any(setting.fault_multiplier for setting in self.settings)

    def pools(self) -> list[Pool]:
        pools = []
        for index, setting in enumerate(self.settings):
            jobs, first_node = self.source.jobs.replace(submit=self.submit(setting)), 0
            for number, (partition, gpus) in enumerate(setting.gpus.items()):
                inside, total = self.source.in_partition(partition), gpus * PARTS
                ours, too_large = inside & (jobs.size <= total), np.flatnonzero(inside & (jobs.size > total))
                origin, params = self.source.origin / setting.load, self._params(setting, total, first_node)
                pools.append(Pool(index, number, total, workload.select(jobs, ours), too_large, origin, params))
                first_node += nodes(gpus, self.gpus_per_node)
            if not any(len(pool.jobs.size) for pool in pools if pool.setting == index):
                smallest = jobs.size.min() / PARTS
                raise NothingRuns(f"no job fits in {gpus_text(setting)} GPUs; the trace's smallest needs {smallest:g}")
        return pools

    def _params(self, setting: Setting, total: int, first_node: int) -> QueueParams:
        shared = plain_values(self.params)
        if self.outages is None:
            return ModelledFaults(fault_multiplier=setting.fault_multiplier, **shared)
        return LoggedFaults(log=self.outages.events(total, self.gpus_per_node * PARTS, first_node), **shared)


def nodes(gpus: int, per_node: int) -> int:
    return -(-gpus // per_node)


def gpus_text(setting: Setting) -> str:
    """As it is typed."""
    return ",".join(str(gpus) if name is None else f"{name}={gpus}" for name, gpus in setting.gpus.items())
