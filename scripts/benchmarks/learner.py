"""The learner on `Trust-v0`: the first command and PPO's rate beside the release, and what each part adds."""

import argparse
import functools
import json
import tempfile
from pathlib import Path
from typing import Any

import jaxcluster
from jaxcluster.agents import load_policy
from jaxcluster.core import machine
from scripts.benchmarks import ROOT
from scripts.benchmarks.peers.learner import ENV, Runs
from scripts.benchmarks.shared import options
from scripts.benchmarks.shared.processes import Peer, run_command
from scripts.benchmarks.shared.tables import Table, by_seed, median
from scripts.benchmarks.shared.turns import take_turns

PARTS: dict[str, dict[str, Any]] = {
    "the defaults": {},
    "`--credit features`": {"credit": "features"},
    "`--credit potential`": {"credit": "potential"},
    "`--credit plain`": {"credit": "plain"},
    "`--optimizer adam --learning-rate 0.006`": {"optimizer": "adam", "learning_rate": 0.006},
    "`--remember false`": {"remember": False},
}


def mean_return(policy: jaxcluster.Policy, arguments: argparse.Namespace, preset: str = "default") -> float:
    return float(
        jaxcluster.evaluate(ENV, policy, arguments.episodes, arguments.seed, ENV.presets[preset]).returns.mean()
    )


def sides(arguments: argparse.Namespace) -> dict[str, Path]:
    return {"release 0.1": arguments.release, "this one": ROOT}


def first_command(arguments: argparse.Namespace) -> None:
    """Plain `train` in the release and here: its time, its memory and its returns."""
    with tempfile.TemporaryDirectory() as scratch:
        out = (arguments.out or Path(scratch)).resolve()
        seeds = dict(zip(sides(arguments), (arguments.peer_seeds or arguments.seeds, arguments.seeds), strict=True))
        alternating = sorted(((name, seed) for name in seeds for seed in seeds[name]), key=lambda run: run[1])
        runs = {(name, seed): out / f"{name.split()[0]}-{seed}" for name, seed in alternating}
        costs = {
            (name, seed): run_command("train", f"--seed={seed}", f"--out={run}", checkout=sides(arguments)[name])
            for (name, seed), run in runs.items()
        }
        table = Table("`train`", "seconds", "GB", *ENV.presets)
        for name, own in seeds.items():
            seconds = by_seed((costs[name, seed].seconds for seed in own), ".0f")
            memory = max(costs[name, seed].peak_bytes for seed in own) / 2**30
            policies = [load_policy(runs[name, seed]) for seed in own]
            returns = (by_seed(mean_return(one, arguments, preset) for one in policies) for preset in ENV.presets)
            table.row(name, seconds, f"{memory:.1f}", *returns)


def rate(arguments: argparse.Namespace) -> None:
    """PPO's steps per CPU-second in the release and here."""
    table = Table("PPO at width 24", *sides(arguments), "ratio")
    with Peer.in_checkout(arguments.release, "learner.py") as theirs, Peer.in_checkout(ROOT, "learner.py") as ours:
        for name, remember in (("with notes", True), ("without", False)):
            asks = (functools.partial(peer.rate, json.dumps({"remember": remember})) for peer in (theirs, ours))
            old, new = take_turns(*asks, turns=arguments.turns, warm_up=False)
            table.row(name, median(old), median(new), median(new / old, ".1f"))


def time_to_return(arguments: argparse.Namespace) -> None:
    """Longer and longer runs, each with its schedules fitted to its length, until every seed has the return."""
    machine.step_on_one_thread()
    runs, table = Runs(), Table("steps", "CPU-seconds", "return", left=0)
    for steps in range(500_000, runs.config.steps + 1, 500_000):
        policies, _, seconds = zip(*(runs.train(seed, steps) for seed in arguments.seeds), strict=True)
        returns = [mean_return(policy, arguments) for policy in policies]
        table.row(f"{steps:,}", median(seconds, ".1f"), by_seed(returns))
        if min(returns) >= arguments.target:
            break


def parts(arguments: argparse.Namespace) -> None:
    """The returns when one of the learner's settings is changed at a time."""
    machine.step_on_one_thread()
    presets = "default", "harsh"
    table = Table("settings", *presets)
    for name, changes in PARTS.items():
        runs = Runs(**changes)
        policies = [runs.train(seed, arguments.steps)[0] for seed in arguments.seeds]
        table.row(name, *(by_seed(mean_return(one, arguments, preset) for one in policies) for preset in presets))


def configure(parser: argparse.ArgumentParser) -> None:
    tables = parser.add_subparsers(required=True, metavar="TABLE")
    first = options.add_part(tables, "first", first_command)
    options.add_release(first)
    first.add_argument("--peer-seeds", type=options.at_least(0), nargs="+", help="of the release (default: the same)")
    first.add_argument("--out", type=Path, help="a folder to keep the runs in")
    rates = options.add_part(tables, "rate", rate)
    options.add_release(rates)
    options.add_turns(rates, 7)
    times = options.add_part(tables, "time", time_to_return)
    times.add_argument("--target", type=float, default=0.7, help="the return (default %(default)s)")
    changes = options.add_part(tables, "parts", parts)
    changes.add_argument("--steps", type=options.count, default=1_500_000)
    for scored in (first, times, changes):
        options.add_training_seeds(scored)
        options.add_evaluation(scored, episodes=4096)


def run(arguments: argparse.Namespace) -> None:
    arguments.measure(arguments)
