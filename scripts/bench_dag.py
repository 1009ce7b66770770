#!/usr/bin/env python3
"""Times `Dag-v0` beside Decima's simulator, both under `fair` with 50 executors, taking turns."""

import argparse
import itertools
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

import jaxcluster
from jaxcluster.core import machine
from jaxcluster.core.errors import UsageError
from jaxcluster.testing import peers, speed

# Initial jobs, streamed jobs, the original's episodes in a turn, and its decisions in the time of one yardstick loop.
CASES = {"batch": (20, 0, 4, 100.0), "stream": (1, 200, 1, 104.0)}


def measure(arguments: argparse.Namespace, theirs: Callable[[str], float], case: str, batch: int) -> str:
    """Not every step is a decision, so the rate of steps is scaled by the share that are, in whole episodes."""
    initial, streamed = CASES[case][:2]
    env = jaxcluster.make("Dag-v0", trace=arguments.trace, initial_jobs=initial, num_jobs=initial + streamed)
    played = jaxcluster.evaluate(env, env.baselines["fair"], 64)
    share = played.metrics["decisions"].sum() / played.lengths.sum()
    work = speed.stepping(env, env.baselines["fair"], env.default_params, batch, round(played.lengths.mean()))
    work.call()
    peer, wall, cpu = np.array([(theirs(case), *work.time_once()) for _ in range(arguments.turns)]).T
    rates = " | ".join(f"{np.median(values):,.0f}" for values in (share * wall, share * cpu, peer))
    return f"| {case} | {batch:,} | {rates} | {np.median(share * cpu / peer):.1f} | {work.compile_seconds:.0f} |"


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", help="the TPC-H profiles, as an .npz file")
    parser.add_argument("--checkout", type=Path, help="a checkout of decima-sim, whose code will be run")
    parser.add_argument("--python", default=sys.executable, help="the interpreter for it (default: this one)")
    parser.add_argument("--turns", type=int, default=3, help="that each side takes (default %(default)s)")
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[16, 128])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args(words)
    if arguments.checkout and not (arguments.checkout / "spark_env" / "env.py").is_file():
        parser.error(f"{arguments.checkout} has no spark_env/env.py")
    if min(arguments.turns, *arguments.batch_sizes) < 1:
        parser.error("turns and batch sizes must be at least 1")
    machine.step_on_one_thread()
    command = [arguments.python, Path(__file__).with_name("time_dag_original.py"), arguments.checkout]
    seeds = itertools.count()
    try:
        with peers.Peer("Decima", command, "NumPy, networkx and matplotlib") as original:

            def rate(case: str) -> float:
                initial, streamed, episodes, per_loop = CASES[case]
                if arguments.checkout is None:
                    return per_loop / peers.yardstick()
                return original.rate(*(f"{initial} {streamed} {next(seeds)}" for _ in range(episodes)))

            if arguments.checkout is None:
                print("No checkout was given, so Decima's rates are recorded ones, scaled by a Python loop.")
            print(", ".join(f"{name} {value}" for name, value in machine.describe().items()), end="\n\n")
            print("| jobs | episodes | decisions/s | decisions/CPU-s | Decima's | times Decima | compile s |")
            print("|---|--:|--:|--:|--:|--:|--:|")
            for case, batch in itertools.product(arguments.cases, arguments.batch_sizes):
                print(measure(arguments, rate, case, batch), flush=True)
    except (UsageError, OSError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main(sys.argv[1:])
