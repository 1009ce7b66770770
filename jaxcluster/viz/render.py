"""Several policies on one episode, side by side in one file."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxcluster.core import families, files
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError
from jaxcluster.core.metrics import UNFINISHED
from jaxcluster.viz import canvas, raster
from jaxcluster.viz.picture import Legend, Picture
from jaxcluster.viz.plain import PlainPicture

MOST_POLICIES = 12
_WIDTHS = {1: 9.0, 2: 12.4}  # inches, by the number of columns


def require_drawable(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise UsageError(f"cannot tell the format of {path}: its name must end in {', '.join(_WRITERS)}")
    canvas.library()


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
            legend |= picture.draw(panel)
        _same_scales(panels)
        figure.suptitle(canvas.printable(caption, 120), color=canvas.GREY, fontsize=9)
        if legend:
            _legend_below(figure, legend)
        yield figure


def _svg(figure: Any, file: Any) -> None:
    file.write(canvas.svg(figure).encode())


_WRITERS = {".svg": _svg, ".png": raster.png, ".gif": raster.gif}


def write(path: Path, pictures: Mapping[str, Picture], caption: str) -> None:
    with drawn(pictures, caption) as figure, files.atomic(path, "wb") as file:
        _WRITERS[path.suffix.lower()](figure, file)
