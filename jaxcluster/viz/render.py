"""Several policies on one episode, side by side in one file."""

import contextlib
import dataclasses
import functools
import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxcluster.analysis.policies import WARNING, Log, Policies, by_name, only_warnings, resolve_env, resolve_policies
from jaxcluster.core import families, files
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError
from jaxcluster.core.evaluation import EPISODES, SEED
from jaxcluster.core.metrics import CHARGED, UNFINISHED
from jaxcluster.viz import canvas, raster
from jaxcluster.viz.episode import Match
from jaxcluster.viz.picture import Legend, Picture
from jaxcluster.viz.plain import PlainPicture

MOST_POLICIES = 12
_EPISODE = dataclasses.replace(EPISODES, default=0, low=0, high=EPISODES.high - 1)
_WIDTHS = {1: 9.0, 2: 12.4}  # inches, by the number of columns


if TYPE_CHECKING:
    from matplotlib.figure import Figure

    class EpisodeFigure(Figure):
        scores: dict[str, dict[str, float]]


def picture_of(env: Environment) -> type[Picture]:
    kind = families.picture(env) or PlainPicture
    if not (isinstance(kind, type) and issubclass(kind, Picture)):
        raise UsageError(f"the picture of {env.id} must be a subclass of jaxcluster.viz.Picture, not {kind!r}")
    for size, most in kind.limits.items():
        if (value := getattr(env, size)) > most:
            raise UsageError(f"{size} is {value:,}, and a picture has room for {most:,}")
    return kind


def _title(name: str, picture: Picture) -> str:
    columns = picture.episode.columns()
    figures = ", ".join(form.format(columns[metric]) for metric, form in picture.headline.items())
    left = " (jobs unfinished)" * bool(columns.get(UNFINISHED))
    return f"{canvas.printable(name, 40)}: return {canvas.number(columns['return'])}{left}\n{figures}".strip()


def _same_scales(panels: list[Any]) -> None:
    for alike in zip(*(panel.axes for panel in panels), strict=True):
        for limits in ("xlim", "ylim"):
            ends = np.array([getattr(axes, f"get_{limits}")() for axes in alike])
            widest = sorted([ends.min(), ends.max()], reverse=bool(ends[0, 0] > ends[0, 1]))
            for axes in alike:
                axes.set(**{limits: widest})


def _legend_below(figure: Any, legend: Legend) -> None:
    """In as few lines as fit, with room to spare for a browser's wider font."""
    for lines in range(1, len(legend) + 1):
        figure.legends.clear()
        made = canvas.legend(figure, legend, loc="outside lower center", ncols=-(-len(legend) // lines))
        if made.get_window_extent().width < 0.95 * figure.bbox.width:
            return


@contextlib.contextmanager
def drawn(pictures: Mapping[str, Picture], caption: str) -> Iterator[Any]:
    columns = min(len(pictures), 2)
    rows, height = -(-len(pictures) // columns), max(picture.height for picture in pictures.values())
    with canvas.figure(_WIDTHS[columns], rows * height + 1) as figure:
        panels = list(figure.subfigures(rows, columns, squeeze=False).flat)[: len(pictures)]
        legend: Legend = {}
        for panel, (name, picture) in zip(panels, pictures.items(), strict=True):
            panel.suptitle(_title(name, picture), fontsize=11)
            if not isinstance(entries := picture.draw(panel) or {}, Mapping):
                raise UsageError(f"{type(picture).__name__}.draw must return None, or a dict of artists by label")
            legend |= entries
        _same_scales(panels)
        figure.suptitle(canvas.printable(caption, 120), color=canvas.GREY, fontsize=9)
        if legend:
            _legend_below(figure, legend)
        yield figure


def _svg(figure: Any, file: Any) -> None:
    file.write(canvas.svg(figure).encode())


_WRITERS = {".svg": _svg, ".png": raster.png, ".gif": raster.gif}


def _png_of(figure: Any) -> bytes:
    file = io.BytesIO()
    raster.png(figure, file)
    return file.getvalue()


def render(
    env: Environment | str,
    policies: Policies | None = None,
    seed: int = 0,
    episode: int = 0,
    params: Any = None,
    *,
    out: files.Location | None = None,
    overwrite: bool = False,
    title: str | None = None,
    greedy: bool = False,
    network: Any = None,
    log: Log = only_warnings,
) -> "EpisodeFigure":
    """Draws one episode, with a panel for each policy. It needs the `viz` extra.

    An environment with no picture of its own gets curves of its reward, its return and the numbers in its `info`.

    Args:
        env: An environment or its id.
        policies: As for `compare`, and 12 at most.
        seed: As for `evaluate`.
        episode: Which of that seed's episodes to draw.
        params: The parameters, the name of a preset, or a dictionary of changes to the defaults.
        out: A file to write too, whose name ends in .svg, .png or .gif.
        overwrite: Replace that file if it exists.
        title: Stands above the panels in place of the environment's id.
        greedy: As for `compare`.
        network: As for `compare`.
        log: As for `compare`.

    Returns:
        A matplotlib figure, which shows in a notebook. Its `scores` has each policy's return, length and metrics.
    """
    seed, episode, path = SEED.cast("seed", seed), _EPISODE.cast("episode", episode), None if out is None else Path(out)
    if path is not None and path.suffix.lower() not in _WRITERS:
        raise UsageError(f"cannot tell the format of {path}: its name must end in {', '.join(_WRITERS)}")
    if path is not None and not overwrite:
        files.require_new(path)
    canvas.library()
    env, params = resolve_env(env, params)
    match = Match(env.episodic(own_reward=True), params, seed, episode)
    picture, named = picture_of(match.env), by_name(policies, env)
    if len(named) > MOST_POLICIES:
        raise UsageError(f"a picture has room for {MOST_POLICIES} policies, not {len(named)}")
    found = resolve_policies(named, env, greedy, network, log, params)
    if path is not None:
        files.prepare_output(path)
    pictures = {}
    for name, policy in found.items():
        log(f"playing {name}")
        pictures[name] = picture(match, policy)
    with drawn(pictures, f"{title or env.id or type(env).__name__}, episode {episode} of seed {seed}") as figure:
        if path is None:
            figure.canvas.draw()  # which makes the ticks, while our style holds
        else:
            with files.atomic(path, "wb") as file:
                _WRITERS[path.suffix.lower()](figure, file)
    figure.scores = {name: one.episode.columns() for name, one in pictures.items()}
    figure._repr_png_ = functools.partial(_png_of, figure)
    if cut := [name for name, row in figure.scores.items() if row.get(UNFINISHED)]:
        log(f"{WARNING}{', '.join(cut)} left jobs unfinished; {CHARGED}")
    return figure
