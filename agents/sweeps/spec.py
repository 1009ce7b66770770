"""What a sweep file asks for, checked for its form. `tasks` checks the settings themselves."""

import contextlib
import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxcluster.agents.config import LISTS_OF_NAMES, as_words
from jaxcluster.agents.sweeps import source as sources
from jaxcluster.agents.sweeps.source import Source
from jaxcluster.core.errors import UsageError, look_up
from jaxcluster.core.evaluation import EPISODES, SEED
from jaxcluster.core.files import Location
from jaxcluster.core.settings import Declaration, refuse_unknown

MAX_MEMBERS = 100_000

COUNT = Declaration(1, low=1, high=MAX_MEMBERS, static=True)
_SEARCH = {
    "search": Declaration("random", choices=("random", "optuna"), static=True),
    "samples": COUNT,
    "search_seed": SEED,
    "round_size": dataclasses.replace(COUNT, default=8),
}
_SCORE = {
    "metric": Declaration("return", static=True),
    "goal": Declaration("max", choices=("max", "min"), static=True),
    "episodes": dataclasses.replace(EPISODES, high=10**6),
    "seed": dataclasses.replace(SEED, default=1000, high=SEED.high - 1),  # not `evaluate`'s, which stays untuned on
}
_SLURM = {
    **dict.fromkeys(("jobs", "time", "cpus_per_task", "gpus_per_node", "array_parallelism"), COUNT),
    **dict.fromkeys(("partition", "account", "qos", "constraint", "gres", "mem"), Declaration("", static=True)),
}
_TABLES = ("grid", "random", "score", "slurm")
OWN_KEYS = ("seeds", *_SEARCH, *_TABLES)


@dataclasses.dataclass(frozen=True)
class Spec:
    fixed: dict[str, Any]  # settings that all members share
    grid: dict[str, list[Any]]
    random: dict[str, dict[str, list[Any]]]  # name -> {kind: bounds or choices}
    seeds: list[int]
    search: dict[str, Any]
    score: dict[str, Any]
    scored_on: dict[str, Any]  # settings of the environment that are changed for scoring
    slurm: dict[str, Any]
    source: Source

    @property
    def configurations(self) -> int:
        return math.prod(map(len, self.grid.values())) * self.search["samples"]

    def at(self, name: str) -> contextlib.AbstractContextManager[None]:
        """`Source.at` for a setting, in whichever table it is."""
        return self.source.at(*[table for table in ("grid", "random") if name in getattr(self, table)], name)

    def data(self) -> dict[str, Any]:
        """All that bears on the results, in the file's own layout."""
        own = {"seeds": self.seeds, **self.search, "grid": self.grid, "random": self.random}
        return self.fixed | own | {"score": self.score | self.scored_on}


def load(given: Location | Mapping[str, Any]) -> Spec:
    """From a TOML file, or from a mapping of the same layout."""
    data, source = (_plain(given), Source()) if isinstance(given, Mapping) else sources.read(given)
    grid, random, score, slurm = (_table(data.pop(name, {}), name, source) for name in _TABLES)
    seeds = _seeds(data, grid, source)
    search = _search(data, random, grid, source)
    for name in data.keys() & LISTS_OF_NAMES:
        with source.at(name):
            data[name] = as_words(name, data[name])
    for name, value in data.items():
        with source.at(name):
            if isinstance(value, dict):
                refuse_unknown("table", [name], _TABLES)
            _require_single(name, value, "; to try several, put it under [grid]")
    for table, axes, check in (("grid", grid, _require_list), ("random", random, _require_distribution)):
        for name, value in axes.items():
            with source.at(table, name):
                if name in OWN_KEYS or name == "seed":
                    raise UsageError(f"{name} cannot be under [{table}]; it belongs above the first table")
                if name in data or (table == "random" and name in grid):
                    raise UsageError(f"{name} is set twice")
                check(name, value)
    for name, value in slurm.items():
        with source.at("slurm", name):
            slurm[name] = _cast(name, value, look_up("Slurm setting", name, _SLURM))
    scoring = _take(score, _SCORE, source, "score")
    if "presets" in score and "preset" not in score:
        score["preset"] = score.pop("presets")
    for name, value in score.items():
        with source.at("score", name):
            if name == "preset" and isinstance(value, list):
                _require_list(name, value)
                as_words(name, value)
            else:
                _require_single(name, value)
    spec = Spec(data, grid, random, seeds, search, scoring, score, slurm, source)
    if (members := spec.configurations * len(seeds)) > MAX_MEMBERS:
        raise UsageError(f"{source.name} has {members:,} members, and the limit is {MAX_MEMBERS:,}")
    return spec


