"""`Queue-v0`: how long each job waited and ran."""

from collections.abc import Mapping
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np

from jaxcluster.core.policy import Policy
from jaxcluster.envs.queue import runs
from jaxcluster.envs.queue.types import PARTS
from jaxcluster.viz import timeline
from jaxcluster.viz.episode import Match, Step
from jaxcluster.viz.jobs import HOUR, JobsPicture
from jaxcluster.viz.timeline import Spans

_SIZES = (1, 4, 16)  # the largest job of each kind but the last


class QueuePicture(JobsPicture):
    limits: ClassVar[Mapping[str, int]] = {"num_jobs": 2048}
    headline: ClassVar[Mapping[str, str]] = {
        "wait": "mean wait {:,.0f} s",
        "utilization_rate": "utilisation {:.0%}",
        "restarts": "{} restarts",
    }
    kinds = (*(f"running, size up to {size}" for size in _SIZES), f"running, size over {_SIZES[-1]}")

    @staticmethod
    def watch(step: Step) -> dict[str, Any]:
        before, after = step.before.setbacks, step.after.setbacks
        lost = jnp.where(after.count > before.count, after.held - before.held, -1)
        return {"now": step.after.now, "up": step.after.up, "up_before": step.before.up, "lost": lost}

    def __init__(self, match: Match, policy: Policy) -> None:
        super().__init__(match, policy)
        frames, last = self.episode.frames, self.episode.last
        step, struck = np.nonzero(frames["lost"] >= 0)
        fault, started = frames["now"][step], np.flatnonzero(last.started >= 0)
        left = np.where(last.started >= 0, last.started + np.asarray(runs.latest(last)), last.now)

        job = np.append(struck, started)
        start = np.append(fault - frames["lost"][step, struck], last.started[started]) / HOUR
        end, size = np.append(fault, left[started]) / HOUR, last.jobs.size[job] / PARTS
        first = len(last.started) - self.env.num_jobs  # the jobs of a busy start show only in the GPUs in use
        own, hit, arrived = job >= first, struck >= first, np.arange(first, last.arrived)
        self.runs = Spans(job[own] - first, start[own], end[own], np.searchsorted(_SIZES, size[own]))
        self.stays = Spans(arrived - first, last.jobs.submit[arrived] / HOUR, left[arrived] / HOUR, arrived - first)
        self.marks = {"stopped by a fault": (fault[hit] / HOUR, struck[hit] - first, "X")}
        self.used = timeline.total(start, end, size)
        self.working = np.pad(frames["now"], (1, 0)) / HOUR, np.append(frames["up_before"][0], frames["up"]) / PARTS
