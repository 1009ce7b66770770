"""Trains on `Trust-v0` under each curriculum, for the same steps, and scores every agent on all presets."""

import argparse
import sys
from pathlib import Path

import jaxcluster
from jaxcluster.agents import TrainConfig, train
from scripts.benchmarks.shared import options
from scripts.benchmarks.shared.tables import Table, by_seed


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("runs/curricula"), help="runs found here are resumed")
    options.add_training_seeds(parser)
    parser.add_argument("--steps", type=options.count, help="default: as for train on a CPU")
    options.add_evaluation(parser, episodes=4096, seed=2026)


def run(arguments: argparse.Namespace) -> None:
    env = jaxcluster.make("Trust-v0")
    steps = arguments.steps or TrainConfig.suited_to(env, "cpu").steps

    def returns(policy: jaxcluster.Policy) -> list[float]:
        return [
            jaxcluster.evaluate(env, policy, arguments.episodes, arguments.seed, params).returns.mean()
            for params in env.presets.values()
        ]

    table = Table("policy", *env.presets)
    for curriculum in ("adaptive", "fixed", "uniform"):
        scores = []
        for seed in arguments.seeds:
            folder = arguments.out / f"{curriculum}-{seed}"
            config = TrainConfig.suited_to(env, "cpu", steps=steps, seed=seed, curriculum=curriculum, eval_presets="")
            print(f"training {folder}", file=sys.stderr)
            scores.append(returns(train(env, config, out=folder, resume=(folder / "config.json").exists()).policy))
        table.row(f"agent, `{curriculum}`", *map(by_seed, zip(*scores, strict=True)))
    for name, policy in env.baselines.items():
        table.row(f"`{name}`", *(f"{mean:.3f}" for mean in returns(policy)))
