"""Several policies on the same episodes."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxcluster.analysis.policies import WARNING, Log, Policies, only_warnings, resolve_env, resolve_policies
from jaxcluster.analysis.results import Estimate, Means, Played, as_json, heading, left_jobs, means_of
from jaxcluster.core import files, metrics
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import look_up
from jaxcluster.core.evaluation import Evaluation, evaluate
from jaxcluster.core.policy import Policy
from jaxcluster.core.tables import Table

_COLUMN_WIDTH = 16


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison(Played):
    """The result of `compare`. It prints as tables, in a notebook too.

    Attributes:
        policies: The policies that played, by name.
        results: For each of them, its arrays with an entry for each episode.
        means: For each policy, an `Estimate` of "return", "length" and each metric: `means["a"]["return"].mean`.
        against: The policy that the others are set against.
        differences: For each other policy, its means less those of `against`, paired by episode.
    """

    policies: dict[str, Policy]
    results: dict[str, Evaluation]
    means: dict[str, Means]
    against: str
    differences: dict[str, Means]

    def to_dict(self) -> dict[str, Any]:
        """What `jaxcluster evaluate --json` prints."""
        agents: dict[str, Any] = {name: one for name, one in self.policies.items() if hasattr(one, "greedy")}
        return {
            **self._heading(),
            "actions": {name: "greedy" if agent.greedy else "sampled" for name, agent in agents.items()},
            "privileged": [name for name, policy in self.policies.items() if policy.privileged],
            "advantages": {name: policy.advantage for name, policy in self.policies.items() if policy.advantage},
            "policies": as_json(self.means),
            "against": self.against,
            "differences": as_json(self.differences),
        }

    def write_csv(self, path: files.Location) -> None:
        """Writes a row for each policy and episode, in place of any file at `path`."""
        columns = {name: result.columns() for name, result in self.results.items()}
        rows = (
            [name, episode, *row]
            for name, own in columns.items()
            for episode, row in enumerate(zip(*own.values(), strict=True))
        )
        files.prepare_output(Path(path))
        files.write_csv(Path(path), ["policy", "episode", *columns[self.against]], rows)

    def tables(self, width: int = 120) -> Sequence[Table]:
        """The returns, and then the other metrics for as many policies at a time as fit in `width` letters."""
        about = self.to_dict()
        notes = {name: f"{mode} actions" for name, mode in about["actions"].items()} | about["advantages"]
        rows = [
            [
                name,
                own["return"].text(),
                self.differences[name]["return"].text("+") if name in self.differences else "",
                "; ".join(filter(None, [notes.get(name), "left jobs unfinished" * left_jobs(own)])),
            ]
            for name, own in self.means.items()
        ]
        tables = [Table(["policy", "return", f"minus {self.against}, paired", ""], rows, (0, 3), self._title())]
        names, others = list(self.means), [metric for metric in self.means[self.against] if metric != "return"]
        across = max(1, (width - max(map(len, others))) // _COLUMN_WIDTH)
        for first in range(0, len(names), across):
            shown = names[first : first + across]
            rows = [[metric, *(self.means[name][metric].text() for name in shown)] for metric in others]
            tables.append(Table(["", *shown], rows))
        return tables


def compare(
    env: Environment | str,
    policies: Policies | None = None,
    episodes: int | None = None,
    seed: int = 0,
    params: Any = None,
    *,
    against: str | None = None,
    greedy: bool = False,
    network: Any = None,
    devices: int | str = 1,
    log: Log = only_warnings,
) -> Comparison:
    """Plays several policies on the same episodes, and gives their means and their paired differences.

    Args:
        env: An environment or its id.
        policies: A dictionary from names to policies, or a list of policies. Each is a `Policy`, the name of a
            baseline, "pretrained", a run's folder or a "module:object". By default they are the baselines.
        episodes: How many each plays; by default `env.evaluation_episodes`.
        seed: Chooses the episodes, as for `evaluate`.
        params: The parameters, the name of a preset, or a dictionary of changes to the defaults.
        against: The policy to subtract from the others. By default it is the first, or if none were given, the best
            baseline that sees no hidden state.
        greedy: Agents that are loaded here make each choice by its likeliest option.
        network: The network of any run that had one of your own.
        devices: How many devices share the episodes, or "all".
        log: Gets lines of progress and warnings. By default the warnings are Python's, and the rest is dropped.

    Returns:
        The means, the differences and every episode's figures.
    """
    env, params = resolve_env(env, params)
    where, found = heading(env, params, episodes, seed), resolve_policies(policies, env, greedy, network, log, params)
    if against is not None:
        look_up("policy", against, found)
    results = {}
    for name, policy in found.items():
        log(f"evaluating {name} on {where['episodes']:,} episodes")
        results[name] = evaluate(env, policy, where["episodes"], seed, params, devices=devices)
        if cut := np.count_nonzero(results[name].metrics.get(metrics.UNFINISHED, 0)):
            log(f"{WARNING}{name} left jobs unfinished in {cut:,} episodes; {metrics.CHARGED}")
    if against is None:
        best = max(found, key=lambda name: (not found[name].privileged, results[name].returns.mean()))
        against = best if policies is None else next(iter(found))
    paired = {name: metrics.for_means(result.columns()) for name, result in results.items()}
    differences = {
        name: {metric: Estimate.of(values.astype(float) - paired[against][metric]) for metric, values in own.items()}
        for name, own in paired.items()
        if name != against
    }
    means = {name: means_of(result.columns()) for name, result in results.items()}
    return Comparison(**where, policies=found, results=results, means=means, against=against, differences=differences)
