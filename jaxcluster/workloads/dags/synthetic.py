"""Made-up queries, with the shapes and task durations that Spark shows on TPC-H."""

import functools
import statistics

import numpy as np

from jaxcluster.workloads.dags.types import LEVELS, Dags, Job, Stage, tabulate

_STAGE_COUNTS = (2, 4, 4, 5, 6, 6, 7, 7, 8, 8, 9, 10, 11, 12, 13, 14, 16, 18)
_QUERIES, _SIZES = 36, (2, 5, 10, 20, 50, 80, 100)  # of the input, in GB
_TASKS_PER_GB, _TABLE_SHARES = (0, 0.2, 1.4, 5.9), (0.3, 0.25, 0.17, 0.28)  # of a stage that reads a table
_SHUFFLE_TASKS = 200
_START_UP = (1400, 160, 0)  # milliseconds added to a FRESH, a FIRST and a later task
_SPREAD = np.exp([statistics.NormalDist(0, 0.3).inv_cdf((i + 0.5) / 9) for i in range(9)])


def _parents(random: np.random.RandomState, count: int) -> list[list[int]]:
    """A tree of joins that grows back from the last stage. Now and then a stage feeds two others."""
    parents: list[list[int]] = [[] for _ in range(count)]
    for stage in reversed(range(count - 1)):
        room = [child for child in range(stage + 1, count) if len(parents[child]) < 2]
        first = room[random.randint(min(len(room), 4))]
        for child in {first, room[random.randint(len(room))] if random.rand() < 0.06 else first}:
            parents[child].append(stage)
    return parents


def _stage(place: int, parents: list[int], tasks: int, usual: float, crowding: float) -> Stage:
    """Each further executor on the job makes a task longer, by `crowding` of its time."""
    typical = usual * (1 + crowding * (np.array(LEVELS) - LEVELS[0]))
    values = np.round((typical[:, None] + _START_UP)[..., None] * _SPREAD).astype(np.int64)
    beginners = np.minimum(np.array(LEVELS) / tasks, 1)
    mean = (beginners * values[:, 1 if parents else 0].mean(1) + (1 - beginners) * values[:, 2].mean(1)).mean()
    return Stage(str(place), parents, tasks, [tuple(level) for level in values], float(mean))


@functools.cache
def synthetic_dags() -> Dags:
    """Always the same: the stream of `RandomState` is frozen."""
    random, jobs = np.random.RandomState(0), []
    for query in range(_QUERIES):
        graph = _parents(random, _STAGE_COUNTS[query % len(_STAGE_COUNTS)])
        tables, luck = random.choice(_TASKS_PER_GB, len(graph), p=_TABLE_SHARES), random.randn(len(graph))
        shuffles = random.rand(len(graph)) < 0.8
        for size in _SIZES:
            stages = [
                _stage(place, parents, _SHUFFLE_TASKS if shuffled else 1, 55 * np.exp(0.9 * z) * size**0.15, 0.02)
                if parents
                else _stage(place, parents, max(2, round(table * size)), 1500 * np.exp(0.35 * z), 0.005)
                for place, (parents, table, z, shuffled) in enumerate(zip(graph, tables, luck, shuffles, strict=True))
            ]
            jobs.append(Job(f"{size}g/{query + 1}", stages))
    return tabulate(jobs)
