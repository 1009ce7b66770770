"""DAG jobs, and their tables. Times are whole milliseconds."""

import dataclasses
import graphlib
import heapq
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float64, Int32

from jaxcluster.core.errors import UsageError

LEVELS = (5, 10, 20, 40, 50, 60, 80, 100)  # numbers of executors on a job, at which durations are known
WAVES = 3  # a task is its executor's first in the job, its first in the stage, or a later one
FRESH, FIRST, REST = range(WAVES)
MOST_STAGES, MOST_TASKS, LONGEST_TASK, LATEST_ARRIVAL = 128, 500_000, 18 * 3600_000, 10 * 86400_000
MOST_CELLS = 250_000  # jobs times the stages of the largest

Lists = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Stage:
    name: str
    parents: Sequence[int]  # places among the job's stages
    tasks: int
    lists: Sequence[Lists]  # durations for each of the LEVELS; any list may be empty, but not both FRESH and FIRST
    mean: float


@dataclasses.dataclass(frozen=True)
class Job:
    name: str
    stages: Sequence[Stage]
    arrival: int | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Dags:
    """Jobs as arrays. A job's stages come after their parents, and are padded with stages of no tasks.

    Attributes:
        names: The jobs' names.
        edges: True at [job, parent, child] where the child has to wait for that parent.
        tasks: The number of tasks.
        mean: A task's mean time, in milliseconds.
        lists: Where each of a level's three lists starts in `durations`, and its length.
        cold: Whether the list FIRST stands in for FRESH, so that the warm-up must be added.
        durations: All the lists of task times, in milliseconds.
        arrival: Ascending times, in milliseconds. Without them, episodes draw their jobs and times.
    """

    names: tuple[str, ...]
    edges: Bool[np.ndarray, "jobs stages stages"]
    tasks: Int32[np.ndarray, "jobs stages"]
    mean: Float64[np.ndarray, "jobs stages"]
    lists: Int32[np.ndarray, "jobs stages levels 3 2"]
    cold: Bool[np.ndarray, "jobs stages levels"]
    durations: Int32[np.ndarray, " durations"]
    arrival: Int32[np.ndarray, " jobs"] | None = None

    def __len__(self) -> int:
        return len(self.names)

    def sequence(self, jobs: Sequence[int], arrival: Sequence[int]) -> "Dags":
        """A fixed sequence of these jobs.

        Args:
            jobs: Places in `names`, which may repeat.
            arrival: The time of each, in milliseconds.

        Returns:
            Those jobs, in order of arrival.
        """
        order = np.argsort(arrival, kind="stable")
        rows = np.asarray(jobs)[order]
        tables = (table[rows] for table in (self.edges, self.tasks, self.mean, self.lists, self.cold))
        edges, tasks, mean, lists, cold = tables
        names, times = tuple(self.names[row] for row in rows), np.asarray(arrival, np.int32)[order]
        return Dags(names, edges, tasks, mean, lists, cold, self.durations, times)


def mistake(job: str, problem: str) -> UsageError:
    return UsageError(f"job {job[:80]!r}: {problem}")


def _in_order(job: Job) -> list[int]:
    """Parents first, and otherwise as given."""
    sorter = graphlib.TopologicalSorter({place: stage.parents for place, stage in enumerate(job.stages)})
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        cycle = " -> ".join(repr(job.stages[place].name) for place in error.args[1])
        raise mistake(job.name, f"its stages form a cycle: {cycle}") from None
    order: list[int] = []
    ready: list[int] = []
    while sorter.is_active():
        for place in sorter.get_ready():
            heapq.heappush(ready, place)
        order.append(heapq.heappop(ready))
        sorter.done(order[-1])
    return order


def _check(job: Job) -> None:
    if not 1 <= len(job.stages) <= MOST_STAGES:
        raise mistake(job.name, f"it has {len(job.stages):,} stages, and must have 1 to {MOST_STAGES}")
    for stage in job.stages:
        if not 1 <= stage.tasks <= MOST_TASKS:
            raise mistake(
                job.name, f"stage {stage.name!r} has {stage.tasks:,} tasks, and must have 1 to {MOST_TASKS:,}"
            )
        if not all(len(fresh) or len(first) for fresh, first, _ in stage.lists):
            raise mistake(job.name, f"stage {stage.name!r} has no durations for an executor's first task")


def tabulate(jobs: Sequence[Job]) -> Dags:
    for job in jobs:
        _check(job)
    shape = len(jobs), max(len(job.stages) for job in jobs)
    if shape[0] * shape[1] > MOST_CELLS:
        raise UsageError(
            f"{shape[0]:,} jobs of up to {shape[1]} stages are too many: the product's limit is {MOST_CELLS:,}"
        )
    edges, tasks, mean = np.zeros((*shape, shape[1]), bool), np.zeros(shape, np.int32), np.zeros(shape)
    lists, cold = np.zeros((*shape, len(LEVELS), WAVES, 2), np.int32), np.zeros((*shape, len(LEVELS)), bool)
    pieces: list[np.ndarray] = []
    spans: dict[int, tuple[int, int]] = {}  # by identity, so that a list that stands in for others is stored once

    def span(values: np.ndarray) -> tuple[int, int]:
        if id(values) not in spans:
            spans[id(values)] = sum(spans[id(pieces[-1])]) if pieces else 0, len(values)
            pieces.append(values)
        return spans[id(values)]

    for row, job in enumerate(jobs):
        order = _in_order(job)
        for place, stage in enumerate(job.stages[old] for old in order):
            edges[row, [order.index(parent) for parent in stage.parents], place] = True
            tasks[row, place], mean[row, place] = stage.tasks, stage.mean
            cold[row, place] = [not len(fresh) for fresh, _, _ in stage.lists]
            lists[row, place] = [[span(one) for one in _with_fallbacks(*level)] for level in stage.lists]
    dags = Dags(
        tuple(job.name for job in jobs), edges, tasks, mean, lists, cold, np.concatenate(pieces, dtype=np.int32)
    )
    return dags if jobs[0].arrival is None else dags.sequence(range(len(jobs)), [job.arrival or 0 for job in jobs])


def _with_fallbacks(fresh: np.ndarray, first: np.ndarray, rest: np.ndarray) -> Lists:
    first = first if len(first) else fresh
    return fresh if len(fresh) else first, first, rest if len(rest) else first
