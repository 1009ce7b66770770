#!/usr/bin/env python3
"""Trains default agents on the earlier part of a trace, and scores them on disjoint windows of the later part."""

import argparse
import sys
from pathlib import Path
from typing import Any

import jaxcluster
from jaxcluster.agents.trials import add_flags, gain, trained_agents
from jaxcluster.core import machine
from jaxcluster.core.errors import UsageError


def compare(env: jaxcluster.Environment, agents: dict[str, jaxcluster.Policy], seed: int) -> None:
    results = {
        name: jaxcluster.evaluate(env, policy, env.evaluation_episodes, seed).metrics
        for name, policy in {**env.baselines, **agents}.items()
    }
    best = min(env.baselines, key=lambda name: results[name]["bounded_slowdown"].mean())
    print(f"| policy | slowdown | against `{best}` | mean wait, h | longest wait, h |\n|---|--:|--:|--:|--:|")
    for name, own in results.items():
        if own["unfinished_jobs"].any():
            raise UsageError(f"{name} left jobs unfinished")
        slowdown, hours = own["bounded_slowdown"], [own[metric].mean() / 3600 for metric in ("wait", "longest_wait")]
        against = gain(slowdown, results[best]["bounded_slowdown"])
        print(f"| {name} | {slowdown.mean():,.1f} | {against} | {hours[0]:.1f} | {hours[1]:.0f} |", flush=True)


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace")
    add_flags(parser)
    parser.add_argument("--objective", default="slowdown")
    parser.add_argument("--windows", type=int, nargs="+", default=[256, 1024], help="jobs in each, when scoring")
    arguments = parser.parse_args(words)
    machine.step_on_one_thread()
    options: dict[str, Any] = {"trace": Path(arguments.trace), "objective": arguments.objective}
    try:
        agents = trained_agents(jaxcluster.make("Queue-v0", **options), arguments)
        for jobs in arguments.windows:
            env = jaxcluster.make("Queue-v0", num_jobs=jobs, **options)
            print(f"\n{env.evaluation_episodes} windows of {jobs:,} jobs\n")
            compare(env, agents, arguments.seed)
    except UsageError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main(sys.argv[1:])
