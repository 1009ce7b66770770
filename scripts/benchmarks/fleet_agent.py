"""Trains default agents on `Fleet-v0`, and compares them with the baselines on episodes that they have not seen."""

import argparse
import functools
from typing import Any

import jax
import numpy as np

import jaxcluster
from jaxcluster.core import machine
from jaxcluster.core.errors import UsageError, look_up
from jaxcluster.core.evaluation import episode_key, in_tiles
from jaxcluster.core.trajectory import advance, begin
from scripts.benchmarks.shared import agents
from scripts.benchmarks.shared.tables import Table, gain

SETTINGS: dict[str, dict[str, float]] = {
    "default": {},
    "no faults or lies": {"failure_probability": 0, "lie_probability": 0},
    "twice the load": {"arrival_gap": 450},
    "Gavel's durations": {"arrival_gap": 9000, "duration_scale": 1},
}
METRICS = ("average_jct", "tail_jct", "finish_time_fairness", "worst_finish_time_fairness")


@functools.partial(jax.jit, static_argnums=0)
def play(env: jaxcluster.Environment, policy: Any, params: Any, seed: Any, indices: Any) -> dict[str, jax.Array]:
    """The metrics of `jaxcluster.evaluate`'s episodes, and each job's own JCT."""

    def episode(index: jax.Array) -> dict[str, jax.Array]:
        def step(carry: Any) -> Any:
            player, jct = carry
            player = advance(env, policy, key, player.state.t, player, params)[0]
            info = player.timestep.info
            return player, jct.at[info["finished"]].set(info["jct"], mode="drop", wrap_negative_indices=False)

        key = episode_key(seed, index)
        start = begin(env, policy, key, params), jax.numpy.full(env.num_jobs, np.nan)  # type: ignore[attr-defined]
        player, jct = jax.lax.while_loop(lambda carry: ~carry[0].timestep.done, step, start)
        return env.metrics(player.state) | {"jct": jct}

    return jax.vmap(episode)(indices)


def compare(env: jaxcluster.Environment, policies: dict[str, Any], params: Any, episodes: int, seed: int) -> None:
    results = {
        name: in_tiles(functools.partial(play, env, policy, params, np.uint32(seed)), episodes)
        for name, policy in policies.items()
    }
    table = Table("policy", "average JCT", "against `max_min`", "tail JCT", "fairness", "worst", "Gavel's fairness")
    theirs = results["max_min"]["average_jct"]
    for name, own in results.items():
        if own["unfinished_jobs"].any():
            raise UsageError(f"{name} left jobs unfinished")
        average, *rest = (f"{own[metric].mean():.2f}" for metric in METRICS)
        against_isolated = (own["jct"] / results["isolated"]["jct"]).mean()
        table.row(name, average, gain(own["average_jct"], theirs), *rest, f"{against_isolated:.2f}")


def configure(parser: argparse.ArgumentParser) -> None:
    agents.add_options(parser, episodes=256)
    parser.add_argument("--baselines", nargs="*", default=["shortest_remaining"], help="beside max_min and isolated")
    parser.add_argument("--settings", nargs="*", choices=SETTINGS, default=list(SETTINGS))


def run(arguments: argparse.Namespace) -> None:
    machine.step_on_one_thread()
    env = jaxcluster.make("Fleet-v0", max_steps=2**16)  # long enough for Gavel's durations
    names = ["max_min", "isolated", *arguments.baselines]
    policies = {name: look_up("baseline", name, env.baselines) for name in names}
    policies |= agents.trained_agents(jaxcluster.make("Fleet-v0"), arguments)
    for setting in arguments.settings:
        print(f"\n{setting}")
        compare(env, policies, env.default_params.replace(**SETTINGS[setting]), arguments.episodes, arguments.seed)
