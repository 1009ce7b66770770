"""`Trust-v0` and `SentinelTask3-v0` beside the original SENTINEL, in one process."""

import argparse
import importlib.util
import itertools
from collections.abc import Callable
from pathlib import Path

import jaxcluster
from jaxcluster.core import machine
from jaxcluster.testing import speed
from scripts.benchmarks.shared import options
from scripts.benchmarks.shared.tables import Table, median, print_machine
from scripts.benchmarks.shared.turns import beside, yardstick

PROGRAM = "training/evaluate_cluster.py"
# The original's steps per CPU-second times the yardstick's seconds, measured together under CPython 3.11.
STEPS_PER_YARDSTICK = 37.0


def original_rate(checkout: Path) -> Callable[[], float]:
    """Steps per CPU-second of the original's own `trust` policy on task3, resets included."""
    spec = importlib.util.spec_from_file_location("original", checkout / PROGRAM)
    assert spec is not None and spec.loader is not None
    original, seeds = importlib.util.module_from_spec(spec), itertools.count()
    spec.loader.exec_module(original)

    def two_episodes() -> int:
        return sum(
            original.run_episode("trust", original.trust_policy, "task3", next(seeds))["steps"] for _ in range(2)
        )

    return lambda: speed.Workload(two_episodes).time_once()[1]


def estimated_rate() -> float:
    return STEPS_PER_YARDSTICK / yardstick()


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_original(parser, "sentinel-env", PROGRAM)
    options.add_turns(parser, 9)
    options.add_batch_sizes(parser, *speed.BATCH_SIZES)


def run(arguments: argparse.Namespace) -> None:
    machine.step_on_one_thread()
    if not arguments.checkout:
        print("No checkout was given, so the original's rate is estimated from a yardstick loop.")
    peer, rates = original_rate(arguments.checkout) if arguments.checkout else estimated_rate, []
    print_machine()
    table = Table("what", "times the original", "memory MB")
    for env in map(jaxcluster.make, ("Trust-v0", "SentinelTask3-v0")):
        for size in arguments.batch_sizes:
            what = f"`{env.id}`, {size:,} episodes"
            work = speed.stepping(env, env.baselines["trust"], env.default_params, size)
            _, ours, theirs = beside(peer, work, arguments.turns)
            table.row(what, median(ours / theirs), f"{work.memory_bytes / 1e6:,.1f}")
            rates.append(f"{what}: {median(ours)} steps per CPU-second, and the original {median(theirs)}")
    print("", *rates, sep="\n")  # outside the table, since the manual takes its rates from `scale`
