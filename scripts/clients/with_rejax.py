#!/usr/bin/env python3
"""Trains rejax's PPO through the gymnax adapter, and fails unless it beats `random`. It needs `pip install rejax`."""

import argparse
import sys
from typing import Any

import jax
import numpy as np
import rejax

import jaxcluster
from jaxcluster.core.errors import UsageError
from jaxcluster.core.statistics import summarize


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("id", nargs="?", default="Autotune-v0")
    parser.add_argument("--steps", type=int, default=500_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    try:
        env = jaxcluster.make(arguments.id)
    except UsageError as error:
        parser.error(str(error))

    steps = arguments.steps
    ppo = rejax.PPO.create(
        env=jaxcluster.wrappers.GymnaxEnv(env), total_timesteps=steps, eval_freq=steps, skip_initial_evaluation=True
    )
    _, (_, returns) = jax.jit(ppo.train)(jax.random.PRNGKey(arguments.seed))

    agent: dict[str, Any] = summarize(np.asarray(returns[-1]))
    random: dict[str, Any] = summarize(jaxcluster.evaluate(env, env.baselines["random"], seed=arguments.seed).returns)
    for name, own in {"rejax": agent, "random": random}.items():
        print(f"{name}: {own['mean']:.3f} (95% interval {own['low']:.3f} to {own['high']:.3f})")
    return 0 if agent["low"] > random["high"] else 1


if __name__ == "__main__":
    sys.exit(main())
