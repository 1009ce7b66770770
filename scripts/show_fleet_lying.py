#!/usr/bin/env python3
"""What a job gains by overstating its speed-up: the same jobs in the same episodes, once truthful and once lying."""

import argparse
import sys
from typing import Any

import numpy as np

import jaxcluster
from jaxcluster.core import machine
from jaxcluster.core.errors import UsageError, look_up
from jaxcluster.core.statistics import summarize


def liars_hours(env: jaxcluster.Environment, policy: Any, params: Any, episodes: int, seed: int) -> np.ndarray:
    """Each episode's part of the mean JCT over all the liars."""
    metrics = jaxcluster.evaluate(env, policy, episodes, seed, params).metrics
    return metrics["liar_jct"] * metrics["lying_jobs"] / metrics["lying_jobs"].mean()


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--overstatements", type=float, nargs="+", default=[2, 8])
    parser.add_argument("--policies", nargs="+", default=["max_min", "strategy_proof", "shortest_remaining"])
    parser.add_argument("--episodes", type=int, default=128)
    parser.add_argument("--seed", type=int, default=2026)
    arguments = parser.parse_args(words)
    machine.step_on_one_thread()
    env = jaxcluster.make("Fleet-v0", num_jobs=32, num_slots=24, gpus="2,2,2", max_steps=8192)
    params = env.presets["calm"].replace(lie_probability=0.1, gang_probability=0)
    print(f"| policy | truthful, hours | {' | '.join(f'lying by {factor:g}' for factor in arguments.overstatements)} |")
    print(f"|---|--:|{'--:|' * len(arguments.overstatements)}")
    try:
        for name in arguments.policies:
            policy: Any = look_up("baseline", name, env.baselines)
            variants = {f"`{name}`": policy}
            if hasattr(policy, "strict"):
                variants[f"`{name}`, `strict`"] = policy.replace(strict=True)
            for label, variant in variants.items():
                truthful, *lying = (
                    liars_hours(env, variant, params.replace(overstatement=factor), arguments.episodes, arguments.seed)
                    for factor in (1, *arguments.overstatements)
                )
                changes = [summarize(100 * (hours - truthful) / truthful.mean()) for hours in lying]
                cells = [f"{one['mean']:+.1f}% ± {(one['high'] or one['mean']) - one['mean']:.1f}" for one in changes]
                print(f"| {label} | {truthful.mean():.2f} | {' | '.join(cells)} |", flush=True)
    except UsageError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main(sys.argv[1:])