def _plain(value: Any) -> Any:
    """A copy in the types that TOML gives."""
    if isinstance(value, Mapping):
        return {str(name): _plain(part) for name, part in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(part) for part in value]
    return np.asarray(value).tolist() if hasattr(value, "__array__") else value


def _table(value: Any, name: str, source: Source) -> dict[str, Any]:
    with source.at(name):
        if not isinstance(value, dict):
            raise UsageError(f"{name} must be a table: a line [{name}], then its keys")
    return value


def _cast(name: str, value: Any, declared: Declaration) -> Any:
    _require_single(name, value)
    if isinstance(declared.default, str) and not (isinstance(value, str) and value.isprintable()):
        raise UsageError(f"{name} must be one line of text in quotes, not {value!r}")
    return declared.cast(name, value)


def _take(table: dict[str, Any], declared: dict[str, Declaration], source: Source, *path: str) -> dict[str, Any]:
    """Removes the declared keys from `table`, and gives their values or defaults."""
    values = {}
    for name, declaration in declared.items():
        with source.at(*path, name):
            values[name] = _cast(name, table.pop(name, declaration.default), declaration)
    return values


def _seeds(data: dict[str, Any], grid: dict[str, Any], source: Source) -> list[int]:
    places = [path for path in [("seeds",), ("seed",), ("grid", "seed")] if path[-1] in (grid if path[1:] else data)]
    if not places:
        return [0]
    with source.at(*places[-1]):
        if len(places) > 1:
            raise UsageError("the seeds are set twice")
        name = places[0][-1]
        value = (grid if places[0][1:] else data).pop(name)
        if name == "seeds" and not isinstance(value, list):
            return list(range(_cast(name, value, COUNT)))
        values = value if isinstance(value, list) else [value]
        _require_list(name, values)
        return [_cast(name, seed, SEED) for seed in values]


def _search(data: dict[str, Any], random: dict[str, Any], grid: dict[str, Any], source: Source) -> dict[str, Any]:
    given = [name for name in _SEARCH if name in data]
    search = _take(data, _SEARCH, source)
    optuna = search["search"] == "optuna"
    for name in given:
        with source.at(name):
            if not random:
                raise UsageError(f"{name} has no effect without settings under [random]")
            if name == "round_size" and not optuna:
                raise UsageError('round_size has no effect without search = "optuna"')
    with source.at("random"):
        if random and "samples" not in given and "samples" not in random | grid:
            raise UsageError("[random] needs the number of draws above the first table, such as samples = 20")
    with source.at("grid"):
        if optuna and grid:
            raise UsageError("Optuna takes no [grid]; put its settings under [random], as {choice = [...]}")
    return search


def _require_single(name: str, value: Any, hint: str = "") -> None:
    if not isinstance(value, bool | int | float | str):
        raise UsageError(f"{name} must be one number, text or true/false, not {value!r}{hint}")


def _require_list(name: str, values: Any) -> None:
    if not isinstance(values, list) or not values:
        raise UsageError(f"{name} must be a list of one value or more here, not {values!r}")
    for value in values:
        _require_single(f"each value of {name}", value)
    if len(set(values)) < len(values):
        raise UsageError(f"{name} lists a value twice")


def _require_distribution(name: str, value: Any) -> None:
    if not isinstance(value, dict) or len(value) != 1:
        raise UsageError(
            f"{name} must be {{uniform = [low, high]}}, {{log_uniform = [low, high]}} or {{choice = [...]}}"
        )
    ((kind, values),) = value.items()
    refuse_unknown("distribution", [kind], ("uniform", "log_uniform", "choice"))
    if kind == "choice":
        return _require_list(name, values)
    numbers = isinstance(values, list) and len(values) == 2 and all(type(end) in (int, float) for end in values)
    if not numbers or not -math.inf < values[0] < values[1] < math.inf:
        raise UsageError(f"{name} needs two finite numbers [low, high], with low below high, not {values!r}")
    if kind == "log_uniform" and values[0] <= 0:
        raise UsageError(f"{name} is log_uniform, so its low end must be above 0")
