"""Two cores against one on `Trust-v0`, and how soon `train` shows progress. It needs Linux's taskset."""

import argparse
import functools
import os
import subprocess
import sys
import tempfile
import time

from jaxcluster.core.errors import UsageError
from scripts.benchmarks.shared import options
from scripts.benchmarks.shared.processes import PEERS, Peer
from scripts.benchmarks.shared.tables import Table, median
from scripts.benchmarks.shared.turns import take_turns

TRAIN = [sys.executable, "-m", "jaxcluster", "train", "--eval-episodes=0"]


def on_cores(count: int) -> Peer:
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:count]))
    command = ["taskset", "--cpu-list", cores, sys.executable, PEERS / "on_cores.py", str(count)]
    return Peer(f"the worker on {count} cores", command, "jaxcluster")


def seconds_to_progress() -> float:
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        with subprocess.Popen([*TRAIN, f"--out={out}"], stderr=subprocess.PIPE, text=True) as process:
            next(line for line in process.stderr or () if "steps/s" in line)
            seconds = time.perf_counter() - started
            process.kill()
    return seconds


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_turns(parser, 11)


def run(arguments: argparse.Namespace) -> None:
    if len(os.sched_getaffinity(0)) < 2:
        raise UsageError("this needs two cores")
    with tempfile.TemporaryDirectory() as cache, on_cores(1) as one, on_cores(2) as two:
        for name in ("PJRT_NPROC", "JAX_COMPILATION_CACHE_DIR"):
            os.environ.pop(name, None)
        os.environ["XDG_CACHE_HOME"] = cache
        table = Table("`train`", "first progress, s")
        table.row("first run", f"{seconds_to_progress():.1f}")
        table.row("again", median([seconds_to_progress() for _ in range(3)], ".1f"))
        table = Table("what", "steps/s on two cores, over one")
        for label, question in {"`evaluate --devices 2`": "evaluate", "`train`": "train"}.items():
            sides = (functools.partial(peer.rate, *[question] * 3) for peer in (one, two))
            alone, both = take_turns(*sides, turns=arguments.turns)
            table.row(label, median(both / alone, ".2f"))
