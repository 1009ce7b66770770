"""What `replay_trace` returns. Times are in seconds, and sizes in the trace's unit, which is usually GPUs."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int, Shaped

from jaxcluster.core.tables import Shown, Table
from jaxcluster.replay import tables

__all__ = [
    "Agreement",
    "Demand",
    "Group",
    "Interval",
    "PolicyResult",
    "Recorded",
    "ReplayedJobs",
    "Search",
    "SettingResult",
    "Spread",
    "Verdict",
]


@dataclasses.dataclass(frozen=True)
class Spread:
    """A figure over the jobs: its mean, median, 95th percentile and maximum."""

    mean: float
    median: float
    p95: float
    max: float


@dataclasses.dataclass(frozen=True, eq=False)
class ReplayedJobs:
    """What became of each job of the window, in order of submission. A number that a job lacks is NaN.

    Attributes:
        id: The job's id in the trace.
        user: Its user, or "".
        partition: Its partition, or "".
        size: The GPUs that it asks for.
        duration: Its run time.
        recorded_wait: How long it waited on the real cluster.
        status: "finished", "unfinished", "too_large", "other_partition" or "over_limit".
        submit: When it was submitted, counted from the first job's submission.
        start: When it first started.
        end: When it finished.
        wait: Its time in the queue, before all its runs.
        bounded_slowdown: Its time in the system over its run time, which counts as at least 10 seconds.
        restarts: How often a fault stopped it.
        eligible: When it joined the queue.
        scored: 1 if its wait is in the figures, or 0 if it was not simulated or an agent trained on it.
    """

    id: Shaped[np.ndarray, " jobs"]
    user: Shaped[np.ndarray, " jobs"]
    partition: Shaped[np.ndarray, " jobs"]
    size: Float[np.ndarray, " jobs"]
    duration: Int[np.ndarray, " jobs"]
    recorded_wait: Float[np.ndarray, " jobs"]
    status: Shaped[np.ndarray, " jobs"]
    submit: Int[np.ndarray, " jobs"]
    start: Float[np.ndarray, " jobs"]
    end: Float[np.ndarray, " jobs"]
    wait: Float[np.ndarray, " jobs"]
    bounded_slowdown: Float[np.ndarray, " jobs"]
    restarts: Float[np.ndarray, " jobs"]
    eligible: Int[np.ndarray, " jobs"]
    scored: Int[np.ndarray, " jobs"]


@dataclasses.dataclass(frozen=True)
class Interval:
    """A figure `by_seed`, and its `mean` over the seeds with a 95% interval from `low` to `high`."""

    mean: float
    low: float
    high: float
    by_seed: Sequence[float]


@dataclasses.dataclass(frozen=True, eq=False)
class PolicyResult:
    """One policy under one setting. Jobs that are too large, or of another partition, are in no figure.

    Attributes:
        wait: The time in the queue.
        bounded_slowdown: The time in the system over the run time.
        utilization_rate: The share of the GPU-time that jobs held, from the first arrival to the last end.
        goodput: The share of the held GPU-time that went into the work of finished jobs.
        makespan: The time from the first arrival to the last end.
        faults: The number of node faults.
        restarts: The number of times that a fault stopped a job.
        unfinished_jobs: The number of jobs that had not finished after 34 years.
        wait_by_cause: The mean wait, split into "no_free_gpus", "scattered", "limit" and "reservation". It is
            None for an agent that met faults.
        over_seeds: With modelled faults, the "mean" and the "p95" of the wait, and the "faults", over several seeds;
            or else None. The other attributes are of the first seed.
        left_out: The number of jobs that fit in the cluster, but that this policy can never start, by their status.
    """

    wait: Spread
    bounded_slowdown: Spread
    utilization_rate: float
    goodput: float
    makespan: int
    faults: int
    restarts: int
    unfinished_jobs: int
    wait_by_cause: Mapping[str, float] | None
    over_seeds: Mapping[str, Interval] | None
    left_out: Mapping[str, int]
    _jobs: Callable[[], ReplayedJobs] = dataclasses.field(repr=False)

    @functools.cached_property
    def jobs(self) -> ReplayedJobs:
        """The arrays with an entry for each job. They are built at first use."""
        return self._jobs()


@dataclasses.dataclass(frozen=True)
class Recorded:
    """The real cluster's figures, over the `jobs` simulated jobs whose wait the trace records."""

    jobs: int
    wait: Spread
    bounded_slowdown: Spread


@dataclasses.dataclass(frozen=True)
class Group:
    """The jobs of one user or one range of sizes, with their mean `wait` by policy and on the real cluster."""

    name: str
    jobs: int
    gpu_hours: float
    recorded_wait: float | None
    wait: Mapping[str, float | None]


