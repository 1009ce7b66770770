"""A run over its environment's dials: where its episodes were spent, and how its agent does at each point."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxcluster.agents import curves
from jaxcluster.agents.loading import Run, load_run
from jaxcluster.agents.runs import RunFolder
from jaxcluster.analysis.grid import Grid, evaluate_grid
from jaxcluster.analysis.results import left_jobs
from jaxcluster.core import dials
from jaxcluster.core.errors import UsageError
from jaxcluster.core.evaluation import SEED
from jaxcluster.core.lineup import lineup
from jaxcluster.core.metrics import CHARGED
from jaxcluster.core.policy import rivals
from jaxcluster.viz import canvas, learning
from jaxcluster.viz.page import Page
from jaxcluster.viz.run_log import Log

_AGENT = "the agent"
_ENDS = {dials.CALM: ", calm", dials.OWN: ", own", dials.HARSH: ", harsh"}
_MARKS = [f"{mark:g}{_ENDS.get(mark, '')}" for mark in dials.MARKS]
_MOST_DIALS, _LEAST_EPISODES = 24, 64
_DARK = 0.6  # of the colour scale, beyond which a cell needs white text


def share_columns(log: Log) -> list[str]:
    return [name for name in log.names if name.startswith(dials.SHARES)]


def moved_dials(log: Log, recipe: Mapping[str, Any]) -> bool:
    """Whether the run's curriculum moved any. Release 0.1 logged no shares."""
    logged = any(name.startswith(dials.SHARES) or name.endswith("_dial") for name in log.names)
    return logged or recipe["config"].get("curriculum") == "uniform"


def draw_shares(page: Page, log: Log) -> None:
    """For each dial, the shares of the episodes near each of its marks, stacked."""
    names = list(dict.fromkeys(name.split("/")[1] for name in share_columns(log)))[:_MOST_DIALS]
    colours = canvas.ordered_colours(len(dials.MARKS))
    with page.charts("Where on each dial the episodes were, against steps of training", len(names), 2.6, 2) as all_axes:
        for axes, name in zip(all_axes, names, strict=True):
            each = [log.curve(dials.share_column(name, mark)) for mark in dials.MARKS]
            if len({len(steps) for steps, _ in each}) > 1:
                raise UsageError(f"the log is damaged: some rows lack a part of {dials.SHARES}{name}")
            axes.stackplot(each[0][0], [shares for _, shares in each], colors=colours, linewidth=0)
            learning.over_steps(axes, log.steps)
            axes.set_ylim(0, 1)
            axes.yaxis.set_major_formatter("{x:.0%}")
            axes.set_title(f"{canvas.printable(name, 30)} dial", loc="left")
        all_axes[0].set_ylabel("share of the episodes")
        legend = {label: canvas.patch(color=colour) for label, colour in zip(_MARKS[::-1], colours[::-1], strict=True)}
        canvas.legend(all_axes[0].figure, legend, loc="outside right upper")
    page.paragraph("Where the curriculum spent its episodes. Each episode counts at the nearest of five marks.")


def _grids(run: Run, episodes: int, note: Callable[[str], None]) -> list[Grid]:
    """One for each two dials in turn, with the others at the run's own parameters."""
    dials.require_dials(run.env, run.params, "a robustness map")
    if not (scripts := rivals(run.env.baselines)):
        raise UsageError("the environment has no baseline to set the agent against")
    policies, names = {_AGENT: run.policy, **lineup(scripts)}, [f"{dial.name}_dial" for dial in run.env.dials]
    pairs = [dict.fromkeys(names[first : first + 2], dials.MARKS) for first in range(0, len(names), 2)]
    return [evaluate_grid(run.env, policies, pair, episodes, SEED.default, run.params, log=note) for pair in pairs]


def _margins(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The agent's return less the best script's, and that script's name, each with the first dial along a row."""
    scripts = list(dict.fromkeys(point.policy for point in grid.points if point.policy != _AGENT))
    theirs = np.array([grid.returns(name) for name in scripts])
    margins, best = grid.returns(_AGENT) - theirs.max(0), np.array(scripts)[theirs.argmax(0)]
    return np.atleast_2d(margins.T), np.atleast_2d(best.T)


def _heat_map(axes: Any, names: Sequence[str], margins: np.ndarray, best: np.ndarray, limit: float) -> Any:
    mesh = axes.pcolormesh(margins, cmap="RdBu", vmin=-limit, vmax=limit, edgecolors="white", linewidth=1)
    form = f"+,.{3 if limit < 10 else 1}f"
    for (row, column), margin in np.ndenumerate(margins):
        style = {"ha": "center", "color": "white" if abs(margin) > _DARK * limit else canvas.INK}
        axes.text(column + 0.5, row + 0.5, format(margin, form), va="bottom", **style)
        axes.text(column + 0.5, row + 0.45, canvas.printable(best[row, column], 12), va="top", fontsize=7, **style)
    axes.set_yticks([])
    for axis, name in zip((axes.xaxis, axes.yaxis), names, strict=False):
        axis.set_ticks(np.arange(len(_MARKS)) + 0.5, _MARKS)
        axis.set_label_text(canvas.printable(name.removesuffix("_dial"), 30) + " dial")
    axes.grid(visible=False)
    return mesh


def draw_map(page: Page, folder: RunFolder, episodes: int | None, note: Callable[[str], None]) -> None:
    """By default it plays as many episodes at each point as a learning curve has, but at least 64."""
    page.heading("Robustness")
    try:
        run = load_run(folder.path)
        grids = _grids(run, episodes or max(curves.episodes(run.env, run.config), _LEAST_EPISODES), note)
    except UsageError as error:
        page.paragraph(f"There is no map: {error}.")
        return
    maps = [_margins(grid) for grid in grids]
    limit = max(np.abs(np.nan_to_num(margins, posinf=0, neginf=0)).max() for margins, _ in maps) or 1.0
    height = 4.2 if len(run.env.dials) > 1 else 1.8
    with page.charts("The agent's return less the best script's, over the dials", len(maps), height, 2) as all_axes:
        for axes, grid, (margins, best) in zip(all_axes, grids, maps, strict=True):
            mesh = _heat_map(axes, list(grid.axes), margins, best, limit)
        bar = all_axes[0].figure.colorbar(mesh, ax=all_axes, label="agent less best script", pad=0.02)
        bar.solids.set(rasterized=False, edgecolor="face")  # the page holds no images
    scripts = rivals(run.env.baselines)
    sentences = [
        "Each cell has the agent's mean return less that of the best script there, which it names.",
        f"All played the same {grids[0].episodes:,} episodes at each point, so a small margin may be chance.",
        f"The scripts are {', '.join(scripts)}.",
        *[f"{name}: {policy.advantage}." for name, policy in scripts.items() if policy.advantage],
        *["A dial that a map does not show is at the run's own parameters."] * (len(grids) > 1),
    ]
    page.paragraph(" ".join(sentences))
    if left := dict.fromkeys(point.policy for grid in grids for point in grid.points if left_jobs(point.metrics)):
        page.caution(f"At some points jobs were left unfinished by {', '.join(left)}; {CHARGED}.")
