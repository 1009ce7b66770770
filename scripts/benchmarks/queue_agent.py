"""Trains default agents on the earlier part of a trace, and scores them on disjoint windows of the later part."""

import argparse
from pathlib import Path

import jaxcluster
from jaxcluster.core import machine
from jaxcluster.core.errors import UsageError
from scripts.benchmarks.shared import agents, options
from scripts.benchmarks.shared.tables import Table, gain


def compare(env: jaxcluster.Environment, trained: dict[str, jaxcluster.Policy], seed: int) -> None:
    results = {
        name: jaxcluster.evaluate(env, policy, env.evaluation_episodes, seed).metrics
        for name, policy in {**env.baselines, **trained}.items()
    }
    best = min(env.baselines, key=lambda name: results[name]["bounded_slowdown"].mean())
    table = Table("policy", "slowdown", f"against `{best}`", "mean wait, h", "longest wait, h")
    for name, own in results.items():
        if own["unfinished_jobs"].any():
            raise UsageError(f"{name} left jobs unfinished")
        slowdown, hours = own["bounded_slowdown"], [own[metric].mean() / 3600 for metric in ("wait", "longest_wait")]
        against = gain(slowdown, results[best]["bounded_slowdown"])
        table.row(name, f"{slowdown.mean():,.1f}", against, f"{hours[0]:.1f}", f"{hours[1]:.0f}")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("trace", type=Path)
    agents.add_options(parser)
    parser.add_argument("--objective", default="slowdown")
    parser.add_argument("--windows", type=options.count, nargs="+", default=[256, 1024], help="jobs in each, to score")


def run(arguments: argparse.Namespace) -> None:
    machine.step_on_one_thread()
    given = {"trace": arguments.trace, "objective": arguments.objective}
    trained = agents.trained_agents(jaxcluster.make("Queue-v0", **given), arguments)
    for jobs in arguments.windows:
        env = jaxcluster.make("Queue-v0", num_jobs=jobs, **given)
        print(f"\n{env.evaluation_episodes} windows of {jobs:,} jobs")
        compare(env, trained, arguments.seed)
