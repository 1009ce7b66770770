"""Learning curves on unseen episodes: a chart for each preset, with the baselines on the same episodes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxcluster.agents import curves, rebuild
from jaxcluster.agents.runs import RunFolder
from jaxcluster.core import files
from jaxcluster.core.errors import UsageError
from jaxcluster.core.shapes import Each, Maybe, is_number, require_shape
from jaxcluster.viz import canvas
from jaxcluster.viz.page import Page
from jaxcluster.viz.run_log import Log

_MOST_PRESETS = 6
_BASELINES = Each({"advantage": str, "returns": Each(Maybe(float))})
_CURVES = {"curves": {"episodes": float, "seed": float}}


def over_steps(axes: Any, end: float) -> None:
    axes.set(xlim=(0, 1.02 * max(end, 1)), xlabel="steps of training")
    axes.xaxis.set_major_formatter(canvas.library("ticker").EngFormatter(sep=""))


def presets_in(logs: Sequence[Log]) -> list[str]:
    names = dict.fromkeys(name for log in logs for name in log.names if name.startswith(curves.PREFIX))
    return [name.removeprefix(curves.PREFIX) for name in names][:_MOST_PRESETS]


def _baselines(run: RunFolder, recipe: Any, presets: list[str], play: bool, note: Callable[[str], None]) -> Any:
    """As `train` stored them, or else played now."""
    if run.baselines.exists():
        stored = files.read_json(run.baselines)
        require_shape(stored, _BASELINES, run.baselines)
        return stored
    if not play:
        raise UsageError("none were asked for")
    (env, own), played = rebuild.as_trained(recipe), {}
    by_preset = curves.presets(env, own, presets)
    for name, policy in env.baselines.items():
        note(f"evaluating {name} for the curves")
        played[name] = curves.of_baseline(
            env, policy, by_preset, recipe["curves"]["episodes"], recipe["curves"]["seed"]
        )
    return played


def _mean_curve(logs: Sequence[Log], preset: str) -> tuple[np.ndarray, np.ndarray]:
    """As far as all of them have come."""
    each = [curve for log in logs if len((curve := log.curve(curves.PREFIX + preset))[0])] or [(np.zeros(0),) * 2]
    length = min(len(steps) for steps, _ in each)
    return each[0][0][:length], np.mean([values[:length] for _, values in each], 0)


def draw(
    page: Page, agents: Mapping[str, Sequence[Log]], run: RunFolder, play: bool, note: Callable[[str], None]
) -> None:
    """Each of `agents` is the mean of some logs. The baselines are those of `run`."""
    recipe, logs = run.read_recipe(), [log for some in agents.values() for log in some]
    require_shape(recipe, _CURVES, run.config)
    presets, sentences = presets_in(logs), [f"Each point is the same {recipe['curves']['episodes']:,} unseen episodes."]
    try:
        baselines = _baselines(run, recipe, presets, play, note)
        sentences += ["The baselines played them too."]
        sentences += [f"*{name}: {one['advantage']}." for name, one in baselines.items() if one["advantage"]]
    except UsageError as error:
        if run.baselines.exists():
            raise
        baselines, sentences = {}, [*sentences, f"There are no baselines: {error}."]

    with page.charts("Return on unseen episodes against steps of training", len(presets), 3.8) as all_axes:
        legend = {}
        for axes, preset in zip(all_axes, presets, strict=True):
            for index, (name, some) in enumerate(agents.items()):
                colour = canvas.INK if index == 0 else canvas.ordered_colours(len(agents) - 1)[-index]
                (legend[name],) = axes.plot(*_mean_curve(some, preset), marker=".", color=colour, zorder=9 - index)
            for index, (name, one) in enumerate(baselines.items()):
                if is_number(earned := one["returns"].get(preset)):
                    label = canvas.printable(name, 30) + "*" * bool(one["advantage"])
                    legend[label] = axes.axhline(earned, linewidth=1.1, **canvas.line_style(index))
            over_steps(axes, max(log.steps for log in logs))
            axes.set_title(canvas.printable(preset, 36), loc="left")
        all_axes[0].set_ylabel("mean return of an episode")
        canvas.legend(all_axes[0].figure, legend, loc="outside right upper")
    page.paragraph(" ".join(sentences))
    left = [name for name, some in agents.items() if any(n.startswith(curves.LEFT) for log in some for n in log.names)]
    if left := left + [name for name, one in baselines.items() if one.get("left_jobs")]:
        page.caution(
            f"At some points of these curves jobs were left unfinished, and charged for, by: {', '.join(left)}."
        )
