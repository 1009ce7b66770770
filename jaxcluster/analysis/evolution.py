"""The candidates that `tune` tries: an evolutionary search, on the host, over a few bounded constants."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxcluster.core.settings import Declaration

_LARGEST = {"i": 2.0**31 - 1, "f": 1e30}
_LEAST_STEP, _LARGEST_STEP = 0.1, 2.0  # the spread of a mutation; at 0.7 a constant is halved or doubled
_CHANGED = 2.5  # constants that a mutation changes, on average
_FAR = 6.0  # how far from its default the first round tries a constant


class Search:
    """A candidate is a row with a value for each constant.

    Steps are taken in arcsinh(value / unit), where the unit follows from the declared default. So they are even around
    zero and proportional far from it, and one spread suits a probability and a number of seconds alike.
    """

    def __init__(self, declared: Mapping[str, Declaration], given: Mapping[str, Any], rng: np.random.Generator) -> None:
        self._names, self._rng = list(declared), rng
        self._kinds = np.array([np.asarray(one.default).dtype.kind.replace("u", "i") for one in declared.values()])
        self._default = np.array([one.default for one in declared.values()], float)
        self.given = np.array([given[name] for name in declared], float)
        largest = np.array([_LARGEST.get(kind, 1.0) for kind in self._kinds])
        self._low = np.maximum([one.low for one in declared.values()], np.where(self._kinds == "b", 0, -largest))
        self._high = np.minimum([one.high for one in declared.values()], largest)
        size = np.where(self._default != 0, np.abs(self._default), np.minimum(self._high - self._low, 1))
        self._unit = np.maximum(size / 4, np.where(self._kinds == "f", 1e-30, 2))

    def constants(self, row: np.ndarray) -> dict[str, Any]:
        types = {"b": bool, "i": int, "f": float}
        return {name: types[kind](value) for name, kind, value in zip(self._names, self._kinds, row, strict=True)}

    def first(self, size: int) -> np.ndarray:
        """The given constants, the declared defaults, mutations of both, and a quarter from far and wide."""
        starts = np.stack([self.given, self._valid(self._default)])
        far, centre = size // 4, self._warped(self._default)
        ends = np.clip([centre - _FAR, centre + _FAR], self._warped(self._low), self._warped(self._high))
        jumps = self._unwarped(self._rng.uniform(ends[0], ends[1], (far, len(centre))))
        jumps = np.where(self._some(far), jumps, starts[np.arange(far) % 2])
        return np.vstack([starts, jumps, self._mutated(starts[np.arange(size - far - 2) % 2])])

    def following(self, ranked: np.ndarray) -> np.ndarray:
        """The best quarter of the `ranked` candidates, their centre, and mutated crossings of them."""
        parents = distinct(ranked)[: max(2, len(ranked) // 4)]
        count, columns = len(ranked) - len(parents) - 1, np.arange(ranked.shape[1])
        pairs = self._rng.integers(len(parents), size=(2, 2, count)).min(0)  # each the better of two
        crossed = parents[np.where(self._rng.random((count, len(columns))) < 0.5, *pairs[:, :, None]), columns]
        return np.vstack([parents, self._unwarped(self._warped(parents).mean(0)), self._mutated(crossed)])

    def _some(self, count: int) -> np.ndarray:
        """bool[count, constants], with at least one in each row."""
        draws = self._rng.random((count, len(self._names)))
        return (draws < min(_CHANGED / len(self._names), 0.7)) | (draws == draws.min(1, keepdims=True))

    def _mutated(self, rows: np.ndarray) -> np.ndarray:
        spread = np.exp(self._rng.uniform(np.log(_LEAST_STEP), np.log(_LARGEST_STEP), (len(rows), 1)))
        moved = self._unwarped(self._warped(rows) + spread * self._rng.standard_normal(rows.shape))
        flipped = np.where(self._rng.random(rows.shape) < 0.5, 1 - rows, rows)
        return np.where(self._some(len(rows)), np.where(self._kinds == "b", flipped, moved), rows)

    def _warped(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh(values / self._unit)

    def _unwarped(self, warped: np.ndarray) -> np.ndarray:
        return self._valid(self._unit * np.sinh(warped))

    def _valid(self, values: np.ndarray) -> np.ndarray:
        """Within bounds, and whole or to four digits, so that what is printed is what was played."""
        short = np.vectorize(lambda value: float(f"{value:.4g}"), otypes=[float])(values)
        return np.clip(np.where(self._kinds == "f", short, np.round(values)), self._low, self._high) + 0.0


def distinct(rows: np.ndarray) -> np.ndarray:
    """The first of each, in order."""
    return rows[np.sort(np.unique(rows, axis=0, return_index=True)[1])]
