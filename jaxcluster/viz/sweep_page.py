"""The page of a sweep."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxcluster.agents.curves import OWN
from jaxcluster.agents.sweeps.folder import Member, MemberFolder, SweepFolder, members_of
from jaxcluster.agents.sweeps.results import FEW_SEEDS, UNEQUAL_TASKS, Results, seeds_in_words
from jaxcluster.core.shapes import is_number
from jaxcluster.viz import canvas, learning
from jaxcluster.viz.page import Page, setting
from jaxcluster.viz.run_log import Log

_ROWS, _DRAWN_ROWS, _MOST_VECTORS, _MOST_LABELS = 100, 20, 2000, 8
_DRAWN_CURVES = 5
_SEARCH_SETTINGS = ("search", "samples", "search_seed", "round_size")
_DOT = {"linestyle": "", "marker": "o", "markersize": 4, "color": canvas.COLOURS[4], "markeredgewidth": 0}
_MEAN = {"marker": "D", "markersize": 5, "color": canvas.INK, "linewidth": 1.2}


class _SoFar(Results):
    def winners(self) -> list[Member]:
        """None until they have played their fresh episodes, which is the sweep's last act."""
        best = super().winners()
        return best if all(self.folder.member(member).fresh_scores.exists() for member in best) else []


def _number(value: Any) -> str:
    return canvas.number(value) if is_number(value) else ""


def _interval(figure: Mapping[str, Any]) -> str:
    return f"{_number(figure['low'])} to {_number(figure['high'])}" if is_number(figure["low"]) else "none"


