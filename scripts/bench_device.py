#!/usr/bin/env python3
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
from bench_all import with_table

import jaxcluster
from jaxcluster.agents import TrainConfig, train
from jaxcluster.core import devices, files, machine
from jaxcluster.core.errors import UsageError
from jaxcluster.testing import speed

ROOT = Path(__file__).parents[1]
TESTS = ("test_dynamics_have_not_changed", "test_contract")
EVALUATION_SEED = 31337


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


def stepping_table(ids: list[str], sizes: list[int], seconds: float) -> list[str]:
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
    lines = [
        f"| id | policy | {' | '.join(f'{size:,} episodes' for size in sizes)} |",
        f"|---|---|{'--:|' * len(sizes)}",
    ]
    for id in ids:
        workloads = (prepared.pop((id, size)).result() for size in sizes)
        cells = [
            "too large" if work is None else f"{work.figures(seconds)['steps_per_second']:,.0f}" for work in workloads
        ]
        lines.append(f"| `{id}` | `{speed.usual_policy(jaxcluster.make(id))}` | {' | '.join(cells)} |")
        print(lines[-1], file=sys.stderr, flush=True)
    return lines


def training_table(steps: int | None, episodes: int) -> list[str]:
    env, started = jaxcluster.make("Trust-v0"), time.perf_counter()
    config = TrainConfig.suited_to(env) if steps is None else TrainConfig.suited_to(env, steps=steps)
    result = train(env, config)
    seconds, rate = time.perf_counter() - started, statistics.median(row["steps_per_second"] for row in result.history)
    earned = jaxcluster.evaluate(env, result.policy, episodes, EVALUATION_SEED).returns.mean()
    return [
        "| training | episodes at once | steps | steps/s | seconds, with compiling | return |",
        "|---|--:|--:|--:|--:|--:|",
        f"| `Trust-v0` | {config.num_envs:,} | {config.steps:,} | {rate:,.0f} | {seconds:.0f} | {earned:.3f} |",
    ]


def main(words: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ids", nargs="+", choices=jaxcluster.env_ids(), default=jaxcluster.env_ids())
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[1024, 16_384, 262_144])
    parser.add_argument("--seconds", type=float, default=1.0, help="timed for each id and size")
    parser.add_argument("--steps", type=int, help="of training (default: as for train)")
    parser.add_argument("--episodes", type=int, default=4096, help="on which the agent is scored")
    parser.add_argument("--page", type=Path, default=ROOT / "docs/accelerators.md")
    arguments = parser.parse_args(words)
    with_table(arguments.page.read_text(encoding="utf-8"), "device", "|\n")  # a page without the mark fails now
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

    passed, verdict = run_tests(arguments.ids)
    about = [
        "| device | jax | golden and contract tests |\n|---|---|---|",
        f"| {machine.describe()['device']} | {jax.__version__} | {verdict} |",
    ]
    tables = [
        about,
        stepping_table(arguments.ids, arguments.batch_sizes, arguments.seconds),
        training_table(arguments.steps, arguments.episodes),
    ]
    printed = "".join("\n".join(lines) + "\n\n" for lines in tables)
    print(printed, end="")
    page = with_table(arguments.page.read_text(encoding="utf-8"), "device", printed)
    with files.atomic(arguments.page) as file:
        file.write(page)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
