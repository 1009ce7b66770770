"""`Fleet-v0`: on which type of GPU each job ran."""

from collections.abc import Mapping
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np

from jaxcluster.core.policy import Policy
from jaxcluster.viz import timeline
from jaxcluster.viz.episode import Match, Step
from jaxcluster.viz.jobs import HOUR, JobsPicture
from jaxcluster.viz.timeline import Spans


class FleetPicture(JobsPicture):
    limits: ClassVar[Mapping[str, int]] = {"num_jobs": 1024}
    headline: ClassVar[Mapping[str, str]] = {
        "average_jct": "mean completion time {:.2f} h",
        "utilization_rate": "utilisation {:.0%}",
    }

    @staticmethod
    def watch(step: Step) -> dict[str, Any]:
        before, slots, info, partner = step.before, step.before.slots, step.timestep.info, step.after.last.partner
        return {
            "start": before.time,
            "end": step.after.time,
            "up": before.up.sum(),
            "number": jnp.where(slots.status.active, slots.arrival.number, -1),
            "arrival": slots.arrival.time,
            "lead": slots.arrival.lead,
            "liar": slots.status.liar,
            "ran_on": info["ran_on"].astype(jnp.int8),
            "gpus": slots.status.gang / (1 if partner is None else 1 + (partner >= 0)),
            "jct": jnp.where(info["finished"] >= 0, info["jct"], jnp.inf),
        }

    def __init__(self, match: Match, policy: Policy) -> None:
        super().__init__(match, policy)
        frames, types = self.episode.frames, len(self.env.gpu_types)
        arrival = (frames["arrival"] - frames["lead"].astype(float)) / HOUR
        start, end = frames["start"] / HOUR, np.minimum(frames["end"][:, None] / HOUR, arrival + frames["jct"] / HOUR)

        slot, first, last, job = timeline.stretches(frames["number"])
        self.stays = Spans(job, arrival[first, slot], end[last - 1, slot], job)
        liars = self.stays.where(frames["liar"][first, slot])
        self.marks = {"overstates its speed-up": (liars.start, liars.row, ">")}

        ran = frames["ran_on"] >= 0
        slot, first, last, kind = timeline.stretches(np.where(ran, frames["number"] * types + frames["ran_on"], -1))
        self.runs = Spans(kind // types, start[first], end[last - 1, slot], kind % types)
        self.kinds = [f"on {name}" for name in self.env.gpu_types]
        if types > 1:
            self.kinds = [f"{self.kinds[0]} (slowest)", *self.kinds[1:-1], f"{self.kinds[-1]} (fastest)"]
        self.used = timeline.total(start[np.nonzero(ran)[0]], end[ran], frames["gpus"][ran])
        self.working = np.append(start, frames["end"][-1] / HOUR), np.append(frames["up"], frames["up"][-1])
