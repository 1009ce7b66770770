"""The runs of each job in a simulation on the host, with checkpoints and restarts as in `Queue-v0`."""

import numpy as np

from jaxcluster.envs.queue.types import HORIZON, QueueParams
from jaxcluster.replay.schedule import FINISHED, UNFINISHED, Schedule


class Ledger:
    """Jobs go by their row in `submit`."""

    def __init__(self, submit: np.ndarray, duration: np.ndarray, params: QueueParams) -> None:
        self._interval, self._cost = int(params.checkpoint_interval), int(params.checkpoint_cost)
        self._restart_cost, self._submit = int(params.restart_cost), submit
        self.work: list[int] = duration.tolist()  # that is left
        self.unfinished = count = len(submit)
        self._first, self._began = [-1] * count, [-1] * count
        self._held, self._restarts, self._end = [0] * count, [0] * count, [HORIZON] * count

    def begin(self, job: int, now: int, work: int) -> int:
        """Starts a run that is to do this much work, and gives its end."""
        self._began[job] = now
        if self._first[job] < 0:
            self._first[job] = now
        return now + work + (work - 1) // self._interval * self._cost + self._restart_cost * (self._restarts[job] > 0)

    def complete(self, job: int, now: int, work: int) -> None:
        self._stop(job, now)
        self.work[job] -= work
        if not self.work[job]:
            self._end[job] = now
            self.unfinished -= 1

    def interrupt(self, job: int, now: int) -> None:
        """The job keeps the work up to its last checkpoint."""
        working = max(self._stop(job, now) - self._restart_cost * (self._restarts[job] > 0), 0)
        self.work[job] -= working // (self._interval + self._cost) * self._interval
        self._restarts[job] += 1

    def _stop(self, job: int, now: int) -> int:
        seconds = now - self._began[job]
        self._held[job] += seconds
        self._began[job] = -1
        return seconds

    def write(self, schedule: Schedule, numbers: np.ndarray) -> None:
        """A job that has not finished counts with its time up to the horizon."""
        began, end = np.array(self._began, np.int64), np.array(self._end, np.int64)
        held = self._held + np.where(began >= 0, HORIZON - began, 0)
        schedule.status[numbers] = np.where(end < HORIZON, FINISHED, UNFINISHED)
        schedule.start[numbers], schedule.restarts[numbers] = self._first, self._restarts
        schedule.wait[numbers], schedule.held[numbers] = end - self._submit - held, held
