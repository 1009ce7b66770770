"""`Fleet-v0` beside Gavel's simulator, on the trace of Gavel's physical cluster."""

import argparse
import contextlib
import itertools
from collections.abc import Callable, Iterator

import jax

import jaxcluster
from jaxcluster.core import machine
from jaxcluster.testing import speed
from scripts.benchmarks.shared import options
from scripts.benchmarks.shared.processes import PEERS, Peer
from scripts.benchmarks.shared.tables import Table, median, print_machine
from scripts.benchmarks.shared.turns import beside

NEEDS = "cvxpy with ECOS, and psutil"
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
    program = PEERS / "gavel.py"
    command = [arguments.python, program, arguments.checkout, arguments.trace, arguments.throughputs, GPUS]
    with Peer("Gavel", command, NEEDS) as gavel:
        gavel.rate(*(theirs for theirs, _ in POLICIES.values()))  # to warm up
        yield lambda name: gavel.rate(POLICIES[name][0])


def measure(arguments: argparse.Namespace, peer: Callable[[str], float], mode: str, name: str, batch: int) -> list[str]:
    rules, preset = MODES[mode]
    with jax.enable_x64(mode == "faithful"):
        files = {"trace": arguments.trace, "throughputs": arguments.throughputs}
        env = jaxcluster.make("Fleet-v0", gpus=GPUS, num_slots=SLOTS, **files, **rules)
        work = speed.stepping(env, env.baselines[name], env.presets[preset], batch, ROUNDS)
        wall, cpu, theirs = beside(lambda: peer(name), work, arguments.turns)
    rates = map(median, (wall, cpu, theirs, cpu / theirs))
    return [f"`{name}`", mode, f"{batch:,}", *rates, f"{work.compile_seconds:.0f}"]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("trace", help="Gavel's traces/physical_cluster/max_min_fairness.trace")
    parser.add_argument("throughputs", help="Gavel's simulation_throughputs.json")
    options.add_original(parser, "Gavel", "scheduler/scheduler.py", NEEDS)
    options.add_turns(parser, 3)
    options.add_batch_sizes(parser, 256)
    options.add_subset(parser, "--modes", MODES)
    options.add_subset(parser, "--policies", POLICIES)


def run(arguments: argparse.Namespace) -> None:
    machine.step_on_one_thread()
    jaxcluster.make("Fleet-v0", gpus=GPUS, trace=arguments.trace, throughputs=arguments.throughputs)  # checks the files
    with original(arguments) as peer:
        print_machine()
        rates = "rounds/s", "rounds/CPU-s", "Gavel's", "times Gavel"
        table = Table("policy", "mode", "episodes", *rates, "compile s", left=2)
        for name, mode, batch in itertools.product(arguments.policies, arguments.modes, arguments.batch_sizes):
            table.row(*measure(arguments, peer, mode, name, batch))
