"""What a run's learning curve is set against: its closing table, or else baselines that play now."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from jaxcluster.agents import rebuild
from jaxcluster.agents.runs import RunFolder
from jaxcluster.core import files
from jaxcluster.core.errors import UsageError
from jaxcluster.core.evaluation import SEED, evaluate
from jaxcluster.core.metrics import figures
from jaxcluster.core.shapes import Each, Maybe, require_shape

EPISODES = 64
_FIGURE = {"mean": Maybe(float), "high": Maybe(float)}
_EVALUATION = {"episodes": float, "policies": Each(Each(_FIGURE)), "advantages": Maybe(Each(str))}


@dataclasses.dataclass(frozen=True)
class Scores:
    source: str  # in a sentence
    policies: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)  # a figure for each metric
    advantages: Mapping[str, str] = dataclasses.field(default_factory=dict)


def scores_of(run: RunFolder, recipe: Mapping[str, Any], episodes: int | None, note: Callable[[str], None]) -> Scores:
    if run.evaluation.exists():
        table = files.read_json(run.evaluation)
        require_shape(table, _EVALUATION, run.evaluation)
        source = f"The agent and the baselines played {table['episodes']:,.0f} episodes at the run's own parameters."
        return Scores(source, table["policies"], table.get("advantages") or {})
    if episodes == 0:
        return Scores("There are no baselines, as none were asked for.")
    try:
        env, params = rebuild.as_trained(recipe)
    except UsageError as error:
        return Scores(f"There are no baselines until the run has its closing table: {error}.")
    episodes, policies = episodes or min(EPISODES, env.evaluation_episodes), {}
    for name, policy in env.baselines.items():
        note(f"evaluating {name} on {episodes:,} episodes")
        columns = evaluate(env, policy, episodes, SEED.default, params).columns()
        policies[name] = figures(columns)
    source = f"The run has no closing table, so the baselines played {episodes:,} episodes for this page, at the run's "
    advantages = {name: policy.advantage for name, policy in env.baselines.items() if policy.advantage}
    return Scores(source + "own parameters.", policies, advantages)
