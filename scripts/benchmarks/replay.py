"""The whole `replay` command on generated traces: starting, reading, simulating and summing up."""

import argparse
import json
import tempfile
from pathlib import Path

import jax

from jaxcluster.core import files, machine
from jaxcluster.envs.queue import generator
from jaxcluster.envs.queue.types import PARTS, Jobs
from scripts.benchmarks.shared import options
from scripts.benchmarks.shared.processes import run_command
from scripts.benchmarks.shared.tables import Table, print_machine

GPUS = 1024


def draw(jobs: int, load: float) -> Jobs:
    return jax.jit(generator.generate, static_argnums=(1, 2))(jax.random.key(0), jobs, GPUS * PARTS, load)


def write_trace(path: Path, jobs: int, load: float) -> None:
    drawn = draw(jobs, load)
    columns = drawn.submit, drawn.duration, drawn.size // PARTS, drawn.user
    files.write_csv(path, ["submit", "duration", "size", "user"], zip(*(one.tolist() for one in columns), strict=True))


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--jobs", type=options.count, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--load", type=float, default=0.8)
    parser.add_argument("--policies", nargs="+", default=[], help="default: all baselines")


def run(arguments: argparse.Namespace) -> None:
    machine.step_on_one_thread()
    print_machine()
    table = Table("jobs", "offered load", "wall, s", "CPU, s", "peak memory, GB", "longest mean wait, h", left=0)
    for jobs in arguments.jobs:
        with tempfile.TemporaryDirectory() as folder:
            write_trace(trace := Path(folder, "jobs.csv"), jobs, arguments.load)
            policies = (f"--policy={name}" for name in arguments.policies)
            done = run_command("replay", trace, f"--gpus={GPUS}", "--json", *policies)
        setting = json.loads(done.stdout)["settings"][0]
        wait = max(scores["wait"]["mean"] for scores in setting["policies"].values()) / 3600
        costs = f"{done.seconds:.1f}", f"{done.cpu_seconds:.1f}", f"{done.peak_bytes / 1e9:.2f}"
        table.row(f"{jobs:,}", f"{setting['offered_load']:.2f}", *costs, f"{wait:.1f}")
