"""What the results of `compare`, `evaluate_grid` and `tune` have in common."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxcluster.core import metrics, tables
from jaxcluster.core.environment import Environment
from jaxcluster.core.evaluation import EPISODES, SEED
from jaxcluster.core.policy import Policy
from jaxcluster.core.registry import options_of
from jaxcluster.core.settings import plain_values
from jaxcluster.core.statistics import summarize


class Estimate(NamedTuple):
    """A mean over episodes, with the ends of its 95% interval. Those are None for a single episode."""

    mean: float
    low: float | None
    high: float | None

    @classmethod
    def of(cls, values: np.ndarray) -> "Estimate":
        return cls(*summarize(values).values())  # type: ignore[arg-type]

    def text(self, sign: str = "") -> str:
        return tables.cell(self._asdict(), sign)


Means = dict[str, Estimate]


def means_of(columns: metrics.Columns) -> Means:
    return {name: Estimate.of(values) for name, values in metrics.for_means(columns).items()}


def left_jobs(means: Means) -> bool:
    return metrics.left_jobs(as_json(means))


def as_json(value: Any) -> Any:
    """With an object in place of each named tuple."""
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {name: as_json(part) for name, part in value.items()}
    return [as_json(part) for part in value] if isinstance(value, list) else value


@dataclasses.dataclass(frozen=True, repr=False)
class Played(tables.Shown):
    """Where some policies played.

    Attributes:
        env: The environment's id.
        options: Its static options.
        params: Its parameters.
        episodes: How many episodes are behind each mean.
        seed: Their seed, as for `evaluate`.
    """

    env: str | None
    options: dict[str, Any]
    params: dict[str, Any]
    episodes: int
    seed: int

    def _heading(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(Played)}

    def _title(self, without: Any = ()) -> str:
        shown = {name: value for name, value in (self.options | self.params).items() if name not in without}
        first = f"{self.env}: {self.episodes:,} episodes, seed {self.seed}; means with 95% intervals"
        return f"{first}\n{tables.settings(shown)}"


def _shown(option: Any) -> Any:
    """A policy, such as an adversary, goes by its class."""
    return f"{type(option).__module__}:{type(option).__qualname__}" if isinstance(option, Policy) else option


def heading(env: Environment, params: Any, episodes: Any, seed: Any) -> dict[str, Any]:
    """The fields of `Played`, checked. None for `episodes` is the environment's own number."""
    return {
        "env": env.id,
        "options": {name: _shown(value) for name, value in options_of(env.unwrapped).items()},
        "params": plain_values(params),
        "episodes": EPISODES.cast("episodes", env.evaluation_episodes if episodes is None else episodes),
        "seed": SEED.cast("seed", seed),
    }
