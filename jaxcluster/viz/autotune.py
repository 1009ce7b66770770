"""`Autotune-v0`: the load on the pool, how the pool coped, and what the policy did."""

from collections.abc import Mapping
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np

from jaxcluster.envs.autotune.types import ACTIONS, STEPS_PER_DAY
from jaxcluster.viz import canvas, timeline
from jaxcluster.viz.episode import Step
from jaxcluster.viz.picture import Legend, Picture

_QUEUES = ("high", "medium", "low")
_LINE = {"color": canvas.INK, "linewidth": 1}
_BLUE, _ORANGE, _, _PINK, _SKY, _RED, _ = canvas.COLOURS


class AutotunePicture(Picture):
    limits: ClassVar[Mapping[str, int]] = {"max_steps": 32 * STEPS_PER_DAY}
    headline: ClassVar[Mapping[str, str]] = {
        "served_rate": "{:.1%} served",
        "violation_rate": "{:.1%} expired or refused",
        "mean_gpus": "{:,.1f} GPUs on average",
    }
    height = 8.0

    @staticmethod
    def watch(step: Step) -> dict[str, Any]:
        before, after = step.before, step.after
        return {
            "arrived": after.tally.arrived - before.tally.arrived,
            "served": after.tally.served - before.tally.served,
            "failed": after.tally.failed - before.tally.failed,
            "violated": after.tally.violated - before.tally.violated,
            "queues": after.waiting.sum(1),
            "up": after.pool.up,
            "paid": after.pool.size,
            "batch": 2 << after.pool.batch,
            "drift": after.drift,
            "action": jnp.where(step.timestep.info["illegal_action"], 0, jnp.asarray(step.action, jnp.int32)),
        }

    def draw(self, panel: Any) -> Legend:
        frames = self.episode.frames
        load, queues, pool, batch, drift, actions = panel.subplots(6, sharex=True, height_ratios=[5, 4, 4, 3, 2, 6])
        hours = np.arange(len(frames["up"]) + 1) * 24 / STEPS_PER_DAY

        def line(axes: Any, name: str, **style: Any) -> Any:
            return axes.step(hours, np.append(frames[name], frames[name][-1]), where="post", **_LINE | style)[0]

        def stack(axes: Any, layers: Any, colours: list[Any]) -> list[Any]:
            closed = np.pad(layers, [(0, 0), (0, 1)], "edge")
            return axes.stackplot(hours, closed, colors=colours, step="post", linewidth=0)

        legend = {"requests arriving": line(load, "arrived")}
        outcomes = stack(load, [frames[name] for name in ("served", "failed", "violated")], [_SKY, _PINK, _RED])
        legend |= zip(("served", "failed", "expired or refused"), outcomes, strict=True)
        waiting = stack(queues, frames["queues"].T, canvas.ordered_colours(len(_QUEUES))[::-1])
        legend |= zip((f"{name}-priority queue" for name in _QUEUES), waiting, strict=True)
        gpus = stack(pool, [frames["up"], frames["paid"] - frames["up"]], [canvas.PALE, _ORANGE])
        legend |= zip(("GPUs working", "GPUs starting or under repair"), gpus, strict=True)
        line(batch, "batch")
        line(drift, "drift")
        chosen = timeline.stretches(frames["action"][:, None] - 1)
        chosen = timeline.Spans(chosen.kind, hours[chosen.start], hours[chosen.end], chosen.kind)
        timeline.bars(actions, chosen, facecolor=_BLUE)

        load.set(ylim=(0, None), ylabel="requests in\n5 minutes")
        queues.set(ylim=(0, max(queues.get_ylim()[1], 1)), ylabel="requests\nwaiting")
        pool.set(ylim=(0, self.env.max_gpus), ylabel="GPUs")
        canvas.whole_ticks(pool.yaxis)
        batch.set_yscale("log", base=2)
        batch.set_yticks([2, 8, 32], ["2", "8", "32"])
        batch.set(ylim=(1.6, 40), ylabel="batch\nsize")
        drift.set(ylim=(0, 1.05), ylabel="drift")
        actions.set_yticks(range(len(ACTIONS) - 1), ACTIONS[1:], fontsize=8)
        actions.set(xlim=(0, hours[-1]), ylim=(len(ACTIONS) - 1.5, -0.5), xlabel="hours")
        return legend
