"""Trains default agents on a small cluster of `Dag-v0`, and scores them on unseen jobs with 50 executors."""

import argparse

import jaxcluster
from jaxcluster.core import machine
from scripts.benchmarks.shared import agents, options
from scripts.benchmarks.shared.tables import Table, gain

TRAINING = {"num_jobs": 10, "num_executors": 25}
CASES = {"batch": {}, "stream": {"num_jobs": 201, "initial_jobs": 1, "num_slots": 48}}


def compare(env: jaxcluster.Environment, policies: dict[str, jaxcluster.Policy], episodes: int, seed: int) -> None:
    results = {name: jaxcluster.evaluate(env, policy, episodes, seed).metrics for name, policy in policies.items()}
    table = Table("policy", "average JCT, s", "against `fair`", "longest JCT, s", "unfinished jobs")
    for name, own in results.items():
        times, against = own["average_jct"], gain(own["average_jct"], results["fair"]["average_jct"])
        table.row(
            name, f"{times.mean():.1f}", against, f"{own['longest_jct'].mean():.0f}", own["unfinished_jobs"].sum()
        )


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--trace", help="the TPC-H profiles, as an .npz file; default: generated jobs")
    agents.add_options(parser)
    parser.add_argument("--batches", type=options.at_least(0), default=256, help="episodes of 20 jobs")
    parser.add_argument("--streams", type=options.at_least(0), default=16, help="episodes of 201 jobs")


def run(arguments: argparse.Namespace) -> None:
    machine.step_on_one_thread()
    trained = agents.trained_agents(jaxcluster.make("Dag-v0", trace=arguments.trace, **TRAINING), arguments)
    for (case, sizes), episodes in zip(CASES.items(), (arguments.batches, arguments.streams), strict=True):
        if episodes:
            print(f"\n{episodes} episodes, each a {case}")
            env = jaxcluster.make("Dag-v0", trace=arguments.trace, **sizes)
            compare(env, {**env.baselines, **trained}, episodes, arguments.seed)
