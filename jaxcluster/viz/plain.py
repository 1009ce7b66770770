"""The picture of any environment: its reward, its return and the numbers in its `info`, step by step."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxcluster.core.policy import Policy
from jaxcluster.core.trees import is_key, named_leaves
from jaxcluster.viz import canvas
from jaxcluster.viz.episode import Match, Step
from jaxcluster.viz.picture import Legend, Picture

_MOST_TERMS = 10


class PlainPicture(Picture):
    @staticmethod
    def watch(step: Step) -> dict[str, Any]:
        info = named_leaves(step.timestep.info).items()
        terms = [(f"info: {name}", value) for name, value in info if not jnp.shape(value) and not is_key(value)]
        return {"reward": step.timestep.reward, **dict(terms[:_MOST_TERMS])}

    def __init__(self, match: Match, policy: Policy) -> None:
        super().__init__(match, policy)
        frames = self.episode.frames
        self.curves = {"return so far": self.episode.returns, "reward": frames["reward"]} | frames
        self.height = 1.2 + 1.05 * len(self.curves)

    def draw(self, panel: Any) -> Legend:
        steps = np.arange(len(self.episode.returns) + 1)
        for axes, (name, values) in zip(
            panel.subplots(len(self.curves), sharex=True), self.curves.items(), strict=True
        ):
            axes.step(steps, np.append(values, values[-1]).astype(float), where="post", color=canvas.COLOURS[0])
            axes.set_title(canvas.printable(name, 60), loc="left")
        axes.set(xlim=(0, steps[-1]), xlabel="step")
        canvas.whole_ticks(axes.xaxis)
        return {}
