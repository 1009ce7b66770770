"""A figure as a PNG, or as a GIF in which its time passes."""

from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from jaxcluster.core.errors import import_extra
from jaxcluster.viz import canvas

_FRAMES, _MILLISECONDS, _PAUSE = 60, 120, 3000


def _image(pixels: np.ndarray) -> Any:
    return import_extra("PIL.Image", "viz").fromarray(pixels)  # which comes with matplotlib


def png(figure: Any, file: IO[bytes]) -> None:
    _image(canvas.pixels(figure)).save(file, "png", optimize=True)


def _without_data(figure: Any) -> np.ndarray:
    figure.set_layout_engine("none")
    data = [artist for axes in figure.axes for artist in [*axes.collections, *axes.lines] if artist.get_visible()]
    for artist in data:
        artist.set_visible(False)
    empty = canvas.pixels(figure)
    for artist in data:
        artist.set_visible(True)
    return empty


def _unveiled(figure: Any, empty: np.ndarray, whole: np.ndarray) -> Iterator[np.ndarray]:
    """Each frame takes more of every axes from the whole picture."""
    for share in np.arange(1, _FRAMES) / _FRAMES:
        frame = empty.copy()
        for box in (axes.bbox for axes in figure.axes):
            rows = slice(int(len(whole) - box.y1), int(len(whole) - box.y0) + 1)
            past = rows, slice(int(box.x0), int(box.x0 + share * box.width))
            frame[past] = whole[past]
        yield frame
    yield whole


def gif(figure: Any, file: IO[bytes]) -> None:
    whole = canvas.pixels(figure)
    both = _image(np.vstack([_without_data(figure), whole]))
    indexed = both.quantize(255, method=1, dither=0)  # by coverage, which keeps the colours of small marks
    first, *rest = frames = [_image(frame) for frame in _unveiled(figure, *np.split(np.array(indexed), 2))]
    for frame in frames:
        frame.putpalette(indexed.getpalette())
    durations = [_MILLISECONDS] * len(rest) + [_PAUSE]
    first.save(file, "gif", save_all=True, append_images=rest, duration=durations, loop=0)
