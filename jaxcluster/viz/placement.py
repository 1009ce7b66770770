"""`Placement-v0`: allocation and fragmentation as demand grows, and how full each node is meanwhile."""

from collections.abc import Mapping
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np

from jaxcluster.envs.placement import fragmentation, nodes
from jaxcluster.envs.placement.types import WHOLE
from jaxcluster.viz import canvas
from jaxcluster.viz.episode import Step
from jaxcluster.viz.picture import Legend, Picture

_COLUMNS = 260  # of the map of nodes


class PlacementPicture(Picture):
    limits: ClassVar[Mapping[str, int]] = {"num_nodes": 4096}
    headline: ClassVar[Mapping[str, str]] = {"allocation_rate": "{:.2%} of the GPUs allocated"}
    height = 6.0

    @staticmethod
    def watch(step: Step) -> dict[str, Any]:
        info, mix = step.timestep.info, step.timestep.observation.mix
        index = jnp.maximum(info["node"], 0)[None]
        before, after = (fragmentation.fragmented(mix, nodes.at(s.nodes, index))[0] for s in (step.before, step.after))
        return {name: info[name] for name in ("arrived", "allocated", "node")} | {"fragmenting": after - before}

    def draw(self, panel: Any) -> Legend:
        above, below = panel.subplots(2, sharex=True)
        frames, last = self.episode.frames, self.episode.last
        size = WHOLE * last.nodes.size.astype(int)
        demand, allocated = (100 * np.cumsum(frames[name]) / size.sum() for name in ("arrived", "allocated"))
        mix = (last.workload or self.env.default_params.workload).mix
        change = np.cumsum(frames["fragmenting"], dtype=float)
        fragmented = 100 * (np.sum(fragmentation.fragmented(mix, last.nodes)) - change[-1] + change) / size.sum()

        legend = {}
        curves = {"allocated": allocated, "free": 100 - allocated, "free but fragmented": fragmented}
        for index, (name, curve) in enumerate(curves.items()):
            above.plot(demand, curve, **canvas.line_style(index))
            legend[name] = canvas.line(**canvas.line_style(index))
        above.set(ylim=(0, 100), ylabel="% of the GPUs")

        end, placed = max(demand[-1], 1), frames["node"] >= 0
        fill = np.zeros((len(size), _COLUMNS))
        column = np.minimum(_COLUMNS * demand / end, _COLUMNS - 1).astype(int)
        np.add.at(fill, (frames["node"][placed], column[placed]), frames["allocated"][placed])
        rows = np.lexsort((last.nodes.kind, -size))[: np.count_nonzero(size)]
        fill = fill[rows].cumsum(1) / size[rows, None]
        shades = canvas.library().colormaps["Blues"]
        below.imshow(
            fill, shades, aspect="auto", vmin=0, vmax=1, extent=(0, end, len(rows), 0), interpolation="nearest"
        )
        below.set(xlim=(0, end), xlabel="GPUs asked for, % of the cluster's", ylabel="node, largest first")
        canvas.whole_ticks(below.yaxis)
        return legend | {"node half full": canvas.patch(color=shades(0.5)), "full": canvas.patch(color=shades(1.0))}
