#!/usr/bin/env python3
"""SENTINEL's evaluation, with its flags and its JSON report, on vmapped episodes."""

import argparse
import functools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxcluster
from jaxcluster.cli import building, exit_code
from jaxcluster.cli.parsing import Parser
from jaxcluster.core import files
from jaxcluster.core.errors import UsageError
from jaxcluster.core.evaluation import episode_key, in_tiles
from jaxcluster.core.lineup import lineup
from jaxcluster.core.trajectory import Player, advance, begin
from jaxcluster.core.trees import box, unbox
from jaxcluster.envs.sentinel.controller import WINDOW, ControllerState
from jaxcluster.envs.sentinel.env import SentinelTask3
from jaxcluster.envs.sentinel.observe import observe

TASKS = ["task1", "task2", "task3"]
MAX_EPISODES = 20_000  # the report holds every reward of every episode
AVERAGED = "score cluster_health utilization_rate completion_rate detection_rate ai_reliability_modifier steps"
# JAX sorts the keys of a dictionary; these restore the original's order.
ROW_ORDER = (
    "steps score cluster_health utilization_rate completion_rate deadline_hit_rate detection_rate attack_detections "
    "attack_poisonings ai_reliability_modifier context_drift_events loop_events hallucination_confidence_score "
    "evaluation_freshness_score"
)
PROFILE_ORDER = (
    "episodes_seen rolling_detection_rate adversarial_threshold high_stakes_ratio verify_budget_penalty "
    "adversary_benign_confidence adversary_poison_confidence"
)


@functools.partial(jax.jit, static_argnums=0)
def play(env: Any, policy: Any, params: Any, seeds: jax.Array) -> dict[str, Any]:
    """The episodes with these numbers: the same ones that `jaxcluster evaluate --seed 0` plays."""
    policy = unbox(policy)

    def episode(seed: jax.Array) -> dict[str, Any]:
        key = episode_key(0, seed)

        def step(player: Player, index: jax.Array) -> tuple[Player, jax.Array]:
            player, _ = advance(env, policy, key, index, player, params)
            return player, player.timestep.reward

        last, rewards = jax.lax.scan(step, begin(env, policy, key, params), jnp.arange(env.max_steps))
        trust, measure = last.timestep.observation.workers.trust, env.controller.measure(last.state)
        return env.metrics(last.state) | {
            "steps": last.state.t,
            "trust": trust,
            "rewards": rewards,
            "measure": measure,
        }

    return jax.vmap(episode)(seeds)


@functools.partial(jax.jit, static_argnums=0)
def record(controller: Any, state: ControllerState, measure: jax.Array) -> tuple[ControllerState, dict[str, Any]]:
    state = controller.update(state, measure[None], jnp.ones(1, jnp.bool_))
    return state, controller.report(state)


def profile(report: dict[str, Any], adaptive: bool) -> dict[str, Any]:
    return {"adaptive": adaptive, **{name: round(report[name].item(), 3) for name in PROFILE_ORDER.split()}}


class Evaluator:
    """Plays episodes in the original's order. One controller passes through all tasks and policies."""

    def __init__(self, adaptive: bool) -> None:
        self.adaptive = adaptive
        self._controller = SentinelTask3().controller
        self._state = self._controller.init()
        self.report = jax.device_get(self._controller.report(self._state))

    def _batches(self, env: Any, policy: Any, episodes: int) -> Iterator[dict[str, Any]]:
        if not self.adaptive:
            yield in_tiles(lambda seeds: play(env, policy, env.default_params, seeds), episodes)
            return
        first = 0
        while first < episodes:  # the knobs hold still until the next multiple of WINDOW, so that much is one batch
            size = min(episodes - first, WINDOW - int(self._state.episodes_seen) % WINDOW)
            params = env.default_params.replace(**env.controller.draw(None, self._state, None))
            played = jax.device_get(play(env, policy, params, np.arange(first, first + WINDOW, dtype=np.int32)))
            yield {name: values[:size] for name, values in played.items()}
            first += size

    def rows(self, env: Any, policy: jaxcluster.Policy, episodes: int) -> Iterator[dict[str, Any]]:
        for batch in self._batches(env, box(policy), episodes):
            for i, steps in enumerate(batch["steps"]):
                if self.adaptive:
                    self._state, self.report = jax.device_get(
                        record(self._controller, self._state, batch["measure"][i])
                    )
                yield {
                    **{name: round(batch[name][i].item(), 4) for name in ROW_ORDER.split()},
                    "trust_snapshot": {f"S{w}": round(trust, 3) for w, trust in enumerate(batch["trust"][i].tolist())},
                    "difficulty_profile": profile(self.report, self.adaptive),
                    "rewards": [round(reward, 4) for reward in batch["rewards"][i, :steps].tolist()],
                }


