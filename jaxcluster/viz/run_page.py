"""The page of a run."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from jaxcluster.agents import curves
from jaxcluster.agents.runs import RunFolder
from jaxcluster.core.metrics import CHARGED, UNFINISHED, left_jobs
from jaxcluster.core.shapes import is_number
from jaxcluster.viz import canvas, learning, robustness
from jaxcluster.viz.page import Page
from jaxcluster.viz.run_log import Log
from jaxcluster.viz.run_scores import Scores, scores_of

_AGENT = "agent"
_NOT_DRAWN = ("update", "steps", "episodes")
_MOST_CHARTS = 36


def _plot(axes: Any, log: Log, name: str, **style: Any) -> Any:
    steps, values = log.curve(name)
    return axes.plot(steps, values, marker="." if len(steps) < 30 else "", **style)[0]


def _returns(scores: Scores) -> dict[str, float]:
    """Best first."""
    means = {name: figures.get("return", {}).get("mean") for name, figures in scores.policies.items()}
    return dict(sorted(((name, mean) for name, mean in means.items() if is_number(mean)), key=lambda pair: -pair[1]))


def _draw_learning(axes: Any, log: Log, scores: Scores) -> None:
    legend = {"agent in training": _plot(axes, log, "return", color=canvas.INK, linewidth=1.5, zorder=3)}
    for index, (name, mean) in enumerate(_returns(scores).items()):
        label = f"{canvas.printable(name, 30)}{'*' * (name in scores.advantages)}: {canvas.number(mean)}"
        if name == _AGENT:
            style = {"marker": "*", "markersize": 13, "color": canvas.INK, "markeredgecolor": "white", "zorder": 4}
            (legend[f"final {label}"],) = axes.plot(log.steps, mean, linestyle="", **style)
        else:
            legend[label] = axes.axhline(mean, linewidth=1.3, **canvas.line_style(index))
    learning.over_steps(axes, log.steps)
    axes.set_ylabel("mean return of an episode")
    canvas.legend(axes.figure, legend, loc="outside right upper")


def _in_training(page: Page, log: Log, scores: Scores, recipe: Mapping[str, Any]) -> None:
    """For a run that has no curve on unseen episodes."""
    with page.charts("Return against steps of training, with the baselines", 1, 3.8) as (axes,):
        _draw_learning(axes, log, scores)
    starred = [f"*{name}: {advantage}." for name, advantage in scores.advantages.items()]
    page.paragraph(" ".join([scores.source, *starred]))
    curriculum = recipe["config"].get("curriculum")
    if curriculum not in ("adaptive", "fixed") or "episodes_seen" in log.names or robustness.moved_dials(log, recipe):
        page.caution(
            "The logged return is at the curriculum's difficulty, which may be easier or harder than that of the "
            "baselines. So it need not rise as the agent improves."
        )
    if recipe["env"]["reward"]:
        page.caution(
            f"The logged return is in the run's own reward, {recipe['env']['reward']}. "
            "The baselines and the final agent are scored by the environment's."
        )


def _dials(page: Page, log: Log, dials: list[str]) -> None:
    with page.charts("The curriculum's dials against steps of training", 1, 2.4) as (axes,):
        legend = {
            name.replace("_", " "): _plot(axes, log, name, **canvas.line_style(index))
            for index, name in enumerate(dials)
        }
        learning.over_steps(axes, log.steps)
        axes.set(ylim=(-0.1, 2.1), yticks=[0, 1, 2], yticklabels=["calm, 0", "the run's own, 1", "harsh, 2"])
        canvas.legend(axes.figure, legend, loc="outside right upper")


def _cells(figures: list[Mapping[str, Any]]) -> list[str]:
    """One metric's, all with the same number of digits."""
    pairs = [(figure.get("mean"), figure.get("high")) for figure in figures]
    largest = max((abs(mean) for mean, _ in pairs if mean is not None), default=0)
    form = f",.{3 if largest < 10 else 2 if largest < 100 else 1}f"
    return [
        "" if mean is None else f"{mean:{form}}" + ("" if high is None else f" ±{high - mean:{form}}")
        for mean, high in pairs
    ]


def _table(page: Page, scores: Scores) -> None:
    page.heading("Scores")
    page.paragraph("Means with 95% intervals, at the run's own parameters.")
    names, metrics = list(scores.policies), dict.fromkeys(name for own in scores.policies.values() for name in own)
    rows = [[metric, *_cells([scores.policies[name].get(metric, {}) for name in names])] for metric in metrics]
    page.table(["", *names], rows)


def _other_curves(page: Page, log: Log, names: list[str]) -> None:
    page.heading("The rest of the log")
    with page.charts("Metrics and losses against steps of training", len(names), 1.8) as all_axes:
        for axes, name in zip(all_axes, names, strict=True):
            _plot(axes, log, name, color=canvas.COLOURS[0], linewidth=1)
            learning.over_steps(axes, log.steps)
            axes.set_title("return in training" if name == "return" else canvas.printable(name, 36), loc="left")


def build(folder: Path, episodes: int | None, note: Callable[[str], None]) -> Page:
    run = RunFolder(folder)
    recipe, log, page = run.read_recipe(), Log(run.metrics), Page(f"Run {folder.resolve().name}")
    scores, planned = scores_of(run, recipe, episodes, note), recipe["config"].get("steps")
    if is_number(planned) and log.steps < planned:
        page.caution(f"{recipe['env']['id']}. In progress or stopped: {log.steps:,} of {planned:,} steps are logged.")
    else:
        page.paragraph(f"{recipe['env']['id']}, trained for {log.steps:,} steps.")
    cut = [name for name, figures in scores.policies.items() if left_jobs(figures)]
    if cut := cut + ["the agent in training"] * bool(log.curve(UNFINISHED)[1].any()):
        page.caution(f"Jobs were left unfinished by {', '.join(cut)}; {CHARGED}.")
    page.heading("Learning curve")
    unseen = [curves.PREFIX + preset for preset in learning.presets_in([log])]
    if unseen:
        learning.draw(page, {_AGENT: [log]}, run, episodes != 0, note)
    else:
        _in_training(page, log, scores, recipe)
    dials, shares = [name for name in log.names if name.endswith("_dial")], robustness.share_columns(log)
    if dials or shares:
        page.heading("Curriculum")
    if dials:
        _dials(page, log, dials)
    if shares:
        robustness.draw_shares(page, log)
    if episodes or (episodes is None and robustness.moved_dials(log, recipe)):
        robustness.draw_map(page, run, episodes, note)
    if scores.policies:
        _table(page, scores)
    if others := [name for name in log.names if name not in (*_NOT_DRAWN, *dials, *shares, *(unseen or ["return"]))]:
        _other_curves(page, log, others[:_MOST_CHARTS])
    page.heading("Configuration")
    own = {name: value for name, value in recipe["env"].items() if name != "options"}
    page.settings(
        {
            "environment": own | recipe["env"]["options"] | recipe["params"],
            "training": recipe["config"]
            | {
                "network": recipe["network"],
                "own_curriculum": recipe.get("curriculum"),
                "init_from": recipe.get("init_from"),
            },
            "versions": versions if isinstance(versions := recipe.get("versions"), dict) else {},
        }
    )
    return page
