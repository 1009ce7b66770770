"""The axes of `jaxcluster evaluate --grid`, as they are typed."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxcluster.analysis.grid import MAX_POINTS, Axes
from jaxcluster.cli.parsing import number
from jaxcluster.core.errors import UsageError


def _values(name: str, text: str) -> list[Any]:
    try:
        if ":" not in text:
            flags = {"true": True, "false": False}
            return [flags[word] if word in flags else number(word) for word in map(str.strip, text.lower().split(","))]
        first, last, count = text.split(":")
        if 2 <= int(count) <= MAX_POINTS and math.isfinite(float(last) - float(first)):
            return [float(f"{value:.7g}") for value in np.linspace(float(first), float(last), int(count))]
    except ValueError:
        pass
    raise UsageError(f"--grid takes {name}=A,B,C or {name}=FIRST:LAST:COUNT (2 to {MAX_POINTS:,}), not {text!r}")


def read_axes(texts: Sequence[str]) -> Axes:
    axes: Axes = {}
    for text in texts:
        name, _, values = text.partition("=")
        if (name := name.replace("-", "_")) in axes:
            raise UsageError(f"--grid has {name} twice")
        axes[name] = _values(name, values)
    return axes
