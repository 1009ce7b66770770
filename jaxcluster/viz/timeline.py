"""Spans of time in rows: finding them in a record of steps, and drawing them."""

from typing import Any, NamedTuple

import numpy as np

from jaxcluster.viz import canvas

DOWN = {"facecolor": "none", "edgecolor": "#555555", "hatch": "//////", "linewidth": 0, "zorder": 2}
FAINT = {"facecolor": canvas.PALE, "linewidth": 0}
_FILLED = 0.84  # of a row's height
_MOST_VECTORS = 5000  # more bars than this go into an SVG as one image


class Spans(NamedTuple):
    row: np.ndarray
    start: np.ndarray
    end: np.ndarray
    kind: np.ndarray

    def where(self, chosen: np.ndarray) -> "Spans":
        return Spans(*(column[chosen] for column in self))


def stretches(kinds: np.ndarray) -> Spans:
    """In [steps, rows], each stretch of steps over which a row keeps one kind. A negative kind is none."""
    edge = np.full((kinds.shape[1], 1), -1)
    padded = np.hstack([edge, kinds.T, edge])
    row, step = np.nonzero(padded[:, 1:] != padded[:, :-1])
    spans = Spans(row[:-1], step[:-1], step[1:], padded[row, step + 1][:-1])
    return spans.where(spans.kind >= 0)


def lanes(spans: Spans) -> tuple[np.ndarray, np.ndarray]:
    """The middle and the height of each span, such that those which overlap in a row share its height."""
    lane, count = np.zeros((2, len(spans.row)))
    for row in np.unique(spans.row):
        ends: list[float] = []
        group: list[int] = []
        for index in sorted(np.flatnonzero(spans.row == row).tolist(), key=spans.start.__getitem__):
            if all(end <= spans.start[index] for end in ends):
                ends, group = [], []
            free = next((place for place, end in enumerate(ends) if end <= spans.start[index]), len(ends))
            ends[free : free + 1] = [spans.end[index]]
            group.append(index)
            lane[index], count[group] = free, len(ends)
    return spans.row + _FILLED * ((lane + 0.5) / count - 0.5), _FILLED / count


def total(start: np.ndarray, end: np.ndarray, size: Any) -> tuple[np.ndarray, np.ndarray]:
    """The times at which the sum of the sizes of the open spans changes, and that sum from each on."""
    times, place = np.unique(np.concatenate([[0], start, end]), return_inverse=True)
    sizes = np.broadcast_to(size, len(start))
    return times, np.bincount(place, np.concatenate([[0], sizes, -sizes])).cumsum()


def rows(axes: Any, count: int, name: str) -> None:
    axes.set(ylim=(count - 0.5, -0.5), ylabel=name)
    canvas.whole_ticks(axes.yaxis)


def bars(axes: Any, spans: Spans, middle: Any = None, height: Any = _FILLED, **style: Any) -> None:
    middle = spans.row if middle is None else middle
    top, bottom = middle - height / 2, middle + height / 2
    corners = np.stack([(spans.start, top), (spans.end, top), (spans.end, bottom), (spans.start, bottom)])
    shapes = canvas.library("collections").PolyCollection(corners.transpose(2, 0, 1), **{"linewidth": 0} | style)
    shapes.set_rasterized(len(middle) > _MOST_VECTORS)
    axes.add_collection(shapes)


def marks(axes: Any, times: Any, places: Any, marker: str, size: float = 6, fill: str = canvas.INK) -> Any:
    """Draws them, and gives their entry for a legend."""
    edge = "white" if fill == canvas.INK else canvas.INK
    style = {"marker": marker, "markersize": size, "markerfacecolor": fill, "markeredgecolor": edge}
    style |= {"linestyle": "", "markeredgewidth": 0.7}
    axes.plot(times, places, **style, zorder=3)
    return canvas.line(**style)
