"""Policies at every point of a grid of parameters and of their own constants."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxcluster.analysis.policies import WARNING, Log, Policies, only_warnings, resolve_env, resolve_policies
from jaxcluster.analysis.results import Estimate, Means, Played, as_json, heading, left_jobs, means_of
from jaxcluster.core import dials, files, tables
from jaxcluster.core.curriculum import Dial
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError, argument, unknown
from jaxcluster.core.evaluation import SEED, Evaluation, evaluate_points
from jaxcluster.core.metrics import CHARGED, UNFINISHED
from jaxcluster.core.policy import Policy
from jaxcluster.core.registry import options_of
from jaxcluster.core.settings import declarations, refuse_unknown, traced_values
from jaxcluster.core.tables import Table

MAX_POINTS = 100_000
_ROWS = 40
_ALL_DIALS = "dials"

Axes = dict[str, list[Any]]


class GridPoint(NamedTuple):
    """One policy's `metrics` at one point, whose parameters and constants are in `settings`."""

    policy: str
    settings: dict[str, Any]
    metrics: Means


class BestPoint(NamedTuple):
    """A policy's best constants at one point of the parameters, scored on the fresh episodes of `seed`.

    `fresh` has their "return", and their "gain" over the policy's own constants, paired by episode.
    """

    policy: str
    settings: dict[str, Any]
    seed: int
    fresh: Means


@dataclasses.dataclass(frozen=True, repr=False)
class Grid(Played):
    """The result of `evaluate_grid`. It prints as tables, in a notebook too.

    Attributes:
        axes: The values along each axis.
        points: A `GridPoint` for each policy and point, with the last axis running fastest.
        tuned: A `BestPoint` for each policy with constants in the grid, at each point of the parameters.
    """

    axes: Axes
    points: list[GridPoint]
    tuned: list[BestPoint]

    def to_dict(self) -> dict[str, Any]:
        """What `jaxcluster evaluate --grid --json` prints."""
        tuned = [
            {"policy": one.policy, "settings": one.settings, "fresh": {"seed": one.seed, **as_json(one.fresh)}}
            for one in self.tuned
        ]
        return {**self._heading(), "grid": self.axes, "points": as_json(self.points), "tuned": tuned}

    def write_csv(self, path: files.Location) -> None:
        """Writes a row for each policy and point, in place of any file at `path`."""
        others = [name for name in self.points[0].metrics if name != "return"]
        rows = (
            [policy, *map(settings.get, self.axes), *means["return"], *(means[name].mean for name in others)]
            for policy, settings, means in self.points
        )
        files.prepare_output(Path(path))
        files.write_csv(Path(path), ["policy", *self.axes, "return", "return_low", "return_high", *others], rows)

    def returns(self, policy: str) -> np.ndarray:
        """A policy's mean returns as an array.

        Args:
            policy: Its name.

        Returns:
            An array with a dimension for each of the `axes` that applies to it, in their order.
        """
        refuse_unknown("policy", [policy], (point.policy for point in self.points))
        own = [point for point in self.points if point.policy == policy]
        names = [name for name in self.axes if name in own[0].settings]
        means = {tuple(map(point.settings.get, names)): point.metrics["return"].mean for point in own}
        values = [self.axes[name] for name in names]
        return np.reshape([means[place] for place in itertools.product(*values)], list(map(len, values)))

    def tables(self) -> Sequence[Table]:
        def labels(settings: Mapping[str, Any]) -> tuple[str, ...]:
            return tuple(tables.value(settings.get(name, "")) for name in self.axes)

        cells: dict[tuple[str, ...], dict[str, str]] = {}
        for point in self.points:
            cells.setdefault(labels(point.settings), {})[point.policy] = _return(point.metrics)
        names = list(dict.fromkeys(point.policy for point in self.points))
        rows = [[*place, *(own.get(name, "") for name in names)] for place, own in cells.items()]
        shown = [Table([*self.axes, *names], rows[:_ROWS], (), self._title(without=self.axes))]
        if len(rows) > _ROWS:
            shown.append(tables.paragraph(f"and {len(rows) - _ROWS:,} more; the CSV and the JSON have them all"))
        if self.tuned:
            rows = [
                [one.policy, *labels(one.settings), _return(one.fresh), one.fresh["gain"].text("+")]
                for one in self.tuned
            ]
            header = ["policy", *self.axes, "return", "minus its own constants, paired"]
            shown.append(
                Table(header, rows, title=f"The best constants, on fresh episodes (seed {self.tuned[0].seed})")
            )
        return shown


