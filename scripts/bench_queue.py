#!/usr/bin/env python3
"""Times `jaxcluster replay` on generated traces, and batched windows of `Queue-v0` beside a plain Python simulator."""

import argparse
import json
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np

import jaxcluster
from jaxcluster.core import files, machine
from jaxcluster.core.errors import UsageError
from jaxcluster.core.evaluation import episode_key
from jaxcluster.core.trajectory import begin
from jaxcluster.envs.queue import generator
from jaxcluster.envs.queue.types import PARTS, State

PLAIN = Path(__file__).parents[1] / "tests/envs/queue/plain_queue.py"
GPUS = 1024
TURNS = 5


def write_trace(path: Path, jobs: int, load: float) -> None:
    drawn = jax.jit(generator.generate, static_argnums=(1, 2))(jax.random.key(0), jobs, GPUS * PARTS, load)
    columns = drawn.submit, drawn.duration, drawn.size // PARTS, drawn.user
    files.write_csv(path, ["submit", "duration", "size", "user"], zip(*(one.tolist() for one in columns), strict=True))


def time_replays(counts: list[int], load: float, policies: list[str]) -> None:
    """The whole command in a new process: starting, reading, compiling, simulating and summing up."""
    print(
        "| jobs | offered load | wall, s | CPU, s | peak memory, GB | longest mean wait, h |\n|--:|--:|--:|--:|--:|--:|"
    )
    for jobs in counts:
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as out:
            write_trace(trace := Path(folder, "jobs.csv"), jobs, load)
            flags = [f"--gpus={GPUS}", "--json", *(f"--policy={name}" for name in policies)]
            start = time.perf_counter()
            process = subprocess.Popen([sys.executable, "-m", "jaxcluster", "replay", trace, *flags], stdout=out)
            _, status, used = os.wait4(process.pid, 0)
            wall, process.returncode = time.perf_counter() - start, status
            if status:
                raise UsageError("the replay failed")
            out.seek(0)
            setting = json.load(out)["settings"][0]
        wait = max(scores["wait"]["mean"] for scores in setting["policies"].values()) / 3600
        cpu, memory = used.ru_utime + used.ru_stime, used.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
        print(
            f"| {jobs:,} | {setting['offered_load']:.2f} | {wall:.1f} | {cpu:.1f} | {memory:.2f} | {wait:.1f} |",
            flush=True,
        )


def time_windows(trace: str | None, jobs: int, batch: int) -> str:
    """Both play the same episodes under `easy`, in turns, and must agree on each one's mean wait."""
    plain = runpy.run_path(str(PLAIN))
    env = jaxcluster.make("Queue-v0", num_jobs=jobs, trace=trace, holdout=0)
    params, policy = env.presets["calm"], env.baselines["easy"]

    def first_state(index: jax.Array) -> State:
        key = episode_key(0, index)
        return begin(env, policy, key, env.evaluation_params(params, index)).state

    states = jax.device_get(jax.jit(jax.vmap(first_state))(np.arange(batch, dtype=np.int32)))
    columns = np.stack([getattr(states.jobs, name) for name in plain["Job"]._fields], 2)
    episodes = [[plain["Job"](*job) for job in episode] for episode in columns.tolist()]

    start = time.process_time()
    jaxcluster.evaluate(env, policy, batch, 0, params)
    first, turns = time.process_time() - start, []
    for _ in range(TURNS):
        start = time.process_time()
        starts = [plain["easy"](episode, int(states.total[0])) for episode in episodes]
        middle = time.process_time()
        waits = jaxcluster.evaluate(env, policy, batch, 0, params).metrics["wait"]
        turns.append((time.process_time() - middle, middle - start))
        np.testing.assert_allclose(waits, (starts - states.jobs.submit).mean(1), rtol=1e-5)
    ours, theirs = (statistics.median(side) for side in zip(*turns, strict=True))
    ratio = statistics.median(plain / own for own, plain in turns)
    name, rates = (
        Path(trace).name if trace else "synthetic",
        f"{batch * jobs / ours:,.0f} | {batch * jobs / theirs:,.0f}",
    )
    return f"| {name} | {jobs:,} | {batch} | {rates} | {ratio:.2f} | {first - ours:.0f} |"


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(dest="part", required=True)
    replays, windows = parts.add_parser("replay"), parts.add_parser("windows")
    replays.add_argument("--jobs", type=int, nargs="+", default=[100_000, 1_000_000])
    replays.add_argument("--load", type=float, default=0.8)
    replays.add_argument("--policies", nargs="+", default=[], help="default: all baselines")
    windows.add_argument("--trace", help="default: generated jobs")
    windows.add_argument("--jobs", type=int, nargs="+", default=[256, 1024])
    windows.add_argument("--batches", type=int, nargs="+", default=[64])
    arguments = parser.parse_args(words)
    machine.step_on_one_thread()
    try:
        if arguments.part == "replay":
            time_replays(arguments.jobs, arguments.load, arguments.policies)
        else:
            print("| jobs from | window | batch | jobs per CPU-second | plain Python's | ratio | compiling, s |")
            print("|---|--:|--:|--:|--:|--:|--:|")
            for jobs in arguments.jobs:
                for batch in arguments.batches:
                    print(time_windows(arguments.trace, jobs, batch), flush=True)
    except UsageError as error:
        parser.error(str(error))
    print(machine.describe())


if __name__ == "__main__":
    main()
