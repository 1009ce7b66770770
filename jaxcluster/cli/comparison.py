"""Several policies on the same episodes: the figures, their tables and their CSV."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxcluster.cli import output
from jaxcluster.core import files, metrics
from jaxcluster.core.environment import Environment
from jaxcluster.core.evaluation import evaluate
from jaxcluster.core.policy import Policy
from jaxcluster.core.registry import options_of
from jaxcluster.core.settings import plain_values
from jaxcluster.core.statistics import summarize

Columns = dict[str, np.ndarray]


def play(
    env: Environment, params: Any, policies: Mapping[str, Policy], episodes: int, seed: int, devices: int | str = 1
) -> dict[str, Columns]:
    results = {}
    for name, policy in policies.items():
        output.note(f"evaluating {name} on {episodes:,} episodes")
        results[name] = evaluate(env, policy, episodes, seed, params, devices=devices).columns()
        if cut := np.count_nonzero(results[name].get(metrics.UNFINISHED, 0)):
            output.note(f"warning: {name} left jobs unfinished in {cut:,} episodes; {metrics.CHARGED}")
    return results


def heading(env: Environment, params: Any, episodes: int, seed: int) -> dict[str, Any]:
    options, values = options_of(env.unwrapped), plain_values(params)
    return {"env": env.id, "options": options, "params": values, "episodes": episodes, "seed": seed}


def report(
    env: Environment,
    params: Any,
    policies: Mapping[str, Policy],
    results: Mapping[str, Columns],
    seed: int,
    against: str,
) -> dict[str, Any]:
    """Means with 95% intervals, and each policy's paired differences from the policy `against`."""
    results = {name: metrics.for_means(columns) for name, columns in results.items()}
    reference = results[against]
    return {
        **heading(env, params, len(reference["return"]), seed),
        "actions": {
            name: "greedy" if policy.greedy else "sampled"
            for name, policy in policies.items()
            if hasattr(policy, "greedy")
        },
        "privileged": [name for name, policy in policies.items() if policy.privileged],
        "advantages": {name: policy.advantage for name, policy in policies.items() if policy.advantage},
        "policies": {
            name: {metric: summarize(values) for metric, values in columns.items()} for name, columns in results.items()
        },
        "against": against,
        "differences": {
            name: {metric: summarize(values.astype(float) - reference[metric]) for metric, values in columns.items()}
            for name, columns in results.items()
            if name != against
        },
    }


def cell(figure: Mapping[str, Any], sign: str = "") -> str:
    digits = 3 if abs(figure["mean"]) < 10 else 1
    margin = "" if figure["high"] is None else f" ±{figure['high'] - figure['mean']:.{digits}f}"
    return f"{figure['mean']:{sign}.{digits}f}{margin}"


def print_heading(report: Mapping[str, Any]) -> None:
    print(f"{report['env']}: {report['episodes']:,} episodes, seed {report['seed']}; means with 95% intervals")
    print(f"{output.settings(report['options'] | report['params'])}\n")


def print_report(report: Mapping[str, Any]) -> None:
    policies, differences = report["policies"], report["differences"]
    print_heading(report)
    notes = {name: f"{mode} actions" for name, mode in report["actions"].items()}
    notes |= report["advantages"]
    rows = [
        [
            name,
            cell(own["return"]),
            cell(differences[name]["return"], "+") if name in differences else "",
            "; ".join(filter(None, [notes.get(name), "left jobs unfinished" * metrics.left_jobs(own)])),
        ]
        for name, own in policies.items()
    ]
    output.print_table(["policy", "return", f"minus {report['against']}, paired", ""], rows, left=(0, 3))

    names, others = list(policies), [metric for metric in policies[report["against"]] if metric != "return"]
    across = max(1, (output.console().width - max(map(len, others))) // 16)
    for first in range(0, len(names), across):
        shown = names[first : first + across]
        rows = [[metric, *(cell(policies[name][metric]) for name in shown)] for metric in others]
        output.print_table(["", *shown], rows)


def write_csv(path: Path, results: Mapping[str, Columns]) -> None:
    rows = (
        [name, episode, *row]
        for name, columns in results.items()
        for episode, row in enumerate(zip(*columns.values(), strict=True))
    )
    files.write_csv(path, ["policy", "episode", *next(iter(results.values()))], rows)
