"""`Dag-v0` beside Decima's simulator, both under `fair` with 50 executors."""

import argparse
import itertools
from collections.abc import Callable

import jaxcluster
from jaxcluster.core import machine
from jaxcluster.testing import speed
from scripts.benchmarks.shared import options
from scripts.benchmarks.shared.processes import PEERS, Peer
from scripts.benchmarks.shared.tables import Table, median, print_machine
from scripts.benchmarks.shared.turns import beside, yardstick

NEEDS = "NumPy, networkx and matplotlib"
# Initial jobs, streamed jobs, the original's episodes in a turn, and its decisions in the time of one yardstick loop.
CASES = {"batch": (20, 0, 4, 100.0), "stream": (1, 200, 1, 104.0)}


def measure(arguments: argparse.Namespace, original: Callable[[str], float], case: str, batch: int) -> list[str]:
    """Not every step is a decision, so the rate of steps is scaled by the share that are, in whole episodes."""
    initial, streamed = CASES[case][:2]
    env = jaxcluster.make("Dag-v0", trace=arguments.trace, initial_jobs=initial, num_jobs=initial + streamed)
    played = jaxcluster.evaluate(env, env.baselines["fair"], 64)
    share = played.metrics["decisions"].sum() / played.lengths.sum()
    work = speed.stepping(env, env.baselines["fair"], env.default_params, batch, round(played.lengths.mean()))
    wall, cpu, theirs = beside(lambda: original(case), work, arguments.turns)
    rates = map(median, (share * wall, share * cpu, theirs))
    return [case, f"{batch:,}", *rates, median(share * cpu / theirs, ".1f"), f"{work.compile_seconds:.0f}"]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("trace", help="the TPC-H profiles, as an .npz file")
    options.add_original(parser, "decima-sim", "spark_env/env.py", NEEDS)
    options.add_turns(parser, 3)
    options.add_batch_sizes(parser, 16, 128)
    options.add_subset(parser, "--cases", CASES)


def run(arguments: argparse.Namespace) -> None:
    machine.step_on_one_thread()
    seeds = itertools.count()
    with Peer("Decima", [arguments.python, PEERS / "decima.py", arguments.checkout], NEEDS) as decima:

        def rate(case: str) -> float:
            initial, streamed, episodes, per_loop = CASES[case]
            if arguments.checkout is None:
                return per_loop / yardstick()
            return decima.rate(*(f"{initial} {streamed} {next(seeds)}" for _ in range(episodes)))

        if arguments.checkout is None:
            print("No checkout was given, so Decima's rates are recorded ones, scaled by a Python loop.")
        print_machine()
        table = Table("jobs", "episodes", "decisions/s", "decisions/CPU-s", "Decima's", "times Decima", "compile s")
        for case, batch in itertools.product(arguments.cases, arguments.batch_sizes):
            table.row(*measure(arguments, rate, case, batch))
