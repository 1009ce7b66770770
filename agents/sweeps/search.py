"""Which configurations a sweep tries: a grid, and random draws at each of its points."""

import dataclasses
import itertools
import math
from collections.abc import Collection
from typing import Any

import numpy as np

from jaxcluster.agents import curriculum
from jaxcluster.agents.sweeps.spec import Spec
from jaxcluster.agents.sweeps.tasks import Builder
from jaxcluster.core.errors import UsageError

Configuration = dict[str, Any]  # the values of the settings that vary


@dataclasses.dataclass(frozen=True)
class Axes:
    whole: set[str]  # the names of the ranges of whole numbers
    same_task: bool  # all members are scored on the same environment settings


def check_axes(builder: Builder) -> Axes:
    """Tries each listed value and each end of a range."""
    spec = builder.spec
    ends = spec.grid | {name: values for name, axis in spec.random.items() for values in axis.values()}
    first = {name: values[0] for name, values in ends.items()}
    others = (first | {name: value} for name, values in ends.items() for value in values[1:])
    unread, scored_on = [*spec.fixed, *ends], set()
    for task in map(builder.task, itertools.chain([first], others)):
        unread = [name for name in unread if not curriculum.reads(task.learner.curriculum(task.config), name)]
        scored_on.add(str(task.scored_on))
    if "pool_share" in {*spec.fixed, *ends} and not any([spec.fixed.get("self_play"), *ends.get("self_play", ())]):
        with spec.at("pool_share"):
            raise UsageError("pool_share has no effect without self_play")
    for name in unread:
        with spec.at(name):
            raise UsageError(f"{name} {curriculum.unread(name)}")
    whole = {name for name, axis in spec.random.items() if "choice" not in axis and builder.is_whole(name, first)}
    return Axes(whole, len(scored_on) == 1)


def expand(spec: Spec, whole: Collection[str]) -> list[Configuration]:
    """Every point of the grid, each with the same draws."""
    generator = np.random.default_rng(spec.search["search_seed"])
    draws = [
        {name: _draw(axis, generator.random(), name in whole) for name, axis in spec.random.items()}
        for _ in range(spec.search["samples"])
    ]
    points = (dict(zip(spec.grid, values, strict=True)) for values in itertools.product(*spec.grid.values()))
    return [point | draw for point in points for draw in draws]


def _draw(axis: dict[str, list[Any]], uniform: float, whole: bool) -> Any:
    ((kind, values),) = axis.items()
    if kind == "choice":
        return values[int(uniform * len(values))]
    low, high = values[0] - whole / 2, values[1] + whole / 2  # so that the ends are as likely as their neighbours
    value = low + uniform * (high - low) if kind == "uniform" else low * (high / low) ** uniform
    # Short enough to type into `train`, yet fine enough for a narrow range.
    step = (high - low) / 1000 if kind == "uniform" else value * min(1, high / low - 1) / 1000
    value = min(max(round(value, 0 if whole else -math.floor(math.log10(step))), values[0]), values[1])
    return int(value) if whole else float(value)