def draw_setting(axes: Any, values: Sequence[Any], scores: Sequence[float], drawn_at_random: bool) -> None:
    """Each member's score over its value. Listed values are evenly spaced, and joined by their means."""
    if drawn_at_random:
        axes.plot(values, scores, **_DOT, rasterized=len(values) > _MOST_VECTORS)
        return
    numeric = all(map(is_number, values))
    labels = {setting(value): value for value in sorted(values, key=None if numeric else setting)}
    places = np.array([*map({label: place for place, label in enumerate(labels)}.get, map(setting, values))])
    axes.plot(places, scores, **_DOT, rasterized=len(values) > _MOST_VECTORS)
    axes.plot(np.bincount(places, scores) / np.bincount(places), **_MEAN, linestyle="-" if numeric else "")
    shown = [canvas.printable(label, 20) for label in labels][:: (stride := -(-len(labels) // _MOST_LABELS))]
    slant = {"rotation": 30, "ha": "right"} if len(shown) * max(map(len, shown)) > 34 else {}
    axes.set_xticks(range(0, len(labels), stride), shown, **slant)
    axes.set_xlim(-0.5, len(labels) - 0.5)


def _by_setting(page: Page, record: Mapping[str, Any], scored: Sequence[tuple[int, float]], metric: str) -> None:
    random, names = record["sweep"]["random"], list(record["configurations"][0])
    page.heading("The effect of each setting")
    with page.charts(f"{metric} against each swept setting", len(names), 3) as all_axes:
        for axes, name in zip(all_axes, names, strict=True):
            values = [record["configurations"][configuration][name] for configuration, _ in scored]
            continuous = name in random and "choice" not in random[name] and all(map(is_number, values))
            draw_setting(axes, values, [score for _, score in scored], continuous)
            if continuous and "log_uniform" in random[name] and min(values) > 0:
                canvas.log_x(axes)
            axes.set(xlabel=canvas.printable(name, 36), ylabel=canvas.printable(metric, 30))
    page.paragraph("A dot is a member. A diamond is the mean at a listed value, over seeds and all other settings.")


def _ranking(
    page: Page, ranking: Sequence[Mapping[str, Any]], scored: Sequence[tuple[int, float]], metric: str
) -> None:
    def values(entry: Mapping[str, Any]) -> list[str]:
        return [setting(entry["settings"][name]) for name in names]

    names = list(ranking[0]["settings"])
    page.heading("Ranking")
    if best := [entry for entry in ranking[:_DRAWN_ROWS] if is_number(entry["mean"])]:
        with page.charts("The best configurations", 1, 1.1 + 0.25 * len(best)) as (axes,):
            places = {entry["configuration"]: place for place, entry in enumerate(best)}
            dots = np.transpose([(score, places[number]) for number, score in scored if number in places])
            legend = {"a seed": axes.plot(*dots.reshape(2, -1), **_DOT, zorder=3)[0]}
            for place, entry in enumerate(best):
                ends = [entry["mean"] if entry[end] is None else entry[end] for end in ("low", "mean", "high")]
                (legend["mean, with its 95% interval"],) = axes.plot(ends, [place] * 3, **_MEAN, markevery=[1])
            labels = [", ".join(values(entry)) for entry in best]
            axes.set_yticks(range(len(best)), [canvas.printable(label, 44) for label in labels])
            axes.set(ylim=(len(best) - 0.5, -0.5), xlabel=canvas.printable(metric, 60))
            axes.set_title(canvas.printable(", ".join(names), 60), x=0, ha="center")
            canvas.legend(axes.figure, legend, loc="outside upper right", ncols=2)
    rows = [
        [
            *(str(entry[name]) for name in ("rank", "configuration")),
            *values(entry),
            seeds_in_words(entry),
            *(_number(entry["mean"]), _number(entry["iqm"]), _interval(entry)),
        ]
        for entry in ranking[:_ROWS]
    ]
    page.table(["rank", "configuration", *names, "seeds", "mean", "IQM", "interval"], rows, left=())
    if len(ranking) > _ROWS:
        page.paragraph(f"These are the best {_ROWS} of {len(ranking):,} configurations.")


def _task(run: MemberFolder) -> Any:
    """What the baselines of its curves depend on."""
    recipe = run.read_recipe()
    return recipe["env"], OWN in str(recipe["config"].get("eval_presets")).split() and recipe["params"]


def _curves(page: Page, folder: SweepFolder, order: Sequence[int], play: bool, note: Callable[[str], None]) -> None:
    """Of the best configurations, as far as they share the first one's environment and so its baselines."""
    record, logs = folder.read(), {}
    runs: list[MemberFolder] = []
    seeds = record["sweep"]["seeds"]
    members = members_of(record["configurations"], seeds)
    for number in order[:_DRAWN_CURVES]:
        own = [folder.member(member) for member in members[number * len(seeds) : (number + 1) * len(seeds)]]
        own = [run for run in own if run.metrics.exists()]
        found = [Log(run.metrics) for run in own]
        if learning.presets_in(found) and (not runs or _task(own[0]) == _task(runs[0])):
            logs[f"configuration {number}"], runs = found, runs + own
    if runs:
        page.heading("Learning curves")
        learning.draw(page, logs, runs[0], play, note)
        page.paragraph("These are the best configurations, each as the mean of its seeds.")


def build(path: Path, episodes: int | None, note: Callable[[str], None]) -> Page:
    folder, page = SweepFolder(path), Page(f"Sweep {path.resolve().name}")
    record, results = folder.read(), _SoFar(folder)
    summary, members, score = results.summary(), results.members(), results.scoring
    metric, seeds, winner = score["metric"], len(record["sweep"]["seeds"]), summary["winner"]
    page.paragraph(
        f"{len(summary['ranking']):,} configurations with {seeds:,} seed(s) each, ranked by {metric} "
        f"({'higher' if score['goal'] == 'max' else 'lower'} is better) on {score['episodes']} episodes. "
        "Intervals are over training seeds."
    )
    if pending := sum(member["status"] == "pending" for member in members):
        page.caution(
            f"In progress or stopped: {len(members) - pending:,} of {len(members):,} members have ended. "
            "Configurations with fewer finished seeds rank behind."
        )
    if winner:
        values = "".join(f", {name} {setting(value)}" for name, value in winner["settings"].items())
        page.paragraph(
            f"The best is configuration {winner['configuration']}{values}. On fresh episodes it scores "
            f"{_number(winner['fresh']['mean'])}; interval over seeds and episodes: {_interval(winner['fresh'])}."
        )
    if seeds < FEW_SEEDS:
        page.caution(f"With {seeds} seed(s) the ranking is rough; use at least {FEW_SEEDS}.")
    if not summary["same_task"]:
        page.caution(f"In this sweep {UNEQUAL_TASKS}.")
    for caution in summary["warnings"]:
        page.caution(f"In this sweep {caution}.")
    scored = [(member["configuration"], member[metric]) for member in members if is_number(member.get(metric))]
    if summary["ranking"]:
        _ranking(page, summary["ranking"], scored, metric)
        _curves(page, folder, [entry["configuration"] for entry in summary["ranking"]], episodes != 0, note)
    if scored and record["configurations"][0]:
        _by_setting(page, record, scored, metric)
    page.heading("Configuration")
    unused = () if record["sweep"]["random"] else _SEARCH_SETTINGS
    page.settings({"sweep": {name: value for name, value in record["sweep"].items() if name not in unused}})
    return page
