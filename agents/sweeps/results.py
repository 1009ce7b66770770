"""Ranking and comparing the configurations of a sweep, from its folder alone. No user's code is imported."""

import dataclasses
import json
import math
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxcluster.agents.sweeps.folder import Member, SweepFolder, members_of, read_scores
from jaxcluster.core import files, statistics
from jaxcluster.core.errors import UsageError, look_up
from jaxcluster.core.metrics import CHARGED, UNFINISHED, for_means
from jaxcluster.core.settings import Declaration

FEW_SEEDS = 5
UNEQUAL_TASKS = "each member is scored on its own environment settings, so easy ones win; see [score]"


class Results:
    """A reading of a sweep folder, finished or not."""

    def __init__(self, folder: SweepFolder) -> None:
        record = folder.read()
        self.folder, self.scoring, self._configurations = folder, record["sweep"]["score"], record["configurations"]
        self._seeds = len(record["sweep"]["seeds"])
        self._members = members_of(self._configurations, record["sweep"]["seeds"])
        self._outcomes = [folder.member(member).read_outcome() for member in self._members]

    def _of(self, configuration: int, status: str) -> list[Member]:
        members = self._members[configuration * self._seeds : (configuration + 1) * self._seeds]
        return [member for member in members if self._outcomes[member.number]["status"] == status]

    def _scores(self, configuration: int) -> np.ndarray:
        means = (self._outcomes[member.number]["means"] for member in self._of(configuration, "finished"))
        return np.array([look_up("metric", self.scoring["metric"], found) for found in means], np.float64)

    def _unfinished(self, configuration: int) -> float:
        """The jobs that an episode left, in the mean."""
        left = [self._outcomes[one.number]["means"].get(UNFINISHED, 0) for one in self._of(configuration, "finished")]
        return sum(left) / max(len(left), 1)

    def scores(self) -> list[float | None]:
        """Each configuration's mean, or None unless all its seeds finished."""
        scores = map(self._scores, range(len(self._configurations)))
        return [float(found.mean()) if len(found) == self._seeds else None for found in scores]

    def order(self) -> list[int]:
        """Best first. A mean over only the seeds that survived flatters, so it ranks behind every full one."""
        sign = -1 if self.scoring["goal"] == "max" else 1

        def key(configuration: int) -> tuple[int, float]:
            scores = self._scores(configuration)
            return -len(scores), sign * scores.mean() if len(scores) else math.inf

        return sorted(range(len(self._configurations)), key=key)

    def winners(self) -> list[Member]:
        """The finished members of the best configuration."""
        return self._of(self.order()[0], "finished") if self._configurations else []

    def members(self) -> list[dict[str, Any]]:
        metrics = dict.fromkeys(name for outcome in self._outcomes for name in outcome.get("means", ()))
        return [
            _with_settings(
                {"member": member.number, "configuration": member.configuration, "seed": member.seed},
                member.varied,
                {"status": outcome["status"]}
                | {name: outcome.get("means", {}).get(name) for name in metrics}
                | {"run": self.folder.member(member).path.relative_to(self.folder.path).as_posix()},
            )
            for member, outcome in zip(self._members, self._outcomes, strict=True)
        ]

    def summary(self) -> dict[str, Any]:
        has_jobs = any(UNFINISHED in outcome.get("means", ()) for outcome in self._outcomes)
        ranking = [
            {
                "rank": rank,
                "configuration": configuration,
                "settings": self._configurations[configuration],
                "seeds": len(self._of(configuration, "finished")),
                "diverged": len(self._of(configuration, "diverged")),
                **_figures(self._scores(configuration)),
                **({UNFINISHED: self._unfinished(configuration)} if has_jobs else {}),
            }
            for rank, configuration in enumerate(self.order(), 1)
        ]
        cautions = []
        if cut := sum(bool(entry.get(UNFINISHED)) for entry in ranking):
            cautions.append(f"{cut:,} of {len(ranking):,} configuration(s) left jobs unfinished; {CHARGED}")
        winner, runs = None, [self.folder.member(member) for member in self.winners()]
        if runs:
            played = [_columns(run.fresh_scores) for run in runs]
            fresh = np.stack([look_up("metric", self.scoring["metric"], columns) for columns in played])
            if any(np.any(columns.get(UNFINISHED, 0)) for columns in played):
                cautions.append("the best configuration left jobs unfinished in its fresh episodes")
            paths = [run.path.relative_to(self.folder.path).as_posix() for run in runs]
            winner = ranking[0] | {"runs": paths, "fresh": statistics.bootstrap_difference(fresh, 0 * fresh)}
        same = self._same_task(self._members)
        return {"score": self.scoring, "same_task": same, "ranking": ranking, "winner": winner, "warnings": cautions}

    def _same_task(self, members: Sequence[Member]) -> bool:
        outcomes = (self._outcomes[member.number] for member in members)
        return len({json.dumps(one["scored_on"], sort_keys=True) for one in outcomes if "scored_on" in one}) <= 1

    def compare(self, first: int, second: int, metric: str | None = None) -> dict[str, Any]:
        number = Declaration(0, low=0, high=len(self._configurations) - 1, static=True)
        pair, metric = (
            [number.cast("a configuration", one) for one in (first, second)],
            metric or self.scoring["metric"],
        )
        if pair[0] == pair[1]:
            raise UsageError("name two different configurations")
        sides, cautions = [self._of(configuration, "finished") for configuration in pair], []
        for configuration, side in zip(pair, sides, strict=True):
            if not side:
                raise UsageError(f"configuration {configuration} has no finished member")
            if len(side) < self._seeds:
                cautions.append(f"configuration {configuration} counts only its {len(side)} finished seed(s)")
            if self._unfinished(configuration):
                cautions.append(f"configuration {configuration} left jobs unfinished; {CHARGED}")
        if (least := min(map(len, sides))) < FEW_SEEDS:
            verdict = "there is no interval" if least == 1 else "the interval is rough"
            cautions.append(f"with {least} seed(s) {verdict}; use at least {FEW_SEEDS}")
        if not self._same_task(sides[0] + sides[1]):
            cautions.append("the two were scored on different environment settings")
        scores = [np.stack([_column(self.folder.member(member).scores, metric) for member in side]) for side in sides]
        return {
            "metric": metric,
            "configurations": pair,
            "settings": [self._configurations[configuration] for configuration in pair],
            "seeds": [len(side) for side in sides],
            "episodes": scores[0].shape[1],
            "difference": statistics.bootstrap_difference(*scores),
            "warnings": cautions,
        }

    def write_members(self) -> None:
        _write_rows(self.folder.results, self.members())

    def write_all(self) -> "SweepResult":
        summary = self.summary()
        self.write_members()
        rows = [
            _with_settings(dict(items[:2]), entry["settings"], dict(items[3:]))
            for entry in summary["ranking"]
            for items in [list(entry.items())]
        ]
        _write_rows(self.folder.summary_table, rows)
        files.write_json(self.folder.summary, summary)
        return SweepResult(self.folder.path, self.members(), summary["ranking"], summary["winner"])


