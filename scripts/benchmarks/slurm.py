"""`replay` beside a real Slurm, the policy `slurm` at scale, and how the baselines' cost grows with the jobs."""

import argparse
import functools
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np

from jaxcluster import replay_trace
from jaxcluster.core import files, machine
from jaxcluster.core.errors import UsageError
from jaxcluster.envs.queue import baselines
from jaxcluster.envs.queue.types import PARTS
from scripts.benchmarks.replay import GPUS, draw, write_trace
from scripts.benchmarks.shared import options
from scripts.benchmarks.shared.processes import run_command
from scripts.benchmarks.shared.tables import Table, print_machine
from scripts.benchmarks.shared.turns import take_turns

_NODE = 8
_LIMITS = 60 * np.array([1, 4, 12, 24, 48, 7 * 24, 30 * 24, 3 * 365 * 24])  # in minutes, as users round them
_QOS = {"none": "normal|0|\nhigh|0|\n", "priority and a cap": "normal|10|gres/gpu=256\nhigh|100|\n"}


def recordings(arguments: argparse.Namespace) -> None:
    """The error of the mean wait and the correlation by job, on each recording of a real Slurm."""
    if not (exports := sorted(arguments.folder.glob("*/jobs.txt"))):
        raise UsageError(f"{arguments.folder} has no folders with a jobs.txt, a nodes.txt and a qos.txt")
    policies, figures = ["easy", "slurm"], []
    table = Table("recording", *(f"`{name}`: {x}" for name in policies for x in ("mean", "95%", "correlation")))
    for jobs in exports:
        site = jobs.with_name("nodes.txt"), jobs.with_name("qos.txt")
        verdict = replay_trace(jobs, policies=policies, nodes=site[0], qos=site[1]).verdict
        if verdict is None:
            raise UsageError(f"{jobs} records no waits")
        own = np.array([[one.mean_error, one.p95_error, one.correlation] for one in verdict.policies.values()], float)
        table.row(jobs.parent.name, *map(format, own.flat, ["+.0%", "+.0%", ".2f"] * len(policies)))
        figures.append(np.column_stack([abs(own[:, :2]), own[:, 2]]))
    table.row("mean, without signs", *map(format, np.mean(figures, 0).flat, [".1%", ".1%", ".3f"] * len(policies)))


def write_export(path: Path, count: int, load: float) -> None:
    """Generated jobs at just this load. Each asks for 1 to 3 times its run time, rounded up; a tenth are urgent."""
    jobs, rng = jax.device_get(draw(count, load)), np.random.default_rng(0)
    gpus = jobs.size // PARTS
    offered = gpus.astype(float) @ jobs.duration / (GPUS * max(float(jobs.submit[-1]), 1))
    submit = 10**9 + (jobs.submit * offered / load).astype(np.int64)
    limit = _LIMITS[np.searchsorted(_LIMITS, jobs.duration / 60 * rng.uniform(1, 3, count))]
    qos = rng.choice(["normal", "high"], count, p=[0.9, 0.1])
    rows = [
        (id, f"user{user}", own, at, at, seconds, minutes, "COMPLETED", f"gres/gpu={size},node={-(-size // _NODE)}")
        for id, (user, own, at, seconds, minutes, size) in enumerate(
            zip(*(column.tolist() for column in (jobs.user, qos, submit, jobs.duration, limit, gpus)), strict=True)
        )
    ]
    header = "JobID", "User", "QOS", "Submit", "Start", "ElapsedRaw", "TimelimitRaw", "State", "AllocTRES"
    with files.atomic(path) as file:
        file.writelines("|".join(map(str, row)) + "\n" for row in [header, *rows])


def scale(arguments: argparse.Namespace) -> None:
    """The whole command under `slurm`, on generated jobs and 128 nodes."""
    print_machine()
    table = Table("QOS", "jobs", "offered load", "wall, s", "CPU, s", "peak memory, GB", "mean wait, h")
    with tempfile.TemporaryDirectory() as folder:
        jobs, nodes, qos = (Path(folder, f"{name}.txt") for name in ("jobs", "nodes", "qos"))
        write_export(jobs, arguments.jobs, arguments.load)
        nodes.write_text(f"NODELIST|GRES\nnode[1-{GPUS // _NODE}]|gpu:{_NODE}\n")
        for name, rows in _QOS.items():
            qos.write_text(f"Name|Priority|MaxTRESPU\n{rows}")
            done = run_command("replay", jobs, "--policy=slurm", f"--nodes={nodes}", f"--qos={qos}", "--json")
            setting = json.loads(done.stdout)["settings"][0]
            costs = f"{done.seconds:.1f}", f"{done.cpu_seconds:.1f}", f"{done.peak_bytes / 1e9:.2f}"
            wait = setting["policies"]["slurm"]["wait"]["mean"] / 3600
            table.row(name, f"{setting['jobs']:,}", f"{setting['offered_load']:.2f}", *costs, f"{wait:.1f}")


def _cpu_seconds(work: Callable[..., object], *given: object) -> float:
    started = time.process_time()
    work(*given)
    return time.process_time() - started


def growth(arguments: argparse.Namespace) -> None:
    """The CPU time of `replay_trace` on a short and a long trace, for each baseline, once it has run before."""
    print_machine()
    table = Table("policy", "load", *(f"{jobs:,} jobs, s" for jobs in arguments.jobs), "ratio")
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "short.csv"), Path(folder, "long.csv")
        for load in arguments.loads:
            for path, jobs in zip(paths, arguments.jobs, strict=True):
                write_trace(path, jobs, load)
            for name in arguments.policies:
                sides = [functools.partial(_cpu_seconds, replay_trace, path, GPUS, name) for path in paths]
                sides[0]()
                short, long = map(np.median, take_turns(*sides, turns=arguments.turns, warm_up=False))
                table.row(f"`{name}`", f"{load:g}", f"{short:.3f}", f"{long:.2f}", f"{long / short:.1f}")


def configure(parser: argparse.ArgumentParser) -> None:
    parts = parser.add_subparsers(required=True, metavar="TABLE")
    part = options.add_part(parts, "recordings", recordings)
    part.add_argument("folder", type=Path, help="with a folder for each recording: jobs.txt, nodes.txt and qos.txt")
    part = options.add_part(parts, "scale", scale)
    part.add_argument("--jobs", type=options.at_least(100), default=100_000, help="default: %(default)s")
    part.add_argument("--load", type=float, default=0.85, help="default: %(default)s")
    part = options.add_part(parts, "growth", growth)
    part.add_argument("--jobs", type=options.count, nargs=2, default=[8_000, 80_000], help="default: %(default)s")
    part.add_argument("--loads", type=float, nargs="+", default=[0.8, 3], help="default: %(default)s")
    options.add_subset(part, "--policies", baselines.by_name(commit=False, oracle=True))
    options.add_turns(part, 5)


def run(arguments: argparse.Namespace) -> None:
    machine.step_on_one_thread()
    arguments.measure(arguments)
