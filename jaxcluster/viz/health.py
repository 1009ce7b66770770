"""`Health-v0`: what each node did, and its hidden defect beside what the evidence says of it."""

from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.envs.health import beliefs
from jaxcluster.envs.health.beliefs import Beliefs
from jaxcluster.envs.health.observe import observe
from jaxcluster.envs.health.types import Defect, Observation, Order
from jaxcluster.viz import canvas, timeline
from jaxcluster.viz.episode import Step
from jaxcluster.viz.picture import Legend, Picture

_BLUE, _ORANGE, _GREEN, _PINK, _SKY, _RED, _YELLOW = canvas.COLOURS
_DOINGS = {"in a gang": canvas.PALE, "filler": _SKY, "idle": _YELLOW, "tested": _BLUE, "under repair": canvas.INK}
_DEFECTS = {Defect.LEMON: _ORANGE, Defect.SLOW: _GREEN, Defect.CORRUPT: _PINK, Defect.LIAR: _RED}
_LEVELS = (0.05, 0.2, 0.6)  # of the belief
_MOST_ROWS = 48


@jax.jit
def _believed(observations: Observation) -> jax.Array:
    """[hours, nodes]: the chance of any defect under the posterior of `bayes`, whichever policy played."""

    def step(believed: Beliefs, seen: Observation) -> tuple[Beliefs, jax.Array]:
        believed = believed.after(seen)
        return believed, beliefs.expected(believed.chances, np.ones_like(beliefs.HARM))

    return jax.lax.scan(step, Beliefs.first(jax.tree.map(lambda leaf: leaf[0], observations)), observations)[1]


class HealthPicture(Picture):
    limits: ClassVar[Mapping[str, int]] = {"num_nodes": 2048, "max_steps": 8760}
    headline: ClassVar[Mapping[str, str]] = {"goodput": "{:.1%} goodput", "gang_uptime": "gangs up {:.1%}"}
    height = 9.0

    @staticmethod
    def watch(step: Step) -> dict[str, Any]:
        seen = observe(step.after)
        nodes = seen.nodes
        repair = nodes.repaired | ((nodes.away == Order.REPAIR) & (nodes.job_size == 0))
        kinds = [nodes.last_gang >= 0, nodes.job_size > 0, repair, (nodes.away > 0) | (nodes.test_ended > 0)]
        doing = jnp.select(kinds, [0, 1, 4, 3], 2).astype(jnp.int8)
        return {"seen": seen, "doing": doing, "defect": step.before.nodes.defect.astype(jnp.int8)}

    def draw(self, panel: Any) -> Legend:
        frames: Any = self.episode.frames
        doing, defect = frames["doing"], frames["defect"]
        self.belief = np.asarray(_believed(frames["seen"]))
        everyone, few = panel.subplots(2, sharex=True, height_ratios=[2, 3])
        legend: Legend = {}
        spans = timeline.stretches(doing)
        for kind, (name, colour) in enumerate(_DOINGS.items()):
            timeline.bars(everyone, spans.where(spans.kind == kind), height=1, facecolor=colour)
            legend[name] = canvas.patch(color=colour)
        timeline.rows(everyone, doing.shape[1], "node")

        interest = defect.any(0) + self.belief.max(0)
        self.shown = np.sort(np.argsort(-interest, kind="stable")[: min(_MOST_ROWS, (interest > _LEVELS[1]).sum())])
        truth = timeline.stretches(defect[:, self.shown] - 1)
        for kind, colour in _DEFECTS.items():
            own = truth.where(truth.kind == kind - 1)
            timeline.bars(few, own, own.row - 0.21, 0.42, facecolor=colour)
            legend[kind.name.lower()] = canvas.patch(color=colour)
        belief = timeline.stretches(np.searchsorted(_LEVELS, self.belief[:, self.shown]) - 1)
        for kind, (level, grey) in enumerate(zip(_LEVELS, ("0.8", "0.55", "0.25"), strict=True)):
            own = belief.where(belief.kind == kind)
            timeline.bars(few, own, own.row + 0.21, 0.42, facecolor=grey)
            legend[f"believed over {level:.0%}"] = canvas.patch(color=grey)
        few.set_yticks(range(len(self.shown)), map(str, self.shown), fontsize=7)
        few.set(xlim=(0, len(doing)), ylim=(max(len(self.shown), 1) - 0.5, -0.5), xlabel="hours")
        few.set_ylabel("defective or suspected node:\nthe truth, above the belief")
        return legend
