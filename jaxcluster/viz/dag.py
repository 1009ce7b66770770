"""`Dag-v0`: which job each executor served, and when the jobs' stages ended. Times are in seconds."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxcluster.core.policy import Policy
from jaxcluster.envs.dag.types import DONE, DOWN, MOVING, RUNNING
from jaxcluster.viz import canvas, timeline
from jaxcluster.viz.episode import MOST_STEPS, Match, Step
from jaxcluster.viz.picture import Legend, Picture
from jaxcluster.viz.timeline import Spans

_MOVES, _IS_DOWN, _FIRST_JOB = range(3)  # what an executor does
_IDLE_ALL = (-1, 0, 2**20)


class _Script(struct.PyTreeNode, Policy):
    """Answers each offer with the next of these actions."""

    actions: Any

    def init(self, observation: Any) -> jax.Array:
        return jnp.int32(0)

    def act(self, key: jax.Array, memory: jax.Array, observation: Any) -> tuple[jax.Array, jax.Array]:
        return memory + (observation.offered > 0), self.actions[jnp.minimum(memory, len(self.actions) - 1)]


def _watch_executors(step: Step) -> dict[str, Any]:
    before, after, post = step.before.cluster, step.after.cluster, step.after.cluster.executors.post
    doing = jnp.select(
        [post.status == RUNNING, post.status == MOVING, post.status == DOWN],
        [_FIRST_JOB + before.number[jnp.minimum(post.job, len(before.number) - 1)], _MOVES, _IS_DOWN],
        -1,
    )
    # After its one event, a step may go on to a later arrival or outage.
    went_on = (step.after.admitted > step.before.admitted) | (step.after.outages.events > step.before.outages.events)
    since = jnp.where(went_on, jnp.clip(before.executors.end, before.now, after.now), after.now)
    ends = jnp.where(before.phase < DONE, step.timestep.info["stage_ends"], -1).max(1)
    stage = {"stage_end": ends.max(), "stage_job": before.number[ends.argmax()]}
    return {"doing": doing.astype(jnp.int16), "since": since, **stage}


class DagPicture(Picture):
    limits: ClassVar[Mapping[str, int]] = {"num_executors": 256, "num_jobs": 256}
    headline: ClassVar[Mapping[str, str]] = {
        "average_jct": "mean completion time {:,.1f} s",
        "makespan": "makespan {:,.0f} s",
    }
    height = 6.6

    @staticmethod
    def watch(step: Step) -> dict[str, Any]:
        return {"action": jnp.ravel(jnp.asarray(step.action)), "offered": step.before.cluster.offer.count > 0}

    def __init__(self, match: Match, policy: Policy) -> None:
        super().__init__(match, policy)
        frames, jobs, now = self.episode.frames, self.episode.last.jobs, self.episode.last.cluster.now
        arrived = np.flatnonzero(jobs.arrival <= now)
        self.stays = Spans(arrived, jobs.arrival[arrived] / 1000, jobs.completion[arrived].clip(0, now) / 1000, arrived)
        events = self._events(match, frames["action"][frames["offered"]])

        since = np.vstack([events["since"].clip(0, now), np.full_like(events["since"][0], now)]) / 1000
        executor, first, last, doing = timeline.stretches(events["doing"][:, : self.env.num_executors])
        self.work = Spans(executor, since[first, executor], since[last, executor], doing)

        # A job's last stage is missing from the events if another job took its slot in the same step.
        ends = np.hstack([(events["stage_end"], events["stage_job"]), (jobs.completion[arrived], arrived)])
        times, owners = np.unique(ends[:, (ends[0] >= 0) & (ends[0] <= now)], axis=1)
        self.stage_ends = times / 1000, owners

    def _events(self, match: Match, actions: np.ndarray) -> dict[str, np.ndarray]:
        """A step spans many events, so the same actions are played again in steps of one event."""
        script = np.full((max(4096, 1 << len(actions).bit_length()), 3), _IDLE_ALL, np.int32)
        script[: len(actions)] = actions
        fine = dataclasses.replace(match, env=dataclasses.replace(self.env, ticks=1, max_steps=2 * MOST_STEPS))
        return fine.play(_Script(script), _watch_executors).frames

    @property
    def tasks(self) -> Spans:
        running = self.work.where(self.work.kind >= _FIRST_JOB)
        return running._replace(kind=running.kind - _FIRST_JOB)

    def draw(self, panel: Any) -> Legend:
        above, below = panel.subplots(2, sharex=True, height_ratios=[3, 2])
        legend, colours = {}, np.resize(canvas.COLOURS, self.env.num_jobs)
        timeline.bars(above, self.tasks, facecolor=colours[self.tasks.kind])
        for name, kind, style in (("moving", _MOVES, {"facecolor": canvas.GREY}), ("down", _IS_DOWN, timeline.DOWN)):
            timeline.bars(above, self.work.where(self.work.kind == kind), **style)
            legend[f"executor {name}"] = canvas.patch(**style)
        timeline.rows(above, self.env.num_executors, "executor")

        served = self.tasks._replace(row=self.tasks.kind)
        timeline.bars(below, self.stays, **timeline.FAINT)
        timeline.bars(below, served, facecolor=colours[served.kind])
        tick = {"linestyle": "", "marker": "|", "color": canvas.INK, "markeredgewidth": 0.7}
        below.plot(*self.stage_ends, **tick, markersize=np.clip(125 / self.env.num_jobs, 1.5, 12))
        legend["job running (colours repeat)"] = canvas.patch(color=colours[0])
        legend["job waiting"] = canvas.patch(**timeline.FAINT)
        legend["end of a stage"] = canvas.line(**tick)
        timeline.rows(below, self.env.num_jobs, "job, in order of arrival")
        below.set(xlim=(0, 1.01 * max(self.stays.end.max(initial=0), 1)), xlabel="seconds")
        return legend
