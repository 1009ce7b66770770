"""Trains default agents on `Fleet-v0`, and compares them with tuned baselines on episodes that they have not seen."""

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
from scripts.benchmarks.shared.agents import MEAN, RULE
from scripts.benchmarks.shared.opponents import tuned_baselines
from scripts.benchmarks.shared.tables import Table, gain, print_machine

RIVAL = "shortest_remaining"
# Options, changes to the parameters, and how many times fewer episodes than the default setting plays.
SETTINGS: dict[str, tuple[dict[str, Any], dict[str, float], int]] = {
    "calm": ({}, {"failure_probability": 0, "lie_probability": 0}, 4),
    "harsh": ({}, {"failure_probability": 0.01, "lie_probability": 0.4}, 4),
    "twice the load": ({}, {"arrival_gap": 450}, 4),
    "half the load": ({}, {"arrival_gap": 1800}, 4),
    "no gangs": ({}, {"gang_probability": 0}, 4),
    "twice the GPUs, jobs and arrivals": ({"gpus": "8,8,8", "num_jobs": 128, "num_slots": 64}, {"arrival_gap": 450}, 8),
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


def results_of(
    env: jaxcluster.Environment, policies: dict[str, Any], params: Any, episodes: int, seed: int
) -> dict[str, Any]:
    """Each policy's episodes, and the mean of the trained agents'."""
    results = {
        name: in_tiles(functools.partial(play, env, policy, params, np.uint32(seed)), episodes)
        for name, policy in policies.items()
    }
    for name, own in results.items():
        if own["unfinished_jobs"].any():
            raise UsageError(f"{name} left jobs unfinished")
    return agents.with_mean(results)


def default_setting(env: jaxcluster.Environment, ours: dict[str, Any], arguments: argparse.Namespace) -> None:
    others = tuned_baselines(env, None, arguments.baselines, episodes=64, rounds=3, population=8)
    policies = {"isolated": env.baselines["isolated"], **others, **rival(env, None, arguments.episodes)} | ours
    results = results_of(env, policies, env.default_params, arguments.episodes, arguments.seed)
    table = Table("policy", "average JCT", "change", "tail JCT", "change", "fairness", "worst", "Gavel's fairness")
    for name, own in results.items():
        average, tail, *rest = (f"{own[metric].mean():.2f}" for metric in METRICS)
        changes = [gain(own[metric], results[RIVAL][metric]) * (name != RIVAL) for metric in METRICS[:2]]
        against_isolated = (own["jct"] / results["isolated"]["jct"]).mean()
        table.row(name, average, changes[0], tail, changes[1], *rest, f"{against_isolated:.2f}")


def rival(env: jaxcluster.Environment, params: Any, episodes: int) -> dict[str, jaxcluster.Policy]:
    return tuned_baselines(env, params, [RIVAL], episodes=max(episodes // 4, 2), rounds=4, population=16)


def other_settings(ours: dict[str, Any], arguments: argparse.Namespace) -> None:
    rows = []
    for setting in arguments.settings:
        sizes, changes, fewer = SETTINGS[setting]
        env, episodes = jaxcluster.make("Fleet-v0", **sizes), max(arguments.episodes // fewer, 2)
        params = env.default_params.replace(**changes)
        results = results_of(env, rival(env, params, episodes) | ours, params, episodes, arguments.seed)
        theirs, mean = results[RIVAL], results.get(MEAN, results[RULE])
        cells = (results[RULE], "average_jct"), (mean, "average_jct"), (mean, "tail_jct")
        gains = (gain(own[metric], theirs[metric]) for own, metric in cells)
        rows.append([setting, episodes, f"{theirs['average_jct'].mean():.2f}", *gains])
    table = Table("setting", "episodes", f"`{RIVAL}`, tuned", "the rule", MEAN, "their tail JCT")
    for row in rows:
        table.row(*row)


def configure(parser: argparse.ArgumentParser) -> None:
    agents.add_options(parser, episodes=1024)
    parser.add_argument("--baselines", nargs="*", default=["max_min"], help=f"to tune and play beside {RIVAL}")
    parser.add_argument("--settings", nargs="*", choices=SETTINGS, default=list(SETTINGS), help="besides the default")


def run(arguments: argparse.Namespace) -> None:
    machine.step_on_one_thread()
    env = jaxcluster.make("Fleet-v0")
    for name in arguments.baselines:
        look_up("baseline", name, env.baselines)
    print_machine()
    ours = {RULE: agents.untrained_agent(env), **agents.trained_agents(env, arguments)}
    default_setting(env, ours, arguments)
    other_settings(ours, arguments)