def _return(means: Means) -> str:
    return "(jobs unfinished) " * left_jobs(means) + means["return"].text()


def _dials_by_name(env: Environment, params: Any, policies: Iterable[Policy]) -> dict[str, Dial]:
    """A dial goes by NAME_dial, as in a run's log, and by NAME, unless a parameter or a constant does."""
    taken = {name for owner in (params, *policies) for name in traced_values(owner)}
    return {name: dial for dial in env.dials for name in (f"{dial.name}_dial", dial.name) if name not in taken}


def _with_each_dial(grid: Mapping[str, Any], env: Environment, params: Any, policies: list[Policy]) -> dict[str, Any]:
    """`grid` with an axis for each dial in place of the one for all of them."""
    axes = dict(grid)
    if _ALL_DIALS in axes and not any(_ALL_DIALS in traced_values(owner) for owner in (params, *policies)):
        dials.require_dials(env, params, "a grid over dials")
        given = axes.pop(_ALL_DIALS)
        given = list(given) if isinstance(given, Iterable) else given
        axes |= {f"{dial.name}_dial": given for dial in env.dials if not {dial.name, f"{dial.name}_dial"} & axes.keys()}
    return axes


def _checked(grid: Mapping[str, Iterable[Any]], env: Environment, params: Any, policies: Iterable[Policy]) -> Axes:
    axes, policies = {}, list(policies)
    by_name = _dials_by_name(env, params, policies)
    for name, given in _with_each_dial(grid, env, params, policies).items():
        owners = [params] if name in traced_values(params) else [one for one in policies if name in traced_values(one)]
        if name in options_of(env):
            raise UsageError(f"{name} is static, so it cannot be part of one compiled grid; evaluate each value alone")
        if not owners and name not in by_name:
            known = [known for owner in (params, *policies) for known in traced_values(owner)]
            raise unknown("parameter or constant of these policies", name, [*known, *by_name])
        values = [np.asarray(value).tolist() for value in given] if isinstance(given, Iterable) else []
        if not values or not all(isinstance(value, int | float) for value in values):
            raise UsageError(f"{argument('grid')} needs a list of numbers for {name}, not {given!r}")
        if len(set(values)) < len(values):
            raise UsageError(f"{argument('grid')} lists a value of {name} twice")
        for owner in owners:
            if not isinstance(declarations(owner)[name].default, bool) and bool in map(type, values):
                raise UsageError(f"{name} must be a number, not true or false")
            declarations(owner)[name].cast(name, values)
        if name in by_name and not all(type(one) is not bool and dials.CALM <= one <= dials.HARSH for one in values):
            raise UsageError(f"{name} is a dial, which runs from 0 (calm) to 2 (harsh), not {values}")
        axes[name] = values
    moved = [one for name in axes for one in (by_name[name].moves if name in by_name else [name])]
    if twice := [name for name in moved if moved.count(name) > 1]:
        raise UsageError(f"{argument('grid')} sets {twice[0]} twice, since one of its dials moves that")
    if (points := math.prod(map(len, axes.values()))) > MAX_POINTS:
        raise UsageError(f"the grid has {points:,} points, and the limit is {MAX_POINTS:,}")
    return axes


