"""Searching for the best constants of a scripted policy."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxcluster.analysis.evolution import Search, distinct
from jaxcluster.analysis.policies import WARNING, Log, only_warnings, resolve_env, resolve_policies
from jaxcluster.analysis.results import Estimate, Means, Played, as_json, heading, left_jobs, means_of
from jaxcluster.core import metrics, tables
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError, argument
from jaxcluster.core.evaluation import SEED, Evaluation, evaluate_points, tile_of
from jaxcluster.core.policy import Policy
from jaxcluster.core.previews import metric_names
from jaxcluster.core.settings import Declaration, declarations, refuse_unknown, traced_values
from jaxcluster.core.tables import Table

ROUNDS = Declaration(10, "rounds of the search", low=1, high=10_000, static=True)
POPULATION = Declaration(32, "candidates in a round", low=4, high=4096, static=True)
GOAL = Declaration("max", "whether the metric should be high or low", choices=("max", "min"), static=True)

_SEARCH_SHARE = 4  # a round plays this many times fewer episodes than the final and the scoring do
_SIDE_BY_SIDE = 8  # candidates in one batch on a CPU, and in the final
_MOST_EPISODES_SIDE_BY_SIDE = 256  # of one candidate; a larger batch takes more candidates instead


@dataclasses.dataclass(frozen=True, repr=False)
class Tuning(Played):
    """The result of `tune`. All its scores are from episodes that the search never saw. It prints as tables.

    Attributes:
        policy: The policy with the best constants that were found.
        name: The name of the policy.
        constants: The values of the constants that were searched.
        given: Their values before.
        metric: What was searched for.
        goal: "max" or "min".
        means: An `Estimate` of "return", "length" and each metric, with the new constants.
        means_before: The same with the given ones.
        gain: The metric with the new constants less that with the given ones, paired by episode.
    """

    policy: Policy
    name: str
    constants: dict[str, Any]
    given: dict[str, Any]
    metric: str
    goal: str
    means: Means
    means_before: Means
    gain: Estimate

    def to_dict(self) -> dict[str, Any]:
        """What `jaxcluster tune --json` prints."""
        names = ("constants", "given", "metric", "goal", "means", "means_before", "gain")
        return {**self._heading(), "policy": self.name, **{name: as_json(getattr(self, name)) for name in names}}

    def tables(self) -> Sequence[Table]:
        rows = [[name, tables.value(self.given[name]), tables.value(value)] for name, value in self.constants.items()]
        scores = [
            [name, self.means_before[name].text(), self.means[name].text(), self.gain.text("+") * (name == self.metric)]
            for name in dict.fromkeys([self.metric, *self.means])
        ]
        return [
            Table([f"constant of {self.name}", "given", "tuned"], rows, title=self._title()),
            Table(["on fresh episodes", "given", "tuned", "difference, paired"], scores),
        ]


def _searched(name: str, policy: Policy, constants: Sequence[str] | None) -> dict[str, Any]:
    own = traced_values(policy)
    if not own:
        raise UsageError(f"{name} has no constants to tune: a policy declares them with param, in a class of Params")
    names = list(own) if constants is None else [constants] if isinstance(constants, str) else list(constants)
    if not names:
        raise UsageError(f"{argument('constants')} is empty; {name} has {', '.join(own)}")
    refuse_unknown(f"constant of {name}", names, own)
    return {constant: own[constant] for constant in names}


def tune(
    env: Environment | str,
    policy: Policy | str,
    params: Any = None,
    *,
    constants: Sequence[str] | None = None,
    metric: str = "return",
    goal: str = GOAL.default,
    episodes: int | None = None,
    seed: int = 0,
    rounds: int = ROUNDS.default,
    population: int = POPULATION.default,
    log: Log = only_warnings,
) -> Tuning:
    """Searches a policy's traced constants, and scores the best on fresh episodes. It all takes one compilation.

    The search begins around the given constants and around their declared defaults, and keeps within their declared
    limits. In each round all candidates play the same new episodes under `vmap`, and the best quarter are crossed and
    mutated. In a final the best meet the given constants, which stay unless they are beaten. Where an environment
    holds data out for evaluation, the search does not use it.

    Args:
        env: An environment or its id.
        policy: A `Policy` that also derives from `Params`, or the name of such a baseline.
        params: The parameters, the name of a preset, or a dictionary of changes to the defaults.
        constants: The names of those to search; by default all that are single numbers or flags.
        metric: "return", "length" or one of the environment's metrics.
        goal: "max" or "min".
        episodes: How many the final and the scoring play; by default `env.evaluation_episodes`. Each round plays a
            quarter as many.
        seed: Decides the search, and chooses the fresh episodes as for `evaluate`.
        rounds: How many there are before the final.
        population: How many candidates a round has.
        log: As for `compare`.

    Returns:
        The tuned `policy`, its constants, and its gain over the given one.

    Raises:
        ValueError: The policy has no traced constants, or a name is unknown.
    """
    env, params = resolve_env(env, params)
    where, sign = heading(env, params, episodes, seed), 1 if GOAL.cast("goal", goal) == "max" else -1
    rounds, population = ROUNDS.cast("rounds", rounds), POPULATION.cast("population", population)
    ((name, found),) = resolve_policies([policy], env, log=log, params=params).items()
    given, episodes, seed = _searched(name, found, constants), where["episodes"], where["seed"]
    refuse_unknown("metric", [metric], metric_names(env, params))

    rng, few = np.random.default_rng(seed), -(-episodes // _SEARCH_SHARE)
    search = Search({constant: declarations(found)[constant] for constant in given}, given, rng)
    width = min(population, tile_of(env), max(_SIDE_BY_SIDE, tile_of(env) // _MOST_EPISODES_SIDE_BY_SIDE))
    tile = 1 << min(few, tile_of(env) // width).bit_length() - 1

    def play(rows: np.ndarray, count: int, seed: int, held_out: bool) -> list[Evaluation]:
        points: list[Any] = [({}, search.constants(row)) for row in rows]
        return list(evaluate_points(env, found, params, points, count, seed, width, tile=tile, held_out=held_out))

    def ranked(rows: np.ndarray, count: int) -> tuple[np.ndarray, float]:
        """Best first, and the earlier of equals; with the best mean."""
        another_seed = (seed + int(rng.integers(1, int(SEED.high)))) % (int(SEED.high) + 1)
        played = play(rows, count, another_seed, held_out=False)
        means = np.array([metrics.for_means(one.columns())[metric].mean(dtype=np.float64) for one in played])
        order = np.argsort(-sign * means, kind="stable")  # NaN comes last
        return rows[order], means[order[0]]

    candidates = search.first(population)
    for number in range(1, rounds + 1):
        candidates, best = ranked(candidates, few)
        log(f"round {number} of {rounds}: the best {metric} is {best:.4g}")
        candidates = search.following(candidates)
    winner = ranked(distinct(np.vstack([search.given, candidates]))[:_SIDE_BY_SIDE], episodes)[0][0]

    after, before = (one.columns() for one in play(np.stack([winner, search.given]), episodes, seed, held_out=True))
    gain = Estimate.of(metrics.for_means(after)[metric].astype(float) - metrics.for_means(before)[metric])
    means, means_before, values = means_of(after), means_of(before), search.constants(winner)
    if left_jobs(means) or left_jobs(means_before):
        log(f"{WARNING}{name} left jobs unfinished; {metrics.CHARGED}")
    return Tuning(
        **where,
        policy=found.replace(**values),  # type: ignore[attr-defined]
        name=name,
        constants=values,
        given=given,
        metric=metric,
        goal=goal,
        means=means,
        means_before=means_before,
        gain=gain,
    )
