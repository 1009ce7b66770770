"""Trains agents on `Autotune-v0`, and scores them on every preset beside the baselines, tuned for it."""

import argparse

import numpy as np

import jaxcluster
from jaxcluster.core import machine
from scripts.benchmarks.shared import agents
from scripts.benchmarks.shared.opponents import tuned_baselines
from scripts.benchmarks.shared.tables import Table, gain, print_machine


def configure(parser: argparse.ArgumentParser) -> None:
    agents.add_options(parser, episodes=4096)


def run(arguments: argparse.Namespace) -> None:
    machine.step_on_one_thread()
    env = jaxcluster.make("Autotune-v0")
    trained, columns = agents.trained_agents(env, arguments, curriculum="uniform"), []
    for params in env.presets.values():
        tuned = tuned_baselines(env, params, ["static", "threshold"], episodes=512, rounds=40)
        policies = {f"`{name}`": env.baselines[name] for name in ("random", "threshold")}
        policies |= {f"`{name}`, tuned": policy for name, policy in tuned.items()} | trained
        columns.append(
            {
                name: jaxcluster.evaluate(env, policy, arguments.episodes, arguments.seed, params).returns
                for name, policy in policies.items()
            }
        )
    print_machine()
    table = Table("mean return", *env.presets)
    for name in columns[0]:
        table.row(name, *(f"{returns[name].mean():.1f}" for returns in columns))
    if trained:
        gains = (gain(np.mean([own[name] for name in trained], 0), own["`threshold`, tuned"]) for own in columns)
        table.row("the agents' mean, against tuned `threshold`", *gains)
