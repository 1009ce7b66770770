"""Trains agents on `Queue-v0`, and scores them beside the tuned baselines and the rule that they start as."""

import argparse
import dataclasses
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxcluster
from jaxcluster.agents import TrainConfig, load_policy
from jaxcluster.agents.defaults import default_network
from jaxcluster.agents.models import initial_weights
from jaxcluster.agents.policy import Agent
from jaxcluster.core import machine
from jaxcluster.core.errors import UsageError
from jaxcluster.core.trees import named_arrays
from scripts.benchmarks.shared import agents
from scripts.benchmarks.shared.opponents import tuned_baselines
from scripts.benchmarks.shared.tables import Table, gain, print_machine

BUSY = {"busy_start": True, "num_jobs": 1024, "cooldown_jobs": 256}
UNTRAINED, TRAINED = "the agent before training", "the trained agents' mean"
_UNITS = {"wait": 60, "bounded_slowdown": 1, "longest_wait": 3600}
_Figures = dict[str, np.ndarray]


def untrained(env: jaxcluster.Environment) -> jaxcluster.Policy:
    network, key = default_network(env, TrainConfig.suited_to(env)), jax.random.key(0)
    weights = jax.jit(lambda: initial_weights(network, key, env.observation_space.sample(key)))()
    return Agent(named_arrays(weights), network)


def opponents(env: jaxcluster.Environment, episodes: int) -> dict[str, jaxcluster.Policy]:
    """Tuned for the mean wait. A baseline with a single constant gets a smaller search."""
    wide: dict[str, Any] = {"goal": "min", "episodes": episodes, "rounds": 8, "population": 16}
    narrow = wide | {"episodes": max(episodes // 4, 2), "rounds": 3, "population": 8}
    tuned = tuned_baselines(env, None, ["easy", "sjf", "fairshare", "f1"], metric="wait", **narrow)
    tuned |= tuned_baselines(env, None, ["reserve"], metric="wait", **wide)
    for_slowdown = tuned_baselines(env, None, ["reserve"], metric="bounded_slowdown", **wide)["reserve"]
    return {f"`{name}`": policy for name, policy in tuned.items()} | {"`reserve`, tuned for slowdown": for_slowdown}


def figures(env: jaxcluster.Environment, policy: jaxcluster.Policy, episodes: int, seed: int) -> _Figures:
    if isinstance(policy, Agent):
        policy = dataclasses.replace(policy, source="the agent")  # so that all share one program
    metrics = jaxcluster.evaluate(env, policy, episodes, seed).metrics
    if metrics["unfinished_jobs"].any():
        raise UsageError(f"{type(policy).__name__} left jobs unfinished")
    return {name: metrics[name] / unit for name, unit in _UNITS.items()}


def compare(env: jaxcluster.Environment, rules: Any, others: Any, trained: Any, episodes: int, seed: int) -> None:
    results = {name: figures(env, policy, episodes, seed) for name, policy in (rules | others | trained).items()}
    if trained:
        results[TRAINED] = {metric: np.mean([results[name][metric] for name in trained], 0) for metric in _UNITS}
    best, easy = min(rules, key=lambda name: results[name]["wait"].mean()), results["`easy`"]["longest_wait"].mean()
    against = f"against {best}"
    table = Table("policy", "mean wait, min", against, "slowdown", against, "longest wait, h", "times `easy`'s")
    for name, own in results.items():
        cells, longest = [], own["longest_wait"].mean()
        for metric in ("wait", "bounded_slowdown"):
            cells += [f"{own[metric].mean():,.2f}", "" if name in rules else gain(own[metric], results[best][metric])]
        table.row(name, *cells, f"{longest:.1f}", f"{longest / easy:.2f}")
    if trained:
        changes = (f"{metric} {gain(results[TRAINED][metric], results[UNTRAINED][metric])}" for metric in _UNITS)
        print("\nWhat training changed:", ", ".join(changes))


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--trace", type=Path, help="train on its earlier part and score on the later; default: generated"
    )
    agents.add_options(parser, episodes=1024)


def run(arguments: argparse.Namespace) -> None:
    machine.step_on_one_thread()
    given, episodes = {"trace": arguments.trace} if arguments.trace else BUSY, arguments.episodes
    env = jaxcluster.make("Queue-v0", objective="long_wait", **given)
    trained, others = agents.trained_agents(env, arguments, eval_presets=""), {UNTRAINED: untrained(env)}
    print_machine()
    if arguments.trace:
        rules, others = opponents(env, episodes), others | {"`pretrained`": load_policy("pretrained", env=env)}
        for count, kind in ((env.evaluation_episodes, "disjoint"), (episodes, "overlapping")):
            print(f"\n{count:,} {kind} stretches of the later part")
            compare(env, rules, others, trained, count, arguments.seed)
        return
    for title, scored, count in (
        ("a busy start", env, episodes),
        ("the defaults", jaxcluster.make("Queue-v0"), 4 * episodes),
    ):
        print(f"\n{count:,} episodes with {title}")
        compare(scored, opponents(scored, max(count // 2, 2)), others, trained, count, arguments.seed)
