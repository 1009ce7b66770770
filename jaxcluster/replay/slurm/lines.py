"""The waiting jobs, in a line for each kind, and the limits that can hold a line."""

import array
import bisect
import dataclasses

import numpy as np

from jaxcluster.replay.slurm.jobs import Kind
from jaxcluster.replay.slurm.nodes import NEVER


@dataclasses.dataclass(slots=True)
class Allowance:
    """What is left of a quota."""

    gpus: float
    jobs: float


class Line:
    """The waiting jobs of one kind, oldest first."""

    def __init__(self, kind: Kind, allowances: list[Allowance]) -> None:
        self.request, self.priority, self.user, self.allowances = kind.request, kind.priority, kind.user, allowances
        self.ages: list[float] = []
        self.jobs: list[int] = []
        self.limits = array.array("q")
        self.scored = 0  # how many of them count in the figures
        self._shortest = NEVER  # no limit is shorter

    def add(self, age: float, job: int, limit: int) -> None:
        place = bisect.bisect(self.ages, age)
        self.ages.insert(place, age)
        self.jobs.insert(place, job)
        self.limits.insert(place, limit)
        self._shortest = min(self._shortest, limit)

    def pop(self, place: int) -> int:
        del self.ages[place], self.limits[place]
        return self.jobs.pop(place)

    def first(self, longest: int) -> int:
        """The place of the first job whose time limit is at most this, or -1."""
        if longest < self._shortest or not self.jobs:
            return -1
        if self.limits[0] <= longest:
            return 0
        limits = np.frombuffer(self.limits, np.int64)
        if place := int((limits <= longest).argmax()):
            return place
        self._shortest = limits.item(limits.argmin())
        return -1

    def is_held(self) -> bool:
        """Whether one more of its jobs would exceed a limit."""
        for left in self.allowances:  # noqa: SIM110  (a generator takes twice as long)
            if left.gpus < self.request.gpus or left.jobs < 1:
                return True
        return False

    def charge(self, jobs: int) -> None:
        """For this many more running jobs."""
        for left in self.allowances:
            left.gpus -= jobs * self.request.gpus
            left.jobs -= jobs
