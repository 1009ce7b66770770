"""What each job of a trace asks of Slurm under one setting. Sizes are in whole GPUs."""

import dataclasses
import functools
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxcluster.envs.queue.types import PARTS
from jaxcluster.replay.plan import NothingRuns, Plan, Setting, gpus_text
from jaxcluster.replay.schedule import OTHER_PARTITION, OVER_LIMIT, TOO_LARGE, UNFINISHED
from jaxcluster.workloads.traces.sacctmgr import Qos
from jaxcluster.workloads.traces.sinfo import Node

_DIGITS = re.compile(r"\d{1,18}")


class Request(NamedTuple):
    gpus: int
    nodes: int
    amount: int  # the place in `Jobs.amounts` of the GPUs that it needs on each node
    partition: int
    allowed: int  # the partition's nodes


class Quota(NamedTuple):
    """A limit on the GPUs and the jobs that some owner has running at once."""

    owner: tuple[str | None, int | None]  # a QOS and a user; None stands for all
    gpus: float
    jobs: float


class Kind(NamedTuple):
    """Jobs of one kind differ in their time limit and their age, and in nothing else that the scheduler reads."""

    request: Request
    priority: float
    user: int  # 0 for all, unless users have fair shares
    quotas: tuple[Quota, ...]


@dataclasses.dataclass(frozen=True)
class Jobs:
    """`status` is for all jobs of the trace. The other columns are for those that can run, in order of arrival."""

    status: np.ndarray
    numbers: np.ndarray
    kind: list[int]  # a place in `kinds`
    limit: list[int]
    pieces: list[int]  # the runs that a longest time limit cuts it into
    age: list[int]  # a lower one was submitted earlier
    kinds: list[Kind]
    amounts: list[int]
    partitions: list[int]  # the nodes of each

    @classmethod
    def of(cls, plan: Plan, setting: Setting, nodes: Sequence[Node], fair_share: bool) -> "Jobs":
        trace, jobs = plan.source.trace, plan.source.jobs
        sorter = _Sorter(nodes, plan, setting, fair_share)
        recorded = np.nan_to_num(trace.nodes).clip(0, len(nodes) + 1).astype(int).tolist()
        columns = (jobs.size // PARTS).tolist(), recorded, trace.partition, trace.qos, jobs.user.tolist()
        status, kind = np.array(list(map(functools.cache(sorter.sort), *columns))).T
        numbers = np.flatnonzero(status == UNFINISHED)
        if not len(numbers):
            reasons = "is too large for its partition's nodes, or over a limit"
            raise NothingRuns(f"under slurm no job can run on {gpus_text(setting)} GPUs: each {reasons}")

        longest = np.array([plan.qos_of(name)[1].time for name in trace.qos[numbers]])
        limit, pieces = np.minimum(jobs.estimate[numbers], longest), np.ones(len(numbers))
        if setting.max_time is not None:
            pieces = np.ceil(np.minimum(jobs.duration[numbers], limit) / setting.max_time)
            limit = np.minimum(limit, setting.max_time)
        amounts = sorted({one.request.amount for one in sorter.kinds})
        kinds = [
            one._replace(request=one.request._replace(amount=amounts.index(one.request.amount))) for one in sorter.kinds
        ]
        kind, limit, pieces, age = np.array([kind[numbers], limit, pieces, _ages(plan)[numbers]], int).tolist()
        return cls(status, numbers, kind, limit, pieces, age, kinds, amounts, list(sorter.partitions))


def _ages(plan: Plan) -> np.ndarray:
    """The order of submission. Within a second it goes by job id, and then by array index."""
    trace = plan.source.trace
    ids = np.array([[*map(int, _DIGITS.findall(id)), 0, 0][:2] for id in trace.id])
    return np.argsort(np.lexsort((ids[:, 1], ids[:, 0], trace.submit)))


class _Sorter:
    """Numbers the kinds of job and the partitions as it meets them."""

    def __init__(self, nodes: Sequence[Node], plan: Plan, setting: Setting, fair_share: bool) -> None:
        self.nodes, self.plan, self.setting, self.fair_share = nodes, plan, setting, fair_share
        self.kinds: dict[Kind, int] = {}
        self.partitions: dict[int, int] = {}
        self._request = functools.cache(self._requested)

    def sort(self, gpus: int, recorded: int, partition: str, qos: str, user: int) -> tuple[int, int]:
        """A job's status before the simulation, and its kind."""
        request = self._request(gpus, recorded, partition)
        if not isinstance(request, Request):
            return request, -1
        name, rules = self.plan.qos_of(qos)
        quotas = self._quotas(name, rules, user)
        if any(gpus > quota.gpus or quota.jobs < 1 for quota in quotas):
            return OVER_LIMIT, -1
        kind = Kind(request, rules.priority, user * self.fair_share, quotas)
        return UNFINISHED, self.kinds.setdefault(kind, len(self.kinds))

    def _quotas(self, name: str, rules: Qos, user: int) -> tuple[Quota, ...]:
        cap = self.setting.user_cap
        quotas = (
            Quota((name, user), rules.user_gpus if cap is None else math.inf, rules.user_jobs),
            Quota((name, None), rules.gpus, rules.jobs),
            Quota((None, user), math.inf if cap is None else cap, math.inf),
        )
        return tuple(quota for quota in quotas if min(quota.gpus, quota.jobs) < math.inf)

    def _requested(self, gpus: int, recorded: int, partition: str) -> Request | int:
        """On the recorded number of nodes if the partition can give that, or else on the fewest; or else a status."""
        names = set(partition.split(","))
        inside = [at for at, node in enumerate(self.nodes) if not node.partitions or node.partitions & names]
        if not inside:
            return OTHER_PARTITION
        sizes = sorted((self.nodes[at].gpus for at in inside), reverse=True)
        for count in (min(recorded, gpus), *range(1, len(sizes) + 1)):
            if 0 < count <= len(sizes) and count * sizes[count - 1] >= gpus:
                allowed = sum(1 << at for at in inside)
                place = self.partitions.setdefault(allowed, len(self.partitions))
                return Request(gpus, count, -(-gpus // count), place, allowed)
        return TOO_LARGE
