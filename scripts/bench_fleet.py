#!/usr/bin/env python3
"""Times `Fleet-v0` beside Gavel's simulator on the trace of Gavel's physical cluster, taking turns."""

import argparse
import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import jax
import numpy as np

import jaxcluster
from jaxcluster.core import machine
from jaxcluster.core.errors import UsageError
from jaxcluster.testing import peers, speed

GPUS = "k80=24,p100=16,v100=8"
SLOTS = 48  # in Gavel's runs of these two policies, at most 41 jobs are active at once
ROUNDS = 200  # in a turn: about one episode
# Our name -> Gavel's, and its rounds per CPU-second as recorded on one core of an AMD EPYC.
POLICIES = {"max_min": ("max_min_fairness_perf", 270.0), "fifo_aware": ("fifo_perf", 450.0)}
# In the first two, all episodes are the same. In the last they differ, and allocate in different rounds.
MODES = {
    "faithful": ({"faithful": True, "dtype": "float64"}, "calm"),
    "calm": ({}, "calm"),
    "default": ({}, "default"),
}


@contextlib.contextmanager
def original(arguments: argparse.Namespace) -> Iterator[Callable[[str], float]]:
    """A function from a policy to Gavel's rounds per CPU-second."""
    if arguments.checkout is None:
        print("No checkout was given, so Gavel's rates are recorded ones, from another machine.")
        yield lambda name: POLICIES[name][1]
        return
    program = Path(__file__).with_name("time_fleet_original.py")
    command = [arguments.python, program, arguments.checkout, arguments.trace, arguments.throughputs, GPUS]
    with peers.Peer("Gavel", command, "cvxpy with ECOS, and psutil") as gavel:
        gavel.rate(*(theirs for theirs, _ in POLICIES.values()))  # to warm up
        yield lambda name: gavel.rate(POLICIES[name][0])


def measure(arguments: argparse.Namespace, peer: Callable[[str], float], mode: str, name: str, batch: int) -> str:
    options, preset = MODES[mode]
    with jax.enable_x64(mode == "faithful"):
        files = {"trace": arguments.trace, "throughputs": arguments.throughputs}
        env = jaxcluster.make("Fleet-v0", gpus=GPUS, num_slots=SLOTS, **files, **options)
        work = speed.stepping(env, env.baselines[name], env.presets[preset], batch, ROUNDS)
        work.call()
        theirs, wall, cpu = np.array([(peer(name), *work.time_once()) for _ in range(arguments.turns)]).T
    rates = " | ".join(f"{np.median(values):,.0f}" for values in (wall, cpu, theirs, cpu / theirs))
    return f"| `{name}` | {mode} | {batch:,} | {rates} | {work.compile_seconds:.0f} |"


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", help="Gavel's traces/physical_cluster/max_min_fairness.trace")
    parser.add_argument("throughputs", help="Gavel's simulation_throughputs.json")
    parser.add_argument("--checkout", type=Path, help="a checkout of Gavel, whose code will be run")
    parser.add_argument("--python", default=sys.executable, help="the interpreter for it (default: this one)")
    parser.add_argument("--turns", type=int, default=3, help="that each side takes (default %(default)s)")
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[256])
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    parser.add_argument("--policies", nargs="+", choices=POLICIES, default=list(POLICIES))
    arguments = parser.parse_args(words)
    if arguments.checkout and not (arguments.checkout / "scheduler" / "scheduler.py").is_file():
        parser.error(f"{arguments.checkout} has no scheduler/scheduler.py")
    if min(arguments.turns, *arguments.batch_sizes) < 1:
        parser.error("turns and batch sizes must be at least 1")
    machine.step_on_one_thread()
    try:
        jaxcluster.make("Fleet-v0", gpus=GPUS, trace=arguments.trace, throughputs=arguments.throughputs)
        with original(arguments) as peer:
            print(", ".join(f"{name} {value}" for name, value in machine.describe().items()), end="\n\n")
            print("| policy | mode | episodes | rounds/s | rounds/CPU-s | Gavel's | times Gavel | compile s |")
            print("|---|---|--:|--:|--:|--:|--:|--:|")
            for name in arguments.policies:
                for mode in arguments.modes:
                    for batch in arguments.batch_sizes:
                        print(measure(arguments, peer, mode, name, batch), flush=True)
    except (UsageError, OSError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main(sys.argv[1:])
