"""What the benchmarks of trained agents share."""

import argparse
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.policy import load_policy
from jaxcluster.agents.trainer import PPO
from jaxcluster.agents.training import train
from jaxcluster.core.environment import Environment
from jaxcluster.core.policy import Policy
from scripts.benchmarks.shared import options

RULE, MEAN = "the agent's rule, untrained", "the agents' mean"  # rows of a table


def add_options(parser: argparse.ArgumentParser, episodes: int | None = None) -> None:
    parser.add_argument("--out", type=Path, required=True, help="a folder for the runs; one that is there is used")
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2], help="of training")
    parser.add_argument("--steps", type=options.count, help="default: as for jaxcluster train")
    options.add_evaluation(parser, episodes)


def trained_agents(env: Environment, arguments: argparse.Namespace, **settings: Any) -> dict[str, Policy]:
    """An agent for each seed, with the default settings but for those given. Prints how long each new one took.

    They share a name in messages, and so one compiled program.
    """
    agents = {}
    for seed in arguments.seeds:
        folder = arguments.out / f"seed-{seed}"
        wall, cpu, resume = time.perf_counter(), time.process_time(), folder.exists()
        config = {"seed": seed, **settings} | ({} if arguments.steps is None else {"steps": arguments.steps})
        train(env, config, out=folder, resume=resume)
        if not resume:
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            print(f"seed {seed} trained in {wall:.0f} s ({cpu:.0f} CPU-seconds), compiling included", flush=True)
        agents[f"agent, seed {seed}"] = load_policy(folder).replace(source="the agent")  # type: ignore[attr-defined]
    return agents


def with_mean(results: dict[str, Any]) -> dict[str, Any]:
    """The arrays of each policy's episodes, and as `MEAN` the mean of the trained agents', if there are any."""
    trained = [own for name, own in results.items() if name.startswith("agent, seed")]
    return results | ({MEAN: jax.tree.map(lambda *seeds: np.mean(seeds, 0), *trained)} if trained else {})


def untrained_agent(env: Environment) -> Policy:
    """The rule that a new default network follows, without the noise with which it explores."""
    ppo = PPO(env, TrainConfig.suited_to(env, num_envs=1, minibatches=1))
    return ppo.policy(jax.jit(ppo.init)(0), greedy=True)
