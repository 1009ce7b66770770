"""What follows from the options of `Queue-v0` and its files. It runs once, on the host."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from jaxcluster.core.errors import UsageError
from jaxcluster.core.trees import digest
from jaxcluster.envs.queue import generator, types, workload
from jaxcluster.envs.queue.types import PARTS, AnyParams, Jobs, Layout

_JOBS, _GPUS = 256, 64


@dataclasses.dataclass(frozen=True)
class JobSource:
    """Where the jobs of episodes come from, and the sizes that depend on it. The defaults are the generator's."""

    gpus: int
    num_jobs: int
    runners: int  # jobs that could ever run at once
    mean_gap: float  # seconds between arrivals at load 1
    users: int = generator.USERS
    oracle: bool = True
    jobs: Jobs | None = None  # those of the trace that episodes can have
    origin: float = 0.0
    first_held_out: int = 0
    held_out_windows: int | None = None
    skipped: Mapping[str, int] = dataclasses.field(default_factory=dict)
    notes: tuple[str, ...] = ()
    earlier: int = 0  # rows for the jobs that run when an episode begins

    def with_busy_start(self) -> "JobSource":
        if self.jobs is None:
            earlier = min(self.gpus, self.gpus // 2 + 8)  # a job has 2.75 GPUs on average
            return dataclasses.replace(self, earlier=earlier, runners=min(self.gpus, earlier + self.num_jobs))
        runners = workload.most_running(np.asarray(self.jobs.size), self.gpus * PARTS, 2 * self.num_jobs)
        return dataclasses.replace(self, earlier=self.num_jobs, runners=runners)

    @classmethod
    def generated(cls, gpus: int | None, num_jobs: int | None) -> "JobSource":
        gpus, num_jobs = gpus or _GPUS, num_jobs or _JOBS
        return cls(gpus, num_jobs, min(gpus, num_jobs), generator.mean_gap(gpus * PARTS))

    @classmethod
    def traced(
        cls, queued: workload.Workload, gpus: int | None, num_jobs: int | None, partition: object, holdout: float
    ) -> "JobSource":
        inside = queued.in_partition(None if partition is None else str(partition))
        notes = [workload.accounting(queued.trace), *queued.notes]
        if gpus is None:
            gpus, note = queued.guess_gpus(inside)
            notes.append(note)
        fits = queued.jobs.size <= gpus * PARTS
        left_out = {"other_partition": np.count_nonzero(~inside), "too_large": np.count_nonzero(inside & ~fits)}
        if left_out["too_large"]:
            notes.append(f"{left_out['too_large']:,} jobs are larger than the cluster, and are in no episode.")
        jobs = workload.select(queued.jobs, inside & fits)

        total = len(jobs.size)
        later = round(total * (1 - holdout)) if holdout else 0
        room = min(later, total - later) if holdout else total
        length = num_jobs or min(_JOBS, room)
        if not 0 < length <= room:
            raise UsageError(
                f"the trace has {total:,} jobs that fit in {gpus:,} GPUs, which with holdout={holdout} is "
                f"too few for episodes of {max(length, 1):,}; lower num_jobs, or set holdout=0 to use them all"
            )
        if holdout:
            notes.append(f"Training uses the first {later:,} jobs, and evaluation the other {total - later:,}.")
        for_training = later or total
        return cls(
            gpus=gpus,
            num_jobs=length,
            runners=workload.most_running(jobs.size, gpus * PARTS, length),
            mean_gap=max(float(jobs.submit[for_training - 1] - jobs.submit[0]) / for_training, 1.0),
            users=len(queued.users),
            oracle=queued.oracle,
            jobs=jobs,
            origin=queued.origin,
            first_held_out=later,
            held_out_windows=(total - later) // length,
            skipped={**queued.trace.skipped, **{reason: int(n) for reason, n in left_out.items() if n}},
            notes=tuple(notes),
        )


@dataclasses.dataclass(frozen=True)
class Setup:
    """Only `origin` and `contents` are compared, so that a changed file makes another environment."""

    origin: float
    contents: bytes  # a digest of the tables
    source: JobSource = dataclasses.field(compare=False)
    layout: Layout = dataclasses.field(compare=False)
    nodes: int = dataclasses.field(compare=False)
    params: AnyParams = dataclasses.field(compare=False)
    notes: tuple[str, ...] = dataclasses.field(compare=False)

    @classmethod
    def of(cls, source: JobSource, layout: Layout, nodes: int, outages: workload.Outages | None = None) -> "Setup":
        params: AnyParams
        if outages is not None:
            log = outages.events(source.gpus * PARTS, layout.node_size)
            if source.jobs is None:
                params = types.GeneratedLogParams(log=log)
            else:
                params = types.TraceLogParams(log=log, trace=source.jobs)
        elif source.jobs is None:
            params = types.GeneratedParams()
        else:  # a trace's run times already hold the faults that its cluster had
            params = types.TraceParams(fault_multiplier=0, trace=source.jobs)
        notes = source.notes + (() if outages is None else outages.notes)
        return cls(source.origin, digest(params), source, layout, nodes, params, notes)
