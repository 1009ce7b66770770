"""Several policies on the same episodes: the figures, their tables and their CSV."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxcluster.cli import output
from jaxcluster.core import files
from jaxcluster.core.environment import Environment
from jaxcluster.core.evaluation import evaluate
from jaxcluster.core.policy import Policy
from jaxcluster.core.registry import options_of
from jaxcluster.core.settings import plain_values
from jaxcluster.core.statistics import summarize

Columns = dict[str, np.ndarray]


def play(env: Environment, params: Any, policies: Mapping[str, Policy], episodes: int, seed: int) -> dict[str, Columns]:
    results = {}
    for name, policy in policies.items():
        output.note(f"evaluating {name} on {episodes:,} episodes")
        result = evaluate(env, policy, episodes, seed, params)
        results[name] = {"return": result.returns, "length": result.lengths, **result.metrics}
    return results


def report(
    env: Environment,
    params: Any,
    policies: Mapping[str, Policy],
    results: Mapping[str, Columns],
    seed: int,
    against: str,
) -> dict[str, Any]:
    """Means with 95% intervals, and each policy's paired differences from the policy `against`."""
    reference = results[against]
    return {
        "env": env.id,
        "options": options_of(env.unwrapped),
        "params": plain_values(params),
        "episodes": len(reference["return"]),
        "seed": seed,
        "actions": {
            name: "greedy" if policy.greedy else "sampled"
            for name, policy in policies.items()
            if hasattr(policy, "greedy")
        },
        "privileged": [name for name, policy in policies.items() if policy.privileged],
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


def _cell(figure: Mapping[str, Any], sign: str = "") -> str:
    digits = 3 if abs(figure["mean"]) < 10 else 1
    margin = "" if figure["high"] is None else f" ±{figure['high'] - figure['mean']:.{digits}f}"
    return f"{figure['mean']:{sign}.{digits}f}{margin}"


def print_report(report: Mapping[str, Any]) -> None:
    policies, differences = report["policies"], report["differences"]
    settings = " ".join(f"{name}={value}" for name, value in (report["options"] | report["params"]).items())
    print(f"{report['env']}: {report['episodes']:,} episodes, seed {report['seed']}; means with 95% intervals")
    print(f"{settings}\n")

    notes = {name: f"{mode} actions" for name, mode in report["actions"].items()}
    notes |= dict.fromkeys(report["privileged"], "sees hidden state")
    rows = [
        [
            name,
            _cell(figures["return"]),
            _cell(differences[name]["return"], "+") if name in differences else "",
            notes.get(name, ""),
        ]
        for name, figures in policies.items()
    ]
    output.print_table(["policy", "return", f"minus {report['against']}, paired", ""], rows, left=(0, 3))

    names, metrics = list(policies), [metric for metric in policies[report["against"]] if metric != "return"]
    across = max(1, (output.console().width - max(map(len, metrics))) // 16)
    for first in range(0, len(names), across):
        shown = names[first : first + across]
        rows = [[metric, *(_cell(policies[name][metric]) for name in shown)] for metric in metrics]
        output.print_table(["", *shown], rows)


def write_csv(path: Path, results: Mapping[str, Columns]) -> None:
    with files.atomic(path) as file:
        writer = csv.writer(file)
        writer.writerow(["policy", "episode", *map(files.spreadsheet_text, next(iter(results.values())))])
        for name, columns in results.items():
            label = files.spreadsheet_text(name)
            writer.writerows([label, episode, *row] for episode, row in enumerate(zip(*columns.values(), strict=True)))
