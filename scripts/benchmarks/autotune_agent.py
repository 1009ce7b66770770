"""Trains default agents on `Autotune-v0`, and scores them beside the baselines on every preset."""

import argparse

import jaxcluster
from scripts.benchmarks.shared import agents
from scripts.benchmarks.shared.tables import Table, gain, print_machine


def configure(parser: argparse.ArgumentParser) -> None:
    agents.add_options(parser, episodes=4096)


def run(arguments: argparse.Namespace) -> None:
    """It uses all cores, since the time that training takes is reported in wall time."""
    env, episodes = jaxcluster.make("Autotune-v0"), arguments.episodes
    policies = {**env.baselines, **agents.trained_agents(env, arguments)}
    best = jaxcluster.evaluate(env, policies["threshold"], episodes, arguments.seed).returns
    print_machine()
    table = Table("policy", *env.presets, "default, against `threshold`")
    for name, policy in policies.items():
        returns = {
            preset: jaxcluster.evaluate(env, policy, episodes, arguments.seed, params).returns
            for preset, params in env.presets.items()
        }
        table.row(name, *(f"{own.mean():.1f}" for own in returns.values()), gain(returns["default"], best))
