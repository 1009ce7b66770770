"""Figures in one style, and their files. Only this module imports matplotlib, and only when it is used."""

import contextlib
import io
import warnings
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np

from jaxcluster.core.errors import import_extra

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
INK, GREY, PALE = "#1A1A1A", "#777777", "#DDDDDD"
DPI = 110

_LINE_COLOURS = COLOURS[:-1]  # a thin yellow line is lost on white
_DASHES = ("-", "--", "-.", (0, (6, 1)), (0, (3, 1, 1, 1, 1, 1)))
_STYLE = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "jaxcluster",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titlesize": 9,
    "axes.formatter.useoffset": False,
    "hatch.linewidth": 0.6,
    "legend.handlelength": 2.6,
    "legend.frameon": False,
}


def library(name: str = "") -> ModuleType:
    matplotlib = import_extra("matplotlib", "viz")
    return import_extra(f"matplotlib.{name}", "viz") if name else matplotlib


@contextlib.contextmanager
def figure(width: float, height: float) -> Iterator[Any]:
    """A figure of this many inches, to be drawn and saved within the block, whatever the user's matplotlibrc says."""
    with library("style").context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")  # a browser has it
        made = library("figure").Figure((width, height), dpi=DPI, layout="constrained")
        library("backends.backend_agg").FigureCanvasAgg(made)
        yield made


def printable(name: object, longest: int | None = None) -> str:
    """A name with its control characters spelt out, and its middle left out if it is too long."""
    text = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(name))
    if longest is None or len(text) <= longest:
        return text
    return f"{text[: longest // 3]}…{text[longest // 3 - longest + 1 :]}"


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}" if abs(value) >= 10 else f"{value:.3g}"


def line_style(index: int) -> dict[str, Any]:
    """Lines differ in their dashes too, so that one does not hide another."""
    return {"color": _LINE_COLOURS[index % len(_LINE_COLOURS)], "linestyle": _DASHES[index % len(_DASHES)]}


def ordered_colours(count: int) -> list[Any]:
    """From light to dark, for kinds that have an order."""
    return [tuple(colour) for colour in library().colormaps["viridis"](np.linspace(0.82, 0.05, count))]


def patch(**style: Any) -> Any:
    return library("patches").Patch(**style)


def line(**style: Any) -> Any:
    return library("lines").Line2D([], [], **style)


def legend(owner: Any, entries: Mapping[str, Any], **placing: Any) -> Any:
    """The labels are set afterwards, since matplotlib would drop one that starts with an underscore."""
    made = owner.legend(list(entries.values()), ["-"] * len(entries), **placing)
    for text, label in zip(made.get_texts(), entries, strict=True):
        text.set_text(printable(label, 60))
    return made


def whole_ticks(axis: Any) -> None:
    axis.set_major_locator(library("ticker").MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def log_x(axes: Any) -> None:
    """With plain numbers, where matplotlib would write formulas."""
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(library("ticker").LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()


def svg(drawn: Any) -> str:
    """The `svg` element alone, with its text as text."""
    text = io.StringIO()
    drawn.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return "<svg" + text.getvalue().partition("<svg")[2]


def pixels(drawn: Any) -> np.ndarray:
    """uint8[height, width, 3]. A letter that the font lacks is spelt out as its code."""
    fonts = library("font_manager")
    known = fonts.get_font(fonts.findfont("DejaVu Sans")).get_charmap().keys() | {ord("\n")}
    for text in drawn.findobj(library("text").Text):
        text.set_text("".join(letter if ord(letter) in known else ascii(letter)[1:-1] for letter in text.get_text()))
    drawn.canvas.draw()
    return np.array(drawn.canvas.buffer_rgba())[..., :3]
