"""Trains default agents on generated batches of `Dag-v0`, and scores them on unseen jobs beside tuned baselines."""

import argparse

import jaxcluster
from jaxcluster.core import machine
from jaxcluster.core.lineup import lineup
from scripts.benchmarks.shared import agents, options
from scripts.benchmarks.shared.opponents import tuned_baselines
from scripts.benchmarks.shared.tables import Table, gain, print_machine

RIVAL, METRICS = "least_work", ("average_jct", "longest_jct")
CASES = {"batch": {}, "stream": {"num_jobs": 201, "initial_jobs": 1, "num_slots": 48}}


def compare(env: jaxcluster.Environment, ours: dict[str, jaxcluster.Policy], episodes: int, seed: int) -> None:
    policies = lineup(tuned_baselines(env, episodes=-(-episodes // 2), rounds=3, population=8)) | ours
    results = {name: jaxcluster.evaluate(env, policy, episodes, seed).metrics for name, policy in policies.items()}
    table = Table("policy", "average JCT, s", "change", "longest JCT, s", "change", "unfinished jobs")
    for name, own in agents.with_mean(results).items():
        average, longest = (gain(own[key], results[RIVAL][key]) * (name != RIVAL) for key in METRICS)
        means = f"{own['average_jct'].mean():.1f}", average, f"{own['longest_jct'].mean():.0f}", longest
        table.row(name, *means, f"{own['unfinished_jobs'].sum():g}")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--trace", help="the TPC-H profiles, as an .npz file, to score on; default: generated jobs")
    agents.add_options(parser)
    parser.add_argument("--batches", type=options.at_least(0), default=256, help="episodes of 20 jobs")
    parser.add_argument("--streams", type=options.at_least(0), default=16, help="episodes of 201 jobs")


def run(arguments: argparse.Namespace) -> None:
    machine.step_on_one_thread()
    cases = {case: jaxcluster.make("Dag-v0", trace=arguments.trace, **sizes) for case, sizes in CASES.items()}
    print_machine()
    generated = jaxcluster.make("Dag-v0")
    ours = {agents.RULE: agents.untrained_agent(generated), **agents.trained_agents(generated, arguments)}
    for (case, env), episodes in zip(cases.items(), (arguments.batches, arguments.streams), strict=True):
        if episodes:
            print(f"\n{episodes} episodes, each a {case}")
            compare(env, ours, episodes, arguments.seed)