@dataclasses.dataclass(frozen=True)
class SweepResult:
    """What `sweep` returns.

    Attributes:
        path: The sweep's folder.
        members: The rows of its results.csv, one for each configuration and seed.
        ranking: The configurations, best first.
        winner: The best one, with its `settings`; None if every member diverged.
    """

    path: Path
    members: list[dict[str, Any]]
    ranking: list[dict[str, Any]]
    winner: dict[str, Any] | None

    def compare(self, first: int, second: int, metric: str | None = None) -> dict[str, Any]:
        """Configuration `first` minus `second`, with an interval over seeds and episodes.

        Args:
            first: The number of a configuration.
            second: The number of another.
            metric: What to compare; by default what the sweep is scored by.

        Returns:
            The difference, with the ends of its 95% interval.
        """
        comparison = Results(SweepFolder(self.path)).compare(first, second, metric)
        for caution in comparison["warnings"]:
            warnings.warn(caution, stacklevel=2)
        return comparison


def seeds_in_words(entry: Mapping[str, Any]) -> str:
    """A configuration's number of seeds in a ranking, with what went wrong in them."""
    troubles = [f"{entry['diverged']} diverged"] * bool(entry["diverged"]) + ["jobs unfinished"] * bool(
        entry.get(UNFINISHED)
    )
    return f"{entry['seeds']} ({', '.join(troubles)})" if troubles else str(entry["seeds"])


def _figures(scores: np.ndarray) -> dict[str, float | None]:
    if not len(scores):
        return dict.fromkeys(("mean", "low", "high", "iqm"))
    return statistics.bootstrap(scores) | {"iqm": statistics.interquartile_mean(scores)}


def _columns(path: Path) -> dict[str, np.ndarray]:
    return for_means(read_scores(path))


def _column(path: Path, metric: str) -> np.ndarray:
    return look_up("metric", metric, _columns(path))


def _with_settings(before: dict[str, Any], settings: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    """One row. A setting that has the name of another column gets a prefix."""
    taken = before | after
    return before | {f"setting_{name}" if name in taken else name: value for name, value in settings.items()} | after


def _write_rows(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    files.write_csv(path, rows[0], ([row[name] for name in rows[0]] for row in rows))
