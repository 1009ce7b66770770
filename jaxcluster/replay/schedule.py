"""What a simulation gives."""

import dataclasses
from collections.abc import Callable

import numpy as np

STATUSES = ("finished", "unfinished", "too_large", "other_partition", "over_limit")
FINISHED, UNFINISHED, TOO_LARGE, OTHER_PARTITION, OVER_LIMIT = range(5)
CAUSES = ("no_free_gpus", "scattered", "limit", "reservation")
NO_FREE_GPUS, SCATTERED, LIMIT, RESERVATION = range(4)

Progress = Callable[[float, int], None]  # gets the finished share of the jobs, and how many wait or run


def quietly(share: float, backlog: int) -> None:
    """The `Progress` of a caller who gave none."""


@dataclasses.dataclass
class Schedule:
    """What became of each job of the trace, under one policy and setting. Times are in seconds."""

    status: np.ndarray  # an index into STATUSES
    start: np.ndarray  # the first one, or -1
    wait: np.ndarray  # in the queue, before all its runs
    held: np.ndarray  # on GPUs, in all its runs
    restarts: np.ndarray
    faults: int = 0
    causes: list[int] | None = None  # the scored jobs' waiting time by CAUSES, if the simulation counted it

    @classmethod
    def blank(cls, jobs: int) -> "Schedule":
        return cls(np.full(jobs, OTHER_PARTITION, np.int8), np.full(jobs, -1, np.int32), *np.zeros((3, jobs), np.int32))

    @property
    def simulated(self) -> np.ndarray:
        return self.status <= UNFINISHED
