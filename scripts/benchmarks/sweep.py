"""A sweep's time beside `train` commands, its rate beside one run's, or its memory at two sizes. On a Linux CPU."""

import argparse
import json
import os
import tempfile
import time
from typing import Any

import numpy as np

import jaxcluster
from jaxcluster.agents.speed import training
from scripts.benchmarks.shared import options
from scripts.benchmarks.shared.processes import Finished, run_command
from scripts.benchmarks.shared.tables import Table, median

SHORT: dict[str, Any] = {"env": "Trust-v0", "steps": 50_000}
SMALL: dict[str, Any] = {"env": "Trust-v0", "steps": 256, "num_envs": 8, "rollout_length": 16}


def measured(*words: object) -> Finished:
    with tempfile.TemporaryDirectory() as out:
        return run_command(*words, "--out", out, JAX_LOG_COMPILES="1")


def costs(done: Finished) -> tuple[float, float, int]:
    """Seconds, CPU-seconds, and how often the training program was compiled."""
    return done.seconds, done.cpu_seconds, done.stderr.count("Finished XLA compilation of jit(chunk)")


def learning_rates(count: int) -> list[float]:
    return np.geomspace(1e-3, 1e-2, count).tolist()


def sweep(settings: dict[str, Any], members: int) -> Finished:
    """Scored on the least that a sweep accepts, since the `train` commands score nothing."""
    lines = [f"{name} = {json.dumps(value)}" for name, value in settings.items()]
    lines += ["[score]", "episodes = 1", "[grid]", f"learning_rate = {learning_rates(members)}"]
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as file:
        print(*lines, sep="\n", file=file, flush=True)
        return measured("sweep", file.name)


def train(learning_rate: float) -> Finished:
    flags = [f"--{name}={value}" for name, value in SHORT.items() if name != "env"]
    return measured("train", SHORT["env"], *flags, "--learning-rate", learning_rate, "--eval-episodes", 0)


def compare_time(arguments: argparse.Namespace) -> None:
    """One sweep beside a `train` command for each member, half of them before it and half after."""
    members, commands = arguments.members, arguments.commands or arguments.members
    rates = learning_rates(commands)
    before, whole, after = list(map(train, rates[::2])), sweep(SHORT, members), list(map(train, rates[1::2]))
    singles = members * np.mean([costs(one) for one in before + after], 0)
    scaled = "" if commands == members else f", scaled from {commands}"
    table = Table(f"{members} runs of {SHORT['steps']:,} steps", "s", "CPU-s", "compiles")
    table.row(f"`train` commands{scaled}", *(f"{cost:,.0f}" for cost in singles))
    table.row("one sweep", *(f"{cost:,.0f}" for cost in costs(whole)))
    table.row("ratio", f"{whole.seconds / singles[0]:.2f}", f"{whole.cpu_seconds / singles[1]:.2f}", "")


def compare_rate(arguments: argparse.Namespace) -> None:
    """A sweep with all its files, and a single run's bare compiled loop, which takes a turn after each member.

    A CPU takes members of the default size one at a time. The first two turns hold the compiles, and do not count.
    """
    single, turns, started = training(jaxcluster.make(SHORT["env"])), [], time.process_time()

    def take_turn(row: dict[str, Any]) -> None:
        nonlocal started
        if row["steps"] >= SHORT["steps"]:
            turns.append((row["steps"] / (time.process_time() - started), single.time_once()[1]))
            started = time.process_time()

    with tempfile.TemporaryDirectory() as out:
        settings = SHORT | {"seeds": arguments.members, "score": {"episodes": 1}}
        jaxcluster.agents.sweep(settings, out, callback=take_turn)
    ours, theirs = np.array(turns[2:]).T
    ratios = ours / theirs
    table = Table("sweep, steps/CPU-s", "single run", "ratio", "range of the turns", left=0)
    table.row(median(ours), median(theirs), median(ratios, ".2f"), f"{min(ratios):.2f} to {max(ratios):.2f}")


def compare_memory(arguments: argparse.Namespace) -> None:
    """The peak memory of a sweep of small members, and of one with ten times as many."""
    table = Table("members", "peak memory, MB", left=0)
    for members in (arguments.members, 10 * arguments.members):
        table.row(f"{members:,}", f"{sweep(SMALL, members).peak_bytes / 1e6:,.0f}")


def configure(parser: argparse.ArgumentParser) -> None:
    tables = parser.add_subparsers(required=True, metavar="TABLE")
    times = options.add_part(tables, "time", compare_time)
    times.add_argument("--commands", type=options.count, help="time only this many commands, and scale their mean")
    rates, memory = options.add_part(tables, "rate", compare_rate), options.add_part(tables, "memory", compare_memory)
    for part, members in ((times, 32), (rates, 11), (memory, 100)):
        part.add_argument("--members", type=options.at_least(3), default=members, help="default: %(default)s")


def run(arguments: argparse.Namespace) -> None:
    os.environ["JAX_PLATFORMS"] = "cpu"
    arguments.measure(arguments)
