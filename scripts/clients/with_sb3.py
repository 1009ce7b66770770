#!/usr/bin/env python3
"""Trains Stable-Baselines3's PPO through Gymnasium, and fails unless it beats `random`.

It needs `pip install stable-baselines3`, and `sb3-contrib` for --masked.
"""

import argparse
import sys
from typing import Any

import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import jaxcluster
from jaxcluster.core.errors import UsageError
from jaxcluster.core.statistics import summarize


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("id", nargs="?", default="Autotune-v0")
    parser.add_argument("--masked", action="store_true", help="use sb3-contrib's MaskablePPO")
    parser.add_argument("--steps", type=int, default=50_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    try:
        env = jaxcluster.make(arguments.id)
    except UsageError as error:
        parser.error(str(error))
    trainer, score = PPO, evaluate_policy
    if arguments.masked:
        from sb3_contrib import MaskablePPO
        from sb3_contrib.common.maskable import evaluation

        trainer, score = MaskablePPO, evaluation.evaluate_policy

    check_env(jaxcluster.wrappers.GymnasiumEnv(env))
    episodes = make_vec_env(f"jaxcluster:{arguments.id}", n_envs=4, seed=arguments.seed)
    model = trainer("MlpPolicy", episodes, n_steps=512, seed=arguments.seed, device="cpu").learn(arguments.steps)
    episodes.seed(arguments.seed + episodes.num_envs)  # those of training end just below
    returns, _ = score(model, episodes, n_eval_episodes=64, deterministic=False, return_episode_rewards=True)

    agent: dict[str, Any] = summarize(np.array(returns))
    random: dict[str, Any] = summarize(jaxcluster.evaluate(env, env.baselines["random"], seed=arguments.seed).returns)
    for name, own in {trainer.__name__: agent, "random": random}.items():
        print(f"{name}: {own['mean']:.3f} (95% interval {own['low']:.3f} to {own['high']:.3f})")
    return 0 if agent["low"] > random["high"] else 1


if __name__ == "__main__":
    sys.exit(main())
