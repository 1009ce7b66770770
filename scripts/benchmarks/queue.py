"""Batched episodes of `Queue-v0` beside the plain Python simulator of the tests."""

import argparse
import itertools
import runpy
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxcluster
from jaxcluster.core import machine
from jaxcluster.core.evaluation import episode_key
from jaxcluster.core.trajectory import begin
from jaxcluster.envs.queue.types import State
from jaxcluster.testing.speed import Workload
from scripts.benchmarks import ROOT
from scripts.benchmarks.shared import options
from scripts.benchmarks.shared.tables import Table, median, print_machine
from scripts.benchmarks.shared.turns import take_turns

PLAIN = ROOT / "tests/envs/queue/plain_queue.py"


def time_windows(trace: str | None, jobs: int, batch: int, turns: int) -> list[str]:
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

    results: dict[str, Any] = {}

    def in_python() -> int:
        results["starts"] = [plain["easy"](episode, int(states.total[0])) for episode in episodes]
        return batch * jobs

    def in_jax() -> int:
        results["waits"] = jaxcluster.evaluate(env, policy, batch, 0, params).metrics["wait"]
        return batch * jobs

    first = batch * jobs / Workload(in_jax).time_once()[1]
    sides = Workload(in_python).time_once, Workload(in_jax).time_once
    (_, theirs), (_, ours) = take_turns(*sides, turns=turns, warm_up=False)
    np.testing.assert_allclose(results["waits"], (results["starts"] - states.jobs.submit).mean(1), rtol=1e-5)
    what = Path(trace).name if trace else "synthetic", f"{jobs:,}", str(batch)
    compiling = max(first - batch * jobs / np.median(ours), 0)
    return [*what, median(ours), median(theirs), median(ours / theirs, ".2f"), f"{compiling:.0f}"]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--trace", help="default: generated jobs")
    parser.add_argument("--jobs", type=options.count, nargs="+", default=[256, 1024], help="in an episode")
    options.add_batch_sizes(parser, 64, 1024)
    options.add_turns(parser, 5)


def run(arguments: argparse.Namespace) -> None:
    machine.step_on_one_thread()
    print_machine()
    table = Table("jobs from", "window", "batch", "jobs per CPU-second", "plain Python's", "ratio", "compiling, s")
    for jobs, batch in itertools.product(arguments.jobs, arguments.batch_sizes):
        table.row(*time_windows(arguments.trace, jobs, batch, arguments.turns))