def _points(axes: Axes) -> list[dict[str, Any]]:
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def evaluate_grid(
    env: Environment | str,
    policies: Policies | None,
    grid: Mapping[str, Iterable[Any]],
    episodes: int | None = None,
    seed: int = 0,
    params: Any = None,
    *,
    greedy: bool = False,
    network: Any = None,
    log: Log = only_warnings,
) -> Grid:
    """Scores policies on the same episodes at every combination of some values, with one compilation for each policy.

    Args:
        env: An environment or its id.
        policies: As for `compare`; None is the baselines.
        grid: The values to try for each name, which is a parameter, a constant of some of the policies, or a dial.
            A dial such as "failure_dial" runs from 0 (calm) through 1 (`params`) to 2 (harsh), and "dials" gives
            each dial an axis with these values. There may be 100,000 combinations at most.
        episodes: How many are played at each point; by default `env.evaluation_episodes`.
        seed: Chooses the episodes. The best constants are scored again with the next seed.
        params: The parameters that the grid leaves alone, as for `compare`.
        greedy: As for `compare`.
        network: As for `compare`.
        log: As for `compare`.

    Returns:
        The means at each point, and the best constants.
    """
    env, params = resolve_env(env, params)
    where, found = heading(env, params, episodes, seed), resolve_policies(policies, env, greedy, network, log, params)
    axes, count, seed = _checked(grid, env, params, found.values()), where["episodes"], where["seed"]
    by_name = _dials_by_name(env, params, found.values())
    conditions = {name: values for name, values in axes.items() if name in traced_values(params) or name in by_name}
    on_dials = {
        (name, position): dials.values_at(env, params, by_name[name], position)
        for name in conditions.keys() & by_name.keys()
        for position in axes[name]
    }

    def play(policy: Policy, cases: Sequence[Any], seed: int, expected: int | None = None) -> Iterator[Evaluation]:
        """Each case is a point of the conditions, and some of the policy's constants."""
        changes = [
            ({key: value for axis in place.items() for key, value in on_dials.get(axis, dict([axis])).items()}, own)
            for place, own in cases
        ]
        return evaluate_points(env, policy, params, changes, count, seed, expected)

    points, tuned, fresh_seed = [], [], (seed + 1) % (int(SEED.high) + 1)
    for name, policy in found.items():
        own = {key: value for key, value in traced_values(policy).items() if key in axes and key not in conditions}
        choices = _points({key: values for key, values in axes.items() if key in own})
        cases = list(itertools.product(_points(conditions), choices))
        log(f"evaluating {name} at {len(cases):,} point(s), on {count:,} episodes each")
        played = zip(cases, play(policy, cases, seed), strict=True)
        scored = [GridPoint(name, case[0] | case[1], means_of(result.columns())) for case, result in played]
        points += scored
        if cut := sum(left_jobs(point.metrics) for point in scored):
            log(f"{WARNING}{name} left jobs unfinished at {cut:,} of {len(scored):,} point(s); {CHARGED}")
        for first in range(0, len(cases) if own else 0, len(choices)):
            best = max(range(first, first + len(choices)), key=lambda index: scored[index].metrics["return"].mean)
            pair, settings = [cases[best], (cases[best][0], own)], scored[best].settings
            after, before = play(policy, pair, fresh_seed, len(cases))
            fresh = {
                "return": Estimate.of(after.returns),
                "gain": Estimate.of(after.returns.astype(float) - before.returns),
            }
            if UNFINISHED in after.metrics:
                fresh[UNFINISHED] = Estimate.of(after.metrics[UNFINISHED])
                if after.metrics[UNFINISHED].any() or before.metrics[UNFINISHED].any():
                    place = tables.settings(settings)
                    log(f"{WARNING}the fresh episodes of {name} at {place} left jobs unfinished; {CHARGED}")
            tuned.append(BestPoint(name, settings, fresh_seed, fresh))
    return Grid(**where, axes=axes, points=points, tuned=tuned)
