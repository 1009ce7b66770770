"""What the checks of other libraries' trainers share."""

import argparse
import importlib
from types import ModuleType
from typing import Any

import numpy as np

import jaxcluster
from jaxcluster.core.errors import UsageError
from jaxcluster.core.statistics import summarize
from scripts.benchmarks.shared import options
from scripts.benchmarks.shared.tables import Table


def library(module: str) -> ModuleType:
    """A library that jaxcluster does not depend on, or else the error that says how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UsageError(f"{error}; run `pip install {module.partition('.')[0].replace('_', '-')}`") from error


def add_options(parser: argparse.ArgumentParser, steps: int) -> None:
    parser.add_argument("id", nargs="?", default="Autotune-v0")
    parser.add_argument("--steps", type=options.count, default=steps)
    parser.add_argument("--seed", type=options.at_least(0), default=0)


def against_random(env: jaxcluster.Environment, trainer: str, returns: Any, seed: int) -> int:
    """Prints both mean returns. The exit code is 0 only if the trainer's interval lies above that of `random`."""
    agent: dict[str, Any] = summarize(np.asarray(returns))
    random: dict[str, Any] = summarize(jaxcluster.evaluate(env, env.baselines["random"], seed=seed).returns)
    table = Table("policy", "return", "95% interval")
    for name, own in {trainer: agent, "`random`": random}.items():
        table.row(name, f"{own['mean']:.3f}", f"{own['low']:.3f} to {own['high']:.3f}")
    return 0 if agent["low"] > random["high"] else 1
