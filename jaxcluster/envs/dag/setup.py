"""What follows from the options of `Dag-v0` and its file of jobs. It runs once, on the host."""

import dataclasses
import math

from jaxcluster.core.errors import UsageError
from jaxcluster.core.files import Location
from jaxcluster.core.trees import digest
from jaxcluster.envs.dag import workload
from jaxcluster.envs.dag.types import DagParams, DrawnParams, SequenceParams, StreamParams
from jaxcluster.workloads.dags.loading import load_dags
from jaxcluster.workloads.dags.synthetic import synthetic_dags
from jaxcluster.workloads.dags.types import Dags

_JOBS = 20


@dataclasses.dataclass(frozen=True)
class Setup:
    jobs: int
    initial_jobs: int
    contents: bytes  # a digest of the tables, so that a changed file makes another environment
    params: DagParams = dataclasses.field(compare=False)

    @classmethod
    def of(cls, trace: Location | Dags | None, num_jobs: int | None, initial_jobs: int | None) -> "Setup":
        source = synthetic_dags() if trace is None else trace
        dags = source if isinstance(source, Dags) else load_dags(source)
        tables = workload.tables_of(dags)
        params: DagParams
        if dags.arrival is None:
            jobs = num_jobs or _JOBS
            at_once = initial = jobs if initial_jobs is None else initial_jobs
            params = (StreamParams if initial < jobs else DrawnParams)(tables=tables)
        else:
            if (jobs := num_jobs or len(dags)) > len(dags):
                raise UsageError(f"num_jobs is {jobs:,}, but the file gives the arrivals of {len(dags):,}")
            at_once = int((dags.arrival[:jobs] == 0).sum())
            initial = at_once if initial_jobs is None else initial_jobs
            params = SequenceParams(tables=tables, arrival=dags.arrival)
        if initial > (most := min(jobs, at_once)):
            raise UsageError(f"initial_jobs is {initial:,}, but at most {most:,} can be there at the start")
        return cls(jobs, initial, digest(params), params)

    def ample_steps(self, executors: int, ticks: int) -> int:
        """A stage is seldom offered executors more than a few times, and never much more often than there are."""
        by_stage = self.params.tables.tasks
        stages, tasks = (by_stage > 0).sum(1), by_stage.sum(1) * 2 / ticks
        usual = stages.mean() * max(8, executors / 6) + tasks.mean() + 2
        return math.ceil(self.jobs * usual + stages.max() * executors + tasks.max())