@dataclasses.dataclass(frozen=True)
class Demand:
    """What the jobs ask of a cluster or of a partition, whatever the policy.

    Attributes:
        gpus: Its capacity.
        jobs: The number of jobs that fit in it.
        offered_load: Their GPU-time over the capacity between the first and last arrival; None if all come at once.
        peak_demand: The most GPUs that they would hold at once if none waited.
        never_queues: Whether that peak fits in the capacity.
    """

    gpus: int
    jobs: int
    offered_load: float | None
    peak_demand: float
    never_queues: bool


@dataclasses.dataclass(frozen=True)
class SettingResult(Demand):
    """One combination of a cluster, a load, a fault rate and limits. It has the attributes of `Demand` too.

    Attributes:
        load: How many times as fast as in the trace the jobs arrived.
        fault_multiplier: The rate of node faults, over a real cluster's.
        too_large: The number of jobs that are larger than the cluster or their partition.
        other_partition: The number of jobs whose partition was given no capacity.
        left_out_share: The share of the GPU-time that those two kinds of job hold.
        partitions: The demand on each partition that has a capacity of its own.
        policies: Each policy's figures and jobs, by its name.
        recorded: The real cluster's figures, or None if the trace records no waits. They are a fair
            comparison only if the setting is `real`.
        by_size: Mean waits by the size of the job.
        by_user: Mean waits by user, the largest user first.
        user_cap: The most GPUs that a user could hold, or None if that was not changed.
        max_time: The longest time limit, or None likewise.
        real: Whether this is the real cluster, with nothing changed.
        scored_jobs: The number of jobs that the waits are over. Those that an agent trained on are not.
    """

    load: float
    fault_multiplier: float
    too_large: int
    other_partition: int
    left_out_share: float
    partitions: Mapping[str, Demand]
    policies: Mapping[str, PolicyResult]
    recorded: Recorded | None
    by_size: tuple[Group, ...]
    by_user: tuple[Group, ...]
    user_cap: int | None
    max_time: int | None
    real: bool
    scored_jobs: int


@dataclasses.dataclass(frozen=True)
class Agreement:
    """One policy's waits on the real cluster beside the recorded ones, over the `jobs` that have both.

    An error is the simulated figure over the recorded one, less 1. The `correlation` is Pearson's, by job. Each is
    None where it is undefined. `left_out` counts the jobs that ran in the log, and that the policy can never start.
    """

    jobs: int
    mean: float
    p95: float
    recorded_mean: float
    recorded_p95: float
    mean_error: float | None
    p95_error: float | None
    correlation: float | None
    left_out: int


@dataclasses.dataclass(frozen=True)
class Verdict:
    """How far to trust the replay.

    Attributes:
        gpus: The real cluster's size.
        known_from: "nodes", "real_gpus", the trace's "header", or the "peak" of what its jobs held.
        nearest: The name of the policy that comes nearest to the recorded waits.
        grade: "close", "rough" or "far" for that policy, or "untested" if jobs hardly waited.
        policies: Each policy's agreement with the log.
    """

    gpus: int
    known_from: str
    nearest: str
    grade: str
    policies: Mapping[str, Agreement]


@dataclasses.dataclass(frozen=True)
class Search:
    """The search for `target_wait` under one policy, with the `load`, faults and limits of a setting.

    Attributes:
        gpus: The fewest GPUs that meet the target, or None if no number does.
        tried: For each size that was simulated, its "gpus" and "nodes", the "mean" and "p95" of the wait, the
            number of jobs that were "left_out", and the share of the waiting that was "limited" by a cap or a QOS.
    """

    policy: str
    load: float
    fault_multiplier: float
    user_cap: int | None
    max_time: int | None
    gpus: int | None
    tried: Sequence[Mapping[str, float]]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class ReplayResult(Shown):
    """A replay's figures. It prints as the tables of `jaxcluster replay`, in a notebook too.

    Attributes:
        settings: A result for each combination. The time limit varies fastest, then the cap, the fault rate, the
            load and the cluster.
        notes: How the trace was read, and what was assumed.
        skipped: The number of the trace's rows that are no job of the window, by reason.
        oracles: The names of the policies that read true run times.
        verdict: How near the replay comes to the recorded waits, or None if the trace has none.
        searches: With `target_wait`, what was found for each policy.
    """

    settings: tuple[SettingResult, ...]
    notes: tuple[str, ...]
    skipped: Mapping[str, int]
    oracles: tuple[str, ...]
    verdict: Verdict | None
    searches: tuple[Search, ...]
    _report: Mapping[str, Any]

    @property
    def policies(self) -> Mapping[str, PolicyResult]:
        """Each policy's result under the first setting."""
        return self.settings[0].policies

    def as_dict(self) -> dict[str, Any]:
        """The object that `jaxcluster replay --json` prints."""
        return copy.deepcopy(dict(self._report))

    def tables(self) -> Sequence[Table]:
        return tables.of(self._report)