def summarize(rows: list[dict[str, Any]]) -> dict[str, Any]:
    summary = {}
    for policy in sorted({row["policy"] for row in rows}):
        own = [row for row in rows if row["policy"] == policy]
        means = {f"avg_{name}": round(sum(row[name] for row in own) / len(own), 4) for name in AVERAGED.split()}
        summary[policy] = {"episodes": len(own), **means}
    return summary


def parse(words: list[str] | None) -> argparse.Namespace:
    parser = Parser("evaluate_cluster.py", __doc__)
    parser.add_argument("--episodes", type=int, default=20, help="for each policy and task (default %(default)s)")
    parser.add_argument("--task", default="task3", choices=[*TASKS, "all"])
    parser.add_argument("--out", default="outputs/cluster_evaluation_results.json", help="default %(default)s")
    parser.add_argument("--adaptive", action="store_true", help="let the controller set the difficulty")
    parser.add_argument(
        "--reset-difficulty",
        action="store_true",
        help="restart the controller first, as every new process does",
    )
    parser.add_argument(
        "--policy",
        action="append",
        default=[],
        metavar="RUN",
        help="a further policy: a run folder or module:object",
    )
    parser.add_argument("--greedy", action="store_true", help="trained agents make each choice by its likeliest option")
    parser.add_argument("--network", metavar="MODULE:OBJECT", help="for a run with a network of its own")
    arguments, settings = parser.parse_with_settings(sys.argv[1:] if words is None else words)
    settings.refuse_the_rest()
    if not 1 <= arguments.episodes <= MAX_EPISODES:
        raise UsageError(f"--episodes must be between 1 and {MAX_EPISODES:,}, not {arguments.episodes}")
    return arguments


def run(arguments: argparse.Namespace) -> None:
    tasks = TASKS if arguments.task == "all" else [arguments.task]
    envs = {task: jaxcluster.make(f"Sentinel{task.capitalize()}-v0") for task in tasks}
    cases = []
    for task, env in envs.items():
        policies = building.policies([*env.baselines, *arguments.policy], env, arguments.greedy, arguments.network)
        policies |= lineup(env.baselines, observe)  # one compile for all the baselines
        cases += [(task, name, env, policy) for name, policy in policies.items()]
    files.prepare_output(Path(arguments.out))
    evaluator = Evaluator(arguments.adaptive)
    rows = [
        {"policy": name, "task_type": task, "seed": seed, **row}
        for task, name, env, policy in cases
        for seed, row in enumerate(evaluator.rows(env, policy, arguments.episodes))
    ]
    report = {
        "environment": "cluster",
        "tasks": tasks,
        "episodes_per_policy": arguments.episodes,
        "adaptive": arguments.adaptive,
        "difficulty_controller": profile(evaluator.report, adaptive=True),
        "summary": summarize(rows),
        "episodes": rows,
    }
    files.write_json(Path(arguments.out), report)
    print(files.to_json({"summary": report["summary"], "out": arguments.out}, indent=2))


def main(words: list[str] | None = None) -> int:
    return exit_code(lambda: run(parse(words)))


if __name__ == "__main__":
    sys.exit(main())
