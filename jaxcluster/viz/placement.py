"""`Placement-v0`: allocation and fragmentation as demand grows, and how full each node is meanwhile."""

from collections.abc import Mapping
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np

from jaxcluster.core.policy import Policy
from jaxcluster.envs.placement import fragmentation, nodes
from jaxcluster.envs.placement.types import WHOLE
from jaxcluster.viz import canvas
from jaxcluster.viz.episode import Match, Step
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

    def __init__(self, match: Match, policy: Policy) -> None:
        super().__init__(match, policy)
        frames, last = self.episode.frames, self.episode.last
        size = WHOLE * last.nodes.size.astype(int)
        self.demand, allocated = (100 * np.cumsum(frames[name]) / size.sum() for name in ("arrived", "allocated"))
        mix, change = (last.workload or match.params.workload).mix, np.cumsum(frames["fragmenting"], dtype=float)
        fragmented = float(fragmentation.fragmented(mix, last.nodes).sum()) - change[-1] + change
        self.curves = {"allocated": allocated, "free": 100 - allocated}
        self.curves["free but fragmented"] = 100 * fragmented / size.sum()

        self.end, placed = max(self.demand[-1], 1), frames["node"] >= 0
        added = np.zeros((len(size), _COLUMNS))
        column = np.minimum(_COLUMNS * self.demand / self.end, _COLUMNS - 1).astype(int)
        np.add.at(added, (frames["node"][placed], column[placed]), frames["allocated"][placed])
        rows = np.lexsort((last.nodes.kind, -size))[: np.count_nonzero(size)]
        self.sizes, self.fill = size[rows], added[rows].cumsum(1) / size[rows, None]

    def draw(self, panel: Any) -> Legend:
        above, below = panel.subplots(2, sharex=True)
        legend = {}
        for index, (name, curve) in enumerate(self.curves.items()):
            above.plot(self.demand, curve, **canvas.line_style(index))
            legend[name] = canvas.line(**canvas.line_style(index))
        above.set(ylim=(0, 100), ylabel="% of the GPUs")

        shades, extent = canvas.library().colormaps["Blues"], (0, self.end, len(self.sizes), 0)
        below.imshow(self.fill, shades, aspect="auto", vmin=0, vmax=1, extent=extent, interpolation="nearest")
        below.set(xlim=(0, self.end), xlabel="GPUs asked for, % of the cluster's", ylabel="node, largest first")
        canvas.whole_ticks(below.yaxis)
        return legend | {"node half full": canvas.patch(color=shades(0.5)), "full": canvas.patch(color=shades(1.0))}
