"""Checks and measures the device at hand, in about ten minutes, and writes its table into docs/accelerators.md.

It runs the golden and contract tests, steps every id at several batch sizes, and trains `Trust-v0` at the device's
defaults. It needs the `test` extra.
"""

import argparse
import concurrent.futures
import itertools
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import jax

import jaxcluster
from jaxcluster.agents import TrainConfig, train
from jaxcluster.core import devices, machine
from jaxcluster.core.errors import UsageError
from jaxcluster.testing import speed
from scripts.benchmarks import ROOT
from scripts.benchmarks.shared import options
from scripts.benchmarks.shared.tables import Table, around_mark, write_into

TESTS = ("test_dynamics_have_not_changed", "test_contract")


def run_tests(ids: list[str]) -> tuple[bool, str]:
    """Before this process has a backend, since a TPU serves only one."""
    cases = [f"tests/envs/test_every_env.py::{test}[{id}]" for test in TESTS for id in ids]
    workers = min(devices.cores() // 2, len(cases))
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        *[f"--numprocesses={workers}"] * (workers > 1),
        *cases,
    ]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    print(done.stdout, file=sys.stderr, flush=True)
    return done.returncode == 0, done.stdout.strip().splitlines()[-1].strip("= ").partition(" in ")[0]


def stepping_table(ids: list[str], sizes: list[int], seconds: float) -> Table:
    """All is compiled side by side, and then timed one at a time."""

    def prepare(id: str, size: int) -> speed.Workload | None:
        env = jaxcluster.make(id)
        case = env, env.baselines[speed.usual_policy(env)], env.default_params, size
        try:
            speed.require_room(*case, share=4 * len(ids))
        except UsageError:
            return None
        return speed.stepping(*case, steps=min(env.max_steps, 128))

    with concurrent.futures.ThreadPoolExecutor(devices.cores()) as pool:
        prepared = {case: pool.submit(prepare, *case) for case in itertools.product(ids, sizes)}
    table = Table("id", "policy", *(f"{size:,} episodes" for size in sizes), left=2)
    for id in ids:
        workloads = (prepared.pop((id, size)).result() for size in sizes)
        cells = [
            "too large" if work is None else f"{work.figures(seconds)['steps_per_second']:,.0f}" for work in workloads
        ]
        table.row(f"`{id}`", f"`{speed.usual_policy(jaxcluster.make(id))}`", *cells)
    return table


def training_table(steps: int | None, episodes: int) -> Table:
    env, started = jaxcluster.make("Trust-v0"), time.perf_counter()
    config = TrainConfig.suited_to(env) if steps is None else TrainConfig.suited_to(env, steps=steps)
    result = train(env, config)
    seconds, rate = time.perf_counter() - started, statistics.median(row["steps_per_second"] for row in result.history)
    earned = jaxcluster.evaluate(env, result.policy, episodes, options.EVALUATION_SEED).returns.mean()
    table = Table("training", "episodes at once", "steps", "steps/s", "seconds, with compiling", "return")
    table.row(
        "`Trust-v0`", f"{config.num_envs:,}", f"{config.steps:,}", f"{rate:,.0f}", f"{seconds:.0f}", f"{earned:.3f}"
    )
    return table


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_subset(parser, "--ids", jaxcluster.env_ids())
    options.add_batch_sizes(parser, 1024, 16_384, 262_144)
    parser.add_argument("--seconds", type=float, default=1.0, help="timed for each id and size")
    parser.add_argument("--steps", type=options.count, help="of training (default: as for train)")
    parser.add_argument("--episodes", type=options.count, default=4096, help="on which the agent is scored")
    parser.add_argument("--page", type=Path, default=ROOT / "docs/accelerators.md")


def run(arguments: argparse.Namespace) -> int:
    around_mark(arguments.page.read_text(encoding="utf-8"), "device")  # so that a missing mark fails now
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    passed, verdict = run_tests(arguments.ids)
    about = Table("device", "jax", "golden and contract tests", left=3)
    about.row(machine.describe()["device"], jax.__version__, verdict)
    stepping = stepping_table(arguments.ids, arguments.batch_sizes, arguments.seconds)
    training = training_table(arguments.steps, arguments.episodes)
    write_into(arguments.page, "device", "\n".join(table.text for table in (about, stepping, training)))
    return 0 if passed else 1
