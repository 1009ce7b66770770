#!/usr/bin/env python3
"""Trains default agents on a small cluster of `Dag-v0`, and scores them on unseen jobs with 50 executors."""

import argparse
import sys

import jaxcluster
from jaxcluster.agents.trials import add_flags, gain, trained_agents
from jaxcluster.core import machine
from jaxcluster.core.errors import UsageError

TRAINING = {"num_jobs": 10, "num_executors": 25}
CASES = {"batch": {}, "stream": {"num_jobs": 201, "initial_jobs": 1, "num_slots": 48}}


def compare(env: jaxcluster.Environment, policies: dict[str, jaxcluster.Policy], episodes: int, seed: int) -> None:
    results = {name: jaxcluster.evaluate(env, policy, episodes, seed).metrics for name, policy in policies.items()}
    print("| policy | average JCT, s | against `fair` | longest JCT, s | unfinished jobs |\n|---|--:|--:|--:|--:|")
    for name, own in results.items():
        times, against = own["average_jct"], gain(own["average_jct"], results["fair"]["average_jct"])
        rest = f"{own['longest_jct'].mean():.0f} | {own['unfinished_jobs'].sum()}"
        print(f"| {name} | {times.mean():.1f} | {against} | {rest} |", flush=True)


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trace", help="the TPC-H profiles, as an .npz file; default: generated jobs")
    add_flags(parser)
    parser.add_argument("--batches", type=int, default=256, help="episodes of 20 jobs")
    parser.add_argument("--streams", type=int, default=16, help="episodes of 201 jobs")
    arguments = parser.parse_args(words)
    machine.step_on_one_thread()
    try:
        agents = trained_agents(jaxcluster.make("Dag-v0", trace=arguments.trace, **TRAINING), arguments)
        for (case, options), episodes in zip(CASES.items(), (arguments.batches, arguments.streams), strict=True):
            if episodes:
                print(f"\n{episodes} episodes, each a {case}\n")
                env = jaxcluster.make("Dag-v0", trace=arguments.trace, **options)
                compare(env, {**env.baselines, **agents}, episodes, arguments.seed)
    except UsageError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main(sys.argv[1:])
