"""Reruns Gavel's published average JCTs for max-min on single-GPU jobs with `Fleet-v0`."""

import argparse
import functools
import statistics
import sys
from typing import Any

import jax

import jaxcluster
from jaxcluster.core import machine
from jaxcluster.core.errors import UsageError
from jaxcluster.envs.fleet.types import MOST_SLOTS
from scripts.benchmarks.shared.tables import Table, by_seed

# By policy and jobs an hour: the hours for Gavel's seed 0, and the slots to try first.
PUBLISHED = {
    ("max_min_agnostic", 4.0): (23.49, 256),
    ("max_min", 4.0): (16.82, 256),
    ("max_min_agnostic", 5.6): (95.99, 2048),
    ("max_min", 5.6): (28.96, 512),
}
ENDLESS = 10**6  # jobs go on arriving until the measured ones are done


@functools.cache
def environment(slots: int, faithful: bool = False, **options: Any) -> jaxcluster.Environment:
    mode = {"faithful": True, "dtype": "float64"} if faithful else {}
    return jaxcluster.make("Fleet-v0", num_jobs=ENDLESS, num_slots=slots, **mode, **options)


def average_jcts(
    name: str, rate: float, seeds: list[int], slots: int, duration_scale: float = 1, **options: Any
) -> list[float]:
    """One for each seed. Gavel has no limit on active jobs, so a run in which a job finds no slot is repeated."""
    found: list[float] = []
    while len(found) < len(seeds):
        env, seed = environment(slots, **options), seeds[len(found)]
        params = env.presets["calm"].replace(arrival_gap=3600 / rate, duration_scale=duration_scale, gang_probability=0)
        print(f"{name} at {rate} jobs an hour, seed {seed}, {slots:,} slots", file=sys.stderr)
        metrics = jaxcluster.evaluate(env, env.baselines[name], 1, seed, params).metrics
        if not metrics["delayed_jobs"][0] and not metrics["unfinished_jobs"][0]:
            found.append(float(metrics["average_jct"][0]))
        elif slots == MOST_SLOTS or not metrics["delayed_jobs"][0]:
            raise UsageError(f"the queue grows too long at {rate} jobs an hour; this cluster is overloaded")
        else:
            slots = min(MOST_SLOTS, 2 * slots)
    return found


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("throughputs", help="Gavel's simulation_throughputs.json")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--gpus", default="k80=36,p100=36,v100=36")
    parser.add_argument("--warmup-jobs", type=int, default=4000)
    parser.add_argument("--measured-jobs", type=int, default=1000)
    parser.add_argument("--duration-scale", type=float, default=1, help="multiplies the length of every job")
    parser.add_argument("--policies", nargs="+", choices=["max_min_agnostic", "max_min"])
    parser.add_argument("--rates", nargs="+", type=float, choices=[4.0, 5.6])
    parser.add_argument(
        "--faithful", action="store_true", help="keep Gavel's quirks, which takes several times as long"
    )


def run(arguments: argparse.Namespace) -> None:
    machine.step_on_one_thread()
    names = "throughputs", "gpus", "warmup_jobs", "measured_jobs", "faithful"
    options = {name: getattr(arguments, name) for name in names}
    with jax.enable_x64(arguments.faithful):
        environment(1, **options)  # checks the file and the options
        table = Table("jobs an hour", "policy", "hours", "published", "gap", left=2)
        for (name, rate), (published, slots) in PUBLISHED.items():
            if name in (arguments.policies or [name]) and rate in (arguments.rates or [rate]):
                hours = average_jcts(name, rate, arguments.seeds, slots, arguments.duration_scale, **options)
                gap = statistics.mean(hours) / published - 1
                table.row(rate, f"`{name}`", by_seed(hours, ".2f"), published, f"{gap:+.0%}")
