#!/usr/bin/env python3
"""Trains on Trust-v0 under each curriculum, for the same steps, and scores every agent on all presets."""

import argparse
import sys
from pathlib import Path

import numpy as np

import jaxcluster
from jaxcluster.agents import TrainConfig, train
from jaxcluster.cli import exit_code

EVALUATION_SEED = 2026  # kept apart from the seeds on which the defaults were tuned


def compare(out: Path, seeds: list[int], steps: int, episodes: int) -> None:
    env = jaxcluster.make("Trust-v0")

    def returns(policy: jaxcluster.Policy) -> list[float]:
        results = (
            jaxcluster.evaluate(env, policy, episodes, EVALUATION_SEED, params) for params in env.presets.values()
        )
        return [result.returns.mean() for result in results]

    print(f"| policy | {' | '.join(env.presets)} |\n|---|{'---|' * len(env.presets)}")
    for curriculum in ("adaptive", "fixed", "uniform"):
        scores = []
        for seed in seeds:
            folder, config = (
                out / f"{curriculum}-{seed}",
                TrainConfig.suited_to(env, "cpu", steps=steps, seed=seed, curriculum=curriculum, eval_presets=""),
            )
            print(f"training {folder}", file=sys.stderr)
            scores.append(returns(train(env, config, out=folder, resume=(folder / "config.json").exists()).policy))
        cells = (f"{column.mean():.3f} ({', '.join(f'{x:.3f}' for x in column)})" for column in np.array(scores).T)
        print(f"| agent, `{curriculum}` | {' | '.join(cells)} |", flush=True)
    for name, policy in env.baselines.items():
        print(f"| `{name}` | {' | '.join(f'{x:.3f}' for x in returns(policy))} |", flush=True)


def main(words: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/curricula"), help="runs found here are resumed")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--steps", type=int, default=TrainConfig.suited_to(jaxcluster.make("Trust-v0"), "cpu").steps)
    parser.add_argument("--episodes", type=int, default=4096)
    arguments = parser.parse_args(words)
    return exit_code(lambda: compare(**vars(arguments)))


if __name__ == "__main__":
    sys.exit(main())
