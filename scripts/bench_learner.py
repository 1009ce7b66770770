#!/usr/bin/env python3
"""The learner on `Trust-v0`: the first command and PPO's rate beside an earlier checkout, and what each part adds."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxcluster
from jaxcluster.agents import TrainConfig, load_policy
from jaxcluster.agents.learner import Learner
from jaxcluster.agents.networks import default_network
from jaxcluster.agents.policy import Agent
from jaxcluster.core import machine
from jaxcluster.core.trees import named_arrays
from jaxcluster.testing.peers import Peer

ROOT = Path(__file__).parents[1]
ENV = jaxcluster.make("Trust-v0")
PARTS: dict[str, dict[str, Any]] = {
    "the defaults": {},
    "`--credit features`": {"credit": "features"},
    "`--credit potential`": {"credit": "potential"},
    "`--credit plain`": {"credit": "plain"},
    "`--optimizer adam --learning-rate 0.006`": {"optimizer": "adam", "learning_rate": 0.006},
    "`--remember false`": {"remember": False},
}


def mean_return(policy: jaxcluster.Policy, arguments: argparse.Namespace, preset: str = "default") -> float:
    return float(
        jaxcluster.evaluate(ENV, policy, arguments.episodes, arguments.seed, ENV.presets[preset]).returns.mean()
    )


def by_seed(values: Iterable[float], form: str = ".3f") -> str:
    values = list(values)
    return f"{statistics.mean(values):{form}} ({', '.join(f'{value:{form}}' for value in values)})"


def sides(arguments: argparse.Namespace) -> dict[str, Path]:
    return {"release 0.1": arguments.checkout.resolve(), "this one": ROOT}


def run_command(checkout: Path, *flags: str) -> tuple[float, float]:
    """The seconds and the peak GB of `train`, with nothing compiled beforehand."""
    variables = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    command, started = [sys.executable, "-m", "jaxcluster", "train", *flags], time.perf_counter()
    with tempfile.TemporaryFile() as said:
        process = subprocess.Popen(command, cwd=checkout, env=variables, stdout=said, stderr=said)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            said.seek(0)
            sys.exit(said.read().decode(errors="replace"))
    return time.perf_counter() - started, usage.ru_maxrss / 2**20


def first_command(arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        out = (arguments.out or Path(scratch)).resolve()
        seeds = dict(zip(sides(arguments), (arguments.peer_seeds or arguments.seeds, arguments.seeds), strict=True))
        in_turns = sorted(((name, seed) for name in seeds for seed in seeds[name]), key=lambda run: run[1])
        runs = {(name, seed): out / f"{name.split()[0]}-{seed}" for name, seed in in_turns}
        costs = {
            (name, seed): run_command(sides(arguments)[name], f"--seed={seed}", f"--out={run}")
            for (name, seed), run in runs.items()
        }
        print("| `train` | seconds | GB | calm | default | harsh |\n|---|---|--:|---|---|---|")
        for name, own in seeds.items():
            seconds, memory = zip(*(costs[name, seed] for seed in own), strict=True)
            agents = [load_policy(runs[name, seed]) for seed in own]
            returns = (by_seed(mean_return(agent, arguments, preset) for agent in agents) for preset in ENV.presets)
            print(f"| {name} | {by_seed(seconds, '.0f')} | {max(memory):.1f} | {' | '.join(returns)} |", flush=True)


class Runs:
    """Runs of any length and seed from one compiled program. It uses only what every checkout has."""

    def __init__(self, **changes: Any) -> None:
        self.config = TrainConfig().replace(**{**ENV.training_defaults, **changes})
        self._learner = Learner(ENV, default_network(ENV, self.config))
        self._init, self._chunk = jax.jit(self._learner.init), jax.jit(self._learner.chunk)
        self.train(0, 1)

    def train(self, seed: int, steps: int) -> tuple[Agent, int, float]:
        """The agent, its steps and their CPU-seconds."""
        updates, started = np.int32(-(-steps // self.config.batch_size)), time.process_time()
        state = self._init(np.uint32(seed), ENV.default_params, self.config)
        weights = named_arrays(self._chunk(state, ENV.default_params, self.config, updates, updates)[0].weights)
        seconds = time.process_time() - started
        return Agent(weights, self._learner.network), int(updates) * self.config.batch_size, seconds


def serve(arguments: argparse.Namespace) -> None:
    machine.step_on_one_thread()
    runs: dict[str, Runs] = {}
    for line in sys.stdin:
        if line not in runs:
            runs[line] = Runs(**json.loads(line))
        print(*runs[line].train(0, 100_000)[1:], flush=True)


def rate(arguments: argparse.Namespace) -> None:
    theirs, ours = (
        Peer(name, ["env", f"PYTHONPATH={checkout}", sys.executable, __file__, "serve"], "jax")
        for name, checkout in sides(arguments).items()
    )
    print("| PPO at width 24 | release 0.1 | this one | ratio |\n|---|--:|--:|--:|")
    with theirs, ours:
        for name, remember in (("with notes", True), ("without", False)):
            question = json.dumps({"remember": remember})
            turns = np.array([(theirs.rate(question), ours.rate(question)) for _ in range(arguments.turns)])
            old, new = np.median(turns, 0)
            print(f"| {name} | {old:,.0f} | {new:,.0f} | {np.median(turns[:, 1] / turns[:, 0]):.1f} |", flush=True)


def time_to_return(arguments: argparse.Namespace) -> None:
    """Longer and longer runs, each with its schedules fitted to its length, until every seed has the return."""
    machine.step_on_one_thread()
    runs = Runs()
    print("| steps | CPU-seconds | return |\n|--:|--:|---|")
    for steps in range(500_000, runs.config.steps + 1, 500_000):
        agents, _, seconds = zip(*(runs.train(seed, steps) for seed in arguments.seeds), strict=True)
        returns = [mean_return(agent, arguments) for agent in agents]
        print(f"| {steps:,} | {statistics.median(seconds):.1f} | {by_seed(returns)} |", flush=True)
        if min(returns) >= arguments.target:
            break


def parts(arguments: argparse.Namespace) -> None:
    machine.step_on_one_thread()
    print("| settings | default | harsh |\n|---|---|---|")
    for name, changes in PARTS.items():
        runs = Runs(**changes)
        agents = [runs.train(seed, arguments.steps)[0] for seed in arguments.seeds]
        returns = (
            by_seed(mean_return(agent, arguments, preset) for agent in agents) for preset in ("default", "harsh")
        )
        print(f"| {name} | {' | '.join(returns)} |", flush=True)


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    tables = {"first": first_command, "rate": rate, "time": time_to_return, "parts": parts, "serve": serve}
    parser.add_argument("table", choices=tables, help="serve is what rate starts in each checkout")
    parser.add_argument("checkout", nargs="?", type=Path, help="of commit 695a805, for first and rate")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="of training")
    parser.add_argument(
        "--peer-seeds", type=int, nargs="+", help="of the earlier checkout, for first (default: the same)"
    )
    parser.add_argument("--seed", type=int, default=31337, help="of evaluation")
    parser.add_argument("--episodes", type=int, default=4096)
    parser.add_argument("--turns", type=int, default=7, help="for rate")
    parser.add_argument("--target", type=float, default=0.7, help="the return, for time")
    parser.add_argument("--steps", type=int, default=1_500_000, help="for parts")
    parser.add_argument("--out", type=Path, help="a folder to keep the runs of first in")
    arguments = parser.parse_args(words)
    if arguments.table in ("first", "rate") and not (arguments.checkout and (arguments.checkout / "agents").is_dir()):
        parser.error(f"{arguments.table} needs the folder of an earlier checkout")
    tables[arguments.table](arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
