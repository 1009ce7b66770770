"""Trains Stable-Baselines3's PPO through Gymnasium, and fails unless it beats `random`.

It needs stable-baselines3, and sb3-contrib for --masked.
"""

import argparse

import jaxcluster
from scripts.benchmarks.shared import clients


def configure(parser: argparse.ArgumentParser) -> None:
    clients.add_options(parser, steps=50_000)
    parser.add_argument("--masked", action="store_true", help="use sb3-contrib's MaskablePPO")


def run(arguments: argparse.Namespace) -> int:
    env = jaxcluster.make(arguments.id)
    checker, vector, scoring = (
        clients.library(f"stable_baselines3.common.{name}") for name in ("env_checker", "env_util", "evaluation")
    )
    trainer = clients.library("stable_baselines3").PPO
    if arguments.masked:
        trainer = clients.library("sb3_contrib").MaskablePPO
        scoring = clients.library("sb3_contrib.common.maskable.evaluation")

    checker.check_env(jaxcluster.wrappers.GymnasiumEnv(env))
    episodes = vector.make_vec_env(f"jaxcluster:{arguments.id}", n_envs=4, seed=arguments.seed)
    model = trainer("MlpPolicy", episodes, n_steps=512, seed=arguments.seed, device="cpu").learn(arguments.steps)
    episodes.seed(arguments.seed + episodes.num_envs)  # those of training end just below
    returns, _ = scoring.evaluate_policy(
        model, episodes, n_eval_episodes=64, deterministic=False, return_episode_rewards=True
    )
    return clients.against_random(env, trainer.__name__, returns, arguments.seed)
