"""The picture that `Fleet-v0` and `Queue-v0` share: a row for each job, above the totals. Times are in hours."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxcluster.viz import canvas, timeline
from jaxcluster.viz.picture import Legend, Picture
from jaxcluster.viz.timeline import Spans

HOUR = 3600


class JobsPicture(Picture):
    height = 7.0

    stays: Spans  # from each job's arrival until it left
    runs: Spans
    kinds: Sequence[str]  # of run, in their order
    marks: dict[str, tuple[np.ndarray, np.ndarray, str]]  # times, rows and a marker
    used: tuple[np.ndarray, np.ndarray]  # times, and GPUs from each on
    working: tuple[np.ndarray, np.ndarray]

    @property
    def waiting(self) -> tuple[np.ndarray, np.ndarray]:
        starts, ends = np.append(self.stays.start, self.runs.start), np.append(self.stays.end, self.runs.end)
        return timeline.total(starts, ends, np.repeat([1, -1], [len(self.stays.row), len(self.runs.row)]))

    def draw(self, panel: Any) -> Legend:
        above, between, below = panel.subplots(3, sharex=True, height_ratios=[5, 1, 1.2])
        colours = canvas.ordered_colours(len(self.kinds))
        timeline.bars(above, self.stays, **timeline.FAINT)
        shades = [colours[kind] for kind in self.runs.kind]
        timeline.bars(above, self.runs, facecolor=shades, edgecolor=shades, linewidth=0.3)  # so that short runs show
        timeline.rows(above, self.env.num_jobs, "job, in order of arrival")
        legend = {"waiting": canvas.patch(**timeline.FAINT)}
        legend |= {name: canvas.patch(color=colour) for name, colour in zip(self.kinds, colours, strict=True)}
        legend |= {name: timeline.marks(above, *marks, size=7.5) for name, marks in self.marks.items()}

        between.fill_between(*self.waiting, step="post", color=canvas.GREY, linewidth=0)
        between.set(ylim=(0, 1.05 * max(self.waiting[1].max(), 1)), ylabel="jobs\nwaiting")
        canvas.whole_ticks(between.yaxis)

        used = below.fill_between(*self.used, step="post", color=canvas.COLOURS[4], linewidth=0)
        (working,) = below.step(*self.working, where="post", color=canvas.INK, linewidth=1)
        end = max(self.stays.end.max(initial=0), 1 / 60)
        below.set(xlim=(-0.01 * end, 1.01 * end), ylim=(0, None), xlabel="hours", ylabel="GPUs")
        return legend | {"GPUs in use": used, "GPUs working": working}
