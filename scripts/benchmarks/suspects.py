"""Runs `suspects` on generated logs: how many lemons it finds, how often it names a sound node, and what it costs."""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import jaxcluster
from scripts.benchmarks.shared import options
from scripts.benchmarks.shared.tables import Table

SIZES = {1: 0.7, 2: 0.12, 4: 0.1, 8: 0.06, 16: 0.02}
USERS, FAILING_USERS = 40, 2
HEADER = "JobID|User|Partition|Submit|Start|End|ElapsedRaw|State|NodeList|AllocTRES"


def write_log(path: Path, seed: int, jobs: int, nodes: int, lemons: int, minutes: float = 120) -> set[str]:
    """Gives the lemons, which crash 0.5 times a day. A job's length is lognormal, with a median of `minutes`.

    Half of the jobs get neighbouring nodes. 5% of them fail by themselves, at any time in their run, and 70% of those
    of two users, who keep to a quarter of the cluster.
    """
    rng = np.random.default_rng(seed)
    bad = np.isin(np.arange(nodes), rng.choice(nodes, lemons, replace=False))
    size, user = rng.choice(list(SIZES), jobs, p=list(SIZES.values())), rng.integers(USERS, size=jobs)
    first = rng.integers(np.where(user < FAILING_USERS, nodes // 4, nodes))
    strides = np.where(rng.random((jobs, 1)) < 0.5, 1, rng.integers(1, nodes // max(SIZES) + 1, (jobs, max(SIZES))))
    placed = np.where(np.arange(max(SIZES)) < size[:, None], (first[:, None] + strides.cumsum(1)) % nodes, nodes)
    planned = np.minimum(rng.lognormal(np.log(60 * minutes), 1.3, jobs), 2 * 86400)
    by_itself = rng.random(jobs) < np.where(user < FAILING_USERS, 0.7, 0.05)
    rate = np.append(bad, False)[placed].sum(1) * 0.5 / 86400
    crash = rng.exponential(size=jobs) / np.maximum(rate, 1e-30)
    ran = np.ceil(np.minimum(np.where(by_itself, rng.random(jobs), 1) * planned, crash)).astype(int)
    start = 1_750_000_000 + (np.cumsum(ran * size) / (0.9 * nodes)).astype(int)
    names = [f"{node:03}" for node in range(nodes)]
    columns = user, size, start, ran, by_itself | (crash < planned), np.sort(placed)
    with open(path, "w") as file:
        print(HEADER, file=file)
        for job, (who, count, at, seconds, failed, own) in enumerate(zip(*(c.tolist() for c in columns), strict=True)):
            hosts = f"gpu[{','.join(names[node] for node in own[:count])}]" if count > 1 else f"gpu{names[own[0]]}"
            state = "FAILED" if failed else "COMPLETED"
            file.write(
                f"{job + 1}|u{who}|gpu|{at}|{at}|{at + seconds}|{seconds}|{state}|{hosts}|gres/gpu={8 * count}\n"
            )
    return {f"gpu{names[node]}" for node in np.flatnonzero(bad)}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--logs", type=options.count, default=20, help="with lemons, and as many without")
    parser.add_argument("--jobs", type=options.count, default=120_000, help="in each")
    parser.add_argument("--large", type=options.count, default=1_000_000, help="jobs in the log that is timed")
    parser.add_argument("--seed", type=options.at_least(0), default=options.EVALUATION_SEED, help="of the first log")


def run(arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "jobs.txt")

        def named(number: int, lemons: int, minutes: int) -> tuple[set[str], set[str]]:
            bad = write_log(path, arguments.seed + number, arguments.jobs, 256, lemons, minutes)
            return bad, {row.node for row in jaxcluster.suspects(path).nodes if row.suspect}

        table = Table("median job", "lemons found", "sound nodes named beside them", "clean logs with none named")
        for minutes in (40, 120):
            sick = [named(number, 4, minutes) for number in range(arguments.logs)]
            clean = [named(arguments.logs + number, 0, minutes)[1] for number in range(arguments.logs)]
            table.row(
                f"{minutes} minutes",
                f"{sum(len(bad & found) for bad, found in sick)} of {4 * len(sick)}",
                sum(len(found - bad) for bad, found in sick),
                f"{sum(not found for found in clean)} of {len(clean)}",
            )
        write_log(path, arguments.seed, arguments.large, 256, 4)
        started, command = time.perf_counter(), [sys.executable, "-m", "jaxcluster", "suspects", str(path), "--json"]
        read = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)["jobs"]
        seconds, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(f"\nThe command read {read:,} jobs in {seconds:.0f} s, with {peak / 1e6:.1f} GB.")
