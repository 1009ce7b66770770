#!/usr/bin/env python3
"""On `Trust-v0`, in wall time: two cores against one, and how soon `train` shows progress. It needs Linux's taskset."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

import jaxcluster
from jaxcluster.agents.speed import training
from jaxcluster.core import devices, machine
from jaxcluster.testing.peers import Peer

TRAIN = [sys.executable, "-m", "jaxcluster", "train", "--eval-episodes=0"]


def on_cores(count: int) -> list[str]:
    return ["taskset", "--cpu-list", ",".join(map(str, sorted(os.sched_getaffinity(0))[:count]))]


def work_when_asked(cores: int) -> None:
    """Answers a line "train" or "evaluate" with the steps that it took and their wall time."""
    devices.split_the_cpu(cores)
    machine.step_on_one_thread()
    env = jaxcluster.make("Trust-v0")
    work = {
        "train": training(env).call,
        "evaluate": lambda: jaxcluster.evaluate(env, env.baselines["trust"], 8192, devices=cores).lengths.sum(),
    }
    for line in sys.stdin:
        started = time.perf_counter()
        print(work[line.strip()](), time.perf_counter() - started, flush=True)


def seconds_to_progress() -> float:
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        with subprocess.Popen([*TRAIN, f"--out={out}"], stderr=subprocess.PIPE, text=True) as process:
            next(line for line in process.stderr or () if "steps/s" in line)
            seconds = time.perf_counter() - started
            process.kill()
    return seconds


def compare(label: str, question: str, one: Peer, two: Peer, turns: int) -> None:
    rates = [(one.rate(*[question] * 3), two.rate(*[question] * 3)) for _ in range(turns + 1)][1:]
    columns = zip(*((alone, both, both / alone) for alone, both in rates), strict=True)
    print("| {} | {:,.0f} | {:,.0f} | {:.2f} |".format(label, *map(statistics.median, columns)), flush=True)


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=11, help="that each side takes")
    parser.add_argument("--step-on", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args(words)
    if arguments.step_on:
        return work_when_asked(arguments.step_on)
    if len(os.sched_getaffinity(0)) < 2 or arguments.turns < 1:
        parser.error("this needs two cores, and at least one turn")

    def stepper(cores: int) -> Any:
        return Peer("stepping", [*on_cores(cores), sys.executable, __file__, f"--step-on={cores}"], "jaxcluster")

    with tempfile.TemporaryDirectory() as cache, stepper(1) as one, stepper(2) as two:
        for name in ("PJRT_NPROC", "JAX_COMPILATION_CACHE_DIR"):
            os.environ.pop(name, None)
        os.environ["XDG_CACHE_HOME"] = cache
        first, second = seconds_to_progress(), statistics.median(seconds_to_progress() for _ in range(3))
        print(f"| `train` | first progress, s |\n|---|--:|\n| first run | {first:.1f} |\n| again | {second:.1f} |\n")
        print("| what | steps/s on one core | on two | ratio |\n|---|--:|--:|--:|")
        compare("`evaluate --devices 2`", "evaluate", one, two, arguments.turns)
        compare("`train`", "train", one, two, arguments.turns)


if __name__ == "__main__":
    main(sys.argv[1:])
