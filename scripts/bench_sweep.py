#!/usr/bin/env python3
"""Times a sweep beside separate `train` commands, and measures its peak memory at two sizes. On a Linux CPU."""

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

SHORT: dict[str, Any] = {"env": "Trust-v0", "steps": 50_000}
SMALL: dict[str, Any] = {"env": "Trust-v0", "steps": 256, "num_envs": 8, "rollout_length": 16}


def stamp(row: dict[str, Any]) -> None:
    """The callback of every command: how much CPU time it had used when it reported each row."""
    print("stamp", row.get("member", 0), row["steps"], time.process_time(), flush=True)


@dataclasses.dataclass(frozen=True)
class Measured:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    compiles: int  # of the training program
    stamps: list[tuple[int, int, float]]


def run(*words: object) -> Measured:
    """One command, with a new folder. No compilation is kept between commands."""
    environment = os.environ | {"JAX_LOG_COMPILES": "1", "JAX_ENABLE_COMPILATION_CACHE": "false"}
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "jaxcluster", *map(str, words), "--out", out]
        started = time.perf_counter()
        with subprocess.Popen(
            [*command, "--callback", "scripts.bench_sweep:stamp"],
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
    stamps = (line.split()[1:] for line in said.splitlines() if line.startswith("stamp "))
    return Measured(
        seconds,
        usage.ru_utime + usage.ru_stime,
        usage.ru_maxrss * 1024,
        said.count("Finished XLA compilation of jit(chunk)"),
        [(int(member), int(steps), float(cpu)) for member, steps, cpu in stamps],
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


def single_rate() -> float:
    """Of one run at its best: in this process, with no files to write, from its first row to its last."""
    stamps: list[tuple[int, float]] = []
    config = {name: value for name, value in SHORT.items() if name != "env"} | {"steps": 5 * SHORT["steps"]}
    env = jaxcluster.make(SHORT["env"])
    jaxcluster.agents.train(env, config, callback=lambda row: stamps.append((row["steps"], time.process_time())))
    return (stamps[-1][0] - stamps[0][0]) / (stamps[-1][1] - stamps[0][1])


def sweep_rate(whole: Measured) -> float:
    """From the end of the second member, when all has been compiled, to that of the last; files included.

    A CPU takes members of 256 episodes one at a time.
    """
    ends = list({member: (steps, cpu) for member, steps, cpu in whole.stamps}.values())
    return sum(steps for steps, _ in ends[2:]) / (ends[-1][1] - ends[1][1])


def compare_time(members: int, commands: int) -> None:
    rates = learning_rates(commands)
    before, whole, after = list(map(train, rates[::2])), sweep(SHORT, members), list(map(train, rates[1::2]))
    singles = before + after
    seconds, cpu = (members * np.mean([getattr(one, name) for one in singles]) for name in ("seconds", "cpu_seconds"))
    rate, compiles = single_rate(), members * singles[0].compiles
    scaled = "" if commands == members else f", scaled from {commands}"
    print(f"| {members} runs of {SHORT['steps']:,} steps | s | CPU-s | compiles | steps/CPU-s |\n|---|--:|--:|--:|--:|")
    print(f"| `train` commands{scaled} | {seconds:,.0f} | {cpu:,.0f} | {compiles} | {rate:,.0f} |")
    times = f"{whole.seconds:,.0f} | {whole.cpu_seconds:,.0f}"
    print(f"| one sweep | {times} | {whole.compiles} | {sweep_rate(whole):,.0f} |")
    print(
        f"| ratio | {whole.seconds / seconds:.2f} | {whole.cpu_seconds / cpu:.2f} | | {sweep_rate(whole) / rate:.2f} |"
    )


def compare_memory(members: int) -> None:
    few, many = (sweep(SMALL, count).peak_bytes for count in (members, 10 * members))
    print(f"peak memory: {few / 1e6:,.0f} MB with {members:,} members, {many / 1e6:,.0f} MB with {10 * members:,}")
    print(f"ratio: {many / few:.2f}")


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("time", "memory"))
    parser.add_argument("--members", type=int, help="default: 32 for time; 100, and ten times that, for memory")
    parser.add_argument("--commands", type=int, help="time only this many `train` commands, and scale their mean")
    arguments = parser.parse_args(words)
    os.environ["JAX_PLATFORMS"] = "cpu"
    members = arguments.members or {"time": 32, "memory": 100}[arguments.what]
    commands = arguments.commands or members
    if arguments.what == "memory" and members >= 1:
        compare_memory(members)
    elif members >= 3 and commands >= 1:
        compare_time(members, commands)
    else:
        parser.error("too few members or commands: timing needs 3 and 1")


if __name__ == "__main__":
    main(sys.argv[1:])
