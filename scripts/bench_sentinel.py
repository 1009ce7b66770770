#!/usr/bin/env python3
"""Times stepping or training beside the original SENTINEL, taking turns in one process."""

import argparse
import importlib.util
import itertools
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

import jaxcluster
from jaxcluster.agents.speed import training
from jaxcluster.core import machine
from jaxcluster.testing import peers, speed

# The original's steps per CPU-second times the yardstick's seconds, measured together under CPython 3.11.
STEPS_PER_YARDSTICK = 37.0


def original_rate(checkout: Path) -> Callable[[], float]:
    """Steps per CPU-second of the original's own `trust` policy on task3, resets included."""
    spec = importlib.util.spec_from_file_location("original", checkout / "training" / "evaluate_cluster.py")
    assert spec is not None and spec.loader is not None
    original, seeds = importlib.util.module_from_spec(spec), itertools.count()
    spec.loader.exec_module(original)

    def two_episodes() -> int:
        return sum(
            original.run_episode("trust", original.trust_policy, "task3", next(seeds))["steps"] for _ in range(2)
        )

    return lambda: speed.Workload(two_episodes).time_once()[1]


def estimated_rate() -> float:
    return STEPS_PER_YARDSTICK / peers.yardstick()


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", nargs="?", type=Path, help="a checkout of sentinel-env, whose code will be run")
    parser.add_argument("--rounds", type=int, default=9, help="turns that each side takes (default %(default)s)")
    parser.add_argument("--training", action="store_true", help="time PPO, as `train` runs it, in place of stepping")
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=speed.BATCH_SIZES)
    arguments = parser.parse_args(words)
    if arguments.checkout and not (arguments.checkout / "training" / "evaluate_cluster.py").is_file():
        parser.error(f"{arguments.checkout} has no training/evaluate_cluster.py")
    if min(arguments.rounds, *arguments.batch_sizes) < 1:
        parser.error("rounds and batch sizes must be at least 1")
    if not arguments.checkout:
        print("No checkout was given, so the original's rate is estimated from a yardstick loop.")
    peer = original_rate(arguments.checkout) if arguments.checkout else estimated_rate

    if arguments.training:
        workloads = {"PPO on `Trust-v0`": training(jaxcluster.make("Trust-v0"))}
    else:
        machine.step_on_one_thread()  # as `evaluate` and `bench` do
        workloads = {
            f"`{env.id}`, {size:,} episodes": speed.stepping(env, env.baselines["trust"], env.default_params, size)
            for env in map(jaxcluster.make, ("Trust-v0", "SentinelTask3-v0"))
            for size in arguments.batch_sizes
        }
    for workload in workloads.values():
        workload.call()
    rounds = [{name: (peer(), *work.time_once()) for name, work in workloads.items()} for _ in range(arguments.rounds)]

    print(", ".join(f"{name} {value}" for name, value in machine.describe().items()))
    print(
        f"original: {statistics.median(turn[0] for one in rounds for turn in one.values()):,.0f} steps per CPU-second\n"
    )
    print("| what | steps/s | steps/CPU-s | times the original | compile s | memory MB |\n|---|--:|--:|--:|--:|--:|")
    for name, workload in workloads.items():
        theirs, wall, cpu = np.array([one[name] for one in rounds]).T
        rates = " | ".join(f"{np.median(values):,.0f}" for values in (wall, cpu, cpu / theirs))
        print(f"| {name} | {rates} | {workload.compile_seconds:.1f} | {workload.memory_bytes / 1e6:,.1f} |")


if __name__ == "__main__":
    main(sys.argv[1:])
