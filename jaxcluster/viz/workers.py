"""The picture that `Trust-v0` and SENTINEL share: jobs on GPUs, what befell them, and the belief in each worker."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from jaxcluster.core.policy import Policy
from jaxcluster.viz import canvas, timeline
from jaxcluster.viz.episode import Match
from jaxcluster.viz.picture import Legend, Picture

_BEHAVIOURS = ("reliable", "over-reporter", "slow", "adversarial", "degrading")
_MARKS: dict[str, tuple[str, float, str]] = {
    "attack": ("v", 7.5, canvas.INK),
    "passed": ("o", 4, "white"),
    "caught": ("D", 5.5, "white"),
    "poisoned": ("X", 9.5, canvas.INK),
}


class WorkersPicture(Picture):
    """`watch` gives, by job: `ran`, `gpu`, `worker` and each kind of mark; by GPU: `down`, `degraded` and
    `gpu_attack`; by worker: `belief` and `truth`."""

    names: ClassVar[Mapping[str, str]]  # of the kinds of mark and of `degraded`, for the legend
    believed: ClassVar[str]
    styles: ClassVar[Mapping[str, tuple[str, float, str]]] = _MARKS  # of each kind of mark: its shape, size and fill

    def __init__(self, match: Match, policy: Policy) -> None:
        super().__init__(match, policy)
        frames, (behaviour, words) = self.episode.frames, self._behaviours()
        self.gpus, workers = frames["down"].shape[1], len(behaviour)
        self.height = 2.6 + min(max(0.19 * self.gpus, 1.6), 9)

        if workers <= len(canvas.COLOURS):
            self.group = np.arange(workers)
            self.groups = {f"worker {worker}": words[kind] for worker, kind in enumerate(behaviour)}
        else:
            kinds, self.group, counts = np.unique(behaviour, return_inverse=True, return_counts=True)
            self.groups = {words[kind]: f"mean of {count}" for kind, count in zip(kinds, counts, strict=True)}

        runs = timeline.stretches(np.where(frames["ran"], frames["gpu"] * workers + frames["worker"], -1))
        self.job, self.runs = runs.row, runs._replace(row=runs.kind // workers, kind=runs.kind % workers)
        self.middle, self.thickness = timeline.lanes(self.runs)
        self.marks = {kind: [self._place(*event) for event in np.argwhere(frames[kind])] for kind in self.styles}
        self.marks["attack"] += [(step + 0.5, gpu) for step, gpu in np.argwhere(frames["gpu_attack"])]

    def _behaviours(self) -> tuple[np.ndarray, Sequence[str]]:
        """Each worker's, as a number, and the words for those numbers."""
        return self.episode.last.workers.behaviour, _BEHAVIOURS

    def _place(self, step: int, job: int) -> tuple[float, float]:
        """On the job's latest run: at its end, if it is over. A job that has never run is on the top edge."""
        earlier = np.flatnonzero((self.job == job) & (self.runs.start <= step))
        if not len(earlier):
            return step + 0.5, -0.5
        return min(step + 0.5, self.runs.end[earlier[-1]]), self.middle[earlier[-1]]

    def draw(self, panel: Any) -> Legend:
        grid = panel.add_gridspec(2, len(self.groups), height_ratios=[self.height - 2.6, 0.75])
        legend = {name: canvas.patch(color=colour) for name, colour in zip(self.groups, canvas.COLOURS, strict=False)}
        legend |= self._draw_gpus(panel.add_subplot(grid[0, :]))
        return legend | self._draw_beliefs([panel.add_subplot(grid[1, place]) for place in range(len(self.groups))])

    def _draw_gpus(self, axes: Any) -> Legend:
        frames, legend = self.episode.frames, {}
        for kind, style in (("degraded", timeline.FAINT), ("down", timeline.DOWN)):
            if kind in self.names:
                timeline.bars(axes, timeline.stretches(np.where(frames[kind], 0, -1)), height=1, **style)
                legend[self.names[kind]] = canvas.patch(**style)
        colours = np.array(canvas.COLOURS)[self.group[self.runs.kind]]
        timeline.bars(axes, self.runs, self.middle, self.thickness, facecolor=colours, edgecolor="white", linewidth=0.4)
        shrink = min(1, 1.2 * (120 / len(frames["down"])) ** 0.3)
        for kind, (marker, size, fill) in self.styles.items():
            times, places = np.reshape(self.marks[kind], (-1, 2)).T
            legend[self.names[kind]] = timeline.marks(axes, times, places, marker, size * shrink, fill)
        timeline.rows(axes, self.gpus, "GPU")
        axes.set(xlim=(0, len(frames["down"]) + 1), ylim=(self.gpus - 0.4, -0.9), xlabel="step")
        return legend

    def _draw_beliefs(self, row: list[Any]) -> Legend:
        frames, truth = self.episode.frames, {"color": canvas.INK, "linestyle": "--", "linewidth": 1.1}
        steps = np.arange(len(frames["belief"])) + 1
        for group, (axes, title) in enumerate(zip(row, self.groups.items(), strict=True)):
            belief, true = (frames[name][:, self.group == group].mean(1) for name in ("belief", "truth"))
            axes.fill_between(steps, belief, step="post", color=canvas.COLOURS[group], linewidth=0)
            axes.step(steps, true, where="post", **truth)
            axes.set(xlim=(0, len(steps) + 1), ylim=(0, 1.03), yticks=[0, 0.5, 1], xlabel="step")
            axes.set_title("\n".join(title), fontsize=8)
            axes.tick_params(labelleft=group == 0, labelsize=8)
        row[0].set_ylabel(self.believed)
        return {"ledger's belief (filled)": canvas.patch(color=canvas.GREY), "truth": canvas.line(**truth)}
