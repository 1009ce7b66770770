"""A caller's arguments, checked, as the values whose combinations are replayed."""

import dataclasses
import datetime
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from jaxcluster.core.errors import UsageError, argument
from jaxcluster.core.settings import Declaration, declarations
from jaxcluster.envs.queue.env import QueueEnv
from jaxcluster.envs.queue.types import LONGEST, MOST_GPUS, TraceParams
from jaxcluster.workloads.traces import cells

Cluster = int | str | Mapping[str, int]
Seconds = float | str | datetime.timedelta

EXAMPLE = "a=160,b=16"
_MOST_SETTINGS = 256
_DECLARED = declarations(QueueEnv) | declarations(TraceParams)
_UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_WITH_UNIT = re.compile(rf"(\d+\.?\d*|\.\d+) ?({'|'.join(_UNITS)})")


def checked(name: str, value: Any) -> Any:
    """An option of `Queue-v0`, within the limits that it has there."""
    return _DECLARED[name].cast(name, value)


def count(name: str, value: Any) -> int:
    return int(dataclasses.replace(_DECLARED[name], default=1).cast(argument(name), value))


def whole(name: str, value: Any, low: int, high: int) -> int:
    return int(Declaration(1, low=low, high=high, static=True).cast(argument(name), value))


def seconds(name: str, given: Any, low: int) -> float:
    value = given.total_seconds() if isinstance(given, datetime.timedelta) else given
    if isinstance(given, str):
        if found := _WITH_UNIT.fullmatch(given.strip().lower()):
            value = float(found[1]) * _UNITS[found[2]]
        elif given.count(":") != 2 or not math.isfinite(value := cells.clock(given, slurm=True)):
            raise UsageError(f"{argument(name)} must be a time such as 90s, 10m, 4h, 2d or 1-12:00:00; not {given!r}")
    return float(Declaration(1.0, low=low, high=LONGEST, static=True).cast(f"{argument(name)} in seconds", value))


def _several(name: str, given: Any) -> list[Any]:
    values = list(given) if np.iterable(given) and not isinstance(given, str | Mapping) else [given]
    if not values:
        raise UsageError(f"{argument(name)} needs at least one value")
    return values


def _rates(name: str, given: Any) -> list[float]:
    values = _several(name, given)
    for value in values:
        if np.iterable(value):
            raise UsageError(f"{argument(name)} must be a number, not {value!r}")
        _DECLARED[name].cast(argument(name), value)
    return list(dict.fromkeys(map(float, values)))


def _limits(name: str, given: Any, read: Callable[[Any], float]) -> list[int | None]:
    return list(dict.fromkeys(None if value is None else round(read(value)) for value in _several(name, given)))


def capacities(name: str, given: Any) -> dict[str | None, int]:
    if isinstance(given, Mapping):
        pairs = list(given.items())
    elif isinstance(given, str) and "=" in given:
        parts = (part.strip().rpartition("=") for part in given.split(","))
        pairs = [(partition, _as_number(gpus)) for partition, _, gpus in parts]
    else:
        return {None: whole(name, given, 1, MOST_GPUS)}
    partitions = {partition for partition, _ in pairs if isinstance(partition, str) and partition}
    if not pairs or len(partitions) < len(pairs):
        raise UsageError(f"{argument(name)} by partition names each one once, as in {EXAMPLE}; not {given!r}")
    return {partition: whole(name, gpus, 1, MOST_GPUS) for partition, gpus in pairs}


def _as_number(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


@dataclasses.dataclass(frozen=True)
class Grid:
    """With no `clusters`, the size is the real one."""

    clusters: list[dict[str | None, int]]
    values: dict[str, list[Any]]  # of each other field of a setting

    @classmethod
    def of(
        cls, gpus: Cluster | Iterable[Cluster] | None, load: Any, fault_multiplier: Any, user_cap: Any, max_time: Any
    ) -> "Grid":
        clusters = [] if gpus is None else [capacities("gpus", one) for one in _several("gpus", gpus)]
        values: dict[str, list[Any]] = {
            "load": _rates("load", load),
            "fault_multiplier": _rates("fault_multiplier", 0 if fault_multiplier is None else fault_multiplier),
            "user_cap": _limits("user_cap", user_cap, lambda cap: whole("user_cap", cap, 1, MOST_GPUS)),
            "max_time": _limits("max_time", max_time, lambda time: seconds("max_time", time, 1)),
        }
        if (settings := max(len(clusters), 1) * math.prod(map(len, values.values()))) > _MOST_SETTINGS:
            raise UsageError(f"these values give {settings:,} settings, and the limit is {_MOST_SETTINGS}")
        return cls(clusters, values)

    def conditions(self) -> Iterator[dict[str, Any]]:
        return (dict(zip(self.values, one, strict=True)) for one in itertools.product(*self.values.values()))

    def varies(self, name: str) -> bool:
        """Whether some setting has a value for it, other than 0."""
        return any(self.values[name])
