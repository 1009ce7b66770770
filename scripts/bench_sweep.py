#!/usr/bin/env python3
"""A sweep's time beside `train` commands, its rate beside one run's, or its memory at two sizes. On a Linux CPU."""

import argparse
import dataclasses
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import jaxcluster
from jaxcluster.agents.speed import training

SHORT: dict[str, Any] = {"env": "Trust-v0", "steps": 50_000}
SMALL: dict[str, Any] = {"env": "Trust-v0", "steps": 256, "num_envs": 8, "rollout_length": 16}


@dataclasses.dataclass(frozen=True)
class Measured:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    compiles: int  # of the training program


def run(*words: object) -> Measured:
    """One command, with a new folder. No compilation is kept between commands."""
    environment = os.environ | {"JAX_LOG_COMPILES": "1", "JAX_ENABLE_COMPILATION_CACHE": "false"}
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "jaxcluster", *map(str, words), "--out", out]
        started = time.perf_counter()
        with subprocess.Popen(
            command,
            cwd=Path(__file__).parents[1],
            env=environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            assert process.stderr is not None
            said = process.stderr.read()
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
    if status:
        sys.exit(f"{' '.join(command)} failed:\n{said[-2000:]}")
    return Measured(
        seconds,
        usage.ru_utime + usage.ru_stime,
        usage.ru_maxrss * 1024,
        said.count("Finished XLA compilation of jit(chunk)"),
    )


def learning_rates(count: int) -> list[float]:
    return np.geomspace(1e-3, 1e-2, count).tolist()


def sweep(settings: dict[str, Any], members: int) -> Measured:
    """Scored on the least that a sweep accepts, since the `train` commands score nothing."""
    lines = [f"{name} = {json.dumps(value)}" for name, value in settings.items()]
    lines += ["[score]", "episodes = 1", "[grid]", f"learning_rate = {learning_rates(members)}"]
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as file:
        print(*lines, sep="\n", file=file, flush=True)
        return run("sweep", file.name)


def train(learning_rate: float) -> Measured:
    flags = [f"--{name}={value}" for name, value in SHORT.items() if name != "env"]
    return run("train", SHORT["env"], *flags, "--learning-rate", learning_rate, "--eval-episodes", 0)


def compare_time(members: int, commands: int) -> None:
    rates = learning_rates(commands)
    before, whole, after = list(map(train, rates[::2])), sweep(SHORT, members), list(map(train, rates[1::2]))
    singles = [(one.seconds, one.cpu_seconds, one.compiles) for one in before + after]
    seconds, cpu, compiles = members * np.mean(singles, 0)
    scaled = "" if commands == members else f", scaled from {commands}"
    print(f"| {members} runs of {SHORT['steps']:,} steps | s | CPU-s | compiles |\n|---|--:|--:|--:|")
    print(f"| `train` commands{scaled} | {seconds:,.0f} | {cpu:,.0f} | {compiles:.0f} |")
    print(f"| one sweep | {whole.seconds:,.0f} | {whole.cpu_seconds:,.0f} | {whole.compiles} |")
    print(f"| ratio | {whole.seconds / seconds:.2f} | {whole.cpu_seconds / cpu:.2f} | |")


def compare_rate(members: int) -> None:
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
        jaxcluster.agents.sweep(SHORT | {"seeds": members, "score": {"episodes": 1}}, out, callback=take_turn)
    ours, theirs = np.array(turns[2:]).T
    print(f"steps per CPU-second: sweep {np.median(ours):,.0f}, single run {np.median(theirs):,.0f}")
    print(f"ratio: {np.median(ours / theirs):.2f}, from {min(ours / theirs):.2f} to {max(ours / theirs):.2f}")


def compare_memory(members: int) -> None:
    few, many = (sweep(SMALL, count).peak_bytes for count in (members, 10 * members))
    print(f"peak memory: {few / 1e6:,.0f} MB with {members:,} members, {many / 1e6:,.0f} MB with {10 * members:,}")
    print(f"ratio: {many / few:.2f}")


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("time", "rate", "memory"))
    parser.add_argument(
        "--members", type=int, help="default: 32 for time, 11 for rate, 100 (and ten times that) for memory"
    )
    parser.add_argument("--commands", type=int, help="time only this many `train` commands, and scale their mean")
    arguments = parser.parse_args(words)
    os.environ["JAX_PLATFORMS"] = "cpu"
    members = arguments.members or {"time": 32, "rate": 11, "memory": 100}[arguments.what]
    commands = arguments.commands or members
    if members < 3 or commands < 1:
        parser.error("there must be at least 3 members and 1 command")
    if arguments.what == "time":
        compare_time(members, commands)
    else:
        (compare_rate if arguments.what == "rate" else compare_memory)(members)


if __name__ == "__main__":
    main(sys.argv[1:])
