"""Trains rejax's PPO through the gymnax adapter, and fails unless it beats `random`. It needs rejax."""

import argparse

import jax

import jaxcluster
from scripts.benchmarks.shared import clients


def configure(parser: argparse.ArgumentParser) -> None:
    clients.add_options(parser, steps=500_000)


def run(arguments: argparse.Namespace) -> int:
    env, steps = jaxcluster.make(arguments.id), arguments.steps
    ppo = clients.library("rejax").PPO.create(
        env=jaxcluster.wrappers.GymnaxEnv(env), total_timesteps=steps, eval_freq=steps, skip_initial_evaluation=True
    )
    _, (_, returns) = jax.jit(ppo.train)(jax.random.PRNGKey(arguments.seed))
    return clients.against_random(env, "rejax", returns[-1], arguments.seed)
